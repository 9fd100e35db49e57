/* Speculation. Before a step, each generating request may get a draft of its next tokens, which the
 * step feeds tentatively. The ordinary sampler then goes over the rows of logits for as long as it
 * picks what was drafted, so a draft can change the time that a reply takes, and nothing else.
 *
 * A draft comes from lookup, or from a network: the model's own heads, or a draft model. A network
 * makes one token of every draft in each pass. */
#pragma once

#include "cache/prefix.h"
#include "engine/draft/costs.h"
#include "engine/draft/lookup.h"
#include "place/context.h"
#include "sample/sampler.h"

enum {
    CRIA_DRAFT_DEPTHS = 3, /* A network's first, second and later guesses are scored apart. */
    CRIA_DRAFT_RECORDS = 64,
};

/* How a network's first guesses have fared. Kept by salt, since a draft's length shows it. */
typedef struct cria_draft_record {
    cria_salt salt;
    cria_hit_rate hits;
} cria_draft_record;

/* An engine's. The engine fills in all but the last group, and owns what they point to. */
typedef struct cria_drafter {
    bool looks_up;
    int least, most;     /* Tokens in a draft. */
    double least_chance; /* A draft ends before a token that is less likely. */
    int vocabulary;      /* Of the model that verifies. */
    cria_sampler *sampler;
    float *spare_row;

    int passes;                  /* The most that the network can draft; 0 if there is none. */
    const cria_context *context; /* A draft model's; or for heads, the engine's own. */
    float *logits;               /* A row for each draft, */
    cria_shortlists *shortlists; /* unless these are made. */
    bool (*evict)(void *owner);  /* Frees some of the engine's state, or returns false. */
    void *owner;
    cria_prefixes *prefixes;   /* A draft model's, and otherwise NULL. */
    float *carried, *previous; /* The heads' rows for a batch, and otherwise NULL. */
    size_t width;              /* Of such a row. */

    cria_costs costs;
    cria_draft_record records[CRIA_DRAFT_RECORDS];
} cria_drafter;

/* The reply that a draft continues. Borrowed, and set anew before each step. */
typedef struct cria_draft_input {
    int32_t *tokens;  /* The draft is written after the first `length`, */
    int length, room; /* where there is room for this many. */
    cria_sequence *sequence;
    const cria_sampling *sampling;
    const atomic_bool *cancelled;
    cria_salt salt;
    bool shares_state;
    int snapshot_at; /* Where a later prompt is likely to resume. */
} cria_draft_input;

/* A request's. */
typedef struct cria_draft {
    cria_draft_input input;
    int count;
    cria_lookup lookup;
    int passes; /* How many tokens the network was asked for. */
    cria_hit_rate hits[CRIA_DRAFT_DEPTHS];
    float *chain;            /* Rows for the heads: the trunk's last, then one from each pass. */
    int chained;             /* The length of the reply's sequence when the first was kept. */
    cria_sequence *sequence; /* The draft model's. */
} cria_draft;

/* draft.c: makes the drafts, with at most `room` tokens in all. Overwrites the list. */
void cria_drafter_run(cria_drafter *drafter, cria_draft **drafts, int count, int room);

/* network.c */
cria_proposal cria_network_propose(cria_drafter *drafter, const cria_draft *draft);
/* Drafts up to each one's `passes`. A pass that fails only cuts drafts short. */
void cria_network_draft(cria_drafter *drafter, cria_draft **drafts, int count);
/* Scores the network's `count` guesses for a step, which may be none. */
void cria_network_score(cria_drafter *drafter, cria_draft *draft, int count, int accepted);
/* cria_cache_run on the network's cache, which evicts for memory. Returns whether it ran. */
bool cria_network_run(const cria_drafter *drafter, const cria_feed *feeds, int count,
                      const cria_batch *batch);

/* heads.c */
/* After a step: keeps that output's row, which must be of the last of a sequence's `length`. */
void cria_heads_keep(const cria_drafter *drafter, cria_draft *draft, const float *carried,
                     int output, int length);
/* Both networks fill in `logits` or `shortlists`, or return false. Each draft has `pass` tokens so
 * far. */
bool cria_heads_pass(const cria_drafter *drafter, cria_draft **drafts, int count, int pass);

/* model.c */
/* Reads up to a batch of what the replies have and it lacks. Those left behind get no passes.
 * Returns whether it read any. */
bool cria_draft_model_follow(const cria_drafter *drafter, cria_draft **drafts, int count);
bool cria_draft_model_pass(const cria_drafter *drafter, cria_draft **drafts, int count, int pass);
/* Takes away the draft's sequence, if it has one, and keeps that if others may use it. */
void cria_draft_model_keep(const cria_drafter *drafter, cria_draft *draft);
