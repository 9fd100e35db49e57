#include "plan/plan.h"

const char *cria_op_name(cria_op_kind kind)
{
#define NAME(kind, name) [CRIA_OP_##kind] = #name,
    static const char *const names[CRIA_OP_KINDS] = {CRIA_OPS(NAME)};
    return names[kind];
}

cria_status cria_matrix_read(const cria_matrix *matrix, int index, int first, int count, void *out,
                             cria_error *err)
{
    const cria_tensor *tensor = matrix->tensor;
    const size_t size = cria_type_size(tensor->type, (size_t)matrix->columns);
    const int run = matrix->run ? matrix->run : matrix->rows;
    for (int at = first, rows; at < first + count; at += rows) {
        const int64_t row = matrix->first_row + index * matrix->step +
                            (int64_t)(at / run) * matrix->pitch + at % run;
        rows = CRIA_MIN(first + count - at, run - at % run);
        CRIA_TRY(cria_file_read(tensor->file, tensor->offset + (uint64_t)row * size,
                                (char *)out + (size_t)(at - first) * size, (size_t)rows * size,
                                err));
    }
    return CRIA_OK;
}

int cria_op_matrices(const cria_op *op, const cria_matrix *matrices[CRIA_OP_OUTPUTS])
{
    int count = 0;
    for (int i = 0; op->kind == CRIA_OP_LINEAR && i < CRIA_OP_OUTPUTS; i++)
        if (op->out[i]) matrices[count++] = &op->linear.matrix[i];
    if (op->kind == CRIA_OP_FFN || op->kind == CRIA_OP_FFN_UP) {
        matrices[count++] = &op->ffn.gate;
        matrices[count++] = &op->ffn.up;
    }
    if (op->kind == CRIA_OP_FFN || op->kind == CRIA_OP_FFN_DOWN) matrices[count++] = &op->ffn.down;
    return count;
}

int cria_op_sources(cria_op *op, cria_state *sources[CRIA_OP_SOURCES])
{
    cria_state *fields[CRIA_OP_SOURCES] = {0};
    if (op->kind == CRIA_OP_SELECT) fields[0] = &op->select.keys;
    if (op->kind == CRIA_OP_COMPRESS) {
        fields[0] = &op->compress.values;
        fields[1] = &op->compress.scores;
    }
    for (size_t s = 0; op->kind == CRIA_OP_ATTENTION && s < 2; s++) {
        fields[2 * s] = &op->attention.source[s].keys;
        fields[2 * s + 1] = &op->attention.source[s].values;
    }
    int count = 0;
    for (int i = 0; i < CRIA_OP_SOURCES; i++)
        if (fields[i] && *fields[i]) sources[count++] = fields[i];
    return count;
}

const cria_op *cria_op_writing(const cria_plan *plan, cria_value value)
{
    for (const cria_op *op = plan->ops + plan->n_ops; value && op-- > plan->ops;)
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
            if (op->out[o] == value) return op;
    return NULL;
}

cria_need cria_op_need(const cria_op *op, const cria_need *needs)
{
    if (op->kind == CRIA_OP_SEND || op->kind == CRIA_OP_RECEIVE) return op->transfer.need;
    if (op->kind == CRIA_OP_GATHER) return op->gather.need;
    cria_need need = op->state ? CRIA_NEED_ALL : CRIA_NEED_NONE;
    for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
        if (op->out[o]) need = CRIA_MAX(need, needs[op->out[o]]);
    return need;
}

void cria_plan_needs(const cria_plan *plan, cria_need *needs)
{
    needs[plan->logits] = CRIA_NEED_LOGITS;
    needs[cria_whole(plan, plan->hidden)] = CRIA_NEED_HIDDEN;
    for (int i = 0; i < plan->n_drafts; i++) needs[plan->drafts[i].logits] = CRIA_NEED_LOGITS;
    for (const cria_op *op = plan->ops + plan->n_ops; op-- > plan->ops;) {
        const cria_need need = cria_op_need(op, needs);
        for (int j = 0; j < CRIA_OP_INPUTS; j++) {
            cria_need *input = &needs[cria_whole(plan, op->in[j])];
            *input = CRIA_MAX(*input, need);
        }
    }
}

void cria_plan_free(cria_plan *plan)
{
    cria_free(plan->ops);
    cria_free(plan->values);
    cria_free(plan->states);
    cria_arena_free(&plan->arena);
    *plan = (cria_plan){0};
}
