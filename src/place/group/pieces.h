/* Cuts a batch into pieces, so that a pipeline's later stages start sooner. */
#pragma once

#include "backend/backend.h"

typedef struct cria_pieces {
    const cria_plan *plan;
    cria_batch rest;  /* Its outputs move on with each piece. */
    int size;         /* Tokens in a piece. */
    int span, offset; /* Where the next one starts. */
} cria_pieces;

/* How many tokens take as long to compute as the weights take to read, which each piece must. */
double cria_pieces_break_even(const cria_plan *plan, const cria_backend *backend);

/* The best size for `stages` stages, in a run of `streak` tokens with no pause. It is not below
 * `least`, unless the batch is. */
int cria_pieces_size(const cria_batch *batch, int stages, size_t streak, double break_even,
                     int least);

/* False once there are no more. `spans` has room for the batch's. */
bool cria_pieces_next(cria_pieces *pieces, cria_batch *piece, cria_span *spans);
