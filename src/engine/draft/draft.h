/* Speculation. Before a step, each generating request may get a draft of its next tokens, which the
 * step feeds tentatively. The ordinary sampler then goes over the rows of logits for as long as it
 * picks what was drafted, so a draft can change the time that a reply takes, and nothing else. */
#pragma once

#include "base/json.h"
#include "engine/draft/lookup.h"
#include "engine/draft/pace.h"
#include "model/model.h"

/* An engine's. */
typedef struct cria_drafter {
    bool looks_up;
    int least, most;     /* Tokens in a draft. */
    double least_chance; /* A draft ends before a token that is less likely. */
    cria_pace pace;
} cria_drafter;

/* A request's. The drafted ids lie in its list of tokens, past the count. */
typedef struct cria_draft {
    int count;
    cria_lookup lookup;
} cria_draft;

/* options.c */
cria_status cria_drafter_configure(cria_engine *engine, const json_t *options, cria_error *err);

/* draft.c */
/* Sets every request's draft for the next step. Lists of tokens may move. */
void cria_drafts_make(cria_engine *engine);
/* Gives up the drafts and their memory. Returns whether there was anything to give up. */
bool cria_drafts_drop(cria_engine *engine);
/* In place of cria_output_logits, for a request that fed a draft. Commits what was right. */
void cria_draft_verify(cria_request *request, float *logits);
