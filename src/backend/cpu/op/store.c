/* Writes a token's row into its sequence's page. */
#include "backend/cpu/state.h"

static void prepare(cria_cpu *cpu, cria_step *step)
{
    cria_reserve(cpu, 0, (size_t)cpu->plan->states[step->op->state].width * sizeof(float));
}

static void store(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_state_info *state = &cpu->plan->states[step->op->state];
    const float *x = cria_floats_of(cpu, row, step->op->in[0]);
    if ((row->position + 1) % state->stride != 0) return;
    for (int part = 0; part < state->parts; part++, x += state->width)
        cria_rows_write((cria_rows){cpu, row->span, step->op->state, part},
                        row->position / state->stride, x, cria_local_scratch(cpu, thread).base);
}

const cria_cpu_op cria_cpu_store = {.prepare = prepare, .row = store};
