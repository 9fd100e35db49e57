#include "backend/openvino/translate.h"

#include <string.h>

#define OPS(X)                                                                                     \
    X(NORM, norm)                                                                                  \
    X(LINEAR, linear)                                                                              \
    X(FFN, ffn)                                                                                    \
    X(ROPE, rope)                                                                                  \
    X(STORE, store)                                                                                \
    X(ATTENTION, attention)                                                                        \
    X(CONVOLUTION, convolution)                                                                    \
    X(DELTA, delta)                                                                                \
    X(MAP, map)                                                                                    \
    X(ADD, binary)                                                                                 \
    X(MULTIPLY, binary)                                                                            \
    X(MIX, mix)                                                                                    \
    X(JOIN, join)                                                                                  \
    X(SPLIT, split)                                                                                \
    X(DOT, dot)

#define DECLARE(kind, name) extern const cria_ov_op cria_ov_##name;
OPS(DECLARE)

#define ROW(kind, name) [CRIA_OP_##kind] = &cria_ov_##name,
const cria_ov_op *const cria_ov_ops[CRIA_OP_KINDS] = {OPS(ROW)};

static void add_port(ov_translation *t, ov_port port)
{
    ov_run *run = t->run;
    t->ir->failed |= !cria_grow(&run->ports, &run->port_capacity, run->n_ports + 1, sizeof port);
    if (!t->ir->failed) run->ports[run->n_ports++] = port;
}

ir_node cria_ov_input(ov_translation *t, ov_port port)
{
    for (const ov_port *p = t->run->ports; p < t->run->ports + t->run->n_ports; p++)
        if (p->move == port.move && p->op == port.op && p->subject == port.subject &&
            p->window == port.window)
            return p->node;
    const ir_list shape = cria_ov_has_one_shape(t->target)
                              ? cria_ov_port_sizes(t->ov, &port, t->run->most, 0)
                              : port.shape;
    port.node = cria_ir_parameter(t->ir, port.type, shape);
    add_port(t, port);
    return port.node;
}

void cria_ov_output(ov_translation *t, ov_port port, ir_node x)
{
    port.is_output = true;
    cria_ir_result(x);
    add_port(t, port);
}

static void copy_row(float *to, const float *from, size_t width, float factor)
{
    memcpy(to, from, width * sizeof *to);
    for (size_t i = 0; factor != 1 && i < width; i++) to[i] *= factor;
}

static void give_value(ov_port *port, const ov_step *step)
{
    const size_t width = (size_t)port->sizes.at[1];
    for (int row = 0; row < step->rows; row++)
        copy_row((float *)port->data + row * width,
                 cria_ov_row(step, port->subject, ov_token_of(step, row)), width,
                 ov_factor(step->ov, port->subject));
}

static void take_value(ov_port *port, const ov_step *step)
{
    const size_t width = (size_t)port->sizes.at[1];
    for (int i = 0; i < step->count; i++) {
        float *row = cria_ov_row(step, port->subject, i);
        if (row)
            copy_row(row, (float *)port->data + i * width, width,
                     1 / ov_factor(step->ov, port->subject));
    }
}

static ov_port value_port(const ov_translation *t, cria_value value,
                          void (*move)(ov_port *, const ov_step *))
{
    return (ov_port){move, IR_F32, IR_LIST(OV_ROWS, ov_width(t->ov, value)), .subject = value};
}

/* A slice of what the graph is given is an input of its own, since the whole may be far wider. */
ir_node cria_ov_held(ov_translation *t, cria_value value)
{
    const cria_value_info *info = &t->ov->plan->values[value];
    const ir_node whole = t->values[cria_whole(t->ov->plan, value)];
    if (!whole.ir) return cria_ov_input(t, value_port(t, value, give_value));
    return info->whole ? ir_slice(whole, 1, info->offset, info->offset + info->width) : whole;
}

ir_node cria_ov_value(ov_translation *t, cria_value value)
{
    return ir_scale(cria_ov_held(t, value), 1 / ov_factor(t->ov, value));
}

static void translate_op(ov_translation *t, const cria_op *op)
{
    cria_ov_ops[op->kind]->translate(t, op);
    for (const cria_value *out = op->out; out < op->out + CRIA_OP_OUTPUTS; out++)
        if (*out && cria_ov_leaves_run(t->ov, t->run, *out))
            cria_ov_output(t, value_port(t, *out, take_value), t->values[*out]);
}

cria_status cria_ov_translate(cria_openvino *ov, ov_run *run, cria_error *err)
{
    const cria_plan *plan = ov->plan;
    ov_translation t = {ov, &ov->target, run, &run->ir};
    t.values = cria_alloc((size_t)plan->n_values + 2 * (size_t)plan->n_states + (size_t)plan->n_ops,
                          sizeof(ir_node));
    if (!t.values) return cria_fail_memory(err);
    t.stored = t.values + plan->n_values;
    t.tiles = t.stored + plan->n_states;
    t.turns = t.tiles + plan->n_states;
    for (const cria_op *op = plan->ops + run->first; op < plan->ops + run->end; op++)
        if (cria_ov_is_in_graph(ov, op)) translate_op(&t, op);
    cria_free(t.values);
    return run->ir.failed ? cria_fail_memory(err) : CRIA_OK;
}
