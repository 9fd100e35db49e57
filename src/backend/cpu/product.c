#include "backend/cpu/product.h"

#include <string.h>

enum { TASKS_PER_THREAD = 8, SMALLEST_ROW_GROUP = 24 };

cria_input cria_input_cut(cria_scratch *scratch, const cria_weights *weights, size_t rows)
{
    const size_t chunks = weights->product->quantize
                              ? CRIA_CEIL_DIV((size_t)weights->matrix->columns, CRIA_CHUNK)
                              : 0;
    cria_input input = {.x = cria_cut(scratch, rows, sizeof *input.x)};
    input.chunks = cria_cut(scratch, rows * chunks, sizeof(cria_chunk));
    return input;
}

bool cria_same_input(const cria_weights *a, const cria_weights *b)
{
    return a->product->quantize == b->product->quantize && a->product->bias == b->product->bias;
}

typedef struct quantizing {
    const cria_input *input;
    const cria_weights *weights;
    const float *const *rows;
} quantizing;

/* Chunk c of every row lies together, which is the order in which a panel meets them. */
static void quantize_task(void *context, int row, int thread)
{
    const quantizing *job = context;
    const cria_product *product = job->weights->product;
    const int columns = job->weights->matrix->columns;
    cria_chunk *chunk = job->input->chunks + row;
    (void)thread;
    for (int at = 0; at < columns; at += CRIA_CHUNK, chunk += job->input->step)
        product->quantize(chunk, job->rows[row] + at, CRIA_MIN(CRIA_CHUNK, columns - at),
                          product->bias);
}

void cria_input_make(cria_cpu *cpu, cria_input *input, const cria_weights *weights,
                     const float *const *rows, int count)
{
    const bool quantized = weights->product->quantize != NULL;
    quantizing job = {input, weights, rows};
    input->step = (size_t)count;
    for (int i = 0; i < count; i++)
        input->x[i] = quantized ? (const void *)(input->chunks + i) : rows[i];
    if (quantized)
        cria_cpu_share(cpu, count, input->step * weights->matrix->columns, quantize_task, &job);
}

cria_tile_scratch cria_tile_scratch_cut(cria_scratch *scratch, size_t tile_size)
{
    cria_tile_scratch work;
    work.partial = cria_cut(scratch, CRIA_PRODUCT_TOKENS, CRIA_MAX_TILE * sizeof(float));
    work.ragged = cria_cut(scratch, CRIA_PRODUCT_TOKENS, CRIA_MAX_TILE * sizeof(float));
    work.ragged_rows = cria_cut(scratch, CRIA_PRODUCT_TOKENS, sizeof(float *));
    work.tile = cria_cut(scratch, 2, tile_size);
    return work;
}

int cria_row_group_size(const cria_cpu *cpu, int tokens, int tiles)
{
    const int wanted = CRIA_CEIL_DIV(cpu->backend.threads * TASKS_PER_THREAD, tiles);
    const int groups = CRIA_MAX(CRIA_MIN(wanted, tokens / SMALLEST_ROW_GROUP),
                                CRIA_CEIL_DIV(tokens, CRIA_PRODUCT_TOKENS));
    return CRIA_CEIL_DIV(tokens, groups);
}

void cria_multiply_tile(const cria_cpu *cpu, const cria_tile_scratch *work,
                        const cria_weights *weights, int tile, const cria_input *input,
                        cria_row_group group, float *const *y, size_t at)
{
    const cria_kernels *k = &cpu->k;
    const cria_matrix *matrix = weights->matrix;
    const int first_row = tile * k->tile, rows = CRIA_MIN(k->tile, matrix->rows - first_row);
    const bool ragged = rows < k->tile;
    for (int t = 0; ragged && t < group.count; t++)
        work->ragged_rows[t] = work->ragged + (size_t)t * CRIA_MAX_TILE;
    const cria_tile packed = cria_weights_tile(cpu, weights, group.index, tile, work->tile);
    weights->product->multiply(&(cria_tile_job){
        .type = matrix->tensor->type,
        .tile = packed.data,
        .gap = packed.gap,
        .columns = matrix->columns,
        .tokens = group.count,
        .x = input->x + group.first,
        .step = input->step,
        .y = ragged ? work->ragged_rows : y,
        .at = ragged ? 0 : at,
        .partial = work->partial,
    });
    if (!ragged && !matrix->scale && !matrix->bias) return;
    for (int t = 0; t < group.count; t++) {
        float *out = y[t] + at;
        if (ragged) memcpy(out, work->ragged_rows[t], (size_t)rows * sizeof *out);
        if (matrix->scale) k->scale(out, out, matrix->scale[group.index], rows);
        if (matrix->bias)
            k->add(out, out, matrix->bias + (size_t)group.index * matrix->rows + first_row, rows);
    }
}

void cria_count_work(cria_cpu *cpu, const cria_weights *weights, cria_row_group group)
{
    cpu->work.bytes += weights->tile_size * weights->tiles;
    cpu->work.multiplies +=
        (uint64_t)weights->matrix->rows * weights->matrix->columns * group.count;
}
