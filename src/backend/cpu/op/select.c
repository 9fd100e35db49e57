/* Sparse attention's indexer. Scoring is shared out by token and by block of rows, so that one
 * token uses every thread; a row's score is summed in one lane, over the heads in order. The best
 * rows are then found by counting, in time linear in their number. */
#include <assert.h>
#include <string.h>

#include "backend/cpu/state.h"
#include "base/half.h"

enum {
    BLOCK = 128, /* Rows in a task. */
    TILE = CRIA_MAX_TILE,
    WAVE_SCORES = 1 << 20, /* Tokens go through in waves whose scores fit in this many floats. */
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
};

typedef struct selection {
    const cria_cpu *cpu;
    const cria_op *op;
    int width, stride; /* Of the keys. */
    float *scores;     /* A line for each token of the wave. */
    size_t capacity, line;
    const cria_row *rows;
    int tokens;
} selection;

typedef struct buffers {
    const float **queries;
    float **lines; /* Each head's part of `products`. */
    float *products, *staged, *transposed;
} buffers;

static selection cut(const cria_cpu *cpu, const cria_op *op, cria_scratch *scratch)
{
    const cria_state_info *keys = &cpu->plan->states[op->select.keys];
    const size_t longest = CRIA_ROUND_UP((size_t)cpu->options.max_context / keys->stride, BLOCK);
    selection job = {.cpu = cpu, .op = op, .width = keys->width, .stride = keys->stride};
    job.capacity = CRIA_MAX(longest, CRIA_MIN(longest * cpu->options.max_tokens, WAVE_SCORES));
    job.scores = cria_cut(scratch, job.capacity, sizeof(float));
    return job;
}

static buffers cut_buffers(const selection *job, cria_scratch *scratch)
{
    const size_t heads = (size_t)job->op->select.heads, stride = cria_staged_stride(job->width);
    buffers b = {.queries = cria_cut(scratch, heads, sizeof *b.queries)};
    b.lines = cria_cut(scratch, heads, sizeof *b.lines);
    b.products = cria_cut(scratch, heads * BLOCK, sizeof(float));
    b.staged = cria_cut(scratch, BLOCK * stride, sizeof(float));
    b.transposed = cria_cut(scratch, TILE * stride, sizeof(float));
    return b;
}

static void prepare(cria_cpu *cpu, cria_step *step)
{
    cria_scratch shared = {0}, local = {0};
    const selection job = cut(cpu, step->op, &shared);
    cut_buffers(&job, &local);
    cria_reserve(cpu, shared.used, local.used);
}

static int visible(const selection *job, const cria_row *row)
{
    return (row->position + 1) / job->stride;
}

/* A token that may keep all the rows that it sees needs no scores. */
static int to_score(const selection *job, const cria_row *row)
{
    return visible(job, row) > job->op->select.count ? visible(job, row) : 0;
}

/* Neighbouring tasks are different tokens on the same keys, which stay in the cache. */
static void score_task(void *context, int task, int thread)
{
    const selection *job = context;
    const cria_cpu *cpu = job->cpu;
    const cria_op *op = job->op;
    const int token = task % job->tokens, first = task / job->tokens * BLOCK;
    const cria_row *row = job->rows + token;
    const int count = CRIA_MIN(to_score(job, row) - first, BLOCK), heads = op->select.heads;
    if (count <= 0) return;

    cria_scratch local = cria_local_scratch(cpu, thread);
    assert(local.base);
    const buffers b = cut_buffers(job, &local);
    for (int h = 0; h < heads; h++) {
        b.queries[h] = cria_floats_of(cpu, row, op->in[0]) + (size_t)h * job->width;
        b.lines[h] = b.products + (size_t)h * BLOCK;
    }
    const cria_rows keys = {cpu, row->span, op->select.keys, 0};
    cria_rows_stage(keys, first, NULL, 0, count, b.staged);
    for (int line = 0; line < count; line += TILE)
        cpu->k.dots(b.lines, (size_t)line, b.queries, heads,
                    cria_rows_keys(keys, first, line, b.staged, b.transposed), job->width);
    cpu->k.map(b.products, b.products, heads * BLOCK, &(cria_map_op){CRIA_FN_RELU, 1, 1, 0});

    const float *weights = op->in[1] ? cria_floats_of(cpu, row, op->in[1]) : NULL;
    float *scores = job->scores + token * job->line + first;
    memset(scores, 0, (size_t)count * sizeof *scores);
    for (int h = 0; h < heads; h++)
        cpu->k.add_scaled(scores, b.lines[h], weights ? weights[h] : 1, count);
}

