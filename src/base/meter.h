/* Counts the heap that one job holds, such as a server's exchange, against a budget that jobs
 * share. What a thread allocates and frees counts for the meter that it uses, if any. Past the
 * budget its allocations fail, so the job ends as it would if the machine had no more. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct cria_heap_budget {
    int64_t size;
    _Atomic int64_t used;
} cria_heap_budget;

typedef enum cria_refusal {
    CRIA_REFUSED_NOTHING,
    CRIA_REFUSED_FOR_NOW, /* Other jobs, or other programs, hold too much. */
    CRIA_REFUSED_FOR_GOOD,
} cria_refusal;

typedef struct cria_meter {
    cria_heap_budget *budget;
    atomic_int users;
    _Atomic int64_t held;
    _Atomic int64_t baseline;     /* A job is large by what it holds beyond this. */
    _Atomic cria_refusal refusal; /* After one, nothing more is allowed. */
} cria_meter;

extern _Thread_local cria_meter *cria_thread_meter;

/* The most that one job may hold. */
int64_t cria_heap_budget_per_job(const cria_heap_budget *budget);

/* NULL if memory ran out. The budget must outlive it. The last user to close it clears it. */
cria_meter *cria_meter_open(cria_heap_budget *budget);
cria_meter *cria_meter_share(cria_meter *meter); /* These two accept NULL. */
void cria_meter_close(cria_meter *meter);

/* Any thread may call these, and `meter` may be NULL. The second counts a block from malloc, or
 * with a `sign` of -1 takes it back. A block that malloc refused counts as a refusal. */
bool cria_meter_allows(cria_meter *meter, uint64_t more);
void cria_meter_count(cria_meter *meter, void *block, int sign);

/* Gives back all that the job was counted for. */
void cria_meter_clear(cria_meter *meter);
