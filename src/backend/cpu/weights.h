/* Weight matrices in the layout that the product kernels read. */
#pragma once

#include "backend/cpu/levels.h"
#include "backend/ram_experts.h"

struct cria_cpu;

typedef struct cria_weights {
    const cria_matrix *matrix; /* NULL if the slot is unused. */
    const cria_product *product;
    int tiles; /* In each matrix of the stack. */
    size_t tile_size;
    /* With neither, they stay in the file, and each tile is read and packed as it is needed. */
    uint8_t *packed;
    size_t pitch;                       /* From one packed matrix to the next. */
    struct cria_resident_set *resident; /* They stream from disk. */
} cria_weights;

/* Declares a matrix. Its bytes are read by cria_weights_load, once all are declared. */
cria_weights cria_weights_of(struct cria_cpu *cpu, const cria_matrix *matrix);
cria_status cria_weights_load(struct cria_cpu *cpu, cria_error *err);
cria_status cria_weights_measure(struct cria_cpu *cpu, cria_device_needs *needs, cria_error *err);

/* Where the rows of up to `tiles` tiles, from `tile` on, lie in the file. */
typedef struct cria_extent {
    uint64_t offset;
    size_t row_size;
    int rows;
} cria_extent;

cria_extent cria_weights_extent(const cria_kernels *k, const cria_weights *weights, int index,
                                int tile, int tiles);

/* Of a matrix that has `tiles` of `tile_size` bytes. */
cria_packing cria_packing_of(const cria_kernels *k, const cria_type_info *type, size_t tile_size,
                             int tiles);

/* Where matrix `index` of a stack that is packed, or has arrived from disk, starts. */
const uint8_t *cria_weights_matrix(const cria_weights *weights, int index);

/* Where a tile starts, and the bytes from one strip to the next, and from one block to the next. */
typedef struct cria_tile {
    uint8_t *data;
    size_t gap, step;
} cria_tile;

cria_tile cria_tile_at(const cria_kernels *k, const cria_type_info *type, const uint8_t *matrix,
                       size_t tile_size, int tiles, int tile);

/* Packs `rows` rows of `row_size` bytes into a tile. Missing rows are zero bytes. */
void cria_pack_tile(const cria_kernels *k, const cria_type_info *type, cria_tile tile,
                    const uint8_t *from, int rows, size_t row_size);

/* Reads tile `tile` of matrix `index` into `room`, which takes tile_size bytes, and packs it. */
void cria_weights_fetch(const struct cria_cpu *cpu, const cria_weights *weights, int index,
                        int tile, cria_tile to, uint8_t *room);

/* That tile, wherever it is. `room` takes twice tile_size, for weights that stay in the file. */
cria_tile cria_weights_tile(const struct cria_cpu *cpu, const cria_weights *weights, int index,
                            int tile, uint8_t *room);

/* A row of a packed matrix, as the file has it. */
void cria_weights_row(const cria_kernels *k, const cria_weights *weights, int row, uint8_t *out);
