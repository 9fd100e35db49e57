/* What every back end decides alike about rows of state. */
#pragma once

#include "backend/backend.h"

/* Finds the type that the rows are stored in, and their page table, which it adds to `backend` if
 * it is new. Refuses a cache type that the rows cannot take. */
cria_status cria_rows_assign_table(cria_backend *backend, const cria_backend_options *options,
                                   const cria_state_info *info, const cria_type_info **out,
                                   int *table, cria_error *err);
