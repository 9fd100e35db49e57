/* One rank's share of what has been cut into units: of columns, of state, and of an op's weights.
 */
#pragma once

#include "place/cut/columns.h"
#include "plan/builder.h"

typedef struct cria_share {
    const double *weights; /* Positive, for each rank. */
    int ranks, rank;
    cria_builder *b; /* Of the rank's plan. */
} cria_share;

typedef struct cria_range {
    int first, count;
} cria_range;

/* The rank's part of each run of a row of `width`. */
cria_range cria_share_range(const cria_share *s, cria_cut cut, int width);
int cria_share_width(const cria_share *s, cria_cut cut, int width); /* Of all its runs. */
cria_split_value cria_share_bounds(const cria_share *s, cria_cut cut, int width);

cria_state_info cria_share_state(const cria_share *s, cria_cut cut, cria_state_info whole);
cria_matrix cria_share_rows(const cria_share *s, cria_cut cut, cria_matrix whole);
/* Makes an op of `plan` give only the rank's part of out[0], which is cut so. */
void cria_share_op(const cria_share *s, cria_cut cut, const cria_plan *plan, cria_op *op);
