/* Places a model on this machine's devices or on MPI's ranks, and gives it a cache. */
#include "place/context.h"

#include "backend/pages.h"
#include "base/cpu.h"
#include "base/limits.h"
#include "base/pool.h"
#include "place/local/devices.h"
#include "place/ranks/ranks.h"

enum { USUAL_CONTEXT = 65536 }; /* A GPU lowers no default context below this. */

static const double MIB = 1 << 20;

static cria_status complete_options(cria_backend_options *options, const cria_plan *plan,
                                    cria_error *err)
{
    if (options->max_context > CRIA_MAX_CONTEXT)
        return cria_fail(err, CRIA_BAD_INPUT, "the context size cannot be %d; use 1 to %d",
                         options->max_context, CRIA_MAX_CONTEXT);
    if (!options->max_context) options->usual_context = USUAL_CONTEXT;
    if (!options->max_context)
        options->max_context = CRIA_MIN(plan->trained_context, CRIA_MAX_CONTEXT);
    if (!options->key_type) options->key_type = cria_type_find(CRIA_F16);
    if (!options->value_type) options->value_type = cria_type_find(CRIA_F16);
    return CRIA_OK;
}

cria_status cria_context_decide(cria_context *out, const cria_model *model,
                                const cria_place_options *options, uint64_t memory, cria_error *err)
{
    *out = (cria_context){model, .asked = *options,
                          .memory = memory ? memory : cria_memory_available()};
    CRIA_TRY(complete_options(&out->asked.backend, &model->plan, err));
    if (!options->alone && cria_ranks_are_free()) return CRIA_OK;
    if (!(out->decision = cria_alloc(1, sizeof *out->decision))) return cria_fail_memory(err);
    return cria_devices_decide(out->decision, &model->plan, &out->asked, out->memory, err);
}

static cria_status load_on_ranks(cria_context *context, uint64_t *room, cria_error *err)
{
    cria_place_options how = context->asked;
    how.beside = NULL; /* It is open by now. */
    if (!how.backend.max_tokens) how.backend.max_tokens = cria_usual_batch(&how);
    context->options = how.backend;
    CRIA_TRY(cria_ranks_fit(&context->backend, context->model, &how, context->memory, room, err));
    context->host_left = *room;
    return CRIA_OK;
}

/* Beside GPUs, several back ends may have work for the CPU. */
static cria_status load_here(cria_context *context, uint64_t *room, cria_error *err)
{
    cria_decision *d = context->decision;
    cria_backend_options *options = &d->options.backend;
    const int threads =
        options->threads ? options->threads : CRIA_MIN(cria_cpu_cores(), CRIA_MAX_THREADS);
    if (d->count) CRIA_TRY(cria_pool_open(&context->pool, threads, err));
    options->pool = context->pool;
    CRIA_TRY(cria_devices_open(&context->backend, d, err));
    context->options = *options;
    context->host_left = d->host_left;
    *room = d->room;
    return CRIA_OK;
}

cria_status cria_context_load(cria_context *context, cria_error *err)
{
    const cria_plan *plan = &context->model->plan;
    uint64_t room = 0;
    CRIA_TRY((context->decision ? load_here : load_on_ranks)(context, &room, err));
    cria_backend *backend = context->backend;
    context->options.threads = backend->threads;
    context->options.in_place |= backend->memory.paged;
    backend->layout += (uint64_t)plan->revision;
    return cria_cache_open(&context->cache, backend, plan, &context->options, room, err);
}

cria_status cria_context_open(cria_context *out, const cria_model *model,
                              const cria_place_options *options, uint64_t memory, cria_error *err)
{
    cria_status status = cria_context_decide(out, model, options, memory, err);
    if (status == CRIA_OK) status = cria_context_load(out, err);
    if (status != CRIA_OK) cria_context_close(out);
    return status;
}

cria_status cria_context_check_room(const cria_context *context, cria_error *err)
{
    const cria_decision *d = context->decision;
    if (!d && !context->cache) return CRIA_OK;
    const cria_backend_options *options = d ? &d->options.backend : &context->options;
    const cria_geometry *geometry = d ? &d->geometry : &context->backend->geometry;
    const uint64_t room = d ? d->room : cria_cache_budget(context->cache);
    const int wanted = context->asked.backend.usual_context ? 1 : options->max_context;
    const int longest = cria_longest(geometry, options->max_tokens, options->max_context, room);
    if (longest >= wanted) return CRIA_OK;
    return cria_fail(err, CRIA_NO_MEMORY,
                     "a context of %d needs %.1f MiB, but the model leaves %.1f MiB, enough for %d "
                     "tokens; lower -c or %s",
                     wanted, (double)cria_footprint(geometry, options->max_tokens, wanted) / MIB,
                     (double)room / MIB, longest,
                     d && !cria_cards_fit(d) ? "-ngl, or leave -ngl out" : "raise --memory");
}

const char *cria_context_warning(cria_context *context)
{
    if (!context->backend || !context->backend->peers_spoil || context->warned) return NULL;
    context->warned = true;
    return "a copy between the GPUs arrived wrong, so they now go through the host, which is right "
           "but slower; turn off PCIe's ACS, or put the IOMMU in passthrough mode";
}

void cria_context_close(cria_context *context)
{
    cria_cache_close(context->cache);
    if (context->backend) context->backend->calls->close(context->backend);
    cria_pool_close(context->pool);
    if (context->decision) cria_decision_free(context->decision);
    cria_free(context->decision);
    *context = (cria_context){0};
}
