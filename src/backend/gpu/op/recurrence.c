/* The ops that keep fixed state. Each kernel reads a span's state, and writes it to the snapshot
 * and to the sequence only if the span has them, so a tentative span costs no copy. */
#include <math.h>

#include "backend/gpu/backend.h"
#include "backend/gpu/records/rows.h"

enum { CONVOLUTION_CHUNK = 8, MOST_THREADS = 256 };

/* A delta net whose groups take strips norms and gates in the same launch if it has no more spans,
 * and none is longer. */
enum { FEW_SPANS = 64, SHORT_SPAN = 8 };

enum { WHOLE_SPANS, ROW_JOB };
enum { ADVANCE, FINISH };
enum { COUNTERS, DECAY_BIAS, DECAY_RATE, DECAY_SCALE, NORM };

static void prepare_convolution(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_convolution_op *op = &step->op->convolution;
    cria_gpu_prepare_log(g, step);
    step->data[0] =
        cria_gpu_floats(g, op->weight, (size_t)op->taps * cria_gpu_width(g, step->op->in[0]));
    step->kernels[ROW_JOB] = CRIA_KERNEL(g, convolution, 0);
}

static void convolution(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_convolution_op *op = &step->op->convolution;
    const gpu_convolution_arguments a = {
        g->values[step->op->in[0]],
        g->values[step->op->out[0]],
        g->spans,
        step->data[0],
        g->places[step->op->state].rows.offset,
        (u32)op->taps,
        (u32)op->dilation,
        op->function,
        (u32)CRIA_MAX((op->taps - 1) * op->dilation, CONVOLUTION_CHUNK)};
    const cria_grid grid = {CRIA_CEIL_DIV(a.y.width, GPU_CONVOLUTION_THREADS),
                            CRIA_CEIL_DIV((u32)g->longest_span, a.chunk), (uint64_t)g->n_spans};
    if (g->longest_span == 1 && (g->n_wanted == 0 || g->n_wanted == g->n_all))
        CRIA_DISPATCH(g, step->kernels[ROW_JOB], a, cria_gpu_across(g, a.y.width));
    else CRIA_DISPATCH(g, step->kernels[WHOLE_SPANS], a, grid);
}

static bool is_usual(const cria_delta_op *op)
{
    return op->key_size == GPU_DELTA_USUAL_KEYS && op->value_size % GPU_DELTA_USUAL_COLUMNS == 0;
}

/* A block keeps a head's matrix in strips of so many columns. */
static u32 strip_of(const cria_delta_op *op)
{
    return is_usual(op) ? GPU_DELTA_USUAL_COLUMNS : GPU_DELTA_ANY_COLUMNS;
}

/* The tokens of a span that one launch takes. That is never fewer than a tentative span has. */
static u32 stint_of(const cria_gpu_backend *g, const cria_delta_op *op)
{
    return cria_gpu_most_steps(g, (u32)(op->key_size + op->value_size) / 4 + 32);
}

static void prepare_strips(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_delta_op *op = &step->op->delta;
    const uint64_t counters = (uint64_t)FEW_SPANS * (u32)op->heads * sizeof(u32);
    step->kernels[ADVANCE] =
        is_usual(op) ? CRIA_KERNEL(g, delta_usual, 0) : CRIA_KERNEL(g, delta_any, 0);
    step->kernels[FINISH] = CRIA_KERNEL(g, delta_finish, 0);
    step->data[COUNTERS] = cria_gpu_take(&g->gpu, counters);
    cria_gpu_clear(&g->gpu, step->data[COUNTERS], counters);
}

static void prepare_delta(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_delta_op *op = &step->op->delta;
    const size_t decays = cria_gpu_width(g, step->op->in[CRIA_DELTA_DECAY]);
    const u32 threads = CRIA_MIN(CRIA_ROUND_UP((u32)op->value_size, 64), MOST_THREADS);
    cria_gpu_prepare_log(g, step);
    if (g->gpu.info.driver->gpu->whole_heads)
        step->kernels[ADVANCE] = CRIA_KERNEL(
            g, delta, (u32)op->key_size, (u32)op->value_size, decays == (size_t)op->heads,
            op->decay_function, op->gate_function, strip_of(op), threads, stint_of(g, op));
    else prepare_strips(g, step);
    step->data[DECAY_BIAS] = cria_gpu_floats(g, op->decay_bias, decays);
    step->data[DECAY_RATE] = cria_gpu_floats(g, op->decay_rate, decays);
    step->data[DECAY_SCALE] = cria_gpu_floats(g, op->decay_scale, decays);
    step->data[NORM] = cria_gpu_floats(g, op->norm, (size_t)op->value_size);
}

