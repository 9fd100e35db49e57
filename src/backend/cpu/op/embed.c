/* Looks rows up in a table. An ordinary table is packed with the weights, where a tied output
 * shares it. A larger one never becomes resident: each batch announces its rows, then reads them.
 */
#include <string.h>

#include "backend/cpu/cpu.h"

enum { RESIDENT_TABLE_BYTES = 1 << 30 };

typedef struct lookup {
    const cria_cpu *cpu;
    const cria_step *step;
} lookup;

static size_t row_size(const cria_tensor *table)
{
    return cria_type_size(table->type, (size_t)table->shape[0]);
}

static void prepare(cria_cpu *cpu, cria_step *step)
{
    const cria_tensor *table = step->op->embed.table;
    cria_reserve(cpu, 0, row_size(table));
    if (step->op->embed.from_file) return;
    if (table->size > RESIDENT_TABLE_BYTES || table->type->type == CRIA_I32) return;
    step->table =
        (cria_matrix){table, (int)table->shape[0], (int)(table->size / row_size(table)), 1};
    step->weights[0] = cria_weights_of(cpu, &step->table);
}

static bool read_row(const lookup *job, int32_t id, void *out)
{
    const cria_tensor *table = job->step->op->embed.table;
    const size_t size = row_size(table);
    if (id < 0 || (uint64_t)id >= table->size / size) {
        if (!atomic_exchange(job->cpu->read_failed, true))
            cria_error_set(job->cpu->err, "%s has no row %d; download the model again", table->name,
                           id);
        return false;
    }
    if (!job->step->weights->packed)
        return cria_cpu_read(job->cpu, table, table->offset + (uint64_t)id * size, out, size);
    cria_weights_row(&job->cpu->k, job->step->weights, id, out);
    return true;
}

static void token_task(void *context, int token, int thread)
{
    lookup *job = context;
    const cria_cpu *cpu = job->cpu;
    const cria_embed_op *embed = &job->step->op->embed;
    const int width = (int)embed->table->shape[0];
    const bool ints = embed->table->type->type == CRIA_I32;
    const int32_t *ids = cria_ints_of(cpu, &cpu->rows[token], job->step->op->in[0]);
    float *y = cria_floats_of(cpu, &cpu->rows[token], job->step->op->out[0]);
    void *stored = cria_local_scratch(cpu, thread).base;
    for (int i = 0; i < cria_width_of(cpu, job->step->op->in[0]); i++, y += width) {
        if (!read_row(job, ids[i], ints ? y : stored)) return;
        if (ints) continue;
        cpu->k.decode(embed->table->type, stored, y, (size_t)width);
        cpu->k.scale(y, y, embed->scale, width);
    }
}

static cria_status run(cria_cpu *cpu, const cria_step *step)
{
    const cria_tensor *table = step->op->embed.table;
    const size_t size = row_size(table);
    for (int t = 0; !step->weights->packed && t < cpu->n_rows; t++) {
        const int32_t *ids = cria_ints_of(cpu, &cpu->rows[t], step->op->in[0]);
        for (int i = 0; i < cria_width_of(cpu, step->op->in[0]); i++)
            cria_file_prefetch(table->file, table->offset + (uint64_t)ids[i] * size, size);
    }
    lookup job = {.cpu = cpu, .step = step};
    cria_pool_run(cpu->pool, cpu->n_rows, token_task, &job);
    return CRIA_OK;
}

const cria_cpu_op cria_cpu_embed = {.prepare = prepare, .run = run};
