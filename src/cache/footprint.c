/* What state costs, for those who plan ahead of the cache. */
#include "cache/internal.h"

uint64_t cria_cache_budget(const cria_cache *cache)
{
    return cache->budget;
}

uint64_t cria_cache_footprint(const cria_cache *cache, int length)
{
    uint64_t size = cache->backend->geometry.block_size[CRIA_BLOCK_FIXED];
    for (int t = 0; t < cache->backend->geometry.n_tables; t++) {
        int pages = cria_pages_for(length);
        /* A window and the batch after it may straddle one page more than they would fill. */
        if (cache->backend->geometry.horizon[t])
            pages = CRIA_MIN(
                pages, cria_pages_for(cache->backend->geometry.horizon[t] + cache->max_tokens) + 1);
        size += (uint64_t)pages * cache->backend->geometry.block_size[t];
    }
    return size;
}

int cria_cache_longest(const cria_cache *cache, uint64_t room)
{
    int fits = 0, most = cache->max_context;
    while (fits < most) {
        const int middle = most - (most - fits) / 2;
        if (cria_cache_footprint(cache, middle) <= room) fits = middle;
        else most = middle - 1;
    }
    return fits;
}

bool cria_cache_rewinds(const cria_cache *cache)
{
    for (int t = 0; t < cache->backend->geometry.n_tables; t++)
        if (cache->backend->geometry.horizon[t]) return false;
    return cache->backend->geometry.block_size[CRIA_BLOCK_FIXED] == 0;
}
