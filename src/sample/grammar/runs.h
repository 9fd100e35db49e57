/* Numbers runs of integers by their content, from 0. */
#pragma once

#include "base/error.h"

/* Starts as {0}. */
typedef struct cria_run_table {
    int32_t *values, *ends, *slots;
    size_t count, values_capacity, ends_capacity, n_slots;
} cria_run_table;

/* Adds the run if it is new. Returns -1 if memory ran out. */
int32_t cria_runs_number(cria_run_table *table, const int32_t *run, size_t size);
size_t cria_runs_size(const cria_run_table *table); /* Integers in all the runs. */
void cria_runs_free(cria_run_table *table);
void cria_runs_sort(int32_t *runs, size_t count, size_t size); /* By their first integers. */

/* Valid until a run is added. */
static inline const int32_t *cria_runs_at(const cria_run_table *table, size_t index, size_t *size)
{
    *size = (size_t)(table->ends[index + 1] - table->ends[index]);
    return table->values + table->ends[index];
}
