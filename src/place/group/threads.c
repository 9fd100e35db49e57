#include "place/group/threads.h"

#include <xxhash.h>

#include "backend/driver.h"
#include "base/os/thread.h"
#include "place/group/leader.h"
#include "place/group/thread_link.h"

typedef struct follower {
    struct group *group;
    cria_seat seat;
    cria_thread thread;
} follower;

typedef struct group {
    cria_leader leader;
    cria_board *board;
    follower followers[CRIA_MAX_DEVICES]; /* By rank, from 1. */
    int started;                          /* Members that have a thread. */

    /* For opening. */
    const cria_plan *plan;
    const cria_split *how;
    int max_tokens;
    cria_seat_report reports[CRIA_MAX_DEVICES];
    cria_error notices[CRIA_MAX_DEVICES];
} group;

static void note_opening(group *g, const cria_seat *seat, cria_status status, const cria_error *err)
{
    if (status != CRIA_OK) {
        seat->link->calls->fail(seat->link, status, err->message);
        return;
    }
    g->reports[seat->stage] = cria_seat_describe(seat);
    g->notices[seat->stage] = seat->member.backend->notice;
}

static void *follow(void *argument)
{
    follower *f = argument;
    group *g = f->group;
    const int rank = (int)(f - g->followers);
    cria_error err;
    const cria_status status = cria_seat_open(&f->seat, cria_board_link(g->board, rank), rank,
                                              g->plan, g->how, g->max_tokens, &err);
    note_opening(g, &f->seat, status, &err);
    cria_seat_follow(&f->seat);
    cria_seat_close(&f->seat);
    return NULL;
}

static void close_group(void *owner)
{
    group *g = owner;
    for (int rank = 1; rank < g->started; rank++) cria_thread_join(&g->followers[rank].thread);
    cria_board_close(g->board);
    cria_free(g->leader.backend.profile);
    cria_free(g);
}

static void start_followers(group *g, cria_link *link)
{
    for (g->started = 1; g->started < g->how->members; g->started++) {
        follower *f = &g->followers[g->started];
        f->group = g;
        f->seat.profile = g->leader.backend.profile;
        if (!cria_thread_start(&f->thread, follow, f)) break;
    }
    for (int rank = g->started; rank < g->how->members; rank++) {
        link->calls->fail(link, CRIA_NO_MEMORY, "cannot start a thread for each device");
        cria_board_excuse(g->board);
    }
}

/* An op with no state of its own still decides the bits of the state after it. */
static uint64_t hash_split(const cria_split *how, const cria_plan *plan)
{
    return how->mode == CRIA_SPLIT_LAYERS
               ? XXH3_64bits(how->stage_of, (size_t)plan->n_ops * sizeof *how->stage_of)
               : XXH3_64bits(how->shares, (size_t)how->members * sizeof *how->shares);
}

static cria_status open_members(group *g, cria_error *err)
{
    cria_leader *leader = &g->leader;
    cria_link *link = cria_board_link(g->board, 0);
    const int members = g->how->members;
    cria_error why;
    start_followers(g, link);
    leader->seat.profile = leader->backend.profile;
    const cria_status status = cria_leader_open(leader, link, g->plan, g->how, g->max_tokens, &why);
    note_opening(g, &leader->seat, status, &why);
    if (!cria_seat_join(&leader->seat)) return cria_seat_stop(&leader->seat, err);

    if (members > 1 && cria_by_layers(&leader->seat))
        leader->head = &g->followers[members - 1].seat;
    cria_leader_start(leader, g->reports, hash_split(g->how, g->plan));
    for (const cria_error *notice = g->notices; notice < g->notices + members; notice++)
        if (*notice->message) cria_error_add(&leader->backend.notice, "%s", notice->message);
    if (*link->team.notice.message)
        cria_error_add(&leader->backend.notice, "%s", link->team.notice.message);
    return CRIA_OK;
}

cria_status cria_thread_group_open(cria_backend **out, const cria_plan *plan, const cria_split *how,
                                   const cria_backend_options *options, cria_error *err)
{
    *out = NULL;
    if (options->profile && how->mode == CRIA_SPLIT_TENSORS)
        return cria_fail(err, CRIA_BAD_INPUT, "--profile cannot time split tensors; use -sm layer");
    group *g = cria_alloc(1, sizeof *g);
    if (!g) return cria_fail_memory(err);
    g->plan = plan;
    g->how = how;
    g->max_tokens = options->max_tokens;
    g->board = cria_board_open(how->members, options->pool, close_group, g);
    cria_backend *backend = &g->leader.backend;
    if (options->profile)
        backend->profile = cria_alloc((size_t)plan->n_ops, sizeof *backend->profile);

    const bool allocated = g->board && (backend->profile || !options->profile);
    const cria_status status = allocated ? open_members(g, err) : cria_fail_memory(err);
    if (status == CRIA_OK) {
        *out = backend;
        return CRIA_OK;
    }
    cria_leader_close_seats(&g->leader);
    close_group(g);
    return status;
}
