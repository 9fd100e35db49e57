/* Which values and states can be split by columns, and where, without changing a bit.
 *
 * Ops that work on each of several pieces of a row alone, such as heads, tie their inputs, outputs
 * and state into one class. A class is cut into equal units that no piece straddles. */
#pragma once

#include "plan/plan.h"

/* A row is `runs` equal runs, each of `units` equal units, and a rank has the same units of every
 * run. With no units, every rank has all of it. Only a state has fewer units than there are ranks,
 * and then several ranks keep each. */
typedef struct cria_cut {
    int units, runs;
    int blocks; /* If not 0, the units read such a state, which has this many. */
} cria_cut;

typedef struct cria_columns {
    cria_cut *values, *states;
} cria_columns;

/* False if memory ran out. */
bool cria_columns_find(cria_columns *out, const cria_plan *plan, int ranks, cria_arena *arena);

/* Whether `op`, to give some of its output's units, reads only the same units of input `input`. */
bool cria_reads_own_units(const cria_plan *plan, const cria_op *op, int input);

/* Whether it has matrices or heads to share out, so that it is split even if its inputs are not. */
bool cria_worth_splitting(const cria_op *op);

/* How many times the columns of out[0] repeat in its row: once per expert for CRIA_OP_FFN_UP. */
int cria_op_runs(const cria_plan *plan, const cria_op *op);
