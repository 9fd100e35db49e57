/* Runs a batch: each run for all of its tokens, a step at a time. */
#include <math.h>
#include <string.h>

#include "backend/frames.h"
#include "backend/openvino/openvino.h"
#include "base/pool.h"

enum { LEAST_PAST = 64, PASTS_AN_OCTAVE = 8 };

/* Few sizes, so that a reply seldom meets a new one. */
static int past_size(const cria_openvino *ov, int window, int position)
{
    int past = CRIA_ROUND_UP(ov->target.options.max_context, ov->tile);
    if (!cria_ov_has_one_shape(&ov->target)) {
        const int start = CRIA_MAX(position / ov->tile * ov->tile, 1);
        int grain = LEAST_PAST;
        while (grain <= start / (2 * PASTS_AN_OCTAVE)) grain *= 2;
        past = CRIA_ROUND_UP(start, grain);
    }
    return window && window < past ? CRIA_ROUND_UP(window, ov->tile) : past;
}

ir_list cria_ov_port_sizes(const cria_openvino *ov, const ov_port *port, int rows, int position)
{
    ir_list sizes = port->shape;
    for (int64_t *size = sizes.at; size < sizes.at + sizes.count; size++)
        if (*size == OV_ROWS) *size = rows;
        else if (*size == OV_ENDS) *size = position % ov->tile + rows >= ov->tile;
        else if (*size < 0)
            *size = past_size(ov, port->window, position) + (*size == OV_SEEN ? ov->tile : 0);
    return sizes;
}

/* The tensors are the plug-in's own, which its device can read where they are. */
static bool give(ov_port *port, const ov_step *step)
{
    const cria_ov_api *api = step->ov->target.api;
    ir_list sizes = cria_ov_port_sizes(step->ov, port, step->rows, step->position);
    if (memcmp(sizes.at, port->sizes.at, sizeof sizes.at) != 0) {
        port->sizes = (ir_list){0};
        if (api->resize(port->tensor, (ov_shape){sizes.count, sizes.at}) ||
            api->get_data(port->tensor, &port->data))
            return false;
        port->sizes = sizes;
        memset(port->data, 0, cria_ir_size(port->type, sizes));
        memset(port->stamps, 0, port->n_stamps * sizeof *port->stamps);
    }
    port->move(port, step);
    return true;
}

cria_status cria_ov_step_compute(const ov_step *step, ov_run *run, cria_error *err)
{
    const cria_ov_api *api = step->ov->target.api;
    ov_port *const end = run->ports + run->n_ports;
    bool ok = true;
    for (ov_port *port = run->ports; ok && port < end; port++)
        if (!port->is_output) ok = give(port, step);
    ok = ok && !api->infer(run->program.request);
    for (ov_port *port = run->ports; ok && port < end; port++) {
        if (!port->is_output) continue;
        port->sizes = cria_ov_port_sizes(step->ov, port, step->rows, step->position);
        ok = !api->get_data(port->tensor, &port->data);
    }
    if (ok) return CRIA_OK;
    const cria_status status = cria_ov_fail(api, "has failed", err);
    cria_error_prefix(err, "%s ", step->ov->target.device.name);
    return status;
}

void cria_ov_step_commit(const ov_step *step, ov_run *run)
{
    for (ov_port *port = run->ports; port < run->ports + run->n_ports; port++)
        if (port->is_output) port->move(port, step);
}

bool cria_ov_next_span(ov_step *all, cria_need need)
{
    const cria_batch *batch = all->ov->batch;
    ov_skip(all, all->count);
    all->span = all->span ? all->span + 1 : batch->spans;
    if (all->span == batch->spans + batch->n_spans) return false;
    const int unwanted = all->span->count - all->span->outputs;
    all->position = all->span->position;
    all->output -= unwanted;
    all->count = need == CRIA_NEED_ALL ? all->span->count : all->span->outputs;
    ov_skip(all, all->span->count - all->count);
    return true;
}

/* The trial sees only a short past. With AVX-512, by oneDNN's source, threads share a sum over a
 * long one, in a way that goes by how many blocks of rows the product has. So it gets one block. */
static bool is_too_wide(const ov_step *step, const ov_run *run, int rows)
{
    enum { LONG_PAST = 20000, BLOCK_ROWS = 256 };
    const int64_t past = past_size(step->ov, 0, step->position), seen = past + step->ov->tile;
    return (past >= LONG_PAST && rows * run->sharers > BLOCK_ROWS) ||
           (run->heads && rows * seen > cria_ov_most_scores(step->ov, seen));
}

/* Far into a sequence, it may be less than the run's widest shape. */
static int most_tokens(const ov_step *step, const ov_run *run)
{
    int rows = run->most;
    while (rows > ov_narrowest(run) && (!(run->shapes & rows) || is_too_wide(step, run, rows)))
        rows /= 2;
    return rows;
}

