/* Experts that live in the machine's memory, for a GPU's back end that shares their work with the
 * CPU. There is one copy, packed as the CPU reads it. cpu/ram_experts.c has these functions. */
#pragma once

#include "backend/choices.h"
#include "backend/driver.h"

enum { CRIA_PACKED_ALIGNMENT = 64 }; /* Of a matrix. */

/* How a matrix is packed. A tile is some strips of `lanes` rows, and a strip is a run of blocks.
 * Each block has its rows' heads, then their first 32-bit words, and so on, then their tails. */
typedef struct cria_packing {
    int tile, lanes, head;       /* Rows, rows and bytes. */
    size_t tile_step, gap, step; /* Bytes from one tile to the next; one strip; and one block. */
    size_t size;
} cria_packing;

/* One routed op. It works in memory that both sides reach, which starts with a frame for each
 * token, where each of its choices has a row of results. */
typedef struct cria_ram_layer {
    const cria_op *op;
    cria_packing packings[CRIA_OP_OUTPUTS]; /* In the order of cria_op_matrices. */
    int n_matrices;
    size_t pitch, frame_size; /* Words from one such row to the next, and from one frame. */
    size_t inputs, width; /* The word at which the tokens' inputs start, and the size of each. */
    size_t ids;           /* Where their choices do, for the caller to sort. */
} cria_ram_layer;

/* Starts as zeros. */
typedef struct cria_ram_experts {
    cria_ram_layer *layers;
    int n_layers, threads;
    size_t shared_size;        /* Of that memory, which the caller allocates, and may add to. */
    cria_device_needs needs;   /* Of the machine's memory, beside that. */
    cria_memory_report memory; /* Of both, once it is loaded. */
    void *data;                /* Holds all that cria_ram_experts_find gives. It may be NULL. */
    size_t size;
    cria_plan plan;
    struct cria_cpu *cpu;
} cria_ram_experts;

/* Finds the ops that `options->ram_experts` names, if any, and measures them. */
cria_status cria_ram_experts_start(cria_ram_experts *ram, const cria_plan *plan,
                                   const cria_backend_options *options, cria_error *err);
cria_status cria_ram_experts_load(cria_ram_experts *ram, cria_error *err);
void cria_ram_experts_close(cria_ram_experts *ram); /* Also after a failure. */

/* Where an expert's matrices are. False if any is only on disk. They stay there until the layer is
 * next run. Unless experts stream from disk, each follows the one before. */
bool cria_ram_experts_find(const cria_ram_experts *ram, const cria_ram_layer *layer, int expert,
                           const void *matrices[CRIA_OP_OUTPUTS]);

/* The CPU computes its experts in rounds, numbered from 0. Any other expert is left alone, and one
 * that is on its way to the GPU also stays where it was found. */
enum { CRIA_NO_ROUND = -1, CRIA_ROUND_OF_UPLOADS = -2 };

typedef struct cria_round {
    cria_choices choices;
    const int32_t *of_experts; /* If NULL, they are all of round 0. */
    int number;
} cria_round;

/* Writes the results of one round's experts. A layer's rounds come in order, with the same inputs;
 * if experts stream from disk, there is only one. Adds to any `work`. */
cria_status cria_ram_experts_run(cria_ram_experts *ram, const cria_ram_layer *layer, float *shared,
                                 int tokens, cria_round round, cria_op_profile *work,
                                 cria_error *err);
