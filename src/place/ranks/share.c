/* A rank's share of a context, on its own machine's devices. */
#include <stdio.h>

#include "place/local/devices.h"
#include "place/ranks/internal.h"

static const double TAIL_PORTION = 0.25; /* Of a GPU, which rank 0's own layers need too. */

/* Values lie in a port, in the message that brought them, and in the one that takes them on. */
static cria_status open_share(void *context, int stage, cria_backend **out, const cria_plan *share,
                              cria_error *err)
{
    cria_rank *r = context;
    const cria_seat *seat = stage == cria_the_job.ranks ? &r->leader.tail : &r->leader.seat;
    cria_backend *backend = NULL;
    cria_place_options options = *r->options;
    options.whole = seat->plan;
    options.portion = seat == &r->leader.tail ? TAIL_PORTION : 0;
    options.backend.pool = r->pool;
    r->memory -= CRIA_MIN(3 * seat->buffers, r->memory - 1);
    const cria_status status =
        cria_devices_fit(&backend, share, &options, &r->memory, &r->room, err);
    if (backend && *backend->notice.message) cria_the_job.options.say(backend->notice.message);
    if (status == CRIA_OK) *out = backend;
    else if (backend) backend->calls->close(backend);
    return status;
}

static void add_layers(cria_error *text, const cria_plan *plan, const cria_split *how, int stage)
{
    int first = INT32_MAX, last = -1;
    for (int i = 0; i < plan->n_ops; i++) {
        const cria_op *op = &plan->ops[i];
        if (op->layer < 0 || op->draft || how->stage_of[i] != stage) continue;
        first = CRIA_MIN(first, op->layer);
        last = CRIA_MAX(last, op->layer);
    }
    if (first == last) cria_error_add(text, "layer %d", first);
    else if (first < last) cria_error_add(text, "layers %d to %d", first, last);
}

static void describe_layers(cria_error *text, const cria_plan *plan, const cria_split *how)
{
    add_layers(text, plan, how, cria_the_job.rank);
    if (cria_the_job.rank == 0) add_layers(text, plan, how, how->members);
    if (!*text->message) cria_error_set(text, "no layers");
}

static void describe_shard(cria_error *text, const cria_shard *shard, const cria_split *how)
{
    double total = 0;
    for (int i = 0; i < how->members; i++) total += how->shares[i];
    cria_error_set(text, "%.0f%% of each layer, with %d gathers a batch",
                   100 * how->shares[cria_the_job.rank] / total, shard->n_gathers);
}

static void describe(cria_rank_report *out, const cria_rank *r, const cria_split *how)
{
    const cria_seat *seat = &r->leader.seat;
    const cria_backend *backend = seat->member.backend;
    cria_error share = {0};
    if (cria_by_layers(seat)) describe_layers(&share, seat->plan, how);
    else describe_shard(&share, &seat->shard, how);
    out->seat = cria_leader_describe(&r->leader);
    out->seat.share.memory.state_limit = r->room;
    snprintf(out->line, sizeof out->line, "%.96s; %zu MiB of weights%s; %s, %d thread%s",
             share.message, out->seat.share.memory.weights >> 20,
             backend->memory.paged || backend->memory.streamed ? ", and not all fit" : "",
             backend->device, backend->threads, backend->threads == 1 ? "" : "s");
}

static cria_status open_seats(cria_rank *r, const cria_plan *plan,
                              const cria_ranks_decision *decided, int *stage_of,
                              cria_rank_report *report)
{
    const cria_job *job = &cria_the_job;
    const cria_backend_options *options = &r->options->backend;
    const cria_split how = {decided->split.mode,   job->ranks, stage_of,
                            decided->split.shares, open_share, r};
    cria_error *err = &report->err;
    CRIA_TRY(cria_pool_open(&r->pool, report->threads, err));
    if (how.mode == CRIA_SPLIT_LAYERS)
        CRIA_TRY(how.shares[0] ? cria_stages_cut(stage_of, plan, how.shares, job->ranks, err)
                               : cria_stages_balance(stage_of, plan, options, decided->hosts,
                                                     job->ranks, true, err));
    CRIA_TRY(job->rank
                 ? cria_seat_open(&r->leader.seat, &r->link, job->rank, plan, &how,
                                  options->max_tokens, err)
                 : cria_leader_open(&r->leader, &r->link, plan, &how, options->max_tokens, err));
    describe(report, r, &how);
    return CRIA_OK;
}

void cria_rank_open(cria_rank *r, const cria_plan *plan, const cria_ranks_decision *decided,
                    const cria_place_options *options, cria_rank_report *report)
{
    int *stage_of = cria_alloc((size_t)plan->n_ops, sizeof *stage_of);
    r->options = options;
    r->memory = report->memory;
    report->status =
        stage_of ? open_seats(r, plan, decided, stage_of, report) : cria_fail_memory(&report->err);
    cria_free(stage_of);
}
