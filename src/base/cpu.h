/* What the processor can do, and how much of it is ours. */
#pragma once

#include "cria.h"

enum {
    CRIA_CPU_AVX2 = 1 << 0, /* With FMA and F16C. */
    CRIA_CPU_AVX_VNNI = 1 << 1,
    CRIA_CPU_AVX512 = 1 << 2, /* F, BW, DQ, VL and VNNI. */
    CRIA_CPU_NEON = 1 << 3,
    CRIA_CPU_DOTPROD = 1 << 4,
    CRIA_CPU_I8MM = 1 << 5,
};

/* Only what the operating system has enabled too. */
unsigned cria_cpu_features(void);

/* The physical cores that affinity allows, capped by a container's quota. At least 1. */
int cria_cpu_cores(void);

/* For process `index` of the `count` that a launcher put on this machine: drops any binding that it
 * was given, and keeps to an equal share of the cores. Call it first, before any thread starts. */
void cria_cpu_take_share(int index, int count);

/* If `threads` is exactly one per core, keeps the calling thread on core `index`. With fewer, the
 * system places them better, since it knows about other programs. */
void cria_cpu_pin_thread(int index, int threads);

/* Spreads the untouched pages of a range over all NUMA nodes. */
void cria_cpu_interleave(void *pages, size_t size);
