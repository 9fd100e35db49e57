#include "backend/frames.h"

#include <string.h>

enum { LINE = 16 }; /* Floats in a cache line. */

typedef struct lifetime {
    int last_reader, readers;
    bool in_logits;
} lifetime;

typedef struct range {
    size_t offset, size;
    int until;
} range;

static void find_lifetimes(cria_frames *frames, const cria_plan *plan, lifetime *lifetimes,
                           const cria_need *needs)
{
    lifetimes[plan->logits] = (lifetime){.in_logits = true};
    lifetimes[cria_whole(plan, plan->hidden)] =
        (lifetime){.last_reader = plan->n_ops, .readers = 1};
    for (const cria_draft_head *head = plan->drafts; head < plan->drafts + plan->n_drafts; head++) {
        lifetimes[head->logits] = (lifetime){.in_logits = true};
        lifetimes[head->carried] = lifetimes[plan->carried] =
            (lifetime){.last_reader = plan->n_ops, .readers = 1};
    }
    for (int i = plan->n_ops - 1; i >= 0; i--) {
        const cria_op *op = &plan->ops[i];
        frames->needs[i] = cria_op_need(op, needs);
        for (int j = 0; j < CRIA_OP_INPUTS; j++) {
            if (!op->in[j]) continue;
            lifetime *input = &lifetimes[cria_whole(plan, op->in[j])];
            input->last_reader = CRIA_MAX(input->last_reader, i);
            input->readers++;
        }
    }
    /* A soft cap works in place, which keeps a row as wide as the vocabulary out of the frames. */
    for (const cria_op *op = plan->ops + plan->n_ops; op-- > plan->ops;)
        if (op->kind == CRIA_OP_MAP && lifetimes[op->out[0]].in_logits &&
            lifetimes[op->in[0]].readers == 1)
            lifetimes[op->in[0]].in_logits = true;
}

static void keep_until(lifetime *life, int end)
{
    life->last_reader = CRIA_MAX(life->last_reader, end);
}

static void grant_wishes(cria_frames *frames, const cria_plan *plan, lifetime *lifetimes,
                         const cria_frame_wish *wishes)
{
    for (int i = 0; i < plan->n_ops; i++) {
        const cria_op *op = &plan->ops[i];
        for (int j = 0; j < CRIA_OP_INPUTS; j++)
            keep_until(&lifetimes[cria_whole(plan, op->in[j])], wishes[i].end);
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
            keep_until(&lifetimes[cria_whole(plan, op->out[o])], wishes[i].end);
        frames->locations[op->out[0]].extra = wishes[i].extra;
    }
}

/* First fit. `taken` is sorted by offset. */
static size_t take_range(range *taken, int *count, size_t size, int now, int until)
{
    int kept = 0, at = 0;
    for (int i = 0; i < *count; i++)
        if (taken[i].until >= now) taken[kept++] = taken[i];
    size_t offset = 0;
    for (; at < kept && offset + size > taken[at].offset; at++)
        offset = taken[at].offset + taken[at].size;
    memmove(taken + at + 1, taken + at, (size_t)(kept - at) * sizeof *taken);
    taken[at] = (range){offset, size, CRIA_MAX(until, now)};
    *count = kept + 1;
    return offset;
}

static void assign_locations(cria_frames *frames, const cria_plan *plan, const lifetime *lifetimes,
                             range *taken)
{
    int count = 0;
    size_t end = LINE;
    take_range(taken, &count, LINE, 0, lifetimes[CRIA_VALUE_TOKEN].last_reader);
    for (int i = 0; i < plan->n_ops; i++)
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++) {
            const cria_value value = plan->ops[i].out[o];
            cria_location *location = &frames->locations[value];
            location->in_logits = lifetimes[value].in_logits;
            if (!value || location->in_logits) continue;
            const size_t size =
                CRIA_ROUND_UP((size_t)plan->values[value].width + (size_t)location->extra, LINE);
            location->offset = take_range(taken, &count, size, i, lifetimes[value].last_reader);
            end = CRIA_MAX(end, location->offset + size);
        }
    /* An odd number of lines, so that the tokens' copies of a value fall in different cache sets.
     */
    frames->size = end | LINE;

    for (cria_value value = 1; value < plan->n_values; value++) {
        const cria_value_info *info = &plan->values[value];
        const float *constant = plan->values[cria_whole(plan, value)].constant;
        const size_t offset = info->whole ? (size_t)info->offset : 0;
        if (constant) frames->locations[value].constant = constant + offset;
        else if (info->whole)
            frames->locations[value].offset = frames->locations[info->whole].offset + offset;
    }
}

cria_status cria_frames_lay_out(cria_frames *frames, const cria_plan *plan,
                                const cria_frame_wish *wishes, cria_arena *arena, cria_error *err)
{
    const size_t count = (size_t)plan->n_values;
    frames->locations = cria_arena_alloc(arena, count, sizeof *frames->locations);
    frames->needs = cria_arena_alloc(arena, (size_t)plan->n_ops, sizeof *frames->needs);
    lifetime *lifetimes = cria_alloc(count, sizeof *lifetimes);
    range *taken = cria_alloc(count, sizeof *taken);
    cria_need *needs = cria_alloc(count, sizeof *needs);
    const bool ok = frames->locations && frames->needs && lifetimes && taken && needs;
    if (ok) {
        cria_plan_needs(plan, needs);
        find_lifetimes(frames, plan, lifetimes, needs);
        if (wishes) grant_wishes(frames, plan, lifetimes, wishes);
        assign_locations(frames, plan, lifetimes, taken);
    }
    cria_free(lifetimes);
    cria_free(taken);
    cria_free(needs);
    return ok ? CRIA_OK : cria_fail_memory(err);
}
