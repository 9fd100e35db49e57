/* Cuts a plan into parts, each an ordinary plan for a back end of its own.
 *
 * Any op may go to any part. A value that another part reads is sent after the op that writes it,
 * and received before the first that reads it there. Rows of state are kept by every part that
 * reads them, so a store goes wherever its readers are. The part of the trunk's last op gives the
 * outputs. Draft heads are the exception: all their ops go to one part. */
#pragma once

#include "backend/port.h"
#include "plan/plan.h"

/* A value that goes from one part to others. A stage is a run of ops on one part, and stages count
 * from 0. Outside these, its port may serve other values. */
typedef struct cria_crossing {
    cria_transfer_op transfer;
    int width;
    int first_stage, last_stage;
} cria_crossing;

/* Where an op went: it and the transfers that serve it are ops [first, end) of a part's plan. */
typedef struct cria_op_site {
    int part, first, end;
} cria_op_site;

typedef struct cria_partition {
    cria_plan *parts;    /* They borrow from the whole plan, and leave some of its values unused. */
    cria_op_site *sites; /* Per op of the whole plan. */
    cria_crossing *crossings;
    int n_parts, n_crossings;
    size_t ports_size; /* Bytes. */
    cria_arena arena;
} cria_partition;

/* `part_of` has a number below `n_parts` for each op. A port has `slots` slots of `max_tokens`
 * rows. With several, the stages may run at once, so each crossing has a port of its own. The
 * caller frees `out`, whatever the outcome. */
cria_status cria_partition_make(cria_partition *out, const cria_plan *plan, const int *part_of,
                                int n_parts, int max_tokens, int slots, cria_error *err);
void cria_partition_free(cria_partition *partition);
