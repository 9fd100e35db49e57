/* Attention. With many tiles of queries, a group takes one through all its segments. With few, the
 * segments are shared out, so that one long sequence fills the device, and their pieces are then
 * folded. That goes in waves, which bounds the scratch memory. All ways give the same bits. */
#include "backend/gpu/op/attention.h"

/* These come from counts of bytes and instructions, not from timings. */
enum {
    PIECES_BYTES = 32 << 20,
    LONG_WAVE = 16, /* Segments. */
    FULL_GRID = 16, /* Groups for each multiprocessor. */
};
enum { FEW, MANY, FOLD };
enum { SINKS, PIECES, MASSES, CARRIED, COUNTERS };

static bool fits_f16(const cria_gpu_backend *g, cria_state state)
{
    const cria_type type = g->places[state].type->type;
    return type != CRIA_F32 && type != CRIA_BF16;
}

/* The matrix units have other bits, so nothing of the batch may choose them. A second source has
 * the types of the first. */
static cria_attention_shape shape_for(const cria_gpu_backend *g, const cria_op *op, int size)
{
    const cria_source *source = op->attention.source;
    cria_gpu_heads heads = {g->places[source->keys].type->type,
                            g->places[source->values].type->type,
                            g->places[source->keys].rows.width, (u32)op->attention.value_size};
    heads.may_round = !g->options.portable && !cria_op_is_plain(&g->gpu.info, op->kind) &&
                      (heads.key_size | heads.value_size) % 8 == 0 &&
                      g->values[op->in[0]].address % 16 == 0 && fits_f16(g, source->keys) &&
                      fits_f16(g, source->values);
    return cria_gpu_attention_calls(g)->shape(&g->gpu.info, heads, size == MANY);
}

/* The most that a tile of so many tokens meets. */
static u32 most_segments(const cria_gpu_backend *g, const cria_op *op, u32 context, u32 tokens)
{
    u32 count = 0;
    for (int s = 0; s < 2 && op->attention.source[s].keys; s++) {
        const cria_source *source = &op->attention.source[s];
        u32 rows = context / g->places[source->keys].rows.stride;
        if (op->in[1 + s]) rows = CRIA_MIN(rows, cria_gpu_width(g, op->in[1 + s]));
        else if (source->window)
            rows = CRIA_MIN(rows, (u32)source->window + tokens + GPU_SEGMENT - 2);
        count += CRIA_CEIL_DIV(rows, GPU_SEGMENT);
    }
    return count;
}

static uint64_t piece_size(const cria_op *op)
{
    return CRIA_ROUND_UP((uint64_t)op->attention.value_size, GPU_UNIT) * sizeof(float);
}

/* In segments. */
static u32 longest_wave(const cria_gpu_backend *g, const cria_op *op)
{
    const u32 key_size = g->places[op->attention.source[0].keys].rows.width;
    return cria_gpu_most_steps(g, key_size + (u32)op->attention.value_size + 2 * GPU_SEGMENT);
}

/* How many pieces the scratch holds: one for each head and segment of a full draft. Where any batch
 * may have to go in waves, there are also two for each of its queries. */
static uint64_t most_pieces(const cria_gpu_backend *g, const cria_op *op)
{
    const u32 batch = (u32)g->options.max_tokens, context = (u32)g->options.max_context;
    const uint64_t heads = (u32)op->attention.heads, draft = CRIA_MIN(batch, CRIA_TENTATIVE_TOKENS);
    const uint64_t wanted = draft * heads * most_segments(g, op, context, (u32)draft);
    const bool waves = most_segments(g, op, context, batch) > longest_wave(g, op);
    return CRIA_MAX(CRIA_MIN(wanted, PIECES_BYTES / piece_size(op)), waves ? 2 * heads * batch : 0);
}

