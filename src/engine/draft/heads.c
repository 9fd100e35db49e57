/* Drafting with the model's own heads (MTP). They are part of its plan, and every step fills their
 * rows, so all that is left to do here is to carry one row from a step to the passes after it. */
#include <string.h>

#include "arch/arch.h"
#include "engine/engine.h"

/* A lone head goes on from its own guesses. Several were each trained for one place. */
enum { LONE_HEAD_PASSES = 8 };

cria_status cria_heads_open(cria_engine *engine, const cria_gguf *file, cria_error *err)
{
    cria_heads *heads = &engine->drafter.heads;
    const cria_plan *plan = &heads->model.plan;
    heads->model = *engine->model;
    heads->model.heads = file;
    CRIA_TRY(cria_arch_build(&heads->model.plan, engine->model->gguf, file, err));
    if (!plan->n_drafts) {
        cria_plan_free(&heads->model.plan);
        return CRIA_OK;
    }
    heads->width = (size_t)plan->values[plan->carried].width;
    heads->carried = cria_alloc(CRIA_PACED_STEP, heads->width * sizeof(float));
    heads->previous = cria_alloc(CRIA_PACED_STEP, heads->width * sizeof(float));
    if (!heads->carried || !heads->previous) return cria_fail_memory(err);
    engine->drafter.passes = plan->n_drafts > 1 ? plan->n_drafts : LONE_HEAD_PASSES;
    return CRIA_OK;
}

void cria_heads_close(cria_heads *heads)
{
    cria_plan_free(&heads->model.plan);
    cria_gguf_close(heads->file);
    cria_free(heads->carried);
    cria_free(heads->previous);
}

static void keep_row(cria_request *request, int link, int output)
{
    const cria_heads *heads = &request->engine->drafter.heads;
    memcpy(request->draft.chain + (size_t)link * heads->width,
           heads->carried + (size_t)output * heads->width, heads->width * sizeof(float));
}

void cria_heads_keep(cria_request *request, int output)
{
    const cria_drafter *drafter = &request->engine->drafter;
    cria_draft *draft = &request->draft;
    if (!drafter->heads.carried || request->ended) return;
    if (!draft->chain)
        draft->chain =
            cria_alloc((size_t)drafter->passes + 1, drafter->heads.width * sizeof(float));
    if (!draft->chain) return;
    keep_row(request, 0, output);
    draft->chained = cria_sequence_length(request->sequence);
}

/* The next head has no rows for the draft yet, so each pass feeds all of it. That costs little:
 * only the last token goes beyond its key and value. */
const float *cria_heads_pass(cria_engine *engine, cria_request **requests, int count, int pass)
{
    const cria_heads *heads = &engine->drafter.heads;
    const size_t size = (size_t)(pass + 1) * heads->width;
    cria_feed feeds[CRIA_MAX_RUNNING] = {0};
    for (int i = 0; i < count; i++) {
        const cria_tokens *tokens = &requests[i]->tokens;
        feeds[i] = (cria_feed){requests[i]->sequence, tokens->ids + tokens->count - 1, pass + 1,
                               .outputs = 1, .tentative = true};
        memcpy(heads->previous + (size_t)i * size, requests[i]->draft.chain, size * sizeof(float));
    }
    const cria_batch batch = {.logits = engine->rows,
                              .draft = CRIA_MIN(pass + 1, heads->model.plan.n_drafts),
                              .previous = heads->previous,
                              .carried = heads->carried};
    if (!cria_network_run(engine, feeds, count, &batch)) return NULL;
    for (int i = 0; i < count; i++) keep_row(requests[i], pass + 1, i);
    return engine->rows;
}
