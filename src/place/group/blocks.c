/* A group's blocks. Orders about them go with the next message, and so keep their place among the
 * batches. But a new block may be refused, and to wait for every member's word would empty the
 * pipeline. So blocks are ordered ahead, as spares, and given out once all members have them. */
#include "place/group/leader.h"

typedef struct cria_group_block {
    enum { VACANT, SPARE, GIVEN } state;
    int kind;
    uint64_t message; /* The one that orders it. */
} group_block;

typedef struct stock {
    size_t vacant;     /* A handle, which may lie past the end. */
    cria_block oldest; /* Of the spares of one kind, or 0. */
    int spares;
    uint64_t bytes; /* In all blocks. */
} stock;

static stock take_stock(const cria_leader *leader, int kind)
{
    stock s = {.vacant = CRIA_MAX(leader->block_capacity, 1)};
    for (size_t i = leader->block_capacity; i-- > 1;) {
        const group_block *block = &leader->blocks[i];
        if (block->state == VACANT) s.vacant = i;
        else s.bytes += leader->backend.geometry.block_size[block->kind];
        if (block->state != SPARE || block->kind != kind) continue;
        if (!s.spares++ || block->message <= leader->blocks[s.oldest].message)
            s.oldest = (cria_block)i;
    }
    return s;
}

static bool order_spare(cria_leader *leader, int kind, size_t handle)
{
    if (!cria_grow(&leader->blocks, &leader->block_capacity, handle + 1, sizeof *leader->blocks))
        return false;
    leader->blocks[handle] = (group_block){SPARE, kind, leader->sent};
    cria_leader_order(leader, (cria_order){CRIA_ORDER_NEW, (cria_block)handle, .number = kind});
    return true;
}

/* Orders the block that is wanted now, and spares: of pages, as many as batches like this one will
 * take before the order has been answered. */
static void stock_up(cria_leader *leader, int kind)
{
    const uint64_t limit = leader->backend.memory.state_limit;
    const uint64_t size = leader->backend.geometry.block_size[kind];
    const int a_batch = CRIA_CEIL_DIV(leader->max_tokens, CRIA_PAGE_TOKENS);
    leader->taken[kind] += leader->taken[kind] < a_batch;
    const int ahead = kind < CRIA_PAGE_TABLES ? leader->taken[kind] * (leader->depth + 1) : 1;
    for (stock s = take_stock(leader, kind); s.spares <= ahead; s = take_stock(leader, kind))
        if ((limit && s.bytes + size > limit) || !order_spare(leader, kind, s.vacant)) return;
}

void cria_leader_drop_spares(cria_leader *leader)
{
    for (size_t i = 1; i < leader->block_capacity; i++)
        if (leader->blocks[i].state == SPARE)
            cria_leader_block_free(&leader->backend, (cria_block)i);
}

/* 0 if there is none, or a refusal has had them all dropped. */
static cria_block await_spare(cria_leader *leader, int kind)
{
    for (cria_block spare; !leader->backend.lost && (spare = take_stock(leader, kind).oldest);) {
        const uint64_t message = leader->blocks[spare].message;
        if (message < leader->collected) return spare;
        if (message == leader->sent) cria_leader_drain(leader);
        else cria_leader_collect(leader, message + 1);
    }
    return 0;
}

cria_status cria_leader_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    cria_leader *leader = (cria_leader *)backend;
    CRIA_TRY(cria_leader_health(leader, err));
    stock_up(leader, kind);
    cria_block block = await_spare(leader, kind);
    if (!block) { /* Memory is short, so this one goes in a message with no other to be refused. */
        cria_leader_drain(leader);
        cria_leader_drop_spares(leader);
        if (!order_spare(leader, kind, take_stock(leader, kind).vacant))
            return cria_fail_memory(err);
        block = await_spare(leader, kind);
    }
    CRIA_TRY(cria_leader_health(leader, err));
    if (!block) return cria_fail(err, leader->refused.refusal, "%s", leader->refused.why.message);
    leader->blocks[block].state = GIVEN;
    *out = block;
    return CRIA_OK;
}

void cria_leader_block_free(cria_backend *backend, cria_block block)
{
    cria_leader *leader = (cria_leader *)backend;
    leader->blocks[block].state = VACANT;
    cria_leader_order(leader, (cria_order){CRIA_ORDER_FREE, block});
}

void cria_leader_block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    cria_leader_order((cria_leader *)backend, (cria_order){CRIA_ORDER_COPY, to, from});
}

void cria_leader_replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    cria_leader_order((cria_leader *)backend, (cria_order){CRIA_ORDER_REPLAY, fixed, log, count});
}

/* The bytes are the members' shares in order of rank, with a tail's after the leader's. */
static void move_block(cria_leader *leader, cria_errand errand, cria_block block, void *bytes)
{
    leader->block_bytes = bytes;
    (void)cria_leader_send(leader, (cria_message){errand, block}, NULL);
    cria_leader_collect(leader, leader->sent);
}

void cria_leader_block_export(cria_backend *backend, cria_block block, void *bytes)
{
    move_block((cria_leader *)backend, CRIA_ERRAND_EXPORT, block, bytes);
}

void cria_leader_block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    move_block((cria_leader *)backend, CRIA_ERRAND_IMPORT, block, (void *)bytes);
}
