/* The state is the latest inputs, the oldest first. A log holds those that a tentative span began
 * with and then its own, so the state after any of its tokens is a stretch of the log. */
#include <string.h>

#include "backend/openvino/translate.h"

static int history_length(const cria_op *op)
{
    return (op->convolution.taps - 1) * op->convolution.dilation;
}

static size_t row_size(const cria_openvino *ov, const cria_op *op)
{
    return (size_t)ov_width(ov, op->in[0]) * sizeof(float);
}

static void measure(const cria_openvino *ov, const cria_op *op, size_t *fixed, size_t *log)
{
    *fixed = (size_t)history_length(op) * row_size(ov, op);
    *log = *fixed + CRIA_TENTATIVE_TOKENS * row_size(ov, op);
}

static uint8_t *logged(const cria_openvino *ov, const cria_op *op, cria_block log, int tokens)
{
    return ov_fixed_bytes(ov, op, log) + (size_t)tokens * row_size(ov, op);
}

static void give_history(ov_port *port, const ov_step *step)
{
    const cria_span *span = step->span;
    const int done = step->position - span->position;
    memcpy(port->data,
           span->log && done ? logged(step->ov, port->op, span->log, done)
                             : ov_fixed_bytes(step->ov, port->op, span->fixed),
           cria_ir_size(IR_F32, port->sizes));
}

static void take_inputs(ov_port *port, const ov_step *step)
{
    const cria_span *span = step->span;
    const size_t size = step->ov->places[port->op->state].size;
    const size_t added = (size_t)step->count * row_size(step->ov, port->op);
    uint8_t *history = ov_fixed_bytes(step->ov, port->op, span->fixed);
    if (span->log) {
        uint8_t *to = logged(step->ov, port->op, span->log, step->position - span->position);
        if (step->position == span->position) memcpy(to, history, size);
        memcpy(to + size, port->data, added);
    } else {
        const size_t fresh = CRIA_MIN(added, size);
        memmove(history, history + fresh, size - fresh);
        memcpy(history + size - fresh, (uint8_t *)port->data + added - fresh, fresh);
    }
}

static void replay(cria_openvino *ov, const cria_op *op, cria_block fixed, cria_block log,
                   int count)
{
    memcpy(ov_fixed_bytes(ov, op, fixed), logged(ov, op, log, count), ov->places[op->state].size);
}

static void convolution(ov_translation *t, const cria_op *op)
{
    const cria_convolution_op *how = &op->convolution;
    const int width = ov_width(t->ov, op->in[0]), length = history_length(op);
    const ir_node x = cria_ov_value(t, op->in[0]);
    const ir_node history =
        cria_ov_input(t, (ov_port){give_history, IR_F32, IR_LIST(length, width), op});
    cria_ov_output(t, (ov_port){take_inputs, IR_F32, IR_LIST(OV_ROWS, width), op}, x);

    const ir_node all = ir_concat(IR_NODES(history, x), 0);
    ir_node y = {0};
    for (int tap = 0; tap < how->taps; tap++) {
        const int first = tap * how->dilation;
        const ir_node term =
            ir_multiply(first < length ? ir_slice(all, 0, first, first - length) : x,
                        ir_vector(t->ir, how->weight + (size_t)tap * width, width));
        y = tap ? ir_add(y, term) : term;
    }
    t->values[op->out[0]] = cria_ov_apply(how->function, y);
}

const cria_ov_op cria_ov_convolution = {convolution, .measure = measure, .replay = replay};
