/* What the files of this folder share. */
#pragma once

#include "place/cut/partition.h"
#include "place/cut/shard.h"
#include "place/local/member.h"
#include "place/ranks/ranks.h"

enum { CRIA_HOST_SIZE = 256 };

typedef struct cria_job {
    cria_ranks_options options;
    int rank, ranks;
    char host[CRIA_HOST_SIZE];
    cria_ranks_split split; /* These three are the leader's. */
    uint64_t memory;
    bool busy;
} cria_job;

extern cria_job cria_the_job;

/* Says why, with our rank and host, and ends the job: for failures that leave ranks out of step. */
_Noreturn void cria_job_fail(const char *why);

/* A message is a list of orders, each some 32-bit words that start with one of these. All but the
 * last are of the first four kinds, which need no answer and wait for a message that is due. */
typedef enum cria_order {
    CRIA_ORDER_BLOCK_NEW,  /* handle, kind */
    CRIA_ORDER_BLOCK_FREE, /* handle */
    CRIA_ORDER_BLOCK_COPY, /* to, from */
    CRIA_ORDER_REPLAY,     /* fixed, log, count */
    CRIA_ORDER_RUN,        /* a batch, and for layers the rows that come with it */
    CRIA_ORDER_EXPORT,     /* handle; each rank then sends the leader its share */
    CRIA_ORDER_IMPORT,     /* handle; the leader then sends each rank its share */
    CRIA_ORDER_CLOSE,
} cria_order;

enum { CRIA_ORDER_WORDS = 4 }; /* In each order, before any batch. */

/* One rank's share of an open context. */
typedef struct cria_rank {
    cria_backend group; /* All the shares as one. Only the leader's has more than its tables. */
    const cria_plan *plan;
    cria_ranks_split split;
    cria_member member;
    uint64_t room;        /* For its own state. */
    cria_buffer message;  /* The orders being gathered, or carried out. */
    cria_span *spans;     /* Of the batch in that message. */
    int max_tokens;       /* In that batch. */
    char description[96]; /* Says what, for the user. */

    /* Layers */
    cria_partition partition;
    cria_member tail;       /* The leader's: the output matrix and any draft heads. */
    cria_buffer backlog;    /* The orders and batches that the tail has yet to see, */
    int in_flight;          /* how many batches those are, */
    cria_buffer tail_input; /* and the last rank's rows for the first of them. */

    /* Tensors */
    cria_shard shard;
    cria_team team;
    char *exchange; /* Every rank's columns of one gather, or one rank's of the logits. */
    size_t exchange_size;

    /* The leader's */
    size_t block_size[CRIA_MAX_RANKS][CRIA_BLOCK_KINDS];
} cria_rank;

/* A message goes from each rank to the next if so, and otherwise from the leader to all. */
static inline bool cria_by_layers(const cria_rank *r)
{
    return r->split.mode == CRIA_SPLIT_LAYERS;
}

/* rank.c */
cria_status cria_rank_open(cria_rank *r, const cria_plan *plan, const cria_ranks_split *split,
                           const cria_place_options *options, uint64_t memory, cria_error *err);
/* Gives a member a back end for this plan, and sets `room` to what it leaves. */
cria_status cria_rank_open_member(cria_rank *r, cria_member *member, const cria_plan *plan,
                                  const cria_place_options *options, uint64_t memory,
                                  cria_error *err);
void cria_rank_close(cria_rank *r); /* Accepts a zeroed one. */
size_t cria_rows_needed(const cria_batch *batch, cria_need need);

/* orders.c */
void cria_add_order(cria_buffer *to, cria_order order, int32_t a, int32_t b, int32_t c);
void cria_add_batch(cria_buffer *to, const cria_batch *batch, int n_tables);
/* Carries out the orders about blocks that lie from `words` to `end`, up to one of another kind. */
const int32_t *cria_apply_block_orders(cria_member *member, const int32_t *words, const void *end);
/* Reads the batch that follows the order at `words`, and returns where it ends. */
const int32_t *cria_read_batch(cria_rank *r, const int32_t *words, cria_batch *batch);
void cria_send_message(cria_rank *r); /* Sends the message on, and empties it. */
void cria_receive_message(int from, cria_buffer *into);

/* layers.c and tensors.c. Each opens `member`, and sets `max_tokens`, `room` and `description`. */
cria_status cria_layers_open(cria_rank *r, const cria_place_options *options, uint64_t memory,
                             cria_error *err);
cria_status cria_layers_lead(cria_rank *r, const cria_batch *batch, cria_error *err);
void cria_layers_follow(cria_rank *r, const cria_batch *batch, const void *batch_end);
void cria_sync_tail(cria_rank *r); /* Empties the pipeline, and brings any tail up to date. */
cria_status cria_tensors_open(cria_rank *r, const cria_place_options *options, uint64_t memory,
                              cria_error *err);
void cria_tensors_run(cria_rank *r, const cria_batch *batch); /* On every rank. */

/* leader.c */
extern const cria_backend_calls cria_leader_calls;

/* follower.c: carries out orders until the context closes. */
void cria_follower_run(cria_rank *r);
