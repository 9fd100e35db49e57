/* The places where a plan may be cut into stages, and what lies between them. */
#pragma once

#include "place/cut/effort.h"

/* The place just before an op. */
typedef struct cria_gap {
    int op;
    cria_effort before; /* Of all the ops before it. */
    double state;       /* Bytes of the state that those use, */
    double shared;      /* and of that which later ops use too. */
    int64_t crossing;   /* Values per token that are written before it and read after it, */
    int64_t extra;      /* and how many more that is than where the layer began. */
} cria_gap;

/* The plan's start, then the gaps that may be cut, then the output matrix, then the plan's end. Two
 * that may be cut have a product or state between them. */
typedef struct cria_gaps {
    cria_gap *at;
    int head; /* The output matrix's. */
} cria_gaps;

/* Keeps the gaps that up to `widest` times as much crosses as between layers. Fails if they make
 * fewer than `stages`. The caller frees `at`. */
cria_status cria_gaps_find(cria_gaps *gaps, const cria_plan *plan,
                           const cria_backend_options *options, bool on_gpu, int widest, int stages,
                           cria_error *err);
