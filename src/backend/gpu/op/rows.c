/* The ops that store rows of state, and pool them. */
#include "backend/gpu/backend.h"
#include "backend/gpu/records/jobs.h"

_Static_assert(sizeof(gpu_row_job) == GPU_ROW_JOB_BYTES, "shaders step through jobs by this");

static void prepare_store(cria_gpu_backend *g, cria_gpu_step *step)
{
    step->kernels[0] = CRIA_KERNEL(g, store, g->places[step->op->state].type->type);
}

static void store(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const gpu_store_arguments a = {cria_gpu_value(g, step->op->in[0]), cria_gpu_rows(g),
                                   g->places[step->op->state].rows,
                                   (u32)g->plan->states[step->op->state].parts};
    CRIA_DISPATCH(g, step->kernels[0], a,
                  cria_gpu_across(g, (uint64_t)a.parts * CRIA_CEIL_DIV(a.state.width, GPU_UNIT)));
}

static void prepare_compress(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_compress_op *op = &step->op->compress;
    if (op->scores)
        step->data[0] =
            cria_gpu_floats(g, op->bias, (size_t)op->ratio * g->places[op->scores].rows.width);
}

static void compress(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_compress_op *op = &step->op->compress;
    const gpu_compress_arguments a = {cria_gpu_value(g, step->op->out[0]),
                                      cria_gpu_rows(g),
                                      step->data[0],
                                      g->places[op->values].rows,
                                      g->places[op->scores].rows,
                                      (u32)op->ratio,
                                      op->overlap};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.y.width));
}

const cria_gpu_op cria_gpu_store = {prepare_store, store};
const cria_gpu_op cria_gpu_compress = {prepare_compress, compress, .kernel = "compress"};
