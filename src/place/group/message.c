#include "place/group/message.h"

#include <string.h>

cria_message *cria_message_write(cria_buffer *to, cria_message head, const cria_buffer *orders,
                                 int n_tables)
{
    const cria_span *spans = head.batch.spans;
    head.n_orders = (int)(orders->size / sizeof(cria_order));
    cria_buffer_truncate(to, 0);
    cria_buffer_add(to, &head, offsetof(cria_message, parcels));
    for (int i = 0; i < head.n_parcels; i++)
        cria_buffer_add(to, &(cria_parcel){0}, sizeof(cria_parcel));
    cria_buffer_add(to, orders->data, orders->size);
    for (int i = 0; i < head.batch.n_spans; i++) {
        cria_buffer_add(to, &spans[i], sizeof *spans);
        cria_buffer_add(to, spans[i].tokens, (size_t)spans[i].count * sizeof(int32_t));
        for (int t = 0; t < n_tables; t++)
            cria_buffer_add(to, spans[i].pages[t], cria_span_pages(&spans[i]) * sizeof(cria_block));
    }
    if (to->failed || orders->failed) return NULL;
    cria_message *message = (cria_message *)to->data;
    message->size = to->size;
    return message;
}

cria_batch cria_message_batch(const cria_message *message, cria_span *spans, int n_tables)
{
    cria_batch batch = message->batch;
    const int32_t *words = (const int32_t *)(cria_message_orders(message) + message->n_orders);
    for (cria_span *span = spans; span < spans + batch.n_spans; span++) {
        memcpy(span, words, sizeof *span);
        span->tokens = words + sizeof *span / sizeof *words;
        words = span->tokens + span->count;
        for (int t = 0; t < n_tables; t++, words += cria_span_pages(span)) span->pages[t] = words;
    }
    batch.spans = spans;
    return batch;
}

size_t cria_count_outputs(const cria_batch *batch)
{
    size_t rows = 0;
    for (int i = 0; i < batch->n_spans; i++) rows += (size_t)batch->spans[i].outputs;
    return rows;
}

size_t cria_rows_needed(const cria_batch *batch, cria_need need)
{
    const bool wanted =
        (need >= CRIA_NEED_LOGITS && batch->logits) || (need >= CRIA_NEED_HIDDEN && batch->hidden);
    size_t rows = 0;
    for (int i = 0; i < batch->n_spans; i++) rows += (size_t)batch->spans[i].count;
    return need == CRIA_NEED_ALL ? rows : wanted ? cria_count_outputs(batch) : 0;
}
