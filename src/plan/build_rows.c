/* The ops that write and read rows of state. */
#include "plan/builder.h"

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

void cria_store(cria_builder *b, cria_value x, cria_state rows)
{
    const cria_state_info *info = rows_of(b, rows);
    if (cria_fits(b, CRIA_OP_STORE,
                  info && cria_is_float(b, x) && cria_width(b, x) == info->parts * info->width))
        cria_emit(b, (cria_op){.kind = CRIA_OP_STORE, .in = {x}, .state = rows});
}

static bool source_fits(const cria_builder *b, const cria_op *op, int index)
{
    const cria_attention_op *attention = &op->attention;
    const cria_source *source = &attention->source[index];
    const cria_value selection = op->in[1 + index];
    if (index > 0 && !source->keys) return !selection;

    const cria_state_info *keys = rows_of(b, source->keys), *values = rows_of(b, source->values);
    if (!keys || !values || (selection && !cria_is_int(b, selection))) return false;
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
