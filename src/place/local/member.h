/* A back end that holds a share of a model, in a group that looks like one back end. Each of the
 * group's blocks is a block of every member that has state of its kind. The functions below take
 * the group's kinds and handles, and otherwise do what backend.h says. */
#pragma once

#include "backend/backend.h"

typedef struct cria_share {
    bool in_use;
    int kind;
    cria_block own; /* 0 if the member has no state of this kind. */
} cria_share;

typedef struct cria_member {
    cria_backend *backend;
    int kinds[CRIA_BLOCK_KINDS];         /* Its own number for each of the group's. */
    size_t block_size[CRIA_BLOCK_KINDS]; /* By the group's numbers. */
    cria_share *shares;                  /* Indexed by the group's handles. */
    cria_span *spans;                    /* The batch that is running, in its own handles. */
    cria_block *pages;
    size_t share_capacity, span_capacity, page_capacity;
} cria_member;

/* Gives the group a page table for each horizon of the whole plan. */
cria_status cria_group_start(cria_backend *group, const cria_plan *plan, cria_error *err);

/* Adds a member's sizes to the group's. Only the numbers of `backend` are read. */
void cria_group_add(cria_backend *group, const cria_backend *backend, const size_t *block_size);

/* Once all are added: keeps the group's blocks to what leaves a member within `limit` bytes. */
void cria_group_limit(cria_backend *group, const size_t *block_size, uint64_t limit);

/* The member takes `backend` over. */
void cria_member_start(cria_member *member, cria_backend *backend, const cria_backend *group);
void cria_member_close(cria_member *member); /* Accepts a zeroed one. */

cria_block cria_member_unused_handle(const cria_member *member);
cria_status cria_member_block_new(cria_member *member, int kind, cria_block block, cria_error *err);
void cria_member_block_free(cria_member *member, cria_block block);
void cria_member_block_copy(const cria_member *member, cria_block to, cria_block from);
/* Both return the size of the member's share. */
size_t cria_member_block_export(const cria_member *member, cria_block block, void *bytes);
size_t cria_member_block_import(const cria_member *member, cria_block block, const void *bytes);
void cria_member_replay(const cria_member *member, cria_block fixed, cria_block log, int count);
cria_status cria_member_run(cria_member *member, const cria_batch *batch, cria_error *err);
