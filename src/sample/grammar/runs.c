#include "sample/grammar/runs.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* The slot that holds the run's number plus 1, or else the empty one where that belongs. */
static int32_t *find_slot(const cria_run_table *table, const int32_t *run, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++) hash = (hash + (uint32_t)run[i]) * 0x9e3779b97f4a7c15;
    for (size_t at = hash >> 32;; at++) {
        int32_t *slot = &table->slots[at & (table->n_slots - 1)];
        if (!table->ends || !*slot) return slot;
        size_t other_size;
        const int32_t *other = cria_runs_at(table, (size_t)*slot - 1, &other_size);
        if (other_size == size && (!size || memcmp(other, run, size * sizeof *run) == 0))
            return slot;
    }
}

static bool double_slots(cria_run_table *table)
{
    const size_t n_slots = CRIA_MAX(2 * table->n_slots, 256);
    int32_t *slots = cria_alloc(n_slots, sizeof *slots);
    if (!slots) return false;
    cria_free(table->slots);
    table->slots = slots;
    table->n_slots = n_slots;
    for (size_t i = 0, size; i < table->count; i++) {
        const int32_t *run = cria_runs_at(table, i, &size);
        *find_slot(table, run, size) = (int32_t)i + 1;
    }
    return true;
}

size_t cria_runs_size(const cria_run_table *table)
{
    return table->count ? (size_t)table->ends[table->count] : 0;
}

int32_t cria_runs_number(cria_run_table *table, const int32_t *run, size_t size)
{
    if (2 * table->count >= table->n_slots && !double_slots(table)) return -1;
    int32_t *slot = find_slot(table, run, size);
    if (*slot) return *slot - 1;
    const size_t used = cria_runs_size(table);
    if (!cria_grow(&table->values, &table->values_capacity, used + size + 1, sizeof *run) ||
        !cria_grow(&table->ends, &table->ends_capacity, table->count + 2, sizeof *run))
        return -1;
    if (size) memcpy(table->values + used, run, size * sizeof *run);
    table->ends[++table->count] = (int32_t)(used + size);
    *slot = (int32_t)table->count;
    return *slot - 1;
}

static int ascending(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

void cria_runs_sort(int32_t *runs, size_t count, size_t size)
{
    if (count > 1) qsort(runs, count, size * sizeof *runs, ascending);
}

void cria_runs_free(cria_run_table *table)
{
    cria_free(table->values);
    cria_free(table->ends);
    cria_free(table->slots);
}