static void delta(cria_gpu_backend *g, const cria_gpu_step *step)
{
#define IN(name) g->values[step->op->in[CRIA_DELTA_##name]]
    const cria_delta_op *op = &step->op->delta;
    const bool at_once = g->n_spans <= FEW_SPANS && g->longest_span <= SHORT_SPAN;
    gpu_delta_arguments a = {
        IN(QUERY),
        IN(KEY),
        IN(VALUE),
        IN(STRENGTH),
        IN(DECAY),
        IN(GATE),
        .y = g->values[step->op->out[0]],
        .spans = g->spans,
        .decay_bias = step->data[DECAY_BIAS],
        .decay_rate = step->data[DECAY_RATE],
        .decay_scale = step->data[DECAY_SCALE],
        .norm = step->data[NORM],
        .counters = at_once ? step->data[COUNTERS] : 0,
        .state = g->places[step->op->state].rows.offset,
        .heads = (u32)op->heads,
        .key_heads = (u32)op->key_heads,
        .key_size = (u32)op->key_size,
        .value_size = (u32)op->value_size,
        .decay_function = op->decay_function,
        .gate_function = op->gate_function,
        .epsilon = op->epsilon,
        .query_scale = 1 / sqrtf((float)op->key_size),
    };
    const u32 strips = step->kernels[FINISH] ? CRIA_CEIL_DIV(a.value_size, strip_of(op)) : 1;
    const uint64_t values = (uint64_t)a.y.width * a.key_size;
    const cria_grid grid = {strips, a.heads, (uint64_t)g->n_spans};
    for (u32 first = 0; first < (u32)g->longest_span; first += stint_of(g, op)) {
        a.first = first;
        CRIA_DISPATCH(g, step->kernels[ADVANCE], a, grid);
    }
    cria_gpu_count(&g->gpu, values * sizeof(float) * (uint64_t)g->n_spans,
                   4 * values * (uint64_t)g->n_rows);
    cria_gpu_barrier(&g->gpu);
    if (step->kernels[FINISH] && !at_once)
        CRIA_DISPATCH(
            g, step->kernels[FINISH], a,
            (cria_grid){CRIA_CEIL_DIV(a.heads, GPU_DELTA_FINISHED_HEADS), (uint64_t)g->n_rows, 1});
}

static void prepare_ngram(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_ngram_op *op = &step->op->ngram;
    const size_t heads = cria_gpu_width(g, step->op->out[0]);
    cria_gpu_prepare_log(g, step);
    step->data[0] = cria_gpu_constant(&g->gpu, op->multiplier, (size_t)op->order * sizeof(u64));
    step->data[1] = cria_gpu_constant(&g->gpu, op->size, heads * sizeof(u64));
    step->data[2] = cria_gpu_constant(&g->gpu, op->offset, heads * sizeof(u64));
}

static void ngram(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_ngram_op *op = &step->op->ngram;
    const gpu_ngram_arguments a = {g->values[step->op->in[0]],
                                   g->values[step->op->out[0]],
                                   g->spans,
                                   step->data[0],
                                   step->data[1],
                                   step->data[2],
                                   g->places[step->op->state].rows.offset,
                                   (u32)op->order,
                                   (u32)op->heads,
                                   (u32)op->boundary};
    CRIA_DISPATCH(g, step->kernels[0], a, (cria_grid){(uint64_t)g->n_spans, 1, 1});
}

const cria_gpu_op cria_gpu_convolution = {prepare_convolution, convolution,
                                          .kernel = "recurrence_convolution"};
const cria_gpu_op cria_gpu_delta = {prepare_delta, delta};
const cria_gpu_op cria_gpu_ngram = {prepare_ngram, ngram, .kernel = "recurrence_ngram"};
