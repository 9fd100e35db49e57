/* Copies values to and from the ports through which they pass between back ends. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/port.h"

static void send_row(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    cria_port *port = step->op->transfer.port;
    const size_t width = (size_t)cria_width_of(cpu, step->op->in[0]);
    (void)thread;
    if (row == cpu->rows) port->parcel = (cria_parcel){cria_port_slot(port)};
    memcpy(cria_port_slot(port) + (size_t)(row - cpu->rows) * width,
           cria_floats_of(cpu, row, step->op->in[0]), width * sizeof(float));
}

typedef struct arrival {
    const cria_cpu *cpu;
    cria_value value;
    const float *rows;
} arrival;

static void receive_row(void *context, int row, int thread)
{
    const arrival *a = context;
    const size_t width = (size_t)cria_width_of(a->cpu, a->value);
    (void)thread;
    memcpy(cria_floats_of(a->cpu, &a->cpu->rows[row], a->value), a->rows + (size_t)row * width,
           width * sizeof(float));
}

static cria_status receive(cria_cpu *cpu, const cria_step *step)
{
    const cria_port *port = step->op->transfer.port;
    arrival a = {cpu, step->op->out[0], cria_port_fetched(port)};
    const size_t count = (size_t)cpu->n_rows * (size_t)cria_width_of(cpu, a.value);
    CRIA_TRY(cria_port_fetch(port, count, cpu->err));
    cria_cpu_share(cpu, cpu->n_rows, count, receive_row, &a);
    return CRIA_OK;
}

const cria_cpu_op cria_cpu_send = {.row = send_row};
const cria_cpu_op cria_cpu_receive = {.run = receive};
