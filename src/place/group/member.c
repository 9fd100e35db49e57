#include "place/group/member.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "backend/pages.h"

cria_status cria_group_start(cria_geometry *group, const cria_plan *plan, cria_error *err)
{
    for (const cria_state_info *s = plan->states + 1; s < plan->states + plan->n_states; s++)
        if (s->kind == CRIA_STATE_ROWS) CRIA_TRY(cria_table_add(group, s->horizon, &(int){0}, err));
    return CRIA_OK;
}

void cria_group_add(cria_member_report *sum, const cria_member_report *member)
{
    const size_t *sizes = member->geometry.block_size;
    for (int kind = 0; kind < CRIA_BLOCK_KINDS; kind++)
        sum->geometry.block_size[kind] += sizes[kind];
    sum->layout = XXH3_64bits_withSeed(sizes, sizeof member->geometry.block_size, sum->layout);
    sum->layout = XXH3_64bits_withSeed(&member->layout, sizeof member->layout, sum->layout);
    sum->threads = CRIA_MAX(sum->threads, member->threads);
    sum->memory.weights += member->memory.weights;
    sum->memory.scratch += member->memory.scratch;
    sum->memory.on_device += member->memory.on_device;
    sum->memory.streamed += member->memory.streamed;
    sum->memory.expert_cache += member->memory.expert_cache;
    sum->memory.paged |= member->memory.paged;
}

/* The group's number for one of a member's own kinds of block. */
static int kind_in(const cria_geometry *group, const cria_geometry *member, int own)
{
    return own < CRIA_PAGE_TABLES ? cria_table_find(group, member->horizon[own]) : own;
}

/* At worst, all blocks are of the kind in which the member's share is largest. But logs are few,
 * and a fixed state far smaller than a page, such as a draft head's one row, fills no memory. */
void cria_group_limit(uint64_t *limit, const cria_geometry *group, const cria_geometry *member,
                      uint64_t room)
{
    size_t page = 0;
    for (int t = 0; t < CRIA_PAGE_TABLES; t++) page += group->block_size[t];
    const bool fixed_counts = group->block_size[CRIA_BLOCK_FIXED] > page / 16;
    for (int own = 0; room && own < CRIA_BLOCK_FIXED + fixed_counts; own++) {
        if (!member->block_size[own]) continue;
        const double scale = (double)group->block_size[kind_in(group, member, own)] /
                             (double)member->block_size[own];
        const uint64_t most = (uint64_t)CRIA_MIN((double)room * scale, 0x1p62);
        if (!*limit || most < *limit) *limit = most;
    }
}

void cria_group_finish(cria_backend *group, const cria_member_report *sum)
{
    group->geometry = sum->geometry;
    group->memory = sum->memory;
    group->layout = sum->layout;
    group->threads = sum->threads;
}

/* Moves the first name of a list to another list, unless that has it. */
static void move_name(char *to, const char **from)
{
    const char *end = strstr(*from, " + ");
    const int size = end ? (int)(end - *from) : (int)strlen(*from);
    const size_t used = strlen(to);
    char name[CRIA_GROUP_NAMES + 8], all[CRIA_GROUP_NAMES + 8];
    (void)snprintf(name, sizeof name, " + %.*s + ", size, *from);
    (void)snprintf(all, sizeof all, " + %s + ", to);
    if (size && !strstr(all, name))
        (void)snprintf(to + used, CRIA_GROUP_NAMES - used, "%s%.*s", used ? " + " : "", size,
                       *from);
    *from += size + (end ? 3 : 0);
}

/* Each member's first comes before any second, so that a CPU that helps the cards comes last. */
const char *cria_group_name(char to[CRIA_GROUP_NAMES], const char **lists, int count)
{
    for (bool more = true; more;) {
        more = false;
        for (int i = 0; i < count; i++) {
            if (lists[i]) move_name(to, &lists[i]);
            more |= lists[i] && *lists[i];
        }
    }
    return to;
}

