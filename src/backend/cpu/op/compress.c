/* Pools a group of tokens' rows into one, channel by channel and in the order of their positions.
 */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "backend/cpu/state.h"

typedef struct pooling {
    const cria_cpu *cpu;
    const cria_op *op;
    int width; /* Of the result. */
} pooling;

typedef struct buffers {
    float *terms, *minus_max, *sums;
} buffers;

static buffers cut(cria_scratch *scratch, int width)
{
    buffers b = {.terms = cria_cut(scratch, (size_t)width, sizeof(float))};
    b.minus_max = cria_cut(scratch, (size_t)width, sizeof(float));
    b.sums = cria_cut(scratch, (size_t)width, sizeof(float));
    return b;
}

static void prepare(cria_cpu *cpu, cria_step *step)
{
    cria_scratch local = {0};
    cut(&local, cria_width_of(cpu, step->op->out[0]));
    cria_reserve(cpu, 0, local.used);
}

/* Where, in the row of `position`, the part that this token pools begins. */
static int column_of(const pooling *job, const cria_row *row, int position)
{
    const cria_compress_op *how = &job->op->compress;
    return how->overlap && row->position - position < how->ratio ? job->width : 0;
}

static const float *stored(const pooling *job, const cria_row *row, cria_state state, int position)
{
    return cria_rows_at((cria_rows){job->cpu, row->span, state, 0}, position,
                        (size_t)column_of(job, row, position));
}

static void load_logits(const pooling *job, const cria_row *row, int position, float *logits)
{
    const cria_compress_op *how = &job->op->compress;
    const float *scores = stored(job, row, how->scores, position);
    const size_t line = (size_t)job->cpu->plan->states[how->scores].width;
    job->cpu->k.add(logits, scores,
                    how->bias + position % how->ratio * line + column_of(job, row, position),
                    job->width);
}

/* y starts as zero. */
static void pool_softmax(const pooling *job, const cria_row *row, int first, float *y, int thread)
{
    const cria_kernels *k = &job->cpu->k;
    const int width = job->width;
    cria_scratch local = cria_local_scratch(job->cpu, thread);
    assert(local.base);
    const buffers b = cut(&local, width);

    for (int i = 0; i < width; i++) b.minus_max[i] = INFINITY;
    for (int position = first; position <= row->position; position++) {
        load_logits(job, row, position, b.terms);
        for (int i = 0; i < width; i++) b.minus_max[i] = CRIA_MIN(-b.terms[i], b.minus_max[i]);
    }
    memset(b.sums, 0, (size_t)width * sizeof *b.sums);
    for (int position = first; position <= row->position; position++) {
        load_logits(job, row, position, b.terms);
        k->add(b.terms, b.terms, b.minus_max, width);
        k->map(b.terms, b.terms, width, &(cria_map_op){CRIA_FN_EXP, 1, 1, 0});
        k->add(b.sums, b.sums, b.terms, width);
        k->multiply(b.terms, b.terms, stored(job, row, job->op->compress.values, position), width);
        k->add(y, y, b.terms, width);
    }
    for (int i = 0; i < width; i++) y[i] /= b.sums[i];
}

static void pool_mean(const pooling *job, const cria_row *row, int first, float *y)
{
    const cria_kernels *k = &job->cpu->k;
    for (int position = first; position <= row->position; position++)
        k->add(y, y, stored(job, row, job->op->compress.values, position), job->width);
    k->scale(y, y, 1 / (float)(row->position + 1 - first), job->width);
}

static void pool_task(void *context, int task, int thread)
{
    const pooling *job = context;
    const cria_compress_op *how = &job->op->compress;
    const cria_row *row = &job->cpu->rows[task];
    float *y = cria_floats_of(job->cpu, row, job->op->out[0]);
    memset(y, 0, (size_t)job->width * sizeof *y);
    if ((row->position + 1) % how->ratio != 0) return;

    const int first = CRIA_MAX(row->position + 1 - (how->overlap ? 2 : 1) * how->ratio, 0);
    if (how->scores) pool_softmax(job, row, first, y, thread);
    else pool_mean(job, row, first, y);
}

static cria_status run(cria_cpu *cpu, const cria_step *step)
{
    pooling job = {cpu, step->op, cria_width_of(cpu, step->op->out[0])};
    cria_cpu_share(cpu, cpu->n_rows, (size_t)cpu->n_rows * job.width, pool_task, &job);
    return CRIA_OK;
}

const cria_cpu_op cria_cpu_compress = {.prepare = prepare, .run = run};
