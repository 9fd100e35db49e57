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

static void receive_row(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const size_t width = (size_t)cria_width_of(cpu, step->op->out[0]);
    (void)thread;
    memcpy(cria_floats_of(cpu, row, step->op->out[0]),
           step->op->transfer.port->parcel.host + (size_t)(row - cpu->rows) * width,
           width * sizeof(float));
}

const cria_cpu_op cria_cpu_send = {.row = send_row};
const cria_cpu_op cria_cpu_receive = {.row = receive_row};
