/* Drafting with the model's own heads (MTP). They are part of its plan, and every step fills their
 * rows, so all that is left to do here is to carry one row from a step to the passes after it. */
#include "engine/draft/draft.h"

#include <string.h>

static void keep_row(const cria_drafter *drafter, cria_draft *draft, int link, const float *carried,
                     int output)
{
    memcpy(draft->chain + (size_t)link * drafter->width, carried + (size_t)output * drafter->width,
           drafter->width * sizeof(float));
}

void cria_heads_keep(const cria_drafter *drafter, cria_draft *draft, const float *carried,
                     int output, int length)
{
    if (!carried) return;
    if (!draft->chain)
        draft->chain = cria_alloc((size_t)drafter->passes + 1, drafter->width * sizeof(float));
    if (!draft->chain) return;
    keep_row(drafter, draft, 0, carried, output);
    draft->chained = length;
}

/* The next head has no rows for the draft yet, so each pass feeds all of it. That costs little:
 * only the last token goes beyond its key and value. */
bool cria_heads_pass(const cria_drafter *drafter, cria_draft **drafts, int count, int pass)
{
    const size_t size = (size_t)(pass + 1) * drafter->width;
    cria_feed feeds[CRIA_MAX_DRAFT_STEP] = {0};
    for (int i = 0; i < count; i++) {
        const cria_draft_input *input = &drafts[i]->input;
        feeds[i] = (cria_feed){input->sequence, input->tokens + input->length - 1, pass + 1,
                               .outputs = 1, .tentative = true};
        memcpy(drafter->previous + (size_t)i * size, drafts[i]->chain, size * sizeof(float));
    }
    const cria_batch batch = {.logits = drafter->logits,
                              .draft = CRIA_MIN(pass + 1, drafter->context->model->plan.n_drafts),
                              .previous = drafter->previous,
                              .carried = drafter->carried,
                              .shortlists = drafter->shortlists};
    if (!cria_network_run(drafter, feeds, count, &batch)) return false;
    for (int i = 0; i < count; i++) keep_row(drafter, drafts[i], pass + 1, drafter->carried, i);
    return true;
}
