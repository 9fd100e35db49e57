/* What a kernel takes, from its real arguments and grid: the longer of its bytes and its
 * multiply-adds, on as much of the card as its groups fill. */
#pragma once

#include "backend/gpu/records/common.h"
#include "clock/streams.h"

#define GROUP_BANDWIDTH 50e9 /* An estimate of what one multiprocessor can read. */

typedef struct cost {
    double groups, bytes;
    double arithmetic; /* Seconds of the whole card. */
    double latency;    /* Seconds that it takes at least. */
    double link[2];    /* Bytes to the host's memory, and from it. */
} cost;

void pay(int card, cost c);

static inline double count_groups(const command *c)
{
    return (double)c->grid[0] * c->grid[1] * c->grid[2];
}

static inline u32 *words_of(gpu_value value, u32 row)
{
    return (u32 *)value.address + (uint64_t)row * value.stride;
}

/* products.c, attention.c, rows.c and experts.c */
kernel_timer time_tiles, time_few, time_sort, time_attention, time_attention_fold, time_rows,
    time_convert, time_stage_some, time_collect;
