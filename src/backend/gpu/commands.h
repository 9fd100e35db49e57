/* Dispatches that have been written down, and the launches that are made of them. */
#pragma once

#include <xxhash.h>

#include "backend/gpu/device.h"
#include "backend/gpu/records/jobs.h"

enum { CRIA_GPU_COMMANDS = 8192, CRIA_GPU_COMMAND_BYTES = 2 << 20 };

/* How a kernel takes its dispatches: one to a launch, or as jobs (records/jobs.h). */
typedef enum cria_gpu_form { CRIA_GPU_ALONE, CRIA_GPU_ROWS, CRIA_GPU_FEW } cria_gpu_form;

struct cria_gpu_kernel {
    cria_gpu_form form;
    uint32_t kind;  /* Of a row job, */
    cria_code code; /* which has none of its own. */
    cria_variant variant;
    struct cria_gpu_kernel *next;
};

/* It has no padding, since its bytes are hashed. */
typedef struct cria_gpu_command {
    cria_kernel kernel;
    uint32_t grid[3];
    uint32_t size;  /* Of its arguments. */
    uint32_t level; /* Neighbouring jobs that may run side by side have the same. */
    cria_gpu_order order;
    uint64_t arguments[];
} cria_gpu_command;

/* Commands that share a launch are a list. */
typedef struct cria_gpu_member {
    const cria_gpu_command *command;
    uint64_t bytes, multiplies;
    struct cria_gpu_member *next;
    bool waits;
} cria_gpu_member;

typedef struct cria_gpu_merged {
    cria_gpu_member *first;
    int count;
    bool waits;
} cria_gpu_merged;

/* A run that has been seen. */
typedef struct cria_gpu_known {
    XXH128_hash_t key;
    uint64_t last_seen;
    int launches; /* Once it has been captured. */
} cria_gpu_known;

/* The commands since the last that were started. It begins as zeros, with `row_threads`. */
struct cria_gpu_run {
    uint32_t row_threads;
    cria_code rows; /* It has every kind of row job that has been asked for. */

    uint64_t commands[CRIA_GPU_COMMAND_BYTES / sizeof(uint64_t)];
    size_t command_bytes;
    cria_gpu_member members[CRIA_GPU_COMMANDS];
    int n_commands;
    const cria_gpu_command *latest;
    uint32_t level;

    cria_gpu_merged launches[CRIA_GPU_COMMANDS];
    int n_launches;
    union {
        gpu_rows_arguments rows;
        gpu_few_arguments few;
    } jobs; /* Of the launch that was last asked for. */

    cria_gpu_known known[CRIA_GPU_REPLAYS];
    int n_known, captured_launches;
    uint64_t clock;
};

/* stream.c: there must be room. */
void cria_gpu_write_command(cria_gpu_run *run, cria_kernel kernel, const void *arguments,
                            size_t size, cria_grid grid, const cria_gpu_order *order);

/* merge.c: makes `launches` of the commands. */
void cria_gpu_merge(cria_gpu_run *run);

/* launch.c: a row job's groups for each row. */
uint32_t cria_gpu_slices_of(const cria_gpu_run *run, const cria_gpu_command *command);

/* replay.c: gives the API the commands, as a replay if they have come before. */
int cria_gpu_start_run(const cria_gpu_calls *api, cria_gpu_device *device, cria_gpu_run *run);
