/* Sinkhorn's iteration on one token's matrix, which is a few values wide. */
#include <assert.h>
#include <string.h>

#include "backend/cpu/cpu.h"

static void prepare(cria_cpu *cpu, cria_step *step)
{
    cria_reserve(cpu, 0,
                 CRIA_ROUND_UP((size_t)step->op->sinkhorn.size, CRIA_SUM_LANES) * sizeof(float));
}

/* Lines start `across` apart, and their items lie `along` apart. */
static void normalise(float *matrix, const cria_sinkhorn_op *how, size_t across, size_t along)
{
    for (int i = 0; i < how->size; i++) {
        float sum = 0, *line = matrix + i * across;
        for (int j = 0; j < how->size; j++) sum += line[j * along];
        for (int j = 0; j < how->size; j++) line[j * along] /= sum + how->epsilon;
    }
}

static void sinkhorn(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_sinkhorn_op *how = &step->op->sinkhorn;
    const size_t size = (size_t)how->size;
    const float *x = cria_floats_of(cpu, row, step->op->in[0]);
    float *y = cria_floats_of(cpu, row, step->op->out[0]);
    float *line = (float *)cria_local_scratch(cpu, thread).base;
    assert(line);

    for (size_t i = 0; i < size; i++) {
        memcpy(line, x + i * size, size * sizeof *line);
        const cria_mass mass =
            cpu->k.weigh(line, CRIA_ROUND_UP(how->size, CRIA_SUM_LANES), 0, how->size, 1);
        for (size_t j = 0; j < size; j++) y[i * size + j] = line[j] / mass.sum + how->epsilon;
    }
    for (int round = 0; round < how->iterations; round++) {
        if (round > 0) normalise(y, how, size, 1);
        normalise(y, how, 1, size);
    }
}

const cria_cpu_op cria_cpu_sinkhorn = {.prepare = prepare, .row = sinkhorn};
