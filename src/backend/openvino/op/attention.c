/* Attention, over the past and the step's tile. They meet only as scores, so that the graph copies
 * no keys or values. The heads that share a part are rows of one product. */
#include "backend/openvino/translate.h"

/* It must outweigh any score. But a block of -inf gives NaN on Intel's GPUs. */
static float hidden_score(const cria_ov_target *target)
{
    return cria_ov_computes_in_f16(target) ? -30000 : -1e30f;
}

static void give_mask(ov_port *port, const ov_step *step)
{
    const int past = (int)port->sizes.at[3] - step->ov->tile, start = ov_tile_start(step);
    const float hidden = hidden_score(&step->ov->target);
    for (int row = 0; row < step->rows; row++) {
        float *mask = (float *)port->data + (size_t)row * (past + step->ov->tile);
        const int last = step->position + ov_token_of(step, row);
        const int first = port->window ? CRIA_MAX(last + 1 - port->window, 0) : 0;
        for (int p = start - past, at = start % past; p < start;
             p++, at = at + 1 < past ? at + 1 : 0)
            mask[at] = p < first ? hidden : 0;
        for (int p = start; p < start + step->ov->tile; p++)
            mask[past + p - start] = p < first || p > last ? hidden : 0;
    }
}

/* From scores of [1, heads, rows, OV_SEEN]. A sink is one more column, which is then dropped. */
static ir_node weigh(ov_translation *t, const cria_attention_op *how, ir_node scores)
{
    const ir_node mask =
        cria_ov_input(t, (ov_port){give_mask, IR_F32, IR_LIST(1, 1, OV_ROWS, OV_SEEN),
                                   .window = how->source->window});
    scores = ir_add(scores, mask);
    if (how->sinks) {
        const ir_node sinks =
            cria_ir_constant(t->ir, IR_F32, IR_LIST(1, how->heads, 1, 1), how->sinks);
        const ir_node zeros = ir_unary("Relu", ir_slice(mask, 3, 0, 1));
        scores = ir_concat(IR_NODES(ir_add(zeros, sinks), scores), 3);
    }
    return cria_ir_op("Softmax", &scores, 1, 1, "axis='3'");
}

static void attention(ov_translation *t, const cria_op *op)
{
    const cria_attention_op *how = &op->attention;
    const cria_source *source = how->source;
    const cria_state_info *keys = &t->ov->plan->states[source->keys];
    const int heads = how->heads, parts = keys->parts;
    ir_node x = ir_scale(cria_ov_value(t, op->in[0]), how->scale);
    x = ir_transpose(ir_reshape(x, IR_LIST(1, -1, heads, keys->width)), IR_LIST(0, 2, 1, 3));
    x = ir_reshape(x, IR_LIST(1, parts, -1, keys->width));

    const ir_node old = ir_matmul(x, cria_ov_past_rows(t, source->keys, source->window), true);
    const ir_node new = ir_matmul(x, cria_ov_tile_rows(t, source->keys), true);
    const ir_node scores = ir_reshape(ir_concat(IR_NODES(old, new), 3), IR_LIST(1, heads, -1, 0));
    const ir_node weights = ir_reshape(weigh(t, how, scores), IR_LIST(1, parts, -1, 0));

    ir_node y = ir_matmul(ir_slice(weights, 3, how->sinks != NULL, -t->ov->tile),
                          cria_ov_past_rows(t, source->values, source->window), false);
    y = ir_add(y, ir_matmul(ir_slice(weights, 3, -t->ov->tile, IR_END),
                            cria_ov_tile_rows(t, source->values), false));
    if (source->values == source->keys) y = ir_slice(y, 3, 0, how->value_size);
    y = ir_transpose(ir_reshape(y, IR_LIST(1, heads, -1, how->value_size)), IR_LIST(0, 2, 1, 3));
    t->values[op->out[0]] = ir_reshape(y, IR_LIST(-1, heads * how->value_size));
}

static const char *refuse(const cria_plan *plan, const cria_op *op,
                          const cria_backend_options *options)
{
    (void)plan, (void)options;
    return op->in[1] || op->attention.source[1].keys ? "sparse attention" : NULL;
}

const cria_ov_op cria_ov_attention = {attention, refuse};