/* An integer that orders as the score does. Adding 0 makes the two zeros one. */
static uint32_t rank_of(float score)
{
    const uint32_t bits = cria_float_bits(score + 0.0f);
    return bits ^ (-(bits >> 31) | 1u << 31);
}

/* The rank of the `*keep`-th best score, found a digit at a time from the top. Leaves in `*keep`
 * how many of the scores with exactly that rank are among the best. */
static uint32_t find_threshold(const float *scores, int count, int *keep)
{
    uint32_t threshold = 0, known = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        int tally[DIGITS] = {0};
        for (int i = 0; i < count; i++) {
            const uint32_t rank = rank_of(scores[i]);
            tally[rank >> shift & (DIGITS - 1)] += (rank & known) == threshold;
        }
        uint32_t digit = DIGITS - 1;
        for (; digit > 0 && tally[digit] < *keep; digit--) *keep -= tally[digit];
        threshold |= digit << shift;
        known = UINT32_MAX << shift;
    }
    return threshold;
}

static void choose_task(void *context, int token, int thread)
{
    const selection *job = context;
    const cria_select_op *how = &job->op->select;
    const cria_row *row = job->rows + token;
    const float *scores = job->scores + token * job->line;
    const int count = visible(job, row), spread = how->expand ? job->stride : 1;
    const bool all = to_score(job, row) == 0;
    int32_t *y = cria_ints_of(job->cpu, row, job->op->out[0]);
    const int32_t *end = y + cria_width_of(job->cpu, job->op->out[0]);
    (void)thread;

    int ties = how->count;
    const uint32_t threshold = all ? 0 : find_threshold(scores, count, &ties);
    for (int i = 0; i < count; i++) {
        const uint32_t rank = all ? UINT32_MAX : rank_of(scores[i]);
        if (rank < threshold || (rank == threshold && ties-- <= 0)) continue;
        for (int j = 0; j < spread; j++) *y++ = i * spread + j;
    }
    for (int open = count * job->stride; how->expand && open <= row->position; open++) *y++ = open;
    while (y < end) *y++ = -1;
}

static cria_status run(cria_cpu *cpu, const cria_step *step)
{
    cria_scratch shared = cria_shared_scratch(cpu);
    selection job = cut(cpu, step->op, &shared);
    for (int i = 0; i < cpu->n_rows; i++) {
        const size_t rows = (size_t)to_score(&job, &cpu->rows[i]), values = rows * job.width;
        job.line = CRIA_MAX(job.line, CRIA_ROUND_UP(rows, BLOCK));
        cpu->work.bytes += cria_type_size(cpu->places[step->op->select.keys].type, values);
        cpu->work.multiplies += values * step->op->select.heads;
    }
    if (job.line > job.capacity)
        return cria_fail(cpu->err, CRIA_CONTEXT_FULL,
                         "the sequence is longer than the context of %d tokens; raise it with -c",
                         cpu->options.max_context);

    const int wave = job.line ? (int)(job.capacity / job.line) : cpu->n_rows;
    const size_t listed = (size_t)cria_width_of(cpu, step->op->out[0]);
    for (int done = 0; done < cpu->n_rows; done += job.tokens) {
        job.rows = cpu->rows + done;
        job.tokens = CRIA_MIN(wave, cpu->n_rows - done);
        const size_t scores = job.tokens * job.line;
        cria_cpu_share(cpu, (int)(scores / BLOCK), scores * job.width, score_task, &job);
        cria_cpu_share(cpu, job.tokens, scores + job.tokens * listed, choose_task, &job);
    }
    return CRIA_OK;
}

const cria_cpu_op cria_cpu_select = {.prepare = prepare, .run = run};
