/* Which kinds of draft an engine uses, and the heads or the draft model that it opens for them. */
#include "engine/engine.h"

#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"

enum {
    /* A lone head goes on from its own guesses. Several were each trained for one place. */
    LONE_HEAD_PASSES = 8,
    MODEL_PASSES = 16,
    PADDING = 512,  /* Vocabularies may differ by this many tokens at their ends. */
    FREE_SHARE = 4, /* A draft model gets 1/4 of the memory that both models' weights leave. */
};

typedef struct choice {
    bool lookup, heads, model;
} choice;

/* llama.cpp has several kinds of lookup, such as ngram-mod. Here they all mean the one. */
static cria_status read_types(choice *types, const char *list, cria_error *err)
{
    for (;; list++) {
        const cria_text name = {list, strcspn(list, ",")};
        if (cria_text_is(name, "ngram") || strncmp(list, "ngram-", strlen("ngram-")) == 0)
            types->lookup = true;
        else if (cria_text_is(name, "draft-mtp")) types->heads = true;
        else if (cria_text_is(name, "draft-simple")) types->model = true;
        else if (!cria_text_is(name, "none"))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "there is no speculation of type \"%.*s\"; use none, ngram, draft-mtp "
                             "or draft-simple",
                             (int)CRIA_MIN(name.size, 64), name.data);
        list += name.size;
        if (!*list) return CRIA_OK;
    }
}

/* A few may differ, since a base model and its tuned kin often name their markers differently. */
static cria_status check_vocabulary(const cria_model *draft, const cria_model *model,
                                    cria_error *err)
{
    const char *remedy = "use a draft model of the same family";
    if (abs(draft->vocabulary - model->vocabulary) > PADDING)
        return cria_fail(err, CRIA_BAD_MODEL, "%s has %d tokens, and the model %d; %s",
                         draft->gguf->path, draft->vocabulary, model->vocabulary, remedy);
    int different = 0, first = 0;
    for (int32_t id = CRIA_MIN(draft->vocabulary, model->vocabulary) - 1; id >= 0; id--) {
        const cria_text a = cria_tokenizer_piece(draft->tokenizer, id);
        const cria_text b = cria_tokenizer_piece(model->tokenizer, id);
        if (a.size == b.size && memcmp(a.data, b.data, a.size) == 0) continue;
        different++;
        first = id;
    }
    if (different <= model->vocabulary / 100) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "%s spells %d tokens differently from the model, from id %d on; %s",
                     draft->gguf->path, different, first, remedy);
}

static cria_status open_model(cria_engine *engine, const char *path, cria_error *err)
{
    CRIA_TRY(cria_model_open(&engine->draft_model, path, err));
    engine->scheduler.drafter.passes = MODEL_PASSES;
    return check_vocabulary(engine->draft_model, engine->config.model, err);
}

/* Finds the heads in `file`, if any, and sets the drafter's `passes`. */
static cria_status plan_heads(cria_engine *engine, const cria_gguf *file, cria_error *err)
{
    cria_drafter *drafter = &engine->scheduler.drafter;
    cria_plan *plan = &engine->with_heads.plan;
    engine->with_heads = *engine->config.model;
    engine->with_heads.heads = file;
    CRIA_TRY(cria_arch_build(plan, engine->config.model->gguf, file, err));
    if (!plan->n_drafts) {
        cria_plan_free(plan);
        return CRIA_OK;
    }
    drafter->passes = plan->n_drafts > 1 ? plan->n_drafts : LONE_HEAD_PASSES;
    drafter->width = (size_t)plan->values[plan->carried].width;
    drafter->carried = cria_alloc(CRIA_MAX_DRAFT_STEP, drafter->width * sizeof(float));
    drafter->previous = cria_alloc(CRIA_MAX_DRAFT_STEP, drafter->width * sizeof(float));
    return drafter->carried && drafter->previous ? CRIA_OK : cria_fail_memory(err);
}

/* The heads that were asked for: those of `heads_file`, or without it, the model's own. */
static cria_status open_heads(cria_engine *engine, cria_error *err)
{
    const cria_gguf *file = engine->heads_file ? engine->heads_file : engine->config.model->gguf;
    CRIA_TRY(plan_heads(engine, file, err));
    if (engine->scheduler.drafter.passes) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "%s has no draft head (MTP) that cria can use for this %s model; give the "
                     "model's own with -md, or do without",
                     file->path, engine->config.model->architecture);
}

/* A model runs without its heads, so a fault in them need not stop it. */
static cria_status open_default(cria_engine *engine, const char *path, cria_error *err)
{
    if (path) {
        CRIA_TRY(cria_gguf_open(&engine->heads_file, path, err));
        return cria_arch_has_trunk(engine->heads_file) ? open_model(engine, path, err)
                                                       : open_heads(engine, err);
    }
    if (!cria_arch_has_heads(engine->config.model->gguf)) return CRIA_OK;
    cria_error why;
    const cria_status status = plan_heads(engine, engine->config.model->gguf, &why);
    if (status == CRIA_BAD_MODEL)
        cria_engine_log(&engine->config, CRIA_LOG_WARNING, "the draft head is not used: %s",
                        why.message);
    else if (status != CRIA_OK) return cria_fail(err, status, "%s", why.message);
    return CRIA_OK;
}

