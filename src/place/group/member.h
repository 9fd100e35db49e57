/* A back end that holds a share of a model, in a group that looks like one back end. Each of the
 * group's blocks is a block of every member that has state of its kind. The functions below take
 * the group's kinds and handles, and otherwise do what backend.h says. */
#pragma once

#include "backend/backend.h"

enum { CRIA_GROUP_NAMES = 2048 };

typedef struct cria_member_block {
    bool in_use;
    int kind;
    cria_block own; /* 0 if the member has no state of this kind. */
} cria_member_block;

/* What a group learns of a member, or of several together. Its tables are the group's. */
typedef struct cria_member_report {
    cria_geometry geometry;
    cria_memory_report memory;
    uint64_t layout;
    int threads;
} cria_member_report;

typedef struct cria_member {
    cria_backend *backend;
    int kinds[CRIA_BLOCK_KINDS]; /* Its own number for each of the group's. */
    cria_member_report report;
    cria_member_block *blocks; /* Indexed by the group's handles. */
    cria_span *spans;          /* The batch that is running, in its own handles. */
    cria_block *pages;
    size_t block_capacity, span_capacity, page_capacity;
} cria_member;

/* Gives the group a page table for each horizon of the whole plan. */
cria_status cria_group_start(cria_geometry *group, const cria_plan *plan, cria_error *err);

void cria_group_add(cria_member_report *sum, const cria_member_report *member);

/* Lowers *limit, on the group's blocks, to what leaves a member within `room` bytes. 0 is none. */
void cria_group_limit(uint64_t *limit, const cria_geometry *group, const cria_geometry *member,
                      uint64_t room);

/* Once all are added: gives the back end that stands for the group their sum. */
void cria_group_finish(cria_backend *group, const cria_member_report *sum);

/* Merges lists such as "A + B", which it uses up, into `to`, which starts empty. Returns that. */
const char *cria_group_name(char to[CRIA_GROUP_NAMES], const char **lists, int count);

/* The member takes `backend` over. */
void cria_member_start(cria_member *member, cria_backend *backend, const cria_geometry *group);
void cria_member_close(cria_member *member); /* Accepts a zeroed one. */

cria_block cria_member_unused_handle(const cria_member *member);
cria_status cria_member_block_new(cria_member *member, int kind, cria_block block, cria_error *err);
void cria_member_block_free(cria_member *member, cria_block block); /* Even one that it refused. */
void cria_member_block_copy(const cria_member *member, cria_block to, cria_block from);
/* Both return the size of the member's share. */
size_t cria_member_block_export(const cria_member *member, cria_block block, void *bytes);
size_t cria_member_block_import(const cria_member *member, cria_block block, const void *bytes);
void cria_member_replay(const cria_member *member, cria_block fixed, cria_block log, int count);
cria_status cria_member_submit(cria_member *member, const cria_batch *batch, cria_error *err);
cria_status cria_member_run(cria_member *member, const cria_batch *batch, cria_error *err);
/* Moves the profile of its own ops [first, end), if it has one, to the op that they all serve. */
void cria_member_charge(const cria_member *member, int first, int end, cria_op_profile *to);