/* Takes as many of the tokens before `end` as one step can, and the least shape that holds them. */
static void fit(ov_step *step, const ov_run *run, int end)
{
    end = CRIA_MIN(end, ov_tile_start(step) + step->ov->tile);
    step->count = CRIA_MIN(end - step->position, most_tokens(step, run));
    for (step->rows = 1; step->rows < step->count || !(run->shapes & step->rows);) step->rows *= 2;
}

static void take_snapshot(const ov_step *step, const ov_run *run)
{
    cria_openvino *ov = step->ov;
    ov_block *to = &ov->blocks[step->span->snapshot];
    for (const cria_op *op = ov->plan->ops + run->first; op < ov->plan->ops + run->end; op++) {
        const ov_place *place = &ov->places[op->state];
        if (place->kind != CRIA_BLOCK_FIXED) continue;
        memcpy(to->data + place->offset, ov->blocks[step->span->fixed].data + place->offset,
               place->size);
        to->stamps[0] = ++ov->stamp;
    }
}

static bool first_is_finite(const ov_run *run)
{
    bool finite = true;
    for (const ov_port *port = run->ports; port < run->ports + run->n_ports; port++) {
        if (!port->is_output || port->shape.at[0] != OV_ROWS) continue;
        for (int64_t i = 0; i < port->sizes.at[1]; i++)
            finite &= isfinite(((float *)port->data)[i]);
    }
    return finite;
}

/* A token's NaN or infinity reaches the earlier ones of its step, since zero times it is NaN. Those
 * then go alone, up to the token that is to blame, after which the sequence is `spoilt` anyway. */
static cria_status compute(ov_step *step, ov_run *run, bool *spoilt, cria_error *err)
{
    CRIA_TRY(cria_ov_step_compute(step, run, err));
    if (step->count == 1 || *spoilt || first_is_finite(run)) return CRIA_OK;
    fit(step, run, step->position + 1);
    CRIA_TRY(cria_ov_step_compute(step, run, err));
    *spoilt = !first_is_finite(run);
    return CRIA_OK;
}

static cria_status run_span(ov_step step, ov_run *run, cria_error *err)
{
    const cria_batch *batch = step.ov->batch;
    const cria_span *span = step.span;
    const int end = step.position + step.count;
    const int pause = span->snapshot ? span->position + span->snapshot_at : -1;
    for (bool spoilt = false;; ov_skip(&step, step.count)) {
        if (step.position == pause) take_snapshot(&step, run);
        if (step.position == end) return CRIA_OK;
        if (batch->cancel && atomic_load(batch->cancel) && !cria_overwrites_fixed_state(batch))
            return cria_fail(err, CRIA_CANCELLED, "cancelled");
        fit(&step, run, step.position < pause ? pause : end);
        CRIA_TRY(compute(&step, run, &spoilt, err));
        cria_ov_step_commit(&step, run);
    }
}

static cria_status run_batch(cria_openvino *ov, ov_run *run, cria_error *err)
{
    const cria_need need = cria_need_in(ov->batch, &ov->plan->ops[run->first], run->need);
    for (ov_step all = {ov}; need && cria_ov_next_span(&all, need);)
        CRIA_TRY(run_span(all, run, err));
    return CRIA_OK;
}

static void copy_tokens(cria_openvino *ov)
{
    for (ov_step all = {ov}; cria_ov_next_span(&all, CRIA_NEED_ALL);)
        memcpy(cria_ov_row(&all, CRIA_VALUE_TOKEN, 0), all.span->tokens,
               (size_t)all.count * sizeof(int32_t));
}

static void copy_hidden(cria_openvino *ov)
{
    const size_t width = (size_t)ov_width(ov, ov->plan->hidden);
    for (ov_step all = {ov}; cria_ov_next_span(&all, CRIA_NEED_HIDDEN);)
        for (int i = 0; i < all.count; i++)
            memcpy(ov->batch->hidden + (all.output + i) * width,
                   cria_ov_row(&all, ov->plan->hidden, i), width * sizeof(float));
}

cria_status cria_ov_submit(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    cria_openvino *ov = (cria_openvino *)backend;
    const cria_plan *plan = ov->plan;
    const int end = batch->end_op ? batch->end_op : plan->n_ops;
    if (!batch->first_op && batch->cancel && atomic_load(batch->cancel))
        return cria_fail(err, CRIA_CANCELLED, "cancelled");
    ov->batch = batch;
    if (!batch->first_op) copy_tokens(ov);
    if (ov->target.plugin == CRIA_OV_CPU && ov->target.options.pool)
        cria_pool_rest(ov->target.options.pool);
    ov_run *run = ov->runs;
    for (int i = batch->first_op; i < end; i++) {
        while (run < ov->runs + ov->n_runs - 1 && run->end <= i) run++;
        if (cria_ov_is_for_host(&plan->ops[i])) CRIA_TRY(cria_ov_host_run(ov, &plan->ops[i], err));
        if (run->due == i + 1) CRIA_TRY(run_batch(ov, run, err));
    }
    if (end == plan->n_ops && plan->hidden && batch->hidden) copy_hidden(ov);
    return CRIA_OK;
}
