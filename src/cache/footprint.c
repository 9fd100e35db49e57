/* What state costs, for those who plan ahead of the cache. */
#include "backend/pages.h"
#include "cache/internal.h"

uint64_t cria_cache_budget(const cria_cache *cache)
{
    return cache->budget;
}

uint64_t cria_cache_footprint(const cria_cache *cache, int length)
{
    return cria_footprint(&cache->backend->geometry, cache->max_tokens, length);
}

int cria_cache_longest(const cria_cache *cache, uint64_t room)
{
    return cria_longest(&cache->backend->geometry, cache->max_tokens, cache->max_context, room);
}

bool cria_cache_rewinds(const cria_cache *cache)
{
    for (int t = 0; t < cache->backend->geometry.n_tables; t++)
        if (cache->backend->geometry.horizon[t]) return false;
    return cache->backend->geometry.block_size[CRIA_BLOCK_FIXED] == 0;
}