/* So many fill the device. Pieces cost more where a tile has many queries. */
static u32 enough_tiles(const cria_gpu_backend *g, int size)
{
    const u32 for_four = size == FEW ? 16 : cria_gpu_attention_calls(g)->enough_groups;
    return (u32)g->gpu.info.multiprocessors * for_four / 4;
}

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_op *op = step->op;
    const uint64_t pieces = most_pieces(g, op);
    uint64_t used = 0;
    for (int size = FEW; size <= MANY; size++)
        step->kernels[size] = cria_gpu_kernel(&g->gpu, shape_for(g, op, size).variant);
    step->kernels[FOLD] = cria_gpu_kernel(&g->gpu, shape_for(g, op, FEW).fold);
    step->data[SINKS] = cria_gpu_floats(g, op->attention.sinks, (size_t)op->attention.heads);
    step->data[PIECES] = cria_gpu_cut(g, &used, pieces * piece_size(op));
    step->data[MASSES] = cria_gpu_cut(g, &used, pieces * 2 * sizeof(float));
    step->data[CARRIED] = cria_gpu_cut(g, &used, pieces * 2 * sizeof(float));
    const uint64_t counters = enough_tiles(g, FEW) * sizeof(u32);
    step->data[COUNTERS] = cria_gpu_take(&g->gpu, counters);
    cria_gpu_clear(&g->gpu, step->data[COUNTERS], counters);
}

static gpu_attention_arguments describe(const cria_gpu_backend *g, const cria_gpu_step *step,
                                        bool early)
{
    const cria_attention_op *op = &step->op->attention;
    gpu_attention_arguments a = {
        g->values[step->op->in[0]],
        g->values[step->op->out[0]],
        g->tables_address,
        g->spans,
        step->data[SINKS],
        .n_spans = (u32)g->n_spans,
        .first_row = early ? (u32)g->n_wanted : 0,
        .early = early,
        .heads = (u32)op->heads,
        .group = (u32)(op->heads / g->plan->states[op->source[0].keys].parts),
        .value_size = (u32)op->value_size,
        .sharers = 1,
        .scale = op->scale,
    };
    if (step->absorbs) {
        a.y = g->values[step[1].op->out[0]];
        a.gate = g->values[step[1].op->in[1]];
    }
    for (int s = 0; s < 2 && op->source[s].keys; s++)
        a.sources[s] =
            (gpu_source){g->values[step->op->in[1 + s]], cria_gpu_state(g, op->source[s].keys),
                         cria_gpu_state(g, op->source[s].values), (u32)op->source[s].window};
    return a;
}

static u32 tokens_in(const gpu_span *span, bool early)
{
    return early ? span->split : span->count - span->split;
}

/* Cuts the queries into tiles. Returns which kernel takes them. */
static int make_tiles(const cria_gpu_backend *g, const cria_op *op, gpu_attention_arguments *a)
{
    u32 longest = 1, runs = 0;
    const bool selects = op->in[1] || op->in[2]; /* Each token then has its own rows. */
    for (int i = 0; i < g->n_spans && !selects; i++)
        longest = CRIA_MAX(longest, tokens_in(&g->placed[i], a->early));
    const int size = longest * a->group <= 2 * shape_for(g, op, FEW).queries ? FEW : MANY;
    const u32 queries = shape_for(g, op, size).queries;
    a->tile_heads = CRIA_CEIL_DIV(a->group, CRIA_CEIL_DIV(a->group, queries));
    a->tile_tokens = CRIA_MIN(queries / a->tile_heads, longest);
    for (int i = 0; i < g->n_spans; i++)
        runs += CRIA_CEIL_DIV(tokens_in(&g->placed[i], a->early), a->tile_tokens);
    a->last_tokens = runs - 1;
    return size;
}

/* Of one segment, for every sequence. */
static uint64_t segment_bytes(const cria_gpu_backend *g, const gpu_attention_arguments *a,
                              u32 tokens)
{
    const gpu_rows *keys = &a->sources[0].keys.rows, *values = &a->sources[0].values.rows;
    return (uint64_t)CRIA_MIN((u32)g->n_spans, tokens) * (a->heads / a->group) * keys->stride *
           (keys->part_size + values->part_size);
}

