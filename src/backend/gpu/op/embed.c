/* Looks rows up in a table of any type. */
#include "backend/gpu/backend.h"
#include "backend/gpu/records/product.h"

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_tensor *table = step->op->embed.table;
    const size_t rows = table->size / cria_type_size(table->type, (size_t)table->shape[0]);
    step->table = cria_gpu_matrix(g, &(cria_matrix){table, (int)table->shape[0], (int)rows, 1});
    step->kernels[0] = CRIA_KERNEL(g, embed, table->type->type);
}

static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_op *op = step->op;
    const gpu_embed_arguments a = {cria_gpu_value(g, op->in[0]),
                                   cria_gpu_value(g, op->out[0]),
                                   step->table,
                                   (u32)op->embed.table->shape[0],
                                   op->embed.scale,
                                   op->embed.table->type->type};
    const uint64_t threads = (uint64_t)a.ids.width * step->table.units * 4;
    CRIA_DISPATCH(g, step->kernels[0], a,
                  (cria_grid){CRIA_CEIL_DIV(threads, GPU_EMBED_THREADS), (uint64_t)g->n_rows, 1});
}

const cria_gpu_op cria_gpu_embed = {prepare, record};
