/* Packing is a transposition, so packed weights take the same bytes as the file's. A tile is a run
 * of blocks, each being one or two strips. A strip holds that block of `lanes` rows, interleaved:
 * the block's head, then each 32-bit word, then its tail, every piece for all the rows in turn. */
#include <string.h>

#include "backend/cpu/cpu.h"

/* `size` is a constant. */
static inline void interleave(uint8_t *to, const uint8_t *from, size_t size, size_t pieces,
                              int rows, size_t row_size, size_t lanes)
{
    for (int r = 0; r < rows; r++, from += row_size, to += size)
        for (size_t i = 0; i < pieces; i++) memcpy(to + i * lanes * size, from + i * size, size);
}

static void interleave_end(uint8_t *to, const uint8_t *from, size_t size, int rows, size_t row_size)
{
    if (size == 1) interleave(to, from, 1, 1, rows, row_size, 0);
    if (size == 2) interleave(to, from, 2, 1, rows, row_size, 0);
}

static void interleave_words(const cria_kernels *k, uint8_t *to, const uint8_t *from, size_t words,
                             int rows, size_t row_size)
{
    if (rows == k->lanes) k->interleave(to, from, row_size, (int)words);
    else interleave(to, from, 4, words, rows, row_size, (size_t)k->lanes);
}

void cria_pack_tile(const cria_kernels *k, const cria_type_info *type, uint8_t *tile,
                    const uint8_t *from, int rows, size_t row_size)
{
    const size_t lanes = (size_t)k->lanes, bytes = (size_t)type->bytes;
    const size_t head = (size_t)k->product[type->type].head, words = (bytes - head) / 4,
                 tail = head + words * 4;
    if (rows < k->tile) memset(tile, 0, row_size * (size_t)k->tile);
    for (size_t at = 0; at < row_size; at += bytes)
        for (int first = 0; first < k->tile; first += k->lanes, tile += bytes * lanes) {
            const int count = CRIA_MIN(k->lanes, rows - first);
            if (count <= 0) continue;
            const uint8_t *block = from + first * row_size + at;
            interleave_end(tile, block, head, count, row_size);
            if (words)
                interleave_words(k, tile + head * lanes, block + head, words, count, row_size);
            interleave_end(tile + tail * lanes, block + tail, bytes - tail, count, row_size);
        }
}

cria_weights cria_weights_of(cria_cpu *cpu, const cria_matrix *matrix)
{
    const cria_type_info *type = matrix->tensor->type;
    const size_t row_size = cria_type_size(type, (size_t)matrix->columns);
    const cria_weights weights = {
        .matrix = matrix,
        .product = &cpu->k.product[type->type],
        .tiles = CRIA_CEIL_DIV(matrix->rows, cpu->k.tile),
        .tile_size = row_size * (size_t)cpu->k.tile,
    };
    cria_reserve(cpu, 0, weights.tile_size);
    return weights;
}

cria_extent cria_weights_extent(const cria_kernels *k, const cria_weights *weights, int index,
                                int tile, int tiles)
{
    const cria_matrix *matrix = weights->matrix;
    const size_t row_size = weights->tile_size / (size_t)k->tile;
    const int64_t row = matrix->first_row + index * matrix->step + (int64_t)tile * k->tile;
    return (cria_extent){matrix->tensor->offset + (uint64_t)row * row_size, row_size,
                         CRIA_MIN(tiles * k->tile, matrix->rows - tile * k->tile)};
}

const uint8_t *cria_weights_tile(const cria_kernels *k, const cria_weights *weights, int index,
                                 int tile, uint8_t *room)
{
    if (weights->shelf) return cria_shelf_tiles(weights->shelf, index) + tile * weights->tile_size;
    if (weights->packed)
        return weights->packed + ((size_t)index * weights->tiles + tile) * weights->tile_size;
    const cria_tensor *tensor = weights->matrix->tensor;
    const cria_extent rows = cria_weights_extent(k, weights, index, tile, 1);
    if (k->tile == 1) return tensor->file->data + rows.offset;
    cria_pack_tile(k, tensor->type, room, tensor->file->data + rows.offset, rows.rows,
                   rows.row_size);
    return room;
}

void cria_weights_row(const cria_kernels *k, const cria_weights *weights, int row, uint8_t *out)
{
    const size_t lanes = (size_t)k->lanes, lane = (size_t)(row % k->lanes);
    const size_t bytes = (size_t)weights->matrix->tensor->type->bytes,
                 head = (size_t)weights->product->head;
    const uint8_t *tile = weights->packed + (size_t)(row / k->tile) * weights->tile_size;
    const uint8_t *strip = tile + (size_t)(row % k->tile / k->lanes) * lanes * bytes;
    for (; strip < tile + weights->tile_size; strip += bytes * (size_t)k->tile)
        for (size_t at = 0, size; at < bytes; at += size, out += size) {
            size = at < head ? head : CRIA_MIN(4, bytes - at);
            if (size == 4) memcpy(out, strip + at * lanes + lane * 4, 4);
            else memcpy(out, strip + at * lanes + lane * size, size);
        }
}