/* Where there are tiles enough, a long context is still split, lest one hold up all the others. */
static void split(const cria_gpu_backend *g, const cria_gpu_step *step, gpu_attention_arguments *a,
                  int size, u32 tiles, u32 tokens)
{
    const u32 longest = CRIA_MIN(longest_wave(g, step->op), a->count);
    const u32 wave = (u32)CRIA_MIN(most_pieces(g, step->op) / tokens / a->heads, longest);
    const u32 folded = a->tile_tokens * a->tile_heads * wave;
    const bool too_few = tiles < enough_tiles(g, size);
    if (longest == a->count && (too_few ? wave < 2 : size == MANY || wave <= LONG_WAVE)) return;
    a->pieces = step->data[PIECES];
    a->masses = step->data[MASSES];
    a->carried = step->data[CARRIED];
    a->count = wave;
    a->sharers = CRIA_MIN(
        wave, CRIA_MAX(FULL_GRID * (u32)g->gpu.info.multiprocessors / tiles, LONG_WAVE / 2));
    if (too_few && size == FEW && folded <= shape_for(g, step->op, FEW).short_fold)
        a->counters = step->data[COUNTERS];
}

/* The segments of this wave that the batch's latest token meets stand for every token's. */
static void count_wave(cria_gpu_backend *g, const cria_op *op, const gpu_attention_arguments *a,
                       u32 tokens)
{
    const u32 all = most_segments(g, op, (u32)g->last_position + 1, 1);
    const uint64_t met = CRIA_MIN(all - CRIA_MIN(all, a->first), a->count);
    cria_gpu_count(&g->gpu, met * segment_bytes(g, a, tokens),
                   met * GPU_SEGMENT * tokens * a->heads *
                       (a->sources[0].keys.rows.width + a->value_size));
}

static void attend(cria_gpu_backend *g, const cria_gpu_step *step, bool early, u32 tokens)
{
    const cria_attention_calls *api = cria_gpu_attention_calls(g);
    gpu_attention_arguments a = describe(g, step, early);
    const int size = make_tiles(g, step->op, &a);
    const u32 tiles = (a.last_tokens + 1) * CRIA_CEIL_DIV(a.group, a.tile_heads),
              parts = a.heads / a.group;
    const u32 folders =
        CRIA_CEIL_DIV(a.tile_tokens * a.tile_heads * CRIA_CEIL_DIV(a.value_size, GPU_UNIT), 4);
    const u32 segments =
        CRIA_MAX(most_segments(g, step->op, cria_gpu_context(g), a.tile_tokens), 1);
    a.count = segments;
    if (api->prefetch)
        a.prefetch = api->prefetch(&g->gpu.info, &a.sources[0].keys.rows, size == MANY,
                                   segment_bytes(g, &a, tokens) * segments);
    split(g, step, &a, size, tiles * parts, tokens);
    for (; a.first < segments; a.first += a.count) {
        CRIA_DISPATCH(g, step->kernels[size], a, (cria_grid){tiles, parts, a.sharers});
        count_wave(g, step->op, &a, tokens);
        cria_gpu_barrier(&g->gpu);
        if (a.pieces && !a.counters)
            CRIA_DISPATCH(g, step->kernels[FOLD], a, (cria_grid){tiles, parts, folders});
        cria_gpu_barrier(&g->gpu);
    }
}

/* Tokens that want outputs go apart, so that decoding is still split beside another's prompt. */
static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    if (g->n_wanted) attend(g, step, false, (u32)g->n_wanted);
    if (g->n_rows > g->n_wanted) attend(g, step, true, (u32)(g->n_rows - g->n_wanted));
}

/* A gate would otherwise be a launch of its own. */
static bool absorbs(const cria_plan *plan, const cria_op *op, const cria_op *next)
{
    if (next->kind != CRIA_OP_MULTIPLY) return false;
    const int width = plan->values[next->in[1]].width, repeat = CRIA_MAX(next->binary.repeat, 1);
    return width * repeat == plan->values[op->out[0]].width &&
           (repeat == 1 || repeat == op->attention.value_size);
}

const cria_gpu_op cria_gpu_attention = {prepare, record, .absorbs = absorbs};
