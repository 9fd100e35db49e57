/* A plan is a model's forward pass as a flat list of coarse ops. It does not depend on the number
 * of tokens, and it states everything that a back end needs. plan/op.h defines the ops. */
#pragma once

#include "base/memory.h"
#include "plan/op.h"

/* One row per token, of f32 or i32. Each value is written once. */
typedef struct cria_value_info {
    int width;
    bool is_int;
    bool may_be_huge; /* It is a sum with a norm, or a term of one. Gemma 3's reach 800,000. */
    cria_value whole; /* If not 0, this value is `width` columns of that one, which is no slice. */
    int offset;       /* The first of those columns. */
    const float *constant; /* If set, every token's row is this, and no op writes it. */
} cria_value_info;

typedef enum cria_state_kind {
    CRIA_STATE_ROWS,  /* Grows with the sequence, in pages, and rolls back by truncation. */
    CRIA_STATE_FIXED, /* Overwritten by every token; starts as zero bytes. */
} cria_state_kind;

/* Which option chooses the type of stored rows. */
typedef enum cria_row_format {
    CRIA_ROWS_KEY,   /* -ctk */
    CRIA_ROWS_VALUE, /* -ctv */
    CRIA_ROWS_INDEX, /* f32 if -ctk is f32, else f16 */
    CRIA_ROWS_F32,
} cria_row_format;

/* What an op remembers. Fork, rollback, snapshots and export are written against this alone. */
typedef struct cria_state_info {
    cria_state_kind kind;
    int parts, width; /* Independent heads, each of `width` values; fixed ones are 32-bit. */
    /* Rows only: */
    cria_row_format format;
    int stride;  /* Row b is written by the token at position (b + 1) * stride - 1. Divides 128. */
    int horizon; /* Position p reads nothing written before p - horizon + 1. 0 means no limit. */
} cria_state_info;

enum { CRIA_VALUE_TOKEN = 1 }; /* The i32 token id, given by the batch. */

/* A draft head (MTP) guesses the next token from a token and from `previous`, which the trunk
 * carried out of the token before. Its ops follow the trunk's. An ordinary batch runs only those
 * that its rows depend on, so they are kept, forked and saved with all the others. */
typedef struct cria_draft_head {
    cria_value logits;
    cria_value carried; /* Stands in for the trunk's when the guess itself is fed. */
} cria_draft_head;

enum { CRIA_DRAFT_HEADS = 4 };

typedef struct cria_plan {
    cria_op *ops;
    cria_value_info *values; /* Indexed by cria_value; entry 0 is unused. */
    cria_state_info *states; /* Indexed by cria_state; entry 0 is unused. */
    int n_ops, n_values, n_states;
    cria_value logits;
    cria_value hidden;            /* What the output head reads: a token's embedding vector. */
    cria_value carried, previous; /* Only with draft heads: a value, and the same a token late. */
    cria_draft_head drafts[CRIA_DRAFT_HEADS];
    int n_drafts;
    int trained_context;
    /* Not 0 if some release gave this very file other bits, whose stored state is then not used. */
    int revision;
    const char *pooling; /* Of `hidden`, for an embedding: "mean", "last", or NULL if unstated. */
    cria_arena arena;    /* Owns the tables and vectors that ops point to. */
} cria_plan;

void cria_plan_free(cria_plan *plan);

static inline cria_value cria_whole(const cria_plan *plan, cria_value value)
{
    return plan->values[value].whole ? plan->values[value].whole : value;
}

/* The op that writes this value, or NULL. No op writes a slice. */
const cria_op *cria_op_writing(const cria_plan *plan, cria_value value);

/* Fills `needs`, of n_values zeros, with the tokens that each value other than a slice is read for.
 */
void cria_plan_needs(const cria_plan *plan, cria_need *needs);
cria_need cria_op_need(const cria_op *op, const cria_need *needs);