static cria_status open_chosen(cria_engine *engine, choice types, const char *path, cria_error *err)
{
    if (types.heads && types.model)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "draft-mtp and draft-simple cannot be combined; choose one");
    if (types.model && !path)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "draft-simple needs a draft model; give one with -md");
    if (types.model) return open_model(engine, path, err);
    if (types.heads && path) CRIA_TRY(cria_gguf_open(&engine->heads_file, path, err));
    if (types.heads) return open_heads(engine, err);
    if (path)
        cria_engine_log(&engine->config, CRIA_LOG_WARNING,
                        "the draft model is not used, since --spec-type has neither draft-mtp nor "
                        "draft-simple");
    return CRIA_OK;
}

cria_status cria_draft_models_open(cria_engine *engine, const cria_engine_options *options,
                                   cria_error *err)
{
    const char *list = options->spec_type, *path = options->draft_model;
    choice types = {.lookup = !list};
    if (list) CRIA_TRY(read_types(&types, list, err));
    cria_drafter *drafter = &engine->scheduler.drafter;
    drafter->looks_up = types.lookup;
    drafter->least = options->draft_min;
    drafter->most = CRIA_MIN(options->draft_max, CRIA_MAX_DRAFT);
    drafter->least_chance = options->draft_p_min;
    if (drafter->most == 0) return CRIA_OK;
    return list ? open_chosen(engine, types, path, err) : open_default(engine, path, err);
}

static cria_status blame(cria_status status, cria_error *err)
{
    if (status != CRIA_OK) cria_error_prefix(err, "the draft model: ");
    return status;
}

static cria_status place_model(cria_engine *engine, const cria_place_options *how, uint64_t *memory,
                               cria_error *err)
{
    const cria_model *model = engine->draft_model;
    const size_t logits =
        (size_t)engine->scheduler.max_running * (size_t)model->vocabulary * sizeof(float);
    const uint64_t least = model->gguf->tensor_bytes / 2 * 3; /* With scratch and some state. */
    const uint64_t taken = engine->config.model->gguf->tensor_bytes + least + logits;
    const uint64_t share = least + (*memory - CRIA_MIN(taken, *memory)) / FREE_SHARE;
    if (share + logits >= *memory)
        return cria_fail(
            err, CRIA_NO_MEMORY,
            "the draft model leaves no memory for the model; raise --memory, or do without -md");
    *memory -= share + logits;

    const cria_offload *offload = &how->offload;
    cria_place_options options = {how->backend,
                                  {offload->devices, .main_only = offload->main_only,
                                   .main_gpu = offload->main_gpu,
                                   .openvino_folder = offload->openvino_folder},
                                  .alone = true,
                                  .guest = true,
                                  .trial = how->trial,
                                  .most_tokens = how->most_tokens};
    options.backend.key_type = options.backend.value_type = NULL;
    options.backend.requantize = false;
    if (!(engine->scheduler.drafter.logits = cria_alloc(logits, 1))) return cria_fail_memory(err);
    return blame(cria_context_decide(&engine->draft_context, model, &options, share, err), err);
}

cria_status cria_draft_models_load(cria_engine *engine, cria_error *err)
{
    const cria_model *model = engine->draft_model;
    if (!model) return CRIA_OK;
    CRIA_TRY(blame(cria_context_load(&engine->draft_context, err), err));
    cria_drafter *drafter = &engine->scheduler.drafter;
    drafter->context = &engine->draft_context;
    cria_engine_log(&engine->config, CRIA_LOG_INFO, "drafting with %s", model->gguf->path);
    const char *notice = drafter->context->backend->notice.message;
    if (*notice) cria_engine_log(&engine->config, CRIA_LOG_WARNING, "the draft model: %s", notice);
    return cria_prefixes_open(&drafter->prefixes, drafter->context->cache, err);
}

static bool evict(void *scheduler)
{
    return cria_evict(scheduler);
}

cria_status cria_draft_models_place(cria_engine *engine, const cria_place_options *how,
                                    uint64_t *memory, cria_error *err)
{
    cria_scheduler *scheduler = &engine->scheduler;
    cria_drafter *drafter = &scheduler->drafter;
    drafter->vocabulary = engine->config.model->vocabulary;
    drafter->sampler = scheduler->sampler;
    drafter->spare_row = scheduler->spare_row;
    drafter->shortlists = &scheduler->shortlists;
    if (engine->draft_model) return place_model(engine, how, memory, err);
    if (!drafter->passes) return CRIA_OK;

    drafter->context = &scheduler->context;
    drafter->logits = scheduler->rows;
    drafter->evict = evict;
    drafter->owner = scheduler;
    const int heads = engine->with_heads.plan.n_drafts;
    const int rows = 2 * CRIA_MAX_DRAFT_STEP + scheduler->max_running * (drafter->passes + 1);
    *memory -= CRIA_MIN((size_t)rows * drafter->width * sizeof(float), *memory - 1);
    cria_engine_log(&engine->config, CRIA_LOG_INFO, "drafting with %d MTP head%s", heads,
                    heads > 1 ? "s" : "");
    return CRIA_OK;
}

void cria_draft_models_close(cria_engine *engine)
{
    cria_drafter *drafter = &engine->scheduler.drafter;
    cria_plan_free(&engine->with_heads.plan);
    cria_gguf_close(engine->heads_file);
    cria_free(drafter->carried);
    cria_free(drafter->previous);
    cria_prefixes_close(drafter->prefixes);
    cria_context_close(&engine->draft_context);
    if (engine->draft_model) cria_free(drafter->logits);
    cria_model_close(engine->draft_model);
}
