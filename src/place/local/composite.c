#include "place/local/composite.h"

#include <xxhash.h>

#include "place/cut/partition.h"
#include "place/group/member.h"

typedef struct composite {
    cria_backend backend;
    const cria_plan *plan;
    cria_partition partition;
    cria_member *members; /* Per part. A part with no ops has no back end, and no state. */
    char device[CRIA_GROUP_NAMES], isa[CRIA_GROUP_NAMES];
} composite;

static cria_member *first_member(cria_backend *backend)
{
    return ((composite *)backend)->members;
}

static cria_member *members_end(cria_backend *backend)
{
    return first_member(backend) + ((composite *)backend)->partition.n_parts;
}

/* After every call, since the next batch may be long in coming. */
static cria_status note_loss(cria_backend *backend, cria_status status)
{
    for (const cria_member *m = first_member(backend); m < members_end(backend); m++)
        backend->lost |= m->backend && m->backend->lost;
    return status;
}

static cria_status submit_stages(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    composite *c = (composite *)backend;
    const cria_op_site *sites = c->partition.sites;
    const int end = batch->end_op ? batch->end_op : c->plan->n_ops;
    if (!batch->first_op && batch->cancel && atomic_load(batch->cancel))
        return cria_fail(err, CRIA_CANCELLED, "cancelled");

    cria_batch stage = *batch;
    if (batch->draft) return cria_member_submit(&c->members[sites[end - 1].part], batch, err);
    if (cria_overwrites_fixed_state(batch)) stage.cancel = NULL;
    for (int first = batch->first_op, last = first; first < end; first = ++last) {
        while (last + 1 < end && sites[last + 1].part == sites[first].part) last++;
        stage.first_op = sites[first].first;
        stage.end_op = sites[last].end;
        if (stage.first_op < stage.end_op)
            CRIA_TRY(cria_member_submit(&c->members[sites[first].part], &stage, err));
    }
    for (int i = batch->first_op; i < end && backend->profile; i++)
        cria_member_charge(&c->members[sites[i].part], sites[i].first, sites[i].end,
                           &backend->profile[i]);
    return CRIA_OK;
}

/* A lost device passes garbage on, so the outputs are good only if all the parts say so. It does no
 * harm to wait for one that a draft left out. */
static cria_status wait_for_parts(cria_backend *backend, cria_error *err)
{
    cria_status status = CRIA_OK;
    for (const cria_member *m = first_member(backend); m < members_end(backend); m++) {
        if (!m->backend) continue;
        const cria_status own = cria_backend_wait(m->backend, status == CRIA_OK ? err : NULL);
        if (status == CRIA_OK) status = own;
        backend->peers_spoil |= m->backend->peers_spoil;
    }
    return note_loss(backend, status);
}

/* One wait for each batch that may be under way, and one more, which leaves every GPU idle. */
static void drain(cria_backend *backend)
{
    for (int i = 0; i < backend->overlap + 2; i++) wait_for_parts(backend, NULL);
}

static void note_best_tokens(cria_backend *backend)
{
    backend->best_tokens = 0;
    for (const cria_member *m = first_member(backend); m < members_end(backend); m++)
        if (m->backend)
            backend->best_tokens = CRIA_MAX(backend->best_tokens, m->backend->best_tokens);
}

static cria_status submit(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    const cria_status status = submit_stages(backend, batch, err);
    if (status != CRIA_OK) drain(backend);
    note_best_tokens(backend);
    return status;
}

static void replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    for (cria_member *m = first_member(backend); m < members_end(backend); m++)
        cria_member_replay(m, fixed, log, count);
    note_loss(backend, CRIA_OK);
}

static cria_status block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    const cria_block block = cria_member_unused_handle(first_member(backend));
    for (cria_member *m = first_member(backend); m < members_end(backend); m++) {
        const cria_status status = cria_member_block_new(m, kind, block, err);
        if (status == CRIA_OK) continue;
        while (m > first_member(backend)) cria_member_block_free(--m, block);
        return note_loss(backend, status);
    }
    *out = block;
    return CRIA_OK;
}

static void block_free(cria_backend *backend, cria_block block)
{
    for (cria_member *m = first_member(backend); m < members_end(backend); m++)
        cria_member_block_free(m, block);
    note_loss(backend, CRIA_OK);
}

static void block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    for (cria_member *m = first_member(backend); m < members_end(backend); m++)
        cria_member_block_copy(m, to, from);
    note_loss(backend, CRIA_OK);
}

