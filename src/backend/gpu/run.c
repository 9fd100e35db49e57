/* Records a range of the plan for one batch, and runs it. */
#include <string.h>

#include "backend/gpu/runner.h"
#include "base/os/clock.h"

static void choose_rows(cria_runner *r, int first, int count)
{
    r->first_row = first;
    r->n_rows = count;
}

static void upload_tables(cria_runner *r)
{
    cria_gpu_barrier(&r->gpu);
    cria_gpu_upload(&r->gpu, r->tables_address, r->tables, r->tables_used);
}

static void upload_inputs(cria_runner *r, const cria_batch *batch)
{
    int32_t *token = r->tokens;
    for (const cria_span *span = batch->spans; span < batch->spans + batch->n_spans;
         token += span++->count)
        memcpy(token, span->tokens, (size_t)span->count * sizeof *token);
    upload_tables(r);
    cria_vk_put_rows(r, r->values[CRIA_VALUE_TOKEN], r->tokens, true);
    if (batch->draft) cria_vk_put_rows(r, r->values[r->plan->previous], batch->previous, true);
}

/* To be timed, an op has to run alone. */
static void record(cria_runner *r, const cria_vk_step *step)
{
    cria_op_profile *profile = r->backend.profile ? &r->backend.profile[step - r->steps] : NULL;
    if (profile) cria_gpu_finish(&r->gpu);
    const double started = profile ? cria_clock() : 0;
    const uint64_t barriers = r->gpu.barriers;
    r->work = (cria_op_profile){0};
    if (step->op->state && r->plan->states[step->op->state].kind == CRIA_STATE_FIXED &&
        r->tentative)
        cria_vk_log(r, step, false);
    cria_vk_ops[step->op->kind]->record(r, step);
    if (!profile) return;
    cria_gpu_finish(&r->gpu);
    profile->seconds += cria_clock() - started;
    profile->bytes += r->work.bytes;
    profile->multiplies += r->work.multiplies;
    profile->barriers += r->gpu.barriers - barriers;
}

static bool writes_logits(const cria_runner *r, const cria_vk_step *step)
{
    return step->op->out[0] && r->layout.homes[step->op->out[0]].in_logits;
}

/* The last few steps of an output head. Returns the step after them. */
static const cria_vk_step *record_logits(cria_runner *r, const cria_vk_step *first,
                                         const cria_vk_step *last, float *logits)
{
    const cria_vk_step *end = first;
    while (end < last && writes_logits(r, end) && end->op->draft == first->op->draft) end++;
    for (int done = 0; done < r->n_wanted; done += CRIA_LOGIT_ROWS) {
        choose_rows(r, done, CRIA_MIN(r->n_wanted - done, CRIA_LOGIT_ROWS));
        for (const cria_vk_step *step = first; step < end; step++) {
            cria_gpu_barrier(&r->gpu);
            record(r, step);
        }
        cria_gpu_barrier(&r->gpu);
        cria_vk_get_rows(r, logits, r->values[end[-1].op->out[0]], false);
    }
    cria_gpu_barrier(&r->gpu);
    return end;
}

static void download_outputs(cria_runner *r, const cria_batch *batch)
{
    const cria_plan *plan = r->plan;
    const cria_value carried =
        batch->draft ? plan->drafts[batch->draft - 1].carried : plan->carried;
    choose_rows(r, 0, r->n_wanted);
    cria_gpu_barrier(&r->gpu);
    if (batch->hidden && plan->hidden)
        cria_vk_get_rows(r, batch->hidden, r->values[plan->hidden], false);
    if (batch->carried && carried) cria_vk_get_rows(r, batch->carried, r->values[carried], false);
}

cria_status cria_vk_run(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    cria_runner *r = (cria_runner *)backend;
    const int end = batch->end_op ? batch->end_op : r->plan->n_ops;
    const cria_vk_step *step = r->steps + batch->first_op, *last = r->steps + end;
    const bool can_stop = !cria_overwrites_fixed_state(batch);
    if (batch->observer)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "only the CPU can show a product's inputs; use -dev none");
    if (!batch->first_op) {
        CRIA_TRY(cria_vk_lay_out_batch(r, batch, err));
        upload_inputs(r, batch);
    }
    cria_gpu_barrier(&r->gpu);

    bool cancelled = false;
    while (step < last && cria_gpu_works(&r->gpu)) {
        cancelled = batch->cancel && (can_stop || step == r->steps) && atomic_load(batch->cancel);
        if (cancelled) break;
        const cria_need need = cria_need_in(batch, step->op, step->need);
        choose_rows(r, 0, need == CRIA_NEED_ALL ? r->n_all : need ? r->n_wanted : 0);
        if (!step->overlaps) cria_gpu_barrier(&r->gpu);
        if (r->n_rows == 0) step++;
        else if (writes_logits(r, step)) step = record_logits(r, step, last, batch->logits);
        else record(r, step++);
    }
    if (!cancelled && end == r->plan->n_ops) download_outputs(r, batch);
    cria_gpu_finish(&r->gpu);
    CRIA_TRY(cria_gpu_status(&r->gpu, err));
    return cancelled ? cria_fail(err, CRIA_CANCELLED, "cancelled") : CRIA_OK;
}

/* Each recurrence gets its logged inputs back in the frames, and runs as it always does. */
void cria_vk_replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    cria_runner *r = (cria_runner *)backend;
    const cria_span span = {.count = count, .fixed = fixed, .log = log};
    if (count == 0 || cria_vk_lay_out_batch(r, &(cria_batch){&span, 1}, NULL) != CRIA_OK) return;
    vk_span *placed = (vk_span *)(r->tables + (r->spans - r->rows));
    placed->after = placed->before;
    upload_tables(r);
    choose_rows(r, 0, count);
    for (const cria_vk_step *step = r->steps; step < r->steps + r->plan->n_ops; step++) {
        if (!step->op->state || r->plan->states[step->op->state].kind != CRIA_STATE_FIXED) continue;
        cria_gpu_barrier(&r->gpu);
        cria_vk_log(r, step, true);
        cria_gpu_barrier(&r->gpu);
        cria_vk_ops[step->op->kind]->record(r, step);
    }
}
