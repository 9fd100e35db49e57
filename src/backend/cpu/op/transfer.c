/* Copies values to and from the host memory through which they pass between back ends. */
#include <string.h>

#include "backend/cpu/cpu.h"

static void transfer(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const bool sends = step->op->kind == CRIA_OP_SEND;
    const cria_value value = sends ? step->op->in[0] : step->op->out[0];
    const size_t width = (size_t)cria_width_of(cpu, value);
    float *own = cria_floats_of(cpu, row, value);
    float *port = step->op->transfer.rows + (size_t)(row - cpu->rows) * width;
    (void)thread;
    memcpy(sends ? port : own, sends ? own : port, width * sizeof(float));
}

const cria_cpu_op cria_cpu_send = {.row = transfer};
const cria_cpu_op cria_cpu_receive = {.row = transfer};
