/* Makes whole values of the columns that a team's members have. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/team.h"

static void prepare(cria_cpu *cpu, cria_step *step)
{
    const size_t rows = (size_t)cpu->options.max_tokens;
    cria_reserve(cpu, rows * cria_gather_width(step->op) * sizeof(float), 0);
}

static cria_status run(cria_cpu *cpu, const cria_step *step)
{
    const cria_op *op = step->op;
    const cria_exchange e = {op, (size_t)cpu->n_rows, (float *)cpu->shared};
    for (int i = 0; i < CRIA_OP_OUTPUTS && op->out[i]; i++) {
        const size_t width = (size_t)cria_width_of(cpu, op->in[i]);
        float *own = cria_exchange_piece(&e, op->gather.rank, i);
        for (size_t row = 0; row < e.rows; row++)
            memcpy(own + row * width, cria_floats_of(cpu, &cpu->rows[row], op->in[i]),
                   width * sizeof *own);
    }
    if (!cria_exchange_run(&e)) return cria_team_failure(cpu->err);
    for (int i = 0; i < CRIA_OP_OUTPUTS && op->out[i]; i++)
        for (size_t row = 0; row < e.rows; row++)
            cria_exchange_assemble(&e, i, row, cria_floats_of(cpu, &cpu->rows[row], op->out[i]));
    return CRIA_OK;
}

const cria_cpu_op cria_cpu_gather = {.prepare = prepare, .run = run};
