/* Records a range of the plan for one batch, and starts it. */
#include <string.h>

#include "backend/gpu/backend.h"
#include "base/os/clock.h"

enum { LONG_STEP = 256 }; /* Ops. */

static void choose_rows(cria_gpu_backend *g, int first, int count)
{
    g->first_row = first;
    g->n_rows = count;
}

static void upload_tables(cria_gpu_backend *g)
{
    g->gpu.order.recurs = g->longest_span <= CRIA_TENTATIVE_TOKENS && !g->backend.profile;
    cria_gpu_barrier(&g->gpu);
    cria_gpu_upload(&g->gpu, g->tables_address, g->tables, g->tables_used);
}

static void upload_inputs(cria_gpu_backend *g, const cria_batch *batch)
{
    int32_t *token = g->tokens;
    for (const cria_span *span = batch->spans; span < batch->spans + batch->n_spans;
         token += span++->count)
        memcpy(token, span->tokens, (size_t)span->count * sizeof *token);
    cria_gpu_move_all_rows(g, CRIA_TO_DEVICE, g->values[CRIA_VALUE_TOKEN], g->tokens);
    if (batch->draft)
        cria_gpu_move_all_rows(g, CRIA_TO_DEVICE, g->values[g->plan->previous],
                               (void *)batch->previous);
}

/* The steps up to `end` go before its `finish`, which alone can fail. An op that the CPU shares
 * in is timed by the host's clock. */
static cria_status record(cria_gpu_backend *g, const cria_gpu_step *step, const cria_gpu_step *end,
                          cria_error *err)
{
    cria_op_profile *profile = step->ram ? cria_gpu_profile_of(g, step) : NULL;
    if (profile) cria_gpu_submit(&g->gpu);
    const double since = profile ? cria_clock() - profile->seconds : 0;
    const cria_gpu_order outside = g->gpu.order;
    g->gpu.order = (cria_gpu_order){(u32)(step - g->steps) + 1, step->follows, step->crosses,
                                    g->first_row ? 0 : (u32)g->n_rows, outside.recurs};
    if (step->op->state && g->plan->states[step->op->state].kind == CRIA_STATE_FIXED &&
        g->tentative)
        cria_gpu_log(g, step, false);
    cria_gpu_kind(g, step->op)->record(g, step);
    for (const cria_gpu_step *other = step + 1; other < end; other++) {
        cria_gpu_barrier(&g->gpu);
        if (!other->absorbed) record(g, other, other, NULL);
    }
    const cria_status status =
        step->ram ? cria_gpu_kind(g, step->op)->finish(g, step, err) : CRIA_OK;
    g->gpu.order = outside;
    if (!profile) return status;
    cria_gpu_submit(&g->gpu);
    profile->seconds = cria_clock() - since;
    return status;
}

static bool writes_logits(const cria_gpu_backend *g, const cria_gpu_step *step)
{
    return step->op->out[0] && g->layout.locations[step->op->out[0]].in_logits;
}

/* Whether the device may do a later step while the CPU computes this one's experts. */
static bool can_pass(const cria_gpu_backend *g, const cria_gpu_step *later,
                     const cria_gpu_step *step)
{
    const ptrdiff_t between = later - step - 1;
    return step->ram && !later->ram && !g->backend.profile && between < CRIA_GPU_WINDOW &&
           !(later->follows >> between & 1) && later->op->kind < CRIA_OP_SEND &&
           later->need == step->need && later->op->draft == step->op->draft &&
           !writes_logits(g, later);
}

static void download_logits(cria_gpu_backend *g, gpu_value logits, const cria_batch *batch)
{
    cria_shortlists *lists = batch->shortlists;
    if (lists && lists->size && cria_gpu_shortlist(g, logits, lists)) lists->made = true;
    else cria_gpu_move_rows(g, CRIA_TO_HOST, logits, batch->logits);
}

/* The last few steps of an output head. Returns the step after them. */
static const cria_gpu_step *record_logits(cria_gpu_backend *g, const cria_gpu_step *first,
                                          const cria_gpu_step *last, const cria_batch *batch)
{
    const cria_gpu_step *end = first;
    while (end < last && writes_logits(g, end) && end->op->draft == first->op->draft) end++;
    for (int done = 0; done < g->n_wanted; done += CRIA_LOGIT_ROWS) {
        choose_rows(g, done, CRIA_MIN(g->n_wanted - done, CRIA_LOGIT_ROWS));
        for (const cria_gpu_step *step = first; step < end; step++) {
            cria_gpu_barrier(&g->gpu);
            record(g, step, step, NULL);
        }
        cria_gpu_barrier(&g->gpu);
        download_logits(g, g->values[end[-1].op->out[0]], batch);
    }
    cria_gpu_barrier(&g->gpu);
    return end;
}

