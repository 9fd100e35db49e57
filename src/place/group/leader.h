/* A group as the cache sees it: one back end, which runs member 0's share on the caller's thread,
 * and has the others run theirs. */
#pragma once

#include "base/limits.h"
#include "place/group/seat.h"

enum { CRIA_GROUP_TICKETS = 2 * CRIA_MAX_RANKS };

/* A batch for which a wait is due. */
typedef struct cria_ticket {
    uint64_t end; /* Its outputs have come once so many messages are collected. */
    bool dropped;
} cria_ticket;

typedef struct cria_leader {
    cria_backend backend;
    cria_seat seat, tail;
    cria_seat *head; /* Has the draft heads. It is always in this process. */
    int max_tokens;
    size_t share_size[CRIA_MAX_RANKS][CRIA_BLOCK_KINDS];
    char device[CRIA_GROUP_NAMES], isa[CRIA_GROUP_NAMES];
    cria_status failure; /* Why the group is lost. */
    cria_error why;

    /* round.c */
    cria_buffer orders; /* For the next message. */
    cria_buffer messages[CRIA_MAX_RANKS + 2];
    uint64_t sent, collected;
    int depth;             /* How many may stay uncollected. */
    const void *tail_rows; /* For the oldest of those, if they have come. */
    char *block_bytes;     /* Of the export or import that is under way. */

    /* leader.c */
    cria_ticket tickets[CRIA_GROUP_TICKETS];
    uint64_t submitted, waited;
    size_t streak;     /* Tokens since the pipeline was last empty. */
    double break_even; /* As cria_pieces_size takes it. */

    /* blocks.c */
    struct cria_group_block *blocks;
    size_t block_capacity;
    int taken[CRIA_BLOCK_KINDS]; /* Since the last batch. */
    cria_receipt refused;        /* The latest that was. */
} cria_leader;

/* leader.c. A leader starts as zeros. This opens its seats, which the caller closes if the group
 * is never started. */
cria_status cria_leader_open(cria_leader *leader, cria_link *link, const cria_plan *plan,
                             const cria_split *how, int max_tokens, cria_error *err);
cria_seat_report cria_leader_describe(const cria_leader *leader);
/* Once its seat has joined. `reports` has every member's, and `layout` is where their sum starts.
 */
void cria_leader_start(cria_leader *leader, const cria_seat_report *reports, uint64_t layout);
void cria_leader_close_seats(cria_leader *leader);

/* round.c: a message's round, from the leader and back. A failure that leaves the members out of
 * step loses the group, and after that these do nothing. */
cria_status cria_leader_health(const cria_leader *leader, cria_error *err);
void cria_leader_lose(cria_leader *leader, cria_status status, const cria_error *why);
void cria_leader_order(cria_leader *leader, cria_order order);
/* Sends the orders so far, and an errand. It fails also if our own seat drops a batch. */
cria_status cria_leader_send(cria_leader *leader, cria_message head, cria_error *err);
/* Returns when every member has finished with the first `count` messages. */
void cria_leader_collect(cria_leader *leader, uint64_t count);
/* The same for all, and for the orders that have yet to be sent. */
void cria_leader_drain(cria_leader *leader);

/* blocks.c: the back end's calls of these names, and what it does when a member refuses a block. */
cria_status cria_leader_block_new(cria_backend *backend, int kind, cria_block *out,
                                  cria_error *err);
void cria_leader_block_free(cria_backend *backend, cria_block block);
void cria_leader_block_copy(cria_backend *backend, cria_block to, cria_block from);
void cria_leader_block_export(cria_backend *backend, cria_block block, void *bytes);
void cria_leader_block_import(cria_backend *backend, cria_block block, const void *bytes);
void cria_leader_replay(cria_backend *backend, cria_block fixed, cria_block log, int count);
void cria_leader_drop_spares(cria_leader *leader);
