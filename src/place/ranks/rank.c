/* A rank's share of a context, whichever way the model is split. */
#include "place/local/devices.h"
#include "place/ranks/internal.h"

cria_status cria_rank_open(cria_rank *r, const cria_plan *plan, const cria_ranks_split *split,
                           const cria_place_options *options, uint64_t memory, cria_error *err)
{
    r->plan = plan;
    r->split = *split;
    CRIA_TRY(cria_group_start(&r->group.geometry, plan, err));
    CRIA_TRY((cria_by_layers(r) ? cria_layers_open : cria_tensors_open)(r, options, memory, err));
    r->spans = cria_alloc((size_t)r->max_tokens, sizeof *r->spans);
    return r->spans ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_rank_open_member(cria_rank *r, cria_member *member, const cria_plan *plan,
                                  const cria_place_options *options, uint64_t memory,
                                  cria_error *err)
{
    cria_backend *backend = NULL;
    const cria_status status = cria_devices_fit(&backend, plan, options, memory, &r->room, err);
    if (backend) cria_member_start(member, backend, &r->group.geometry);
    if (backend && *backend->notice.message) cria_the_job.options.say(backend->notice.message);
    return status;
}

void cria_rank_close(cria_rank *r)
{
    cria_member_close(&r->member);
    cria_member_close(&r->tail);
    cria_partition_free(&r->partition);
    cria_plan_free(&r->shard.plan);
    cria_pages_free(r->exchange, r->exchange_size);
    cria_buffer_free(&r->message);
    cria_buffer_free(&r->backlog);
    cria_buffer_free(&r->tail_input);
    cria_free(r->spans);
}

size_t cria_rows_needed(const cria_batch *batch, cria_need need)
{
    const bool wanted =
        (need >= CRIA_NEED_LOGITS && batch->logits) || (need >= CRIA_NEED_HIDDEN && batch->hidden);
    size_t rows = 0;
    for (const cria_span *s = batch->spans; s < batch->spans + batch->n_spans; s++)
        rows += (size_t)(need == CRIA_NEED_ALL ? s->count : wanted ? s->outputs : 0);
    return rows;
}
