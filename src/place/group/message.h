/* What a leader tells the members: some orders about blocks, and then an errand. By layers, a
 * message goes from each member to the next; by tensors, from the leader to all. Each answers it
 * with a receipt. Both are structs as they lie in memory, since all members run the same release.
 */
#pragma once

#include "backend/backend.h"
#include "backend/port.h"
#include "base/buffer.h"

/* Each is the back end's call of that name, with its arguments; but the leader picks the handles.
 */
typedef enum cria_order_kind {
    CRIA_ORDER_NEW,    /* block, and its kind in `number` */
    CRIA_ORDER_FREE,   /* block */
    CRIA_ORDER_COPY,   /* block, from */
    CRIA_ORDER_REPLAY, /* block, from, number */
} cria_order_kind;

typedef struct cria_order {
    cria_order_kind kind;
    cria_block block, from;
    int number;
} cria_order;

typedef enum cria_errand {
    CRIA_ERRAND_NONE,
    CRIA_ERRAND_RUN,    /* By tensors, each member sends its logits before its receipt. */
    CRIA_ERRAND_EXPORT, /* Each member sends its share of `block` before its receipt, */
    CRIA_ERRAND_IMPORT, /* or is sent it. */
    CRIA_ERRAND_CLOSE,
} cria_errand;

/* The orders follow the parcels, and then the batch's spans. Between processes, the parcels' rows
 * come last. */
typedef struct cria_message {
    cria_errand errand;
    cria_block block;
    cria_batch batch; /* Outside the leader's process, its pointers only say what is wanted. */
    int shortlist;    /* By tensors: if not 0, members give so many of a row's logits. */
    int ticket;       /* The leader's, for the batch that this is a piece of. */
    bool dropped;     /* By layers: a member has given the batch up, and the rest leave it. */
    int n_orders, n_parcels;
    size_t size;           /* Bytes, without any rows. */
    cria_parcel parcels[]; /* For each crossing of the partition. */
} cria_message;

typedef struct cria_receipt {
    int best_tokens;
    bool peers_spoil;
    cria_status refusal; /* Of a new block, after which the message's others were not tried. */
    cria_error why;
} cria_receipt;

/* Replaces the buffer's contents, and sets the counts but for `n_parcels`. NULL if memory ran out.
 */
cria_message *cria_message_write(cria_buffer *to, cria_message head, const cria_buffer *orders,
                                 int n_tables);

static inline const cria_order *cria_message_orders(const cria_message *message)
{
    return (const cria_order *)(message->parcels + message->n_parcels);
}

/* Its spans are put in `spans`, and point into the message. */
cria_batch cria_message_batch(const cria_message *message, cria_span *spans, int n_tables);

size_t cria_count_outputs(const cria_batch *batch);
size_t cria_rows_needed(const cria_batch *batch, cria_need need);
