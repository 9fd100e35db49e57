/* A tentative span saves the inputs of its recurrences, so that some of it can be run again. */
#include "backend/gpu/backend.h"

void cria_gpu_prepare_log(cria_gpu_backend *g, cria_gpu_step *step)
{
    g->log = CRIA_KERNEL(g, log, 0);
    step->log_offset = g->log_width;
    for (int i = 0; i < CRIA_OP_INPUTS; i++) g->log_width += cria_gpu_width(g, step->op->in[i]);
}

void cria_gpu_log(cria_gpu_backend *g, const cria_gpu_step *step, bool restores)
{
    gpu_log_arguments a = {.rows = g->tables_address, step->log_offset, restores};
    u32 widest = 0;
    for (int i = 0; i < CRIA_OP_INPUTS; i++) {
        a.inputs.of[i] = g->values[step->op->in[i]];
        widest = CRIA_MAX(widest, a.inputs.of[i].width);
    }
    CRIA_DISPATCH(g, g->log, a, cria_gpu_across(g, widest));
}