static void block_export(cria_backend *backend, cria_block block, void *bytes)
{
    char *at = bytes;
    for (cria_member *m = first_member(backend); m < members_end(backend); m++)
        at += cria_member_block_export(m, block, at);
    note_loss(backend, CRIA_OK);
}

static void block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    const char *at = bytes;
    for (cria_member *m = first_member(backend); m < members_end(backend); m++)
        at += cria_member_block_import(m, block, at);
    note_loss(backend, CRIA_OK);
}

static void close_composite(cria_backend *backend)
{
    composite *c = (composite *)backend;
    if (c->members) drain(backend); /* Parts read each other's memory. */
    for (int p = 0; c->members && p < c->partition.n_parts; p++) cria_member_close(&c->members[p]);
    cria_partition_free(&c->partition);
    cria_free(c);
}

static const cria_backend_calls calls = {
    .submit = submit,
    .wait = wait_for_parts,
    .replay = replay,
    .block_new = block_new,
    .block_free = block_free,
    .block_copy = block_copy,
    .block_export = block_export,
    .block_import = block_import,
    .close = close_composite,
};

/* A part that does all its work in `submit` sets no limit. */
static int least_overlap(cria_backend *backend)
{
    int least = -1;
    for (const cria_member *m = first_member(backend); m < members_end(backend); m++)
        if (m->backend && m->backend->calls->wait && (least < 0 || m->backend->overlap < least))
            least = m->backend->overlap;
    return CRIA_MAX(least, 0);
}

static cria_status open_members(composite *c, const cria_placement *placement, bool profile,
                                cria_error *err)
{
    cria_backend *group = &c->backend;
    cria_arena *arena = &c->partition.arena;
    c->members = cria_arena_alloc(arena, (size_t)placement->n_parts, sizeof *c->members);
    if (profile)
        group->profile = cria_arena_alloc(arena, (size_t)c->plan->n_ops, sizeof *group->profile);
    const char **devices = cria_arena_alloc(arena, (size_t)placement->n_parts, sizeof *devices);
    const char **isas = cria_arena_alloc(arena, (size_t)placement->n_parts, sizeof *isas);
    if (!c->members || !devices || !isas || (profile && !group->profile))
        return cria_fail_memory(err);
    /* An op with no state of its own still decides the bits of the state after it. */
    cria_member_report sum = {
        .memory.scratch = c->partition.ports_size,
        .layout = XXH3_64bits(placement->part_of, (size_t)c->plan->n_ops * sizeof(int))};
    CRIA_TRY(cria_group_start(&sum.geometry, c->plan, err));
    for (int p = 0; p < placement->n_parts; p++) {
        cria_backend *backend = NULL;
        if (c->partition.parts[p].n_ops == 0) continue;
        CRIA_TRY(placement->open(placement->context, p, &backend, &c->partition.parts[p], err));
        cria_member_start(&c->members[p], backend, &sum.geometry);
        if (*backend->notice.message) cria_error_add(&group->notice, "%s", backend->notice.message);
        cria_group_add(&sum, &c->members[p].report);
        devices[p] = backend->device;
        isas[p] = backend->isa;
    }
    group->device = cria_group_name(c->device, devices, placement->n_parts);
    group->isa = cria_group_name(c->isa, isas, placement->n_parts);
    for (const cria_member *m = c->members; m < members_end(group); m++)
        cria_group_limit(&sum.memory.state_limit, &sum.geometry, &m->report.geometry,
                         m->report.memory.state_limit);
    cria_group_finish(group, &sum);
    group->overlap = least_overlap(group);
    note_best_tokens(group);
    return CRIA_OK;
}

cria_status cria_composite_open(cria_backend **out, const cria_plan *plan,
                                const cria_placement *placement,
                                const cria_backend_options *options, cria_error *err)
{
    *out = NULL;
    composite *c = cria_alloc(1, sizeof *c);
    if (!c) return cria_fail_memory(err);
    c->backend.calls = &calls;
    c->plan = plan;
    cria_status status = cria_partition_make(&c->partition, plan, placement->part_of,
                                             placement->n_parts, options->max_tokens, 1, err);
    if (status == CRIA_OK) status = open_members(c, placement, options->profile, err);
    if (status == CRIA_OK) *out = &c->backend;
    else close_composite(&c->backend);
    return status;
}
