/* The arguments of the kernels for experts that live in the machine's memory. */
#pragma once

#include "backend/gpu/records/product.h"

enum { GPU_EXPERT_MATRICES = 3, GPU_WAVE = 32 /* The most experts that go up together. */ };

/* One matrix of an expert, as the CPU packs it (backend/ram_experts.h) and as the GPU tiles it
 * (gpu/layout.c). Blocks are the GPU's, so 32 floats are one, and its words are those floats. */
typedef struct gpu_conversion {
    u64 bands;
    u32 from, to; /* Where it starts in a packed expert, and in a tiled one. */
    u32 rows, row_size, blocks;
    u32 bytes, start, quads, tile_size;
    u32 strips, lanes;
    u32 head, tail; /* Where a block's words start and end. */
    u32 word_shift; /* A word has 2 to this power of bytes. */
    u32 tile_step, strip_step, block_step, word_step;
} gpu_conversion;

typedef struct gpu_move {
    u64 from, to;
    u32 expert, unused;
} gpu_move;

/* The grid is tiles by moves by matrices. It also points the experts' bands at their tiles. */
typedef struct gpu_convert_arguments {
    gpu_conversion matrices[GPU_EXPERT_MATRICES];
    gpu_move moves[GPU_WAVE];
} gpu_convert_arguments;

/* Stages only the members of some row groups. The grid is `width` by those. */
typedef struct gpu_stage_some_arguments {
    gpu_inputs inputs;
    u64 row_groups, members;
    u32 width, unused;
} gpu_stage_some_arguments;

/* Copies the results of the choices whose experts are of one round. The grid is choices by rows. */
typedef struct gpu_collect_arguments {
    gpu_value from, to, ids;
    u64 rounds; /* Per expert. */
    u32 round, experts;
    u32 pitch, size; /* Of a choice's results in `from`, and in `to`. */
} gpu_collect_arguments;
