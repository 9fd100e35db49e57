#include "backend/frames.h"

#include <string.h>

enum { LINE = 16 }; /* Floats in a cache line. */

typedef struct life {
    int last_reader, readers;
    bool in_logits;
} life;

typedef struct tenant {
    size_t offset, size;
    int until;
} tenant;

static void find_lives(cria_frames *frames, const cria_plan *plan, life *lives,
                       const cria_need *needs)
{
    lives[plan->logits] = (life){.in_logits = true};
    lives[cria_whole(plan, plan->hidden)] = (life){.last_reader = plan->n_ops, .readers = 1};
    for (const cria_draft_head *head = plan->drafts; head < plan->drafts + plan->n_drafts; head++) {
        lives[head->logits] = (life){.in_logits = true};
        lives[head->carried] = lives[plan->carried] =
            (life){.last_reader = plan->n_ops, .readers = 1};
    }
    for (int i = plan->n_ops - 1; i >= 0; i--) {
        const cria_op *op = &plan->ops[i];
        frames->needs[i] = cria_op_need(op, needs);
        for (int j = 0; j < CRIA_OP_INPUTS; j++) {
            if (!op->in[j]) continue;
            life *input = &lives[cria_whole(plan, op->in[j])];
            input->last_reader = CRIA_MAX(input->last_reader, i);
            input->readers++;
        }
    }
    /* A soft cap works in place, which keeps a row as wide as the vocabulary out of the frames. */
    for (const cria_op *op = plan->ops + plan->n_ops; op-- > plan->ops;)
        if (op->kind == CRIA_OP_MAP && lives[op->out[0]].in_logits && lives[op->in[0]].readers == 1)
            lives[op->in[0]].in_logits = true;
}

/* First fit. `tenants` is sorted by offset. */
static size_t move_in(tenant *tenants, int *count, size_t size, int now, int until)
{
    int kept = 0, at = 0;
    for (int i = 0; i < *count; i++)
        if (tenants[i].until >= now) tenants[kept++] = tenants[i];
    size_t offset = 0;
    for (; at < kept && offset + size > tenants[at].offset; at++)
        offset = tenants[at].offset + tenants[at].size;
    memmove(tenants + at + 1, tenants + at, (size_t)(kept - at) * sizeof *tenants);
    tenants[at] = (tenant){offset, size, CRIA_MAX(until, now)};
    *count = kept + 1;
    return offset;
}

static void find_homes(cria_frames *frames, const cria_plan *plan, const life *lives,
                       tenant *tenants)
{
    int count = 0;
    size_t end = LINE;
    move_in(tenants, &count, LINE, 0, lives[CRIA_VALUE_TOKEN].last_reader);
    for (int i = 0; i < plan->n_ops; i++)
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++) {
            const cria_value value = plan->ops[i].out[o];
            cria_home *home = &frames->homes[value];
            home->in_logits = lives[value].in_logits;
            if (!value || home->in_logits) continue;
            const size_t size = CRIA_ROUND_UP((size_t)plan->values[value].width, LINE);
            home->offset = move_in(tenants, &count, size, i, lives[value].last_reader);
            end = CRIA_MAX(end, home->offset + size);
        }
    /* An odd number of lines, so that the tokens' copies of a value fall in different cache sets.
     */
    frames->size = end | LINE;

    for (cria_value value = 1; value < plan->n_values; value++) {
        const cria_value_info *info = &plan->values[value];
        const float *constant = plan->values[cria_whole(plan, value)].constant;
        const size_t offset = info->whole ? (size_t)info->offset : 0;
        if (constant) frames->homes[value].constant = constant + offset;
        else if (info->whole)
            frames->homes[value].offset = frames->homes[info->whole].offset + offset;
    }
}

cria_status cria_frames_lay_out(cria_frames *frames, const cria_plan *plan, cria_arena *arena,
                                cria_error *err)
{
    const size_t count = (size_t)plan->n_values;
    frames->homes = cria_arena_alloc(arena, count, sizeof *frames->homes);
    frames->needs = cria_arena_alloc(arena, (size_t)plan->n_ops, sizeof *frames->needs);
    life *lives = cria_alloc(count, sizeof *lives);
    tenant *tenants = cria_alloc(count, sizeof *tenants);
    cria_need *needs = cria_alloc(count, sizeof *needs);
    const bool ok = frames->homes && frames->needs && lives && tenants && needs;
    if (ok) {
        cria_plan_needs(plan, needs);
        find_lives(frames, plan, lives, needs);
        find_homes(frames, plan, lives, tenants);
    }
    cria_free(lives);
    cria_free(tenants);
    cria_free(needs);
    return ok ? CRIA_OK : cria_fail_memory(err);
}
