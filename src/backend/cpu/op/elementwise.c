/* The small ops that turn one token's values into another. */
#include <string.h>

#include "backend/cpu/cpu.h"

typedef struct operands {
    const float *x, *other;
    float *y;
    int x_width, other_width, y_width;
} operands;

static operands operands_of(const cria_cpu *cpu, const cria_op *op, const cria_row *row)
{
    return (operands){
        cria_floats_of(cpu, row, op->in[0]),  cria_floats_of(cpu, row, op->in[1]),
        cria_floats_of(cpu, row, op->out[0]), cria_width_of(cpu, op->in[0]),
        cria_width_of(cpu, op->in[1]),        cria_width_of(cpu, op->out[0]),
    };
}

static void norm(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_norm_op *op = &step->op->norm;
    const operands o = operands_of(cpu, step->op, row);
    (void)thread;
    for (int at = 0; at < o.y_width; at += op->group)
        cpu->k.norm(o.y + at, o.x + at, op->group, op->kind, op->epsilon,
                    op->weight ? op->weight + at % op->weight_size : NULL,
                    op->bias ? op->bias + at % op->weight_size : NULL);
}

static void map(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const operands o = operands_of(cpu, step->op, row);
    (void)thread;
    cpu->k.map(o.y, o.x, o.y_width, &step->op->map);
}

static void binary(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_kernels *k = &cpu->k;
    const operands o = operands_of(cpu, step->op, row);
    const bool adds = step->op->kind == CRIA_OP_ADD;
    const int repeat = o.other_width == 1 ? o.y_width : step->op->binary.repeat;
    (void)thread;
    if (repeat <= 1) {
        for (int at = 0; at < o.y_width; at += o.other_width)
            (adds ? k->add : k->multiply)(o.y + at, o.x + at, o.other, o.other_width);
        return;
    }
    for (int at = 0; at < o.y_width; at += repeat) {
        const float term = o.other[at / repeat % o.other_width];
        if (adds) k->map(o.y + at, o.x + at, repeat, &(cria_map_op){CRIA_FN_IDENTITY, 1, 1, term});
        else k->scale(o.y + at, o.x + at, term, repeat);
    }
}

static void mix(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_mix_op *op = &step->op->mix;
    const operands o = operands_of(cpu, step->op, row);
    const size_t width = (size_t)(o.x_width / op->inputs);
    (void)thread;
    for (int j = 0; j < op->outputs; j++)
        for (int i = 0; i < op->inputs; i++) {
            const float factor = o.other[op->transposed ? i * op->outputs + j : j * op->inputs + i];
            (i ? cpu->k.add_scaled : cpu->k.scale)(o.y + j * width, o.x + i * width, factor,
                                                   (int)width);
        }
}

/* Copies between a whole and its parts, which alternate piece by piece. */
static void interleave(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_op *op = step->op;
    const bool joins = op->kind == CRIA_OP_JOIN;
    const cria_value *parts = joins ? op->in : op->out;
    float *whole = cria_floats_of(cpu, row, joins ? op->out[0] : op->in[0]);
    (void)thread;
    for (int piece = 0; piece < op->pieces; piece++)
        for (int i = 0; i < (joins ? CRIA_OP_INPUTS : CRIA_OP_OUTPUTS) && parts[i]; i++) {
            const size_t size = (size_t)(cria_width_of(cpu, parts[i]) / op->pieces);
            float *part = cria_floats_of(cpu, row, parts[i]) + piece * size;
            memcpy(joins ? whole : part, joins ? part : whole, size * sizeof *part);
            whole += size;
        }
}

static void dot(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const operands o = operands_of(cpu, step->op, row);
    const size_t size = (size_t)(o.x_width / o.y_width);
    (void)thread;
    for (int g = 0; g < o.y_width; g++)
        o.y[g] = cpu->k.dot(o.x + g * size, o.other + g * size, (int)size);
}

const cria_cpu_op cria_cpu_norm = {.row = norm};
const cria_cpu_op cria_cpu_map = {.row = map};
const cria_cpu_op cria_cpu_add = {.row = binary};
const cria_cpu_op cria_cpu_multiply = {.row = binary};
const cria_cpu_op cria_cpu_mix = {.row = mix};
const cria_cpu_op cria_cpu_join = {.row = interleave};
const cria_cpu_op cria_cpu_split = {.row = interleave};
const cria_cpu_op cria_cpu_dot = {.row = dot};
