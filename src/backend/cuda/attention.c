/* Chooses the kernels of attention and its indexer, and what they prefetch. */
#include "backend/gpu/op/attention.h"
#include "backend/cuda/device.h"
#include "backend/cuda/kernels/attention/shapes.h"

/* These come from counts of bytes and instructions, not from timings. */
enum {
    SMALL_READ = 4 << 20,  /* It is bound by latency, and fits in any GPU's cache. */
    SMALL_PAGE = 64 << 10, /* Of one part's keys. A large cache holds one for each group. */
    SHORT_FOLD = 256,      /* Pieces of 128 floats. */
};

static cria_attention_shape shape(const cria_device *device, cria_gpu_heads heads, bool many)
{
#define FAST(name, queries, key_size, value_size, resident) {#name, queries, key_size, value_size},
    static const struct kernel {
        const char *name;
        u32 queries, key_size, value_size;
    } fast[] = {GPU_FAST_ATTENTION(FAST)},
      exact[] = {{"attention_few", GPU_EXACT_FEW}, {"attention_many", GPU_EXACT_MANY}};
    const struct kernel *chosen = &exact[many];
    (void)device;
    for (size_t i = CRIA_COUNT(fast); heads.may_round && --i > 0;)
        if (heads.key_size <= fast[i].key_size && heads.value_size <= fast[i].value_size)
            chosen = &fast[many ? i : 0];
    return (cria_attention_shape){{chosen->name},
                                  {"attention_fold"},
                                  chosen->queries,
                                  SHORT_FOLD / CRIA_CEIL_DIV(heads.value_size, 128)};
}

static cria_variant scoring(const cria_device *device, const cria_gpu_place *keys, u32 heads)
{
    (void)device;
    (void)keys;
    return (cria_variant){heads <= 2 * GPU_EXACT_FEW ? "select_few" : "select_many"};
}

/* Only stacked memory is so fast that the loads which a group has under way may not fill it. */
static u32 prefetch(const cria_device *device, const gpu_rows *keys, bool many, uint64_t bytes)
{
    const int code = device->architecture;
    if (bytes <= SMALL_READ) return GPU_PREFETCH_AT_ONCE;
    const bool stacked = code == 80 || code == 90 || code == 100;
    return stacked && !many && keys->part_size <= SMALL_PAGE ? GPU_PREFETCH_IN_TURN : 0;
}

const cria_attention_calls cria_cuda_attention = {shape, scoring, prefetch, .enough_groups = 3};