void cria_member_start(cria_member *member, cria_backend *backend, const cria_geometry *group)
{
    *member = (cria_member){backend,
                            .report = {*group, backend->memory, backend->layout, backend->threads}};
    size_t *sizes = memset(member->report.geometry.block_size, 0, sizeof group->block_size);
    for (int own = 0; own < CRIA_BLOCK_KINDS; own++) {
        if (!backend->geometry.block_size[own]) continue;
        const int kind = kind_in(group, &backend->geometry, own);
        member->kinds[kind] = own;
        sizes[kind] = backend->geometry.block_size[own];
    }
}

void cria_member_close(cria_member *member)
{
    if (member->backend) member->backend->calls->close(member->backend);
    cria_free(member->blocks);
    cria_free(member->spans);
    cria_free(member->pages);
    *member = (cria_member){0};
}

static cria_block own_block(const cria_member *member, cria_block block)
{
    return block && (size_t)block < member->block_capacity ? member->blocks[block].own : 0;
}

cria_block cria_member_unused_handle(const cria_member *member)
{
    size_t handle = 1;
    while (handle < member->block_capacity && member->blocks[handle].in_use) handle++;
    return (cria_block)handle;
}

cria_status cria_member_block_new(cria_member *member, int kind, cria_block block, cria_error *err)
{
    cria_backend *backend = member->backend;
    cria_block own = 0;
    if (!cria_grow(&member->blocks, &member->block_capacity, (size_t)block + 1,
                   sizeof *member->blocks))
        return cria_fail_memory(err);
    if (member->report.geometry.block_size[kind])
        CRIA_TRY(backend->calls->block_new(backend, member->kinds[kind], &own, err));
    member->blocks[block] = (cria_member_block){true, kind, own};
    return CRIA_OK;
}

void cria_member_block_free(cria_member *member, cria_block block)
{
    const cria_block own = own_block(member, block);
    if (own) member->backend->calls->block_free(member->backend, own);
    if ((size_t)block < member->block_capacity) member->blocks[block] = (cria_member_block){0};
}

void cria_member_block_copy(const cria_member *member, cria_block to, cria_block from)
{
    const cria_block own = own_block(member, to);
    if (own) member->backend->calls->block_copy(member->backend, own, own_block(member, from));
}

size_t cria_member_block_export(const cria_member *member, cria_block block, void *bytes)
{
    const cria_member_block *entry = &member->blocks[block];
    if (entry->own) member->backend->calls->block_export(member->backend, entry->own, bytes);
    return member->report.geometry.block_size[entry->kind];
}

size_t cria_member_block_import(const cria_member *member, cria_block block, const void *bytes)
{
    const cria_member_block *entry = &member->blocks[block];
    if (entry->own) member->backend->calls->block_import(member->backend, entry->own, bytes);
    return member->report.geometry.block_size[entry->kind];
}

void cria_member_replay(const cria_member *member, cria_block fixed, cria_block log, int count)
{
    const cria_block own = own_block(member, fixed);
    if (own) member->backend->calls->replay(member->backend, own, own_block(member, log), count);
}

/* The two lists grow to the longest batch so far, and then stay. */
static bool translate(cria_member *member, const cria_batch *batch)
{
    size_t entries = 0;
    for (int i = 0; i < batch->n_spans; i++)
        entries += cria_span_pages(&batch->spans[i]) * (size_t)member->backend->geometry.n_tables;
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
            if (!member->report.geometry.block_size[t]) continue;
            to->pages[member->kinds[t]] = next;
            for (size_t p = 0; p < cria_span_pages(from); p++)
                *next++ = own_block(member, from->pages[t][p]);
        }
    }
    return true;
}

cria_status cria_member_submit(cria_member *member, const cria_batch *batch, cria_error *err)
{
    if (!batch->first_op && !translate(member, batch)) return cria_fail_memory(err);
    cria_batch own = *batch;
    own.spans = member->spans;
    return member->backend->calls->submit(member->backend, &own, err);
}

cria_status cria_member_run(cria_member *member, const cria_batch *batch, cria_error *err)
{
    CRIA_TRY(cria_member_submit(member, batch, err));
    return cria_backend_wait(member->backend, err);
}

void cria_member_charge(const cria_member *member, int first, int end, cria_op_profile *to)
{
    for (int i = first; i < end && member->backend->profile; i++) {
        cria_profile_add(to, member->backend->profile[i]);
        member->backend->profile[i] = (cria_op_profile){0};
    }
}
