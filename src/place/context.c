/* Places a model on a device, and divides the memory between weights, scratch and state. */
#include "place/context.h"

#include "base/limits.h"
#include "place/local/devices.h"
#include "place/ranks/ranks.h"

enum {
    DEFAULT_BATCH = 512,
    USUAL_CONTEXT = 16384, /* A GPU keeps room for this many tokens, unless told how many. */
    STREAMING_BATCHES = 8, /* At most this many times longer, and once per GiB of memory. */
};

/* Experts that stream from disk are read once a batch, so those batches are longer. */
static int default_batch(const cria_plan *plan, uint64_t memory)
{
    uint64_t experts = 0;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_FFN && op->in[1]) experts += 3 * op->ffn.down.tensor->size;
    if (experts <= memory) return DEFAULT_BATCH;
    return DEFAULT_BATCH * (int)CRIA_MAX(1, CRIA_MIN(memory >> 30, STREAMING_BATCHES));
}

static cria_status complete_options(cria_backend_options *options, const cria_plan *plan,
                                    uint64_t memory, cria_error *err)
{
    if (options->max_context > CRIA_MAX_CONTEXT)
        return cria_fail(err, CRIA_BAD_INPUT, "the context size cannot be %d; use 1 to %d",
                         options->max_context, CRIA_MAX_CONTEXT);
    if (!options->max_tokens)
        options->max_tokens = default_batch(plan, cria_weights_budget(memory));
    if (!options->max_context) options->usual_context = USUAL_CONTEXT;
    if (!options->max_context)
        options->max_context = CRIA_MIN(plan->trained_context, CRIA_MAX_CONTEXT);
    if (!options->key_type) options->key_type = cria_type_find(CRIA_F16);
    if (!options->value_type) options->value_type = cria_type_find(CRIA_F16);
    return CRIA_OK;
}

static cria_status place(cria_context *context, cria_place_options how, uint64_t memory,
                         cria_error *err)
{
    const cria_plan *plan = &context->model->plan;
    uint64_t room = 0;
    const bool spreads = !how.alone && cria_ranks_are_free();
    CRIA_TRY(complete_options(&how.backend, plan, spreads ? UINT64_MAX : memory, err));
    CRIA_TRY(spreads ? cria_ranks_fit(&context->backend, context->model, &how, memory, &room, err)
                     : cria_devices_fit(&context->backend, plan, &how, memory, &room, err));
    cria_backend *backend = context->backend;
    context->options = how.backend;
    context->options.threads = backend->threads;
    context->options.in_place |= backend->memory.paged;
    backend->layout += (uint64_t)plan->revision;
    return cria_cache_open(&context->cache, backend, plan, &context->options, room, err);
}

cria_status cria_context_open(cria_context *out, const cria_model *model,
                              const cria_place_options *options, uint64_t memory, cria_error *err)
{
    *out = (cria_context){.model = model};
    const cria_status status = place(out, *options, memory ? memory : cria_memory_available(), err);
    if (status != CRIA_OK) cria_context_close(out);
    return status;
}

void cria_context_close(cria_context *context)
{
    cria_cache_close(context->cache);
    if (context->backend) context->backend->calls->close(context->backend);
    *context = (cria_context){0};
}