static void download_outputs(cria_gpu_backend *g, const cria_batch *batch)
{
    const cria_plan *plan = g->plan;
    const cria_value carried =
        batch->draft ? plan->drafts[batch->draft - 1].carried : plan->carried;
    choose_rows(g, 0, g->n_wanted);
    cria_gpu_barrier(&g->gpu);
    if (batch->hidden && plan->hidden)
        cria_gpu_move_rows(g, CRIA_TO_HOST, g->values[plan->hidden], batch->hidden);
    if (batch->carried && carried)
        cria_gpu_move_rows(g, CRIA_TO_HOST, g->values[carried], batch->carried);
}

static void start_range(cria_gpu_backend *g, const cria_batch *batch, bool is_last)
{
    if (is_last) download_outputs(g, batch);
    cria_gpu_post_parcels(g, batch);
    if (is_last) cria_gpu_start_batch(&g->gpu);
    else cria_gpu_submit(&g->gpu);
}

/* A step that recurs is not submitted as it grows, and the device would idle while a long one is
 * recorded. So about its first eighth goes ahead, which outlasts the recording of the rest. The cut
 * is before an op that never shares a launch. */
static const cria_gpu_step *find_head_start(const cria_gpu_backend *g, const cria_batch *batch,
                                            const cria_gpu_step *step, const cria_gpu_step *last)
{
    if (!g->gpu.order.recurs || g->experts || batch->draft || last - step < LONG_STEP) return last;
    step += (last - step) / 8;
    while (step < last && step->op->kind != CRIA_OP_ATTENTION && step->op->kind != CRIA_OP_DELTA)
        step++;
    return step;
}

cria_status cria_gpu_submit_batch(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    const int end = batch->end_op ? batch->end_op : g->plan->n_ops;
    const cria_gpu_step *step = g->steps + batch->first_op, *last = g->steps + end;
    const bool can_stop = !cria_overwrites_fixed_state(batch);
    if (batch->observer)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "only the CPU can show a product's inputs; use -dev none");
    if (!batch->first_op) {
        CRIA_TRY(cria_gpu_lay_out_batch(g, batch, err));
        upload_tables(g);
        if (g->experts) cria_gpu_begin_sharing(g, batch);
    }
    cria_gpu_fetch_parcels(g, batch);
    if (!batch->first_op) upload_inputs(g, batch);
    cria_gpu_barrier(&g->gpu);

    const cria_gpu_step *const ahead = find_head_start(g, batch, step, last);
    cria_status status = CRIA_OK;
    while (step < last && status == CRIA_OK && cria_gpu_works(&g->gpu)) {
        if (step == ahead) cria_gpu_submit(&g->gpu);
        const cria_gpu_step *next = step + 1;
        while (next < last && can_pass(g, next, step)) next++;
        choose_rows(g, 0, cria_gpu_count_rows(g, batch, step));
        cria_gpu_barrier(&g->gpu);
        if (batch->cancel && (can_stop || step == g->steps) && atomic_load(batch->cancel))
            status = cria_fail(err, CRIA_CANCELLED, "cancelled");
        else if (g->n_rows == 0 || step->absorbed) next = step + 1;
        else if (writes_logits(g, step)) next = record_logits(g, step, last, batch);
        else status = record(g, step, next, err);
        step = next;
    }
    if (status != CRIA_OK) cria_gpu_finish(&g->gpu);
    else start_range(g, batch, end == g->plan->n_ops);
    CRIA_TRY(cria_gpu_health(g, err));
    return status;
}

cria_status cria_gpu_wait_batch(cria_backend *backend, cria_error *err)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    cria_gpu_collect_batch(&g->gpu);
    backend->peers_spoil = g->gpu.peers_spoil;
    return cria_gpu_health(g, err);
}

/* Each recurrence gets its logged inputs back in the frames, and runs as it always does. */
void cria_gpu_replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    const cria_span span = {.count = count, .fixed = fixed, .log = log};
    if (count == 0 || cria_gpu_lay_out_batch(g, &(cria_batch){&span, 1}, NULL) != CRIA_OK) return;
    g->placed->after = g->placed->before;
    upload_tables(g);
    choose_rows(g, 0, count);
    for (const cria_gpu_step *step = g->steps; step < g->steps + g->plan->n_ops; step++) {
        if (!step->op->state || g->plan->states[step->op->state].kind != CRIA_STATE_FIXED) continue;
        cria_gpu_barrier(&g->gpu);
        cria_gpu_log(g, step, true);
        cria_gpu_barrier(&g->gpu);
        cria_gpu_kind(g, step->op)->record(g, step);
    }
}
