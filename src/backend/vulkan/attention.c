/* Chooses the shaders of attention and its indexer, and their constants. */
#include "backend/gpu/op/attention.h"
#include "backend/vulkan/device.h"

enum { EXACT_FEW = 8, EXACT_MANY = 32 };

/* How many columns of values a group takes at a time. */
static u32 width_of(cria_gpu_heads heads)
{
    return heads.value_size <= 64 ? 64 : 128;
}

static cria_attention_shape shape(const cria_device *device, cria_gpu_heads heads, bool many)
{
    (void)device;
    const u32 queries = many ? EXACT_MANY : EXACT_FEW;
    return (cria_attention_shape){
        {"attention", {heads.key_type, heads.value_type, queries, width_of(heads)}}, queries};
}

static cria_variant scoring(const cria_device *device, cria_type keys, u32 heads)
{
    (void)device;
    return (cria_variant){"select", {keys, 0, heads <= 2 * EXACT_FEW ? EXACT_FEW : EXACT_MANY}};
}

const cria_attention_calls cria_vulkan_attention = {shape, scoring, .folded_units = 8};
