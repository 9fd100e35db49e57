/* A request's settings, read from its JSON body. docs/users/library.md describes each field. */
#pragma once

#include "base/json.h"
#include "cache/history.h"
#include "model/model.h"
#include "sample/sampler.h"
#include "sample/stops.h"

typedef enum cria_pooling { CRIA_POOL_NONE, CRIA_POOL_LAST, CRIA_POOL_MEAN } cria_pooling;

typedef struct cria_settings {
    cria_sampling sampling;
    cria_stops stops;
    int max_tokens, reasoning_budget; /* Negative: no limit. */
    int top_logprobs;
    bool logprobs, thinks;
    bool use_cache, parse_markers;
    cria_salt salt; /* A hash of `cache_salt`, or zeros. State is shared only under one salt. */
    bool find_calls, parallel_calls;
    cria_pooling pooling; /* Anything but NONE asks for an embedding rather than a reply. */
    bool normalise;
} cria_settings;

/* The fields that a request starts from: the model's recommendations, else llama.cpp's defaults.
 * NULL if memory ran out. *unfollowed is a recommendation that is out of reach, or NULL. */
json_t *cria_settings_defaults(const cria_model *model, const char **unfollowed);

/* inherit.c. The first rewrites a request, or defaults, in the spellings that are read. The second
 * does that to a request's body, and gives it the defaults of whatever it leaves unsaid. */
cria_status cria_settings_respell(json_t *fields, cria_error *err);
cria_status cria_settings_inherit(json_t *body, const json_t *defaults, cria_error *err);

/* unsupported.c */
cria_status cria_settings_refuse_unsupported(const json_t *body, cria_error *err);

/* `body` already has the defaults filled in. Free the settings even after a failure. */
cria_status cria_settings_read(cria_settings *out, const json_t *body, const cria_model *model,
                               cria_error *err);
/* For a further choice: the same, but for a seed that is `step` later. Free it likewise. */
cria_status cria_settings_copy(cria_settings *out, const cria_settings *settings, uint64_t step,
                               cria_error *err);
void cria_settings_free(cria_settings *settings);
