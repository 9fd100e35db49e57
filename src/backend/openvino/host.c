/* What the host does between graphs: it looks up embeddings, whose tables stay in the file, and
 * passes values to and from other back ends. */
#include <string.h>

#include "backend/frames.h"
#include "backend/openvino/openvino.h"
#include "backend/port.h"

bool cria_ov_is_for_host(const cria_op *op)
{
    return op->kind == CRIA_OP_EMBED || op->kind == CRIA_OP_SEND || op->kind == CRIA_OP_RECEIVE;
}

float *cria_ov_row(const ov_step *step, cria_value value, int token)
{
    const cria_openvino *ov = step->ov;
    const cria_value whole = cria_whole(ov->plan, value);
    const cria_value_info *info = &ov->plan->values[whole];
    const size_t width = (size_t)info->width, offset = (size_t)ov->plan->values[value].offset;
    if (info->constant) return (float *)info->constant + offset;
    if (whole != ov->plan->logits) return ov->rows[whole] + (step->row + token) * width + offset;
    const int first_wanted = step->span->position + step->span->count - step->span->outputs;
    if (!ov->batch->logits || step->position + token < first_wanted) return NULL;
    return ov->batch->logits + (step->output + token) * width + offset;
}

static cria_status embed(const ov_step *token, const cria_op *op, cria_error *err)
{
    enum { BATCH = 2048 }; /* Values; whole blocks of any type. */
    const cria_tensor *table = op->embed.table;
    const size_t width = (size_t)table->shape[0];
    const int32_t *ids = (int32_t *)cria_ov_row(token, op->in[0], 0);
    float *y = cria_ov_row(token, op->out[0], 0), stored[BATCH];
    for (int i = 0; i < ov_width(token->ov, op->in[0]); i++) {
        if (ids[i] < 0 || ids[i] >= cria_tensor_values(table) / table->shape[0])
            return cria_fail(err, CRIA_IO, "%s has no row %d; download the model again",
                             table->name, ids[i]);
        for (size_t at = 0, count; at < width; at += count, y += count) {
            count = CRIA_MIN(width - at, BATCH);
            const bool ints = table->type->type == CRIA_I32;
            CRIA_TRY(cria_tensor_read(table, ids[i] * width + at, count, ints ? y : stored, err));
            if (ints) continue;
            cria_decode(table->type, stored, y, count);
            for (size_t j = 0; j < count; j++) y[j] *= op->embed.scale;
        }
    }
    return CRIA_OK;
}

/* The token is number `count` of those that the op runs for. */
static cria_status run_for(const ov_step *token, const cria_op *op, size_t count, cria_error *err)
{
    if (op->kind == CRIA_OP_EMBED) return embed(token, op, err);
    cria_port *port = op->transfer.port;
    const cria_value value = op->kind == CRIA_OP_SEND ? op->in[0] : op->out[0];
    const size_t width = (size_t)ov_width(token->ov, value);
    float *row = cria_ov_row(token, value, 0);
    if (op->kind == CRIA_OP_RECEIVE) {
        memcpy(row, cria_port_fetched(port) + count * width, width * sizeof *row);
    } else {
        memcpy(cria_port_slot(port) + count * width, row, width * sizeof *row);
        port->parcel = (cria_parcel){cria_port_slot(port)};
    }
    return CRIA_OK;
}

cria_status cria_ov_host_run(cria_openvino *ov, const cria_op *op, cria_error *err)
{
    const cria_batch *batch = ov->batch;
    const cria_need need = cria_need_in(batch, op, cria_op_need(op, ov->needs));
    size_t count = 0;
    for (int i = 0; need && i < batch->n_spans; i++)
        count += (size_t)(need == CRIA_NEED_ALL ? batch->spans[i].count : batch->spans[i].outputs);
    if (count && op->kind == CRIA_OP_RECEIVE)
        CRIA_TRY(cria_port_fetch(op->transfer.port, count * ov_width(ov, op->out[0]), err));
    count = 0;
    for (ov_step all = {ov}; need && cria_ov_next_span(&all, need);)
        for (ov_step token = all; token.position < all.position + all.count; ov_skip(&token, 1))
            CRIA_TRY(run_for(&token, op, count++, err));
    return CRIA_OK;
}
