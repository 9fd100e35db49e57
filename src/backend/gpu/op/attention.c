/* Attention. With many tokens, a workgroup takes a bundle of queries through all its segments. With
 * few, each segment gets a workgroup of its own, so that one long sequence fills the device. Either
 * way the segments go in waves, which bounds the scratch memory and the time of a dispatch. */
#include "backend/gpu/runner.h"

enum {
    QUERIES = 16,
    SPLIT_UNTIL = 32,
    PIECES_BYTES = 32 << 20,
    LONGEST_WAVE = 32,
    WIDEST_WAVE = 4096
};
enum { FOR_ONE, FOR_BUNDLES, FOLD };
enum { SOURCES, SINKS, MASSES, PIECES };

static u32 group_of(const cria_runner *r, const cria_attention_op *op)
{
    return (u32)(op->heads / r->plan->states[op->source[0].keys].parts);
}

/* How many tokens a bundle can hold. Each token has its own selection. */
static u32 bundle_tokens(const cria_runner *r, const cria_op *op)
{
    return op->in[1] || op->in[2] ? 1 : QUERIES / CRIA_MIN(group_of(r, &op->attention), QUERIES);
}

/* The most segments that a bundle meets, up to `position`. */
static u32 most_segments(const cria_runner *r, const cria_op *op, int position)
{
    u32 count = 0;
    for (int s = 0; s < 2 && op->attention.source[s].keys; s++) {
        const cria_source *source = &op->attention.source[s];
        uint64_t rows = (u32)(position + 1) / r->places[source->keys].rows.stride;
        if (op->in[1 + s]) rows = CRIA_MIN(rows, cria_vk_width(r, op->in[1 + s]));
        else if (source->window)
            rows = CRIA_MIN(rows, (uint64_t)source->window + QUERIES + VK_SEGMENT);
        count += (u32)CRIA_CEIL_DIV(rows, VK_SEGMENT);
    }
    return CRIA_MAX(count, 1);
}

/* Of one segment, for all of a token's heads. */
static uint64_t pieces_size(const cria_attention_op *op)
{
    return (uint64_t)op->heads * (2 + (uint64_t)op->value_size) * sizeof(float);
}

static void prepare(cria_runner *r, cria_vk_step *step)
{
    const cria_attention_op *op = &step->op->attention;
    const cria_type_info *key = r->places[op->source[0].keys].type,
                         *value = r->places[op->source[0].values].type;
    vk_source sources[2] = {0};
    for (int s = 0; s < 2 && op->source[s].keys; s++) {
        const cria_vk_place *keys = &r->places[op->source[s].keys],
                            *values = &r->places[op->source[s].values];
        sources[s] = (vk_source){r->values[step->op->in[1 + s]], keys->rows, values->rows, true,
                                 (u32)op->source[s].window};
        if (keys->type != key || values->type != value)
            cria_gpu_fail(&r->gpu, CRIA_BAD_INPUT,
                          "on Vulkan this model needs -ctk and -ctv to be the same");
    }
    const u32 heads = CRIA_MIN(group_of(r, op), QUERIES);
    step->kernels[FOR_ONE] =
        CRIA_KERNEL(r, attention, key->type, value->type, CRIA_ROUND_UP(heads, 4));
    if (bundle_tokens(r, step->op) > 1 && r->options.max_tokens > SPLIT_UNTIL)
        step->kernels[FOR_BUNDLES] = CRIA_KERNEL(r, attention, key->type, value->type, QUERIES);
    step->kernels[FOLD] = CRIA_KERNEL(r, attention_fold, 0);
    step->data[SOURCES] = cria_gpu_constant(&r->gpu, sources, sizeof sources);
    step->data[SINKS] = cria_vk_floats(r, op->sinks, (size_t)op->heads);

    const uint64_t tokens = (uint64_t)r->options.max_tokens;
    const uint64_t pieces = CRIA_MIN(tokens, SPLIT_UNTIL) * pieces_size(op) *
                            most_segments(r, step->op, r->options.max_context - 1);
    uint64_t used = 0;
    step->data[MASSES] =
        cria_vk_cut(r, &used, 2 * tokens * (uint64_t)op->heads * 2 * sizeof(float));
    step->data[PIECES] = cria_vk_cut(r, &used, CRIA_MIN(pieces, PIECES_BYTES));
}

static void record(cria_runner *r, const cria_vk_step *step)
{
    const cria_attention_op *op = &step->op->attention;
    const u32 tokens = (u32)r->n_rows, segments = most_segments(r, step->op, r->last_position);
    const u32 room = (u32)CRIA_MIN(PIECES_BYTES / (tokens * pieces_size(op)), WIDEST_WAVE);
    const bool split = tokens <= SPLIT_UNTIL && room > 0;
    const bool bundled = tokens > SPLIT_UNTIL && r->n_rows >= 2 * r->n_spans;
    vk_attention_arguments a = {
        cria_vk_value(r, step->op->in[0]),
        cria_vk_value(r, step->op->out[0]),
        cria_vk_rows(r),
        step->data[SOURCES],
        step->data[SINKS],
        step->data[MASSES],
        .pieces = split ? step->data[PIECES] : 0,
        .n_rows = tokens,
        .heads = (u32)op->heads,
        .group = group_of(r, op),
        .bundle_heads = CRIA_MIN(group_of(r, op), QUERIES),
        .bundle_tokens = bundled ? bundle_tokens(r, step->op) : 1,
        .count = CRIA_MIN(segments, split ? room : LONGEST_WAVE),
        .scale = op->scale,
    };
    const cria_state_info *keys = &r->plan->states[op->source[0].keys];
    const uint64_t values = VK_SEGMENT * (uint64_t)(keys->width + op->value_size);
    const uint64_t bytes = cria_type_size(r->places[op->source[0].keys].type, values) *
                           (uint64_t)(keys->parts * r->n_spans);

    for (; a.first < segments; a.first += a.count) {
        const u32 count = CRIA_MIN(a.count, segments - a.first);
        const cria_grid grid = {(uint64_t)keys->parts * CRIA_CEIL_DIV(a.group, a.bundle_heads),
                                CRIA_CEIL_DIV(tokens, a.bundle_tokens), split ? count : 1};
        a.finishes = a.first + count == segments;
        CRIA_DISPATCH(r, step->kernels[a.bundle_tokens > 1 ? FOR_BUNDLES : FOR_ONE], a, grid);
        cria_gpu_barrier(&r->gpu);
        if (split || a.finishes)
            CRIA_DISPATCH(r, step->kernels[FOLD], a, cria_vk_across(r, a.y.width));
        cria_gpu_barrier(&r->gpu);
        cria_vk_count(r, count * bytes, count * values * tokens * a.heads);
    }
}

const cria_vk_op cria_vk_attention = {prepare, record};
