/* A saved sequence, which is given the right layout and checksum so that the rest of it is read.
 * The back end has a windowed table, a whole one and fixed state, and does nothing but hold them.
 */
#include <string.h>
#include <xxhash.h>

#include "cache/internal.h"
#include "support.h"

enum { BLOCKS = 32, BLOCK_SIZE = 4, LAYOUT_AT = 16, HEADER = 40, CONTEXT = 2000 };

static struct {
    bool used;
    char bytes[BLOCK_SIZE];
} blocks[BLOCKS + 1];

static cria_status block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    (void)backend, (void)kind, (void)err;
    for (*out = 1; blocks[*out].used;) ++*out;
    blocks[*out].used = true;
    return CRIA_OK;
}

static void block_free(cria_backend *backend, cria_block block)
{
    (void)backend;
    blocks[block].used = false;
}

static void block_export(cria_backend *backend, cria_block block, void *bytes)
{
    (void)backend;
    memcpy(bytes, blocks[block].bytes, BLOCK_SIZE);
}

static void block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    (void)backend;
    memcpy(blocks[block].bytes, bytes, BLOCK_SIZE);
}

static void round_trip(cria_cache *cache, cria_text saved)
{
    cria_error err = {""};
    cria_sequence *sequence;
    if (!fuzz_succeeded(cria_sequence_import(&sequence, cache, saved, (cria_salt){0}, &err), &err))
        return;
    cria_buffer again = {0};
    fuzz_require(cria_sequence_export(sequence, &again, NULL) == CRIA_OK &&
                     again.size == saved.size &&
                     memcmp(again.data + HEADER, saved.data + HEADER,
                            saved.size - HEADER - sizeof(uint64_t)) == 0,
                 "what was imported exports as it was");
    cria_buffer_free(&again);
    cria_sequence_free(sequence);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const cria_backend_calls calls = {.block_new = block_new,
                                             .block_free = block_free,
                                             .block_export = block_export,
                                             .block_import = block_import};
    cria_backend backend = {
        .calls = &calls,
        .geometry.n_tables = 2,
        .geometry.horizon = {40, 0},
        .geometry.block_size = {BLOCK_SIZE, BLOCK_SIZE, [CRIA_BLOCK_FIXED] = BLOCK_SIZE}};
    const cria_type_info *type = cria_type_find(CRIA_F16);
    const cria_backend_options options = {
        .max_tokens = 1, .max_context = CONTEXT, .key_type = type, .value_type = type};
    cria_op op = {0};
    cria_state_info state = {0};
    const cria_plan plan = {.ops = &op, .states = &state};
    cria_cache *cache;
    fuzz_require(!cria_cache_open(&cache, &backend, &plan, &options, BLOCKS * BLOCK_SIZE, NULL),
                 "a cache opens");

    cria_buffer saved = {0};
    cria_buffer_add(&saved, data, size);
    if (size >= LAYOUT_AT + sizeof cache->layout)
        memcpy(saved.data + LAYOUT_AT, &cache->layout, sizeof cache->layout);
    const uint64_t checksum = XXH3_64bits(saved.data, saved.size);
    cria_buffer_add(&saved, &checksum, sizeof checksum);
    round_trip(cache, (cria_text){saved.data, saved.size});
    fuzz_require(cria_cache_used(cache) == 0, "no block is left behind");
    cria_buffer_free(&saved);
    cria_cache_close(cache);
    return 0;
}
