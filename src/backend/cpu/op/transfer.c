/* Copies values to and from the host memory through which they pass between back ends. */
#include <string.h>

#include "backend/cpu/cpu.h"

static void send(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const size_t width = (size_t)cria_width_of(cpu, step->op->in[0]);
    (void)thread;
    memcpy(step->op->transfer.rows + (size_t)(row - cpu->rows) * width,
           cria_floats_of(cpu, row, step->op->in[0]), width * sizeof(float));
}

static void receive(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const size_t width = (size_t)cria_width_of(cpu, step->op->out[0]);
    (void)thread;
    memcpy(cria_floats_of(cpu, row, step->op->out[0]),
           step->op->transfer.rows + (size_t)(row - cpu->rows) * width, width * sizeof(float));
}

const cria_cpu_op cria_cpu_send = {.row = send};
const cria_cpu_op cria_cpu_receive = {.row = receive};
