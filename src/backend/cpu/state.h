/* State in the CPU's memory: how blocks are laid out, and how ops read and write rows. */
#pragma once

#include "backend/cpu/cpu.h"

/* blocks.c */
cria_status cria_cpu_place_states(cria_cpu *cpu, cria_error *err);
void cria_cpu_release_blocks(cria_cpu *cpu, bool all); /* Otherwise only the spare ones. */
cria_status cria_cpu_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err);
void cria_cpu_block_free(cria_backend *backend, cria_block block);
void cria_cpu_block_copy(cria_backend *backend, cria_block to, cria_block from);
void cria_cpu_block_export(cria_backend *backend, cria_block block, void *bytes);
void cria_cpu_block_import(cria_backend *backend, cria_block block, const void *bytes);

static inline uint8_t *cria_state_part(const cria_cpu *cpu, cria_state state, cria_block block,
                                       int part)
{
    const cria_cpu_place *place = &cpu->places[state];
    return cpu->blocks[block].data + place->offset + (size_t)part * place->part_size;
}

/* rows.c: one part of one sequence's rows. */
typedef struct cria_rows {
    const cria_cpu *cpu;
    const cria_span *span;
    cria_state state;
    int part;
} cria_rows;

/* Writes a row. `scratch` holds as many floats as the row. */
void cria_rows_write(cria_rows rows, int row, const float *x, void *scratch);

/* Where a row's value is stored; of a quantized row, only the first has an address. The rest of
 * the row follows in CRIA_WHOLE_ROWS, which f32 rows that attention does not read have. */
void *cria_rows_at(cria_rows rows, int row, size_t column);

/* Floats from one staged row to the next: whole tiles, and clear of a power of two. */
static inline size_t cria_staged_stride(int width)
{
    return CRIA_ROUND_UP((size_t)width, CRIA_MAX_TILE) + 16;
}

/* Decodes rows first + i, or list[i] if there is a list, to line i of `staged`, for begin <= i <
 * end. Does nothing for tiled rows, which are read where they are. */
void cria_rows_stage(cria_rows rows, int first, const int32_t *list, int begin, int end,
                     float *staged);

/* After staging, the rows as operands of the `dots` kernel. Lanes of other rows hold anything.
 * As keys: lines `line` to line + 31, transposed if need be into `scratch`, of 32 staged rows.
 * As values: their columns `column` to column + 31, from `line` on.
 * `first` is the row of line 0. It and a key's line are multiples of 32, and values stay in a page.
 */
cria_floats cria_rows_keys(cria_rows rows, int first, int line, const float *staged,
                           float *scratch);
cria_floats cria_rows_values(cria_rows rows, int first, int line, int column, const float *staged);
