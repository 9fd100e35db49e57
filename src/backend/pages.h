/* What every back end decides alike about rows of state. */
#pragma once

#include "backend/backend.h"

/* The type that rows are stored in. */
const cria_type_info *cria_rows_type(const cria_backend_options *options,
                                     const cria_state_info *info);

/* The page table with this horizon, or n_tables if there is none. */
int cria_table_find(const cria_geometry *geometry, int horizon);
/* The same, but adds it if it is new. */
cria_status cria_table_add(cria_geometry *geometry, int horizon, int *table, cria_error *err);

/* The bytes of one sequence's blocks at this length, if it is fed in batches of `max_tokens`;
 * and the greatest length, up to `max_context`, that `room` bytes hold. */
uint64_t cria_footprint(const cria_geometry *geometry, int max_tokens, int length);
int cria_longest(const cria_geometry *geometry, int max_tokens, int max_context, uint64_t room);

/* Gives the rows' type and their page table. Refuses a cache type that they cannot take. */
cria_status cria_rows_assign_table(cria_geometry *geometry, const cria_backend_options *options,
                                   const cria_state_info *info, const cria_type_info **out,
                                   int *table, cria_error *err);
