/* The ops that keep fixed state. Each shader reads a span's state, and writes it to the snapshot
 * and to the sequence only if the span has them, so a tentative span costs no copy. */
#include "backend/gpu/runner.h"

enum { CONVOLUTION_CHUNK = 16, DELTA_COLUMNS = 32, LONGEST_RUN = 8, RUN_QUADS = 256 };

static vk_inputs inputs_of(const cria_runner *r, const cria_op *op)
{
    vk_inputs inputs;
    for (int i = 0; i < CRIA_OP_INPUTS; i++) inputs.of[i] = r->values[op->in[i]];
    return inputs;
}

static void prepare_log(cria_runner *r, cria_vk_step *step)
{
    r->log = CRIA_KERNEL(r, log, 0);
    step->log_offset = r->log_width;
    for (int i = 0; i < CRIA_OP_INPUTS; i++) r->log_width += cria_vk_width(r, step->op->in[i]);
}

void cria_vk_log(cria_runner *r, const cria_vk_step *step, bool restores)
{
    const vk_log_arguments a = {inputs_of(r, step->op), r->rows, step->log_offset, restores};
    u32 widest = 0;
    for (int i = 0; i < CRIA_OP_INPUTS; i++) widest = CRIA_MAX(widest, a.inputs.of[i].width);
    CRIA_DISPATCH(r, r->log, a, cria_vk_across(r, widest));
}

static void prepare_convolution(cria_runner *r, cria_vk_step *step)
{
    const cria_convolution_op *op = &step->op->convolution;
    prepare_log(r, step);
    step->kernels[0] = CRIA_KERNEL(r, convolution, 0);
    step->data[0] =
        cria_vk_floats(r, op->weight, (size_t)op->taps * cria_vk_width(r, step->op->in[0]));
}

static void convolution(cria_runner *r, const cria_vk_step *step)
{
    const cria_convolution_op *op = &step->op->convolution;
    const vk_convolution_arguments a = {
        r->values[step->op->in[0]],
        r->values[step->op->out[0]],
        r->spans,
        step->data[0],
        r->places[step->op->state].rows.offset,
        (u32)op->taps,
        (u32)op->dilation,
        op->function,
        (u32)CRIA_MAX((op->taps - 1) * op->dilation, CONVOLUTION_CHUNK)};
    const cria_grid grid = {CRIA_CEIL_DIV(a.y.width, 64),
                            CRIA_CEIL_DIV((u32)r->longest_span, a.chunk), (uint64_t)r->n_spans};
    CRIA_DISPATCH(r, step->kernels[0], a, grid);
}

static void prepare_delta(cria_runner *r, cria_vk_step *step)
{
    const cria_delta_op *op = &step->op->delta;
    const vk_inputs inputs = inputs_of(r, step->op);
    const size_t decays = inputs.of[CRIA_DELTA_DECAY].width;
    const u32 quads = 4 * CRIA_CEIL_DIV((u32)op->key_size, 16);
    prepare_log(r, step);
    step->kernels[0] = CRIA_KERNEL(r, delta, quads, CRIA_MIN(RUN_QUADS / quads, LONGEST_RUN));
    step->kernels[1] = CRIA_KERNEL(r, norm, 64);
    step->data[0] = cria_gpu_constant(&r->gpu, &inputs, sizeof inputs);
    step->data[1] = cria_vk_floats(r, op->decay_bias, decays);
    step->data[2] = cria_vk_floats(r, op->decay_rate, decays);
    step->data[3] = cria_vk_floats(r, op->decay_scale, decays);
    step->data[4] = cria_vk_floats(r, op->norm, (size_t)op->value_size);
}

static void delta(cria_runner *r, const cria_vk_step *step)
{
    const cria_delta_op *op = &step->op->delta;
    const vk_value y = r->values[step->op->out[0]];
    const vk_delta_arguments a = {y,
                                  step->data[0],
                                  r->spans,
                                  step->data[1],
                                  step->data[2],
                                  step->data[3],
                                  r->places[step->op->state].rows.offset,
                                  (u32)op->heads,
                                  (u32)op->key_heads,
                                  (u32)op->key_size,
                                  (u32)op->value_size,
                                  op->decay_function};
    const vk_norm_arguments norm = {y,
                                    y,
                                    r->values[step->op->in[CRIA_DELTA_GATE]],
                                    step->data[4],
                                    .kind = CRIA_NORM_RMS,
                                    .group = a.value_size,
                                    .weight_size = a.value_size,
                                    .gate_function = op->gate_function,
                                    .epsilon = op->epsilon};
    CRIA_DISPATCH(
        r, step->kernels[0], a,
        (cria_grid){CRIA_CEIL_DIV(a.value_size, DELTA_COLUMNS), a.heads, (uint64_t)r->n_spans});
    cria_gpu_barrier(&r->gpu);
    CRIA_DISPATCH(r, step->kernels[1], norm, (cria_grid){a.heads, (uint64_t)r->n_rows, 1});
    const uint64_t values = (uint64_t)y.width * a.key_size;
    cria_vk_count(r, values * sizeof(float) * (uint64_t)r->n_spans,
                  4 * values * (uint64_t)r->n_rows);
}

static void prepare_ngram(cria_runner *r, cria_vk_step *step)
{
    const cria_ngram_op *op = &step->op->ngram;
    const size_t heads = cria_vk_width(r, step->op->out[0]);
    prepare_log(r, step);
    step->kernels[0] = CRIA_KERNEL(r, ngram, 0);
    step->data[0] = cria_gpu_constant(&r->gpu, op->multiplier, (size_t)op->order * sizeof(u64));
    step->data[1] = cria_gpu_constant(&r->gpu, op->size, heads * sizeof(u64));
    step->data[2] = cria_gpu_constant(&r->gpu, op->offset, heads * sizeof(u64));
}

static void ngram(cria_runner *r, const cria_vk_step *step)
{
    const cria_ngram_op *op = &step->op->ngram;
    const vk_ngram_arguments a = {r->values[step->op->in[0]],
                                  r->values[step->op->out[0]],
                                  r->spans,
                                  step->data[0],
                                  step->data[1],
                                  step->data[2],
                                  r->places[step->op->state].rows.offset,
                                  (u32)op->order,
                                  (u32)op->heads,
                                  (u32)op->boundary};
    CRIA_DISPATCH(r, step->kernels[0], a, (cria_grid){(uint64_t)r->n_spans, 1, 1});
}

const cria_vk_op cria_vk_convolution = {prepare_convolution, convolution};
const cria_vk_op cria_vk_delta = {prepare_delta, delta};
const cria_vk_op cria_vk_ngram = {prepare_ngram, ngram};
