/* Speculation. Before a step, each generating request may get a draft of its next tokens, which the
 * step feeds tentatively. The ordinary sampler then goes over the rows of logits for as long as it
 * picks what was drafted, so a draft can change the time that a reply takes, and nothing else.
 *
 * A draft comes from lookup, or from a network: the model's own heads, or a small model. A network
 * makes one token of every request's draft in each pass. */
#pragma once

#include "base/json.h"
#include "cache/prefix.h"
#include "engine/draft/lookup.h"
#include "engine/draft/pace.h"
#include "place/context.h"

enum {
    CRIA_DRAFT_DEPTHS = 3, /* A network's first, second and later guesses are scored apart. */
    CRIA_DRAFT_RECORDS = 64,
};

/* How a network's first guesses have fared. Kept by salt, since a draft's length shows it. */
typedef struct cria_draft_record {
    cria_salt salt;
    cria_odds odds;
} cria_draft_record;

typedef struct cria_heads {
    cria_model model;          /* The engine's, borrowed, but for a plan with the heads. */
    cria_gguf *file;           /* If they have one of their own. */
    size_t width;              /* Of a carried row. */
    float *carried, *previous; /* A batch's. */
} cria_heads;

typedef struct cria_small_model {
    cria_model *model;
    cria_context context;
    cria_prefixes *prefixes;
    float *logits;
} cria_small_model;

/* An engine's. */
typedef struct cria_drafter {
    bool looks_up;
    int least, most;     /* Tokens in a draft. */
    double least_chance; /* A draft ends before a token that is less likely. */
    cria_pace pace;
    int passes; /* The most that the network can draft; 0 if there is none. */
    cria_draft_record records[CRIA_DRAFT_RECORDS];
    cria_heads heads;
    cria_small_model small;
} cria_drafter;

/* A request's. The drafted ids lie in its list of tokens, past the count. */
typedef struct cria_draft {
    int count;
    cria_lookup lookup;
    int passes; /* How many tokens the network was asked for. */
    cria_odds odds[CRIA_DRAFT_DEPTHS];
    float *chain;            /* Rows for the heads: the trunk's last, then one from each pass. */
    int chained;             /* The length of the request's sequence when the first was kept. */
    cria_sequence *sequence; /* The small model's. */
} cria_draft;

/* options.c */
cria_status cria_drafter_configure(cria_engine *engine, const json_t *options, cria_error *err);
/* Opens the engine's context, and the network beside it, in `memory` bytes. */
cria_status cria_drafter_place(cria_engine *engine, const cria_place_options *how, uint64_t memory,
                               cria_error *err);
void cria_drafter_close(cria_drafter *drafter); /* After that context. */

/* draft.c */
/* Sets every request's draft for the next step. Lists of tokens may move. */
void cria_drafts_make(cria_engine *engine);
/* Gives up the drafts and their memory. Returns whether there was anything to give up. */
bool cria_drafts_drop(cria_engine *engine);
/* In place of cria_output_logits, for a request that fed a draft. Commits what was right. */
void cria_draft_verify(cria_request *request, float *logits);

/* network.c */
cria_offer cria_network_offer(const cria_request *request, int most);
/* Drafts up to each request's `passes`. One that fails only cuts drafts short. */
void cria_network_draft(cria_engine *engine, cria_request **requests, int count);
/* Scores the network's `count` guesses for a step, which may be none. */
void cria_network_score(cria_request *request, int count, int accepted);
/* cria_cache_run on the network's cache, which evicts for memory. Returns whether it ran. */
bool cria_network_run(cria_engine *engine, const cria_feed *feeds, int count,
                      const cria_batch *batch);

/* heads.c. Opening finds the heads in `file`, if any, and sets the drafter's `passes`. */
cria_status cria_heads_open(cria_engine *engine, const cria_gguf *file, cria_error *err);
void cria_heads_close(cria_heads *heads);
/* After a step: keeps that output's row, which must be of the sequence's last token. */
void cria_heads_keep(cria_request *request, int output);
/* Both networks give a row of logits per request, or NULL. Each has `pass` tokens drafted. */
const float *cria_heads_pass(cria_engine *engine, cria_request **requests, int count, int pass);

/* small.c */
cria_status cria_small_open(cria_engine *engine, const char *path, cria_error *err);
/* Takes its share out of *memory. */
cria_status cria_small_place(cria_engine *engine, const cria_place_options *how, uint64_t *memory,
                             cria_error *err);
void cria_small_close(cria_small_model *small);
/* Reads up to a batch of what the requests have and it lacks. Those left behind get no passes. */
void cria_small_follow(cria_engine *engine, cria_request **requests, int count);
const float *cria_small_pass(cria_engine *engine, cria_request **requests, int count, int pass);
void cria_small_shelve(cria_request *request);
