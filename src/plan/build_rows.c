/* The ops that write and read rows of state. */
#include "plan/builder.h"

#include "base/limits.h"

/* NULL unless `state` is made of rows. */
static const cria_state_info *rows_of(const cria_builder *b, cria_state state)
{
    return state && b->plan->states[state].kind == CRIA_STATE_ROWS ? &b->plan->states[state] : NULL;
}

/* Whether the last `count` rows are still there; a count of 0 asks for all of them. */
static bool keeps(const cria_state_info *rows, int count)
{
    return !rows->horizon || (count > 0 && (int64_t)count * rows->stride <= rows->horizon);
}

cria_state cria_remember(cria_builder *b, cria_value x, cria_state_info info)
{
    if (!info.parts) info.parts = 1;
    info.width = cria_width(b, x) / info.parts;
    const cria_state rows = cria_declare(b, info);
    if (cria_fits(b, CRIA_OP_STORE,
                  rows_of(b, rows) && cria_is_float(b, x) &&
                      cria_width(b, x) == info.parts * info.width))
        cria_emit(b, (cria_op){.kind = CRIA_OP_STORE, .in = {x}, .state = rows});
    return rows;
}

static bool source_fits(const cria_builder *b, const cria_op *op, int index)
{
    const cria_attention_op *attention = &op->attention;
    const cria_source *source = &attention->source[index];
    const cria_value selection = op->in[1 + index];
    if (index > 0 && !source->keys) return !selection;

    const cria_state_info *keys = rows_of(b, source->keys), *values = rows_of(b, source->values);
    if (!keys || !values || (selection && !cria_is_int(b, selection))) return false;
    if (keys->parts != b->plan->states[attention->source[0].keys].parts) return false;
    const bool values_fit = keys == values ? attention->value_size <= values->width
                                           : attention->value_size == values->width;
    return values_fit && keys->parts == values->parts && keys->stride == values->stride &&
           attention->heads % keys->parts == 0 &&
           cria_width(b, op->in[0]) == (int64_t)attention->heads * keys->width &&
           keeps(keys, source->window) && keeps(values, source->window);
}

cria_value cria_attention(cria_builder *b, cria_value queries, cria_attention_op attention,
                          cria_value first_selection, cria_value second_selection)
{
    cria_op op = {.kind = CRIA_OP_ATTENTION,
                  .in = {queries, first_selection, second_selection},
                  .attention = attention};
    if (!cria_fits(b, op.kind,
                   cria_is_float(b, queries) && source_fits(b, &op, 0) && source_fits(b, &op, 1)))
        return 0;
    op.out[0] = cria_new_value(b, (int64_t)attention.heads * attention.value_size, false);
    return cria_emit(b, op);
}

cria_value cria_select(cria_builder *b, cria_value queries, cria_value weights,
                       cria_select_op select)
{
    const cria_state_info *keys = rows_of(b, select.keys);
    const bool fits =
        keys && keys->parts == 1 && keeps(keys, 0) && select.count > 0 &&
        cria_is_float(b, queries) &&
        cria_width(b, queries) == (int64_t)select.heads * keys->width &&
        (!weights || (cria_is_float(b, weights) && cria_width(b, weights) == select.heads));
    if (!cria_fits(b, CRIA_OP_SELECT, fits) || !keys) return 0;
    const int64_t stride = select.expand ? keys->stride : 1;
    const cria_value y = cria_new_value(b, select.count * stride + stride - 1, true);
    return cria_emit(
        b,
        (cria_op){.kind = CRIA_OP_SELECT, .in = {queries, weights}, .out = {y}, .select = select});
}

cria_value cria_compress(cria_builder *b, cria_value values, cria_value scores,
                         cria_compress_op compress)
{
    const int width = cria_width(b, values), groups = compress.overlap ? 2 : 1;
    const bool fits = compress.ratio > 0 && compress.ratio <= CRIA_MAX_STRIDE &&
                      width % groups == 0 &&
                      (!scores || (compress.bias && cria_width(b, scores) == width));
    if (!cria_fits(b, CRIA_OP_COMPRESS, fits)) return 0;
    const cria_state_info rows = {.format = CRIA_ROWS_F32, .horizon = groups * compress.ratio};
    compress.values = cria_remember(b, values, rows);
    compress.scores = scores ? cria_remember(b, scores, rows) : 0;
    const cria_value y = cria_new_value(b, width / groups, false);
    return cria_emit(b, (cria_op){.kind = CRIA_OP_COMPRESS, .out = {y}, .compress = compress});
}
