/* The seam between a stand-in driver and the shared object of one family's kernels. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

enum { MOST_THREADS = 1024, MOST_SHARED = 227 << 10 };

/* The object exports one of these for each kernel, as kernel_NAME. */
typedef struct stand_in_kernel {
    const char *name, *file;
    void (*body)(const void *arguments, void *shared);
    size_t argument_size;
    uint32_t shape[2]; /* NAME_shape. */
} stand_in_kernel;

typedef struct stand_in_launch {
    const stand_in_kernel *kernel;
    const void *arguments;
    uint32_t grid[3], threads, shared;
    bool spoiled; /* It rounds upwards, and its matrix instructions lose a term. */
} stand_in_launch;

/* A launch that waits for another device may first have written something for it. */
typedef enum stand_in_outcome { ENDED, WROTE, WAITS } stand_in_outcome;

/* Runs a launch as far as it can go, or further from there. If `next` is given, one of its groups
 * first runs up to await_inputs. With no `launch`, drops what has begun of `next`. One thread at a
 * time. */
typedef stand_in_outcome stand_in_runner(const stand_in_launch *launch,
                                         const stand_in_launch *next);
EXPORTED stand_in_runner stand_in_run;
