/* Chooses the shaders of attention and its indexer, and their constants. The shapes come from
 * counts of registers and bytes, not from timings. */
#include "backend/gpu/op/attention.h"
#include "backend/vulkan/device.h"

enum { KEY_TYPE, KEY_SIZE, QUERIES, VALUE_TYPE, VALUE_SIZE, HEEDS_COUNTERS, RUN };
enum { EXACT_FEW = 8, EXACT_MANY = 32, MOST_QUERIES = 64, WIDEST_VALUES = 512 };
enum { MODEST_SHARED = 42 << 10 }; /* Three such groups fit a pair of Radeon's compute units. */
enum { SHORT_FOLD = 64 << 10 };    /* Floats: sixteen trips to the cache for one group. */

/* What attention/fragments.glsl and attend.glsl declare, with a little to spare. */
static u32 shared_bytes(const cria_device *device, cria_gpu_heads heads, u32 queries, u32 run)
{
    const cria_matrix_shape matrices = device->f16_matrices;
    const u32 lanes = device->lanes, width = heads.value_size <= 64 ? 64 : 128;
    const u32 panel = CRIA_MAX(lanes * width / GPU_SEGMENT, matrices.m);
    const u32 keys = lanes * (run + 1), values = lanes * run * 8 / panel * (panel / 8 | 1);
    const u32 block = CRIA_MAX(CRIA_MAX(keys, values), matrices.m * matrices.n / 4);
    const u32 query = CRIA_ROUND_UP(heads.key_size, GPU_UNIT) / 8 + GPU_SEGMENT / 8 + 2;
    return 16 * (queries * query + GPU_SEGMENT / lanes * block) + 28 * queries + 1280;
}

/* A thread has a score for each query, and a share of its whole. Narrow subgroups are Intel's,
 * whose lanes have fewer registers. */
static u32 most_queries(const cria_device *device, cria_gpu_heads heads)
{
    const u32 sums = device->lanes >= 32 ? 160 : 64;
    const u32 queries = sums / (1 + CRIA_CEIL_DIV(heads.value_size, GPU_SEGMENT));
    return CRIA_MIN(queries, MOST_QUERIES) / 16 * 16;
}

/* Neither a third tile of queries nor the longest run is worth crowding out other groups. */
static bool fits(const cria_device *device, cria_gpu_heads heads, u32 queries, u32 run)
{
    const u32 bytes = shared_bytes(device, heads, queries, run);
    return bytes <= device->shared_memory &&
           (bytes <= MODEST_SHARED || (queries <= 32 && run <= 4));
}

/* Many queries share each row, and few leave room for longer runs of loads. Whether any shape fits
 * does not depend on `many`. */
static bool fit_matrices(const cria_device *device, cria_gpu_heads heads, bool many, u32 *constants)
{
    const cria_matrix_shape matrices = device->f16_matrices;
    if (!matrices.m || matrices.m > device->lanes || heads.value_size > WIDEST_VALUES ||
        !fits(device, heads, matrices.n, 2))
        return false;
    u32 queries = many ? CRIA_MAX(most_queries(device, heads), matrices.n) : matrices.n;
    while (!fits(device, heads, queries, 2)) queries -= matrices.n;
    u32 run = many || CRIA_CEIL_DIV(heads.key_size, GPU_UNIT) % 2 ? 4 : 8;
    while (!fits(device, heads, queries, run)) run /= 2;
    constants[QUERIES] = queries;
    constants[RUN] = run;
    return true;
}

static cria_attention_shape shape(const cria_device *device, cria_gpu_heads heads, bool many)
{
    cria_variant kernel = {"attention",
                           {heads.key_type, heads.key_size, many ? EXACT_MANY : EXACT_FEW,
                            heads.value_type, heads.value_size, !many}};
    if (heads.may_round && fit_matrices(device, heads, many, kernel.constants))
        kernel.name = "attention_matrices";
    const cria_variant fold = {"attention_fold", {[VALUE_SIZE] = heads.value_size}};
    return (cria_attention_shape){kernel, fold, kernel.constants[QUERIES],
                                  SHORT_FOLD / CRIA_ROUND_UP(heads.value_size, GPU_UNIT)};
}

static cria_variant scoring(const cria_device *device, const cria_gpu_place *keys, u32 heads)
{
    (void)device;
    return (cria_variant){
        "select",
        {keys->type->type, keys->rows.width, heads <= 2 * EXACT_FEW ? EXACT_FEW : EXACT_MANY}};
}

/* A group is one subgroup for each of a multiprocessor's SIMDs, so alone it would mostly wait. */
const cria_attention_calls cria_vulkan_attention = {shape, scoring, .enough_groups = 8};
