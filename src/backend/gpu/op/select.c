/* Sparse attention's indexer: scores, then the rounds of a tournament. Tokens go through in waves,
 * which bounds the scratch memory. */
#include "backend/gpu/op/attention.h"

enum { WAVE_SCORES = 1 << 23, HEAT = 8 /* Times as many as go on. */ };
enum { SCORE, BEST };

/* How many of so many entries reach the next round, at most; 0 after the last. */
static u32 winners(const cria_select_op *op, u32 entries)
{
    const u32 count = (u32)op->count;
    return entries > HEAT * count ? CRIA_CEIL_DIV(entries, HEAT * count) * count : 0;
}

/* A token's scratch: the ranks of its rows, then the ranks and ids of each later round. */
static u32 count_words(const cria_select_op *op, u32 rows)
{
    u32 words = rows;
    while ((rows = winners(op, rows))) words += 2 * rows;
    return CRIA_MAX(words, 1);
}

static uint64_t capacity(const cria_gpu_backend *g, const cria_select_op *op)
{
    const uint64_t longest =
        count_words(op, (u32)g->options.max_context / g->places[op->keys].rows.stride);
    return CRIA_MAX(longest, CRIA_MIN(longest * (u32)g->options.max_tokens, WAVE_SCORES));
}

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_select_op *op = &step->op->select;
    step->kernels[SCORE] = cria_gpu_kernel(
        &g->gpu,
        cria_gpu_attention_calls(g)->scoring(&g->gpu.info, &g->places[op->keys], (u32)op->heads));
    step->kernels[BEST] = CRIA_KERNEL(g, select_best, 0);
    step->data[0] = cria_gpu_cut(g, &(uint64_t){0}, capacity(g, op) * sizeof(u32));
}

/* What follows a line of the scratch. */
static gpu_value after(gpu_value line, u32 width)
{
    return (gpu_value){line.address + line.width * sizeof(u32), line.stride, width};
}

static void score_wave(cria_gpu_backend *g, const cria_gpu_step *step, gpu_value ranks, u32 tokens)
{
    const cria_select_op *op = &step->op->select;
    const cria_gpu_place *keys = &g->places[op->keys];
    const gpu_score_arguments a = {cria_gpu_value(g, step->op->in[0]),
                                   cria_gpu_value(g, step->op->in[1]),
                                   ranks,
                                   cria_gpu_rows(g),
                                   cria_gpu_state(g, op->keys),
                                   tokens,
                                   (u32)op->heads,
                                   (u32)op->count};
    const uint64_t seen = (u32)(g->last_position + 1) / keys->rows.stride;
    const uint64_t values = seen > a.count ? seen * keys->rows.width : 0;
    CRIA_DISPATCH(g, step->kernels[SCORE], a,
                  (cria_grid){(uint64_t)tokens * CRIA_CEIL_DIV(ranks.width, GPU_SEGMENT), 1, 1});
    cria_gpu_count(&g->gpu, cria_type_size(keys->type, values), values * tokens * a.heads);
}

static void select_wave(cria_gpu_backend *g, const cria_gpu_step *step, gpu_value ranks, u32 tokens)
{
    const cria_select_op *op = &step->op->select;
    if (ranks.width > (u32)op->count) score_wave(g, step, ranks, tokens);
    gpu_best_arguments a = {ranks,
                            .rows = cria_gpu_rows(g),
                            .heat = HEAT * (u32)op->count,
                            .count = (u32)op->count,
                            g->places[op->keys].rows.stride,
                            op->expand};
    for (u32 next = 1; next; a.round++, a.ranks = a.next_ranks, a.ids = a.next_ids) {
        next = winners(op, a.ranks.width);
        a.next_ranks = next ? after(a.round ? a.ids : a.ranks, next) : (gpu_value){0};
        a.next_ids = next ? after(a.next_ranks, next) : cria_gpu_value(g, step->op->out[0]);
        cria_gpu_barrier(&g->gpu);
        CRIA_DISPATCH(g, step->kernels[BEST], a,
                      (cria_grid){CRIA_MAX(next / a.count, 1), tokens, 1});
    }
    cria_gpu_barrier(&g->gpu);
}

static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_select_op *op = &step->op->select;
    const u32 rows = cria_gpu_context(g) / g->places[op->keys].rows.stride;
    const gpu_value ranks = {step->data[0], count_words(op, rows), rows};
    const int wave = (int)CRIA_MIN(capacity(g, op) / ranks.stride, (u32)g->n_rows);
    for (; g->first_row < g->n_rows; g->first_row += wave)
        select_wave(g, step, ranks, (u32)CRIA_MIN(wave, g->n_rows - g->first_row));
}

const cria_gpu_op cria_gpu_select = {prepare, record};
