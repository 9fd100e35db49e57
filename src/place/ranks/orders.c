/* Writes, reads and sends messages. They never outlive a job, whose ranks run the same release. */
#include "place/ranks/internal.h"

enum { WANTS_LOGITS = 1, WANTS_HIDDEN = 2 };

typedef struct span_words {
    int32_t position, count, outputs, fixed, log, snapshot, snapshot_at;
} span_words;

void cria_add_order(cria_buffer *to, cria_order order, int32_t a, int32_t b, int32_t c)
{
    const int32_t words[CRIA_ORDER_WORDS] = {order, a, b, c};
    cria_buffer_add(to, words, sizeof words);
}

void cria_add_batch(cria_buffer *to, const cria_batch *batch, int n_tables)
{
    const int32_t flags = (batch->logits ? WANTS_LOGITS : 0) | (batch->hidden ? WANTS_HIDDEN : 0);
    cria_add_order(to, CRIA_ORDER_RUN, batch->n_spans, flags, 0);
    for (const cria_span *s = batch->spans; s < batch->spans + batch->n_spans; s++) {
        const span_words words = {s->position, s->count,    s->outputs,    s->fixed,
                                  s->log,      s->snapshot, s->snapshot_at};
        cria_buffer_add(to, &words, sizeof words);
        cria_buffer_add(to, s->tokens, (size_t)s->count * sizeof *s->tokens);
        for (int t = 0; t < n_tables; t++)
            cria_buffer_add(to, s->pages[t], cria_span_pages(s) * sizeof(cria_block));
    }
}

const int32_t *cria_apply_block_orders(cria_member *member, const int32_t *words, const void *end)
{
    for (const int32_t *w = words; w != end; w += CRIA_ORDER_WORDS) {
        cria_error err;
        switch (w[0]) {
        case CRIA_ORDER_BLOCK_NEW:
            if (cria_member_block_new(member, w[2], w[1], &err) != CRIA_OK)
                cria_job_fail(err.message);
            break;
        case CRIA_ORDER_BLOCK_FREE: cria_member_block_free(member, w[1]); break;
        case CRIA_ORDER_BLOCK_COPY: cria_member_block_copy(member, w[1], w[2]); break;
        case CRIA_ORDER_REPLAY: cria_member_replay(member, w[1], w[2], w[3]); break;
        default: return w;
        }
    }
    return end;
}

const int32_t *cria_read_batch(cria_rank *r, const int32_t *words, cria_batch *batch)
{
    static float unwritten; /* A follower's plan has neither output, unless it is a shard. */
    *batch = (cria_batch){.spans = r->spans,
                          .n_spans = words[1],
                          .logits = words[2] & WANTS_LOGITS ? &unwritten : NULL,
                          .hidden = words[2] & WANTS_HIDDEN ? &unwritten : NULL};
    words += CRIA_ORDER_WORDS;
    for (cria_span *s = r->spans; s < r->spans + batch->n_spans; s++) {
        const span_words *w = (const span_words *)words;
        *s = (cria_span){.tokens = (const int32_t *)(w + 1),
                         .position = w->position,
                         .count = w->count,
                         .outputs = w->outputs,
                         .fixed = w->fixed,
                         .log = w->log,
                         .snapshot = w->snapshot,
                         .snapshot_at = w->snapshot_at};
        words = s->tokens + s->count;
        for (int t = 0; t < r->group.geometry.n_tables; t++, words += cria_span_pages(s))
            s->pages[t] = words;
    }
    return words;
}

void cria_send_message(cria_rank *r)
{
    const cria_job *job = &cria_the_job;
    const int end = cria_by_layers(r) ? CRIA_MIN(job->rank + 2, job->ranks)
                    : job->rank       ? 0
                                      : job->ranks;
    if (r->message.failed) cria_job_fail("out of memory");
    for (int to = job->rank + 1; to < end; to++)
        cria_link.send(to, r->message.data, r->message.size);
    cria_buffer_truncate(&r->message, 0);
}

/* The buffer grows to the longest message so far, and then stays. */
void cria_receive_message(int from, cria_buffer *into)
{
    const size_t size = cria_link.await(from);
    if (size >= CRIA_LINK_PIECE) cria_job_fail("a batch's rows exceed 1 GiB; lower -ub");
    if (!cria_grow(&into->data, &into->capacity, size + 1, 1)) cria_job_fail("out of memory");
    cria_link.receive(from, into->data, size);
    into->size = size;
}
