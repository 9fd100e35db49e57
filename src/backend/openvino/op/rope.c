/* Rotary positions: y = x * cosines + (x times a matrix that swaps each pair) * sines. The host
 * works out the angles, which a device's precision could not hold. */
#include "backend/openvino/translate.h"
#include "base/maths.h"

/* Where in a head one of pair i is. */
static int column_of(const cria_rope_op *rope, int i, int second)
{
    return rope->offset + (rope->adjacent ? 2 * i + second : i + second * rope->dims / 2);
}

/* Each row is the cosines for a head, then the sines. */
static void give_angles(ov_port *port, const ov_step *step)
{
    const cria_rope_op *rope = &port->op->rope;
    for (int row = 0; row < step->rows; row++) {
        float *cosines = (float *)port->data + (size_t)row * 2 * rope->head_size;
        float *sines = cosines + rope->head_size;
        const int position = step->position + ov_token_of(step, row),
                  stride = CRIA_MAX(rope->stride, 1);
        for (int i = 0; i < rope->head_size; i++) cosines[i] = 1;
        for (int i = 0; i < rope->dims / 2; i++) {
            double sine, cosine;
            cria_sincos((position - position % stride) * rope->frequency[i], &sine, &cosine);
            const int first = column_of(rope, i, 0), second = column_of(rope, i, 1);
            cosines[first] = cosines[second] = (float)(cosine * rope->magnitude);
            sines[second] = (float)((rope->inverse ? -sine : sine) * rope->magnitude);
            sines[first] = -sines[second];
        }
    }
}

/* The ops that turn alike share the angles and the matrix of the first. */
static const cria_op *first_alike(const cria_plan *plan, const cria_rope_op *rope)
{
    for (const cria_op *op = plan->ops;; op++)
        if (op->kind == CRIA_OP_ROPE && cria_same_angles(&op->rope, rope) &&
            op->rope.head_size == rope->head_size && op->rope.offset == rope->offset &&
            op->rope.adjacent == rope->adjacent)
            return op;
}

static ir_node make_swap(cria_ir *ir, const cria_rope_op *rope)
{
    const int size = rope->head_size;
    float *swap = cria_arena_alloc(&ir->arena, (size_t)size * size, sizeof *swap);
    ir->failed |= !swap;
    for (int i = 0; swap && i < rope->dims; i++)
        swap[column_of(rope, i / 2, i % 2) * size + column_of(rope, i / 2, 1 - i % 2)] = 1;
    return cria_ir_constant(ir, IR_F32, IR_LIST(size, size), swap);
}

static void rope(ov_translation *t, const cria_op *op)
{
    const cria_op *first = first_alike(t->ov->plan, &op->rope);
    const int size = op->rope.head_size, width = ov_width(t->ov, op->in[0]);
    ir_node *swap = &t->turns[first - t->ov->plan->ops];
    if (!swap->ir) *swap = make_swap(t->ir, &op->rope);
    const ir_node angles =
        cria_ov_input(t, (ov_port){give_angles, IR_F32, IR_LIST(OV_ROWS, 2, size), first});
    const ir_node x = ir_reshape(cria_ov_value(t, op->in[0]), IR_LIST(0, width / size, size));
    const ir_node kept = ir_multiply(x, ir_slice(angles, 1, 0, 1));
    const ir_node crossed = ir_multiply(ir_matmul(x, *swap, true), ir_slice(angles, 1, 1, 2));
    t->values[op->out[0]] = ir_reshape(ir_add(kept, crossed), IR_LIST(0, width));
}

const cria_ov_op cria_ov_rope = {rope};
