/* The CPU back end, as its ops see it. */
#pragma once

#include "backend/cpu/expert_cache.h"
#include "backend/cpu/levels.h"
#include "backend/frames.h"
#include "base/pool.h"

/* One token of the batch. */
typedef struct cria_row {
    const cria_span *span;
    int position;
    float *frame;  /* Holds all of its values, but for */
    float *logits; /* its row of the caller's buffer. */
} cria_row;

/* One op, prepared. */
typedef struct cria_step {
    const cria_op *op;
    cria_need need;
    cria_weights weights[CRIA_OP_OUTPUTS];
    cria_matrix table;       /* An embedding table, as weights. */
    size_t log_offset;       /* Of a recurrence's inputs in a log block, in floats. */
    bool computes_rotations; /* Of the rope ops with the same angles, this is the first. */
    size_t rotations;        /* Their offset in a token's angles. */
} cria_step;

/* How a page holds one part's rows. The tiled ones are what the float kernel reads directly. */
typedef enum cria_row_order {
    CRIA_WHOLE_ROWS,  /* [row][value] */
    CRIA_KEY_TILES,   /* [row / 32][value][row % 32] */
    CRIA_VALUE_TILES, /* [value / 32][row][value % 32] */
} cria_row_order;

/* Where a state lives inside its block. */
typedef struct cria_cpu_place {
    int kind; /* Of the block. */
    size_t offset, part_size;
    const cria_type_info *type;
    cria_row_order order;
} cria_cpu_place;

typedef struct cria_cpu_block {
    uint8_t *data; /* NULL while the handle is free. */
    int kind;
    bool in_use;
} cria_cpu_block;

typedef struct cria_cpu {
    cria_backend backend;
    const cria_plan *plan;
    cria_backend_options options;
    cria_kernels k;
    cria_pool *pool;
    cria_arena arena;

    cria_step *steps;
    cria_location *locations; /* Per value. */
    cria_cpu_place *places;   /* Per state. */
    cria_cpu_block *blocks;
    size_t block_capacity;
    uint8_t *packed; /* All repacked weights. */
    size_t packed_size;
    cria_expert_cache *expert_cache; /* NULL unless experts stream from disk. */

    /* One allocation holds these four. Sizes are in floats for the first two, then in bytes. */
    float *frames, *rotations;
    uint8_t *shared, *locals;
    size_t frame_size, rotations_size, shared_size, local_size;

    /* The batch that is running. */
    const cria_batch *batch;
    cria_row *all, *wanted;
    int n_all, n_wanted;
    const cria_row *rows; /* Those that the current op runs for, in the order of spans. */
    int n_rows;
    cria_op_profile work; /* The current op adds its bytes and multiplies. */
    cria_error *err;
    atomic_bool *read_failed; /* On some thread, which has set `err`. */
} cria_cpu;

/* Reads from a tensor's file, on any thread. Never through the mapping: that would give no error
 * if the file were overwritten, and a SIGBUS if it were cut short. */
bool cria_cpu_read(const cria_cpu *cpu, const cria_tensor *tensor, uint64_t offset, void *out,
                   size_t size);

static inline float *cria_floats_of(const cria_cpu *cpu, const cria_row *row, cria_value value)
{
    const cria_location *location = &cpu->locations[value];
    if (location->constant) return (float *)location->constant;
    return (location->in_logits ? row->logits : row->frame) + location->offset;
}

static inline int32_t *cria_ints_of(const cria_cpu *cpu, const cria_row *row, cria_value value)
{
    return (int32_t *)cria_floats_of(cpu, row, value);
}

static inline int cria_width_of(const cria_cpu *cpu, cria_value value)
{
    return cpu->plan->values[value].width;
}

/* Scratch memory. An op cuts its buffers with one function, which `prepare` calls on a NULL base to
 * learn the size. Nothing in it lasts from one op to the next. */
typedef struct cria_scratch {
    uint8_t *base;
    size_t used;
} cria_scratch;

static inline void *cria_cut(cria_scratch *scratch, size_t count, size_t size)
{
    const size_t at = scratch->used;
    scratch->used += CRIA_ROUND_UP(count * size, 64);
    return (void *)((uintptr_t)scratch->base + at);
}

static inline cria_scratch cria_shared_scratch(const cria_cpu *cpu)
{
    return (cria_scratch){cpu->shared, 0};
}

static inline cria_scratch cria_local_scratch(const cria_cpu *cpu, int thread)
{
    return (cria_scratch){cpu->locals + (size_t)thread * cpu->local_size, 0};
}

static inline void cria_reserve(cria_cpu *cpu, size_t shared, size_t local)
{
    cpu->shared_size = CRIA_MAX(cpu->shared_size, CRIA_ROUND_UP(shared, 64));
    cpu->local_size = CRIA_MAX(cpu->local_size, CRIA_ROUND_UP(local, 64));
}

/* One part of a fixed state, and the consecutive tokens that it must advance over. */
typedef struct cria_recurrence {
    const cria_cpu *cpu;
    const cria_op *op;
    int part, count;
    void *state; /* The part's own, aligned to 64 bytes. */
    /* Whole rows: token t has in[i] + t * in_stride[i], and out + t * out_stride. */
    const float *in[CRIA_OP_INPUTS];
    size_t in_stride[CRIA_OP_INPUTS];
    float *out;
    size_t out_stride;
} cria_recurrence;

/* An op kind has exactly one of `row`, `run` and `advance`. None may allocate. */
typedef struct cria_cpu_op {
    /* Optional: names weights and reserves scratch. */
    void (*prepare)(cria_cpu *cpu, cria_step *step);
    /* Computes one token, and reads no state. Neighbouring ops of this sort run as one pass. */
    void (*row)(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread);
    /* Computes cpu->rows, with the pool. */
    cria_status (*run)(cria_cpu *cpu, const cria_step *step);
    /* A recurrence. Tentative spans, replay and snapshots are recurrence.c's concern. */
    void (*advance)(const cria_recurrence *r);
} cria_cpu_op;

extern const cria_cpu_op *const cria_cpu_ops[CRIA_OP_KINDS];

/* Runs `task` for 0 to count - 1: on the pool if they touch enough values in all to repay it. */
void cria_cpu_share(cria_cpu *cpu, int count, size_t values, cria_task *task, void *context);

/* open.c. Starting takes neither weights nor scratch. Any *out is closed, even after a failure. */
cria_status cria_cpu_start(cria_cpu **out, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err);
cria_status cria_cpu_measure(cria_cpu *cpu, cria_device_needs *out, cria_error *err);
cria_status cria_cpu_load(cria_cpu *cpu, cria_error *err);

/* op/ffn.c: runs the op for the experts of one round, or if that is NULL, for all. */
cria_status cria_ffn_run_round(cria_cpu *cpu, const cria_step *step, const cria_round *round);

/* run.c */
cria_status cria_cpu_run(cria_backend *backend, const cria_batch *batch, cria_error *err);

/* recurrence.c */
void cria_recurrence_prepare(cria_cpu *cpu, cria_step *step);
void cria_recurrence_run(cria_cpu *cpu, const cria_step *step);
void cria_recurrence_replay(cria_backend *backend, cria_block fixed, cria_block log, int count);
