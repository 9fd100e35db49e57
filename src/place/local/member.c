#include "place/local/member.h"

#include <xxhash.h>

static int table_of(const cria_backend *backend, int horizon)
{
    int table = 0;
    while (table < backend->geometry.n_tables && backend->geometry.horizon[table] != horizon)
        table++;
    return table;
}

cria_status cria_group_start(cria_backend *group, const cria_plan *plan, cria_error *err)
{
    for (const cria_state_info *s = plan->states + 1; s < plan->states + plan->n_states; s++) {
        if (s->kind != CRIA_STATE_ROWS || table_of(group, s->horizon) < group->geometry.n_tables)
            continue;
        if (group->geometry.n_tables == CRIA_PAGE_TABLES)
            return cria_fail(err, CRIA_BAD_MODEL,
                             "the model has more than %d window sizes; please report this",
                             CRIA_PAGE_TABLES);
        group->geometry.horizon[group->geometry.n_tables++] = s->horizon;
    }
    return CRIA_OK;
}

void cria_group_add(cria_backend *group, const cria_backend *backend, const size_t *block_size)
{
    for (int kind = 0; kind < CRIA_BLOCK_KINDS; kind++)
        group->geometry.block_size[kind] += block_size[kind];
    group->layout =
        XXH3_64bits_withSeed(block_size, sizeof group->geometry.block_size, group->layout);
    group->layout = XXH3_64bits_withSeed(&backend->layout, sizeof backend->layout, group->layout);
    group->threads = CRIA_MAX(group->threads, backend->threads);
    group->memory.weights += backend->memory.weights;
    group->memory.scratch += backend->memory.scratch;
    group->memory.on_device += backend->memory.on_device;
    group->memory.streamed += backend->memory.streamed;
    group->memory.expert_cache += backend->memory.expert_cache;
    group->memory.paged |= backend->memory.paged;
}

/* At worst, all blocks are of the kind in which the member's share is largest. But logs are few,
 * and a fixed state far smaller than a page, such as a draft head's one row, fills no memory. */
void cria_group_limit(cria_backend *group, const size_t *block_size, uint64_t limit)
{
    size_t page = 0;
    for (int t = 0; t < CRIA_PAGE_TABLES; t++) page += group->geometry.block_size[t];
    const bool fixed_counts = group->geometry.block_size[CRIA_BLOCK_FIXED] > page / 16;
    for (int kind = 0; limit && kind < CRIA_BLOCK_FIXED + fixed_counts; kind++) {
        if (!block_size[kind]) continue;
        const double scale = (double)group->geometry.block_size[kind] / (double)block_size[kind];
        const uint64_t most = (uint64_t)CRIA_MIN((double)limit * scale, 0x1p62);
        if (!group->memory.state_limit || most < group->memory.state_limit)
            group->memory.state_limit = most;
    }
}

void cria_member_start(cria_member *member, cria_backend *backend, const cria_backend *group)
{
    *member = (cria_member){.backend = backend};
    for (int own = 0; own < CRIA_BLOCK_KINDS; own++) {
        if (!backend->geometry.block_size[own]) continue;
        const int kind =
            own < CRIA_PAGE_TABLES ? table_of(group, backend->geometry.horizon[own]) : own;
        member->kinds[kind] = own;
        member->block_size[kind] = backend->geometry.block_size[own];
    }
}

void cria_member_close(cria_member *member)
{
    if (member->backend) member->backend->calls->close(member->backend);
    cria_free(member->shares);
    cria_free(member->spans);
    cria_free(member->pages);
    *member = (cria_member){0};
}

static cria_block own_block(const cria_member *member, cria_block block)
{
    return block && (size_t)block < member->share_capacity ? member->shares[block].own : 0;
}

cria_block cria_member_unused_handle(const cria_member *member)
{
    size_t handle = 1;
    while (handle < member->share_capacity && member->shares[handle].in_use) handle++;
    return (cria_block)handle;
}

cria_status cria_member_block_new(cria_member *member, int kind, cria_block block, cria_error *err)
{
    cria_backend *backend = member->backend;
    cria_block own = 0;
    if (!cria_grow(&member->shares, &member->share_capacity, (size_t)block + 1,
                   sizeof *member->shares))
        return cria_fail_memory(err);
    if (member->block_size[kind])
        CRIA_TRY(backend->calls->block_new(backend, member->kinds[kind], &own, err));
    member->shares[block] = (cria_share){true, kind, own};
    return CRIA_OK;
}

void cria_member_block_free(cria_member *member, cria_block block)
{
    const cria_block own = own_block(member, block);
    if (own) member->backend->calls->block_free(member->backend, own);
    member->shares[block] = (cria_share){0};
}

void cria_member_block_copy(const cria_member *member, cria_block to, cria_block from)
{
    const cria_block own = own_block(member, to);
    if (own) member->backend->calls->block_copy(member->backend, own, own_block(member, from));
}

size_t cria_member_block_export(const cria_member *member, cria_block block, void *bytes)
{
    const cria_share *share = &member->shares[block];
    if (share->own) member->backend->calls->block_export(member->backend, share->own, bytes);
    return member->block_size[share->kind];
}

size_t cria_member_block_import(const cria_member *member, cria_block block, const void *bytes)
{
    const cria_share *share = &member->shares[block];
    if (share->own) member->backend->calls->block_import(member->backend, share->own, bytes);
    return member->block_size[share->kind];
}

void cria_member_replay(const cria_member *member, cria_block fixed, cria_block log, int count)
{
    const cria_block own = own_block(member, fixed);
    if (own) member->backend->calls->replay(member->backend, own, own_block(member, log), count);
}

static size_t pages_of(const cria_span *span)
{
    return CRIA_CEIL_DIV((size_t)span->position + (size_t)span->count, CRIA_PAGE_TOKENS);
}

/* The two lists grow to the longest batch so far, and then stay. */
static bool translate(cria_member *member, const cria_batch *batch)
{
    size_t entries = 0;
    for (int i = 0; i < batch->n_spans; i++)
        entries += pages_of(&batch->spans[i]) * (size_t)member->backend->geometry.n_tables;
    if (!cria_grow(&member->spans, &member->span_capacity, (size_t)batch->n_spans,
                   sizeof *member->spans) ||
        !cria_grow(&member->pages, &member->page_capacity, entries + 1, sizeof *member->pages))
        return false;

    cria_block *next = member->pages;
    for (int i = 0; i < batch->n_spans; i++) {
        const cria_span *from = &batch->spans[i];
        cria_span *to = &member->spans[i];
        *to = *from;
        to->fixed = own_block(member, from->fixed);
        to->log = own_block(member, from->log);
        to->snapshot = own_block(member, from->snapshot);
        for (int t = 0; t < CRIA_PAGE_TABLES; t++) to->pages[t] = NULL;
        for (int t = 0; t < CRIA_PAGE_TABLES; t++) {
            if (!member->block_size[t]) continue;
            to->pages[member->kinds[t]] = next;
            for (size_t p = 0; p < pages_of(from); p++)
                *next++ = own_block(member, from->pages[t][p]);
        }
    }
    return true;
}

cria_status cria_member_run(cria_member *member, const cria_batch *batch, cria_error *err)
{
    if (!batch->first_op && !translate(member, batch)) return cria_fail_memory(err);
    cria_batch own = *batch;
    own.spans = member->spans;
    return member->backend->calls->run(member->backend, &own, err);
}
