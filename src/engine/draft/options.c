/* Which drafters an engine uses. */
#include <limits.h>
#include <string.h>

#include "arch/arch.h"
#include "base/fields.h"
#include "engine/engine.h"

typedef struct choice {
    bool lookup, heads, small;
} choice;

/* llama.cpp has several kinds of lookup, such as ngram-mod. Here they all mean the one. */
static cria_status read_types(choice *types, const char *list, cria_error *err)
{
    for (;; list++) {
        const cria_text name = {list, strcspn(list, ",")};
        if (cria_text_is(name, "ngram") || strncmp(list, "ngram-", strlen("ngram-")) == 0)
            types->lookup = true;
        else if (cria_text_is(name, "draft-mtp")) types->heads = true;
        else if (cria_text_is(name, "draft-simple")) types->small = true;
        else if (!cria_text_is(name, "none"))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "there is no speculation of type \"%.*s\"; use none, ngram, draft-mtp "
                             "or draft-simple",
                             (int)CRIA_MIN(name.size, 64), name.data);
        list += name.size;
        if (!*list) return CRIA_OK;
    }
}

/* The heads that were asked for: those of `path`, or without it, the model's own. */
static cria_status open_heads(cria_engine *engine, const char *path, cria_error *err)
{
    cria_gguf **own = &engine->drafter.heads.file;
    if (path && !*own) CRIA_TRY(cria_gguf_open(own, path, err));
    const cria_gguf *file = path ? *own : engine->model->gguf;
    CRIA_TRY(cria_heads_open(engine, file, err));
    if (engine->drafter.passes) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "%s has no draft head (MTP) that cria can use for this %s model; give the "
                     "model's own with -md, or do without",
                     file->path, engine->model->architecture);
}

/* A model runs without its heads, so a fault in them need not stop it. */
static cria_status open_unasked(cria_engine *engine, const char *path, cria_error *err)
{
    cria_gguf **file = &engine->drafter.heads.file;
    if (path) {
        CRIA_TRY(cria_gguf_open(file, path, err));
        return cria_arch_has_trunk(*file) ? cria_small_open(engine, path, err)
                                          : open_heads(engine, path, err);
    }
    if (!cria_arch_has_heads(engine->model->gguf)) return CRIA_OK;
    cria_error why;
    const cria_status status = cria_heads_open(engine, engine->model->gguf, &why);
    if (status == CRIA_BAD_MODEL)
        cria_engine_log(engine, CRIA_LOG_WARNING, "the draft head is not used: %s", why.message);
    return status == CRIA_OK || status == CRIA_BAD_MODEL
               ? CRIA_OK
               : cria_fail(err, status, "%s", why.message);
}

static cria_status open_chosen(cria_engine *engine, choice types, const char *path, cria_error *err)
{
    if (types.heads && types.small)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "draft-mtp and draft-simple cannot be combined; choose one");
    if (types.small && !path)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "draft-simple needs a draft model; give one with -md");
    if (types.small) return cria_small_open(engine, path, err);
    if (types.heads) return open_heads(engine, path, err);
    if (path)
        cria_engine_log(engine, CRIA_LOG_WARNING,
                        "the draft model is not used, since --spec-type has neither draft-mtp nor "
                        "draft-simple");
    return CRIA_OK;
}

cria_status cria_drafter_configure(cria_engine *engine, const json_t *options, cria_error *err)
{
    cria_drafter *drafter = &engine->drafter;
    const char *list = NULL, *path = NULL;
    drafter->most = CRIA_MAX_DRAFT;
    CRIA_TRY(cria_field_string(options, "spec_type", &list, err));
    CRIA_TRY(cria_field_string(options, "draft_model", &path, err));
    CRIA_TRY(cria_field_int(options, "draft_max", 0, INT_MAX, &drafter->most, err));
    CRIA_TRY(cria_field_int(options, "draft_min", 0, INT_MAX, &drafter->least, err));
    CRIA_TRY(cria_field_number(options, "draft_p_min", 0, 1, &drafter->least_chance, err));
    drafter->most = CRIA_MIN(drafter->most, CRIA_MAX_DRAFT);
    choice types = {.lookup = !list};
    if (list) CRIA_TRY(read_types(&types, list, err));
    drafter->looks_up = types.lookup;
    if (drafter->most == 0) return CRIA_OK;
    return list ? open_chosen(engine, types, path, err) : open_unasked(engine, path, err);
}

cria_status cria_drafter_place(cria_engine *engine, const cria_place_options *how, uint64_t memory,
                               cria_error *err)
{
    const cria_drafter *drafter = &engine->drafter;
    const cria_model *model = engine->model;
    if (drafter->small.model) {
        CRIA_TRY(cria_small_place(engine, how, &memory, err));
        cria_engine_log(engine, CRIA_LOG_INFO, "drafting with %s",
                        drafter->small.model->gguf->path);
    } else if (drafter->passes) {
        model = &drafter->heads.model;
        const size_t rows =
            2 * CRIA_PACED_STEP + (size_t)engine->max_running * (size_t)(drafter->passes + 1);
        memory -= CRIA_MIN(rows * drafter->heads.width * sizeof(float), memory - 1);
        cria_engine_log(engine, CRIA_LOG_INFO, "drafting with %d MTP head%s", model->plan.n_drafts,
                        model->plan.n_drafts > 1 ? "s" : "");
    }
    return cria_context_open(&engine->context, model, how, memory, err);
}

void cria_drafter_close(cria_drafter *drafter)
{
    cria_heads_close(&drafter->heads);
    cria_small_close(&drafter->small);
}
