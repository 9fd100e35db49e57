/* A probe is one of a model's ops, cut down to what still takes the same kernels: it has the real
 * types, head sizes and options, but few heads, rows and experts, and random weights. */
#pragma once

#include "place/check/trial.h"

/* A trial of probes compares this many tokens, after enough to fill two segments of attention. */
enum { CRIA_PROBE_PAST = 270, CRIA_PROBE_TOKENS = 70 };

/* The most that is kept of a matrix. `rows` are those of the op's result. */
typedef struct cria_probe_limits {
    int columns, hidden, rows, experts, choices;
    bool faint; /* As in cria_trial. Beside other blocks, those would be lost in any tolerance. */
} cria_probe_limits;

typedef struct cria_probe {
    uint64_t shape; /* A hash of all that can choose a kernel. */
    const cria_plan *model;
    cria_op op; /* Its values, states, tensors and vectors are still the model's. */
    int in[CRIA_OP_INPUTS], out[CRIA_OP_OUTPUTS]; /* Widths. */
    int parts;                                    /* Of the rows that it reads. */
    int ids_below[CRIA_OP_INPUTS];                /* For inputs of i32. */
    bool faint;
} cria_probe;

/* Returns false for an op that has no result of its own to compare. */
bool cria_probe_make(cria_probe *out, const cria_plan *model, cria_op op,
                     const cria_probe_limits *limits, const cria_backend_options *options);

/* Adds the op with its inputs, and has each of its outputs compared. */
void cria_probe_build(cria_trial *t, const cria_probe *probe);

/* Trials embed, add and join floats, which stays sound whatever a model's own such ops have shown.
 */
static inline cria_device cria_with_basics(cria_device device)
{
    static const cria_op_kind kinds[] = {CRIA_OP_EMBED, CRIA_OP_ADD, CRIA_OP_JOIN};
    for (size_t i = 0; i < CRIA_COUNT(kinds); i++)
        if (device.choices.ops[kinds[i]] == CRIA_TRUST_NONE)
            device.choices.ops[kinds[i]] = CRIA_TRUST_ALL;
    return device;
}

/* cria_op_matrices, for an op that is being changed. */
static inline int cria_probe_matrices(cria_op *op, cria_matrix *matrices[CRIA_OP_OUTPUTS])
{
    return cria_op_matrices(op, (const cria_matrix **)matrices);
}
