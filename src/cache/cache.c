/* The cache proper: references to blocks, and the budget that they share. */
#include "cache/internal.h"

#include <inttypes.h>
#include <xxhash.h>

static int64_t count_vocabulary(const cria_plan *plan)
{
    int64_t rows = plan->logits ? plan->values[plan->logits].width : INT32_MAX;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_EMBED && op->in[0] == CRIA_VALUE_TOKEN)
            rows = CRIA_MIN(rows, op->embed.table->shape[1]);
    return rows;
}

static uint64_t hash_layout(const cria_backend *backend, const cria_plan *plan,
                            const cria_backend_options *options)
{
    const int types[] = {options->key_type->type, options->value_type->type};
    uint64_t hash = XXH3_64bits_withSeed(types, sizeof types, backend->layout);
    hash = XXH3_64bits_withSeed(backend->geometry.block_size, sizeof backend->geometry.block_size,
                                hash);
    for (const cria_state_info *s = plan->states + 1; s < plan->states + plan->n_states; s++) {
        const int shape[] = {s->kind, s->parts, s->width, s->format, s->stride, s->horizon};
        hash = XXH3_64bits_withSeed(shape, sizeof shape, hash);
    }
    return hash;
}

cria_status cria_cache_open(cria_cache **out, cria_backend *backend, const cria_plan *plan,
                            const cria_backend_options *options, uint64_t budget, cria_error *err)
{
    cria_cache *cache = *out =
        cria_alloc(1, sizeof *cache + (size_t)options->max_tokens * sizeof(cria_span));
    if (!cache) return cria_fail_memory(err);
    *cache = (cria_cache){
        .backend = backend,
        .max_tokens = options->max_tokens,
        .max_context = options->max_context,
        .vocabulary = count_vocabulary(plan),
        .layout = hash_layout(backend, plan, options),
        .budget = budget,
    };
    for (int kind = 0; kind <= CRIA_BLOCK_FIXED; kind++)
        cache->largest_block = CRIA_MAX(cache->largest_block, backend->geometry.block_size[kind]);
    return CRIA_OK;
}

void cria_cache_close(cria_cache *cache)
{
    if (cache) cria_free(cache->blocks);
    cria_free(cache);
}

uint64_t cria_cache_used(const cria_cache *cache)
{
    return cache->used;
}

cria_status cria_cache_check_tokens(const cria_cache *cache, const int32_t *tokens, int count,
                                    cria_error *err)
{
    for (int i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= cache->vocabulary)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "token id %" PRId32 " is not in this model; use ids 0 to %" PRId64,
                             tokens[i], cache->vocabulary - 1);
    return CRIA_OK;
}

int cria_first_page_read(const cria_cache *cache, int table, int position)
{
    const int horizon = cache->backend->geometry.horizon[table];
    return horizon ? CRIA_MAX(position - horizon + 1, 0) / CRIA_PAGE_TOKENS : 0;
}

static cria_status block_new(cria_cache *cache, int kind, cria_block *out, cria_error *err)
{
    cria_backend *backend = cache->backend;
    if (backend->geometry.block_size[kind] > cache->budget - cache->used)
        return cria_fail(err, CRIA_NO_MEMORY,
                         "the context outgrew the %.1f MiB of memory left for it; use a shorter "
                         "context, a smaller cache type or a smaller model",
                         (double)cache->budget / (1 << 20));
    CRIA_TRY(backend->calls->block_new(backend, kind, out, err));
    if (!cria_grow(&cache->blocks, &cache->block_capacity, (size_t)*out + 1,
                   sizeof *cache->blocks)) {
        backend->calls->block_free(backend, *out);
        return cria_fail_memory(err);
    }
    cache->blocks[*out] = (cria_block_use){.references = 1, .kind = kind};
    cache->used += backend->geometry.block_size[kind];
    return CRIA_OK;
}

cria_status cria_block_own(cria_cache *cache, int kind, cria_block *block, cria_error *err)
{
    if (!cache->backend->geometry.block_size[kind]) return CRIA_OK;
    if (*block && cache->blocks[*block].references == 1) return CRIA_OK;
    cria_block own = 0;
    CRIA_TRY(block_new(cache, kind, &own, err));
    if (*block) cache->backend->calls->block_copy(cache->backend, own, *block);
    cria_block_release(cache, block);
    *block = own;
    return CRIA_OK;
}

cria_block cria_block_share(cria_cache *cache, cria_block block)
{
    if (block) cache->blocks[block].references++;
    return block;
}

void cria_block_release(cria_cache *cache, cria_block *block)
{
    if (*block && --cache->blocks[*block].references == 0) {
        cache->used -= cache->backend->geometry.block_size[cache->blocks[*block].kind];
        cache->backend->calls->block_free(cache->backend, *block);
    }
    *block = 0;
}
