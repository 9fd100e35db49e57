#include "base/meter.h"

#include <stdlib.h>

#include "base/macros.h"
#include "base/os/memory.h"

/* Large jobs leave an eighth of the budget to small ones, which would otherwise starve. */
enum { SMALL_JOB = 1 << 20, KEPT_SHARE = 8 };

_Thread_local cria_meter *cria_thread_meter;

int64_t cria_heap_budget_per_job(const cria_heap_budget *budget)
{
    return budget->size - budget->size / KEPT_SHARE;
}

cria_meter *cria_meter_open(cria_heap_budget *budget)
{
    cria_meter *meter = calloc(1, sizeof *meter);
    if (meter) meter->budget = budget;
    return cria_meter_share(meter);
}

cria_meter *cria_meter_share(cria_meter *meter)
{
    if (meter) meter->users++;
    return meter;
}

void cria_meter_close(cria_meter *meter)
{
    if (!meter || --meter->users) return;
    cria_meter_clear(meter);
    free(meter);
}

bool cria_meter_allows(cria_meter *meter, uint64_t more)
{
    if (!meter) return true;
    if (meter->refusal) return false;
    const cria_heap_budget *budget = meter->budget;
    const int64_t most = cria_heap_budget_per_job(budget);
    const int64_t wanted = (int64_t)CRIA_MIN(more, (uint64_t)budget->size);
    const int64_t own = meter->held + wanted;
    if (own > most) meter->refusal = CRIA_REFUSED_FOR_GOOD;
    else if (budget->used + wanted > (own - meter->baseline > SMALL_JOB ? most : budget->size))
        meter->refusal = CRIA_REFUSED_FOR_NOW;
    return !meter->refusal;
}

/* A job that frees what another thread allocated may fall below zero, but takes nobody with it. */
static void add(cria_meter *meter, int64_t change)
{
    const int64_t before = atomic_fetch_add(&meter->held, change);
    meter->budget->used += CRIA_MAX(before + change, 0) - CRIA_MAX(before, 0);
}

void cria_meter_count(cria_meter *meter, void *block, int sign)
{
    if (!meter) return;
    if (block) add(meter, sign * (int64_t)cria_heap_block_size(block));
    else if (sign > 0 && !meter->refusal) meter->refusal = CRIA_REFUSED_FOR_NOW;
}

void cria_meter_clear(cria_meter *meter)
{
    add(meter, -meter->held);
}
