/* One member's place in a group: its share of the model, and the back end that runs it. A follower
 * is a seat and a loop. The leader has a seat too, and across processes another for the tail. */
#pragma once

#include "place/cut/partition.h"
#include "place/cut/shard.h"
#include "place/group/link.h"
#include "place/group/member.h"
#include "place/group/message.h"
#include "place/group/split.h"

enum { CRIA_SEAT_NAMES = 512 };

/* What a group learns of a seat. It holds no pointer, so it may cross the network. */
typedef struct cria_seat_report {
    cria_member_report share;
    int best_tokens;
    char device[CRIA_SEAT_NAMES], isa[CRIA_SEAT_NAMES];
} cria_seat_report;

typedef struct cria_seat {
    cria_link *link;
    const cria_plan *plan; /* The whole. */
    cria_split_mode mode;
    int stage; /* Its rank, unless it is the tail. */
    cria_member member;
    size_t buffers;           /* Bytes through which its values go on. */
    cria_op_profile *profile; /* Optional. The group's; each seat adds to its own ops. */

    /* Messages count from 0. One is settled once the back end has been waited for. */
    uint64_t obeyed, settled;
    struct cria_seat_entry *entries; /* For the last `window` of them. */
    int window;
    cria_batch batch; /* The latest. */
    cria_span *spans;
    char *room; /* For its share of a block, or its columns of the logits. */
    size_t room_size;

    /* Layers. No two seats share a port: parcels go from one to the next in the message. */
    cria_partition partition;
    cria_buffer parcelled; /* A message with its rows, for another process. */

    /* Tensors */
    cria_shard shard;
    cria_shortlists *lists;
} cria_seat;

static inline bool cria_by_layers(const cria_seat *seat)
{
    return seat->mode == CRIA_SPLIT_LAYERS;
}

/* seat.c. A seat starts as zeros, and is closed whatever the outcome. */
cria_status cria_seat_open(cria_seat *seat, cria_link *link, int stage, const cria_plan *plan,
                           const cria_split *how, int max_tokens, cria_error *err);
void cria_seat_close(cria_seat *seat);
cria_seat_report cria_seat_describe(const cria_seat *seat);

/* Every member calls both, whatever has failed: the first when it has opened, and the second before
 * it closes. After a failure, the second says what it was. */
bool cria_seat_join(cria_seat *seat);
cria_status cria_seat_stop(cria_seat *seat, cria_error *err);

/* Whether the oldest message must be settled before another is obeyed. */
bool cria_seat_is_full(const cria_seat *seat);
/* Carries out the orders, and starts any batch. */
cria_status cria_seat_obey(cria_seat *seat, cria_message *message, cria_error *err);
cria_status cria_seat_settle(cria_seat *seat, cria_error *err);
const cria_receipt *cria_seat_receipt(const cria_seat *seat, uint64_t number);

/* parcels.c, for layers. The first two surround a batch, and the others a message's way. */
void cria_parcels_take(const cria_seat *seat, const cria_message *message);
void cria_parcels_give(const cria_seat *seat, cria_message *message);
cria_status cria_parcels_send(cria_seat *seat, const cria_message *message, cria_error *err);
void cria_parcels_unpack(cria_seat *seat, cria_message *message, const void *rows);

/* logits.c, for tensors. Where a shard has some columns of the logits, they go to the leader. */
size_t cria_logits_size(const cria_seat *seat, int rank, size_t rows);
int cria_logits_shortlist(const cria_seat *seat, const cria_batch *batch);
void cria_logits_divert(cria_seat *seat, const cria_message *message);
cria_text cria_logits_of(const cria_seat *seat); /* Of the latest batch, once it is settled. */
bool cria_logits_collect(const cria_seat *seat, const cria_message *message, int rank);

/* follower.c: joins, obeys until the group closes or fails, and stops. */
void cria_seat_follow(cria_seat *seat);
