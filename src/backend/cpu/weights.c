/* Packing is a transposition, so packed weights take the same bytes as the file's. A tile is one or
 * two strips of `lanes` rows. A strip is a run of blocks, in which its rows are interleaved: the
 * block's head, then each 32-bit word, then its tail, every piece for all the rows in turn.
 *
 * A quantized matrix has every tile's first strip and then every second one, because a core reads
 * two streams of memory faster than one. The strips of float types alternate. */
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

cria_packing cria_packing_of(const cria_kernels *k, const cria_type_info *type, size_t tile_size,
                             int tiles)
{
    const cria_product *product = &k->product[type->type];
    const size_t strips = (size_t)(k->tile / k->lanes), piece = (size_t)type->bytes * k->lanes;
    const size_t size = tile_size * tiles;
    if (!product->quantize)
        return (cria_packing){k->tile, k->lanes, 0, tile_size, piece, strips * piece, size};
    return (cria_packing){k->tile,       k->lanes, product->head, tile_size / strips,
                          size / strips, piece,    size};
}

cria_tile cria_tile_at(const cria_kernels *k, const cria_type_info *type, const uint8_t *matrix,
                       size_t tile_size, int tiles, int tile)
{
    const cria_packing packing = cria_packing_of(k, type, tile_size, tiles);
    return (cria_tile){(uint8_t *)matrix + tile * packing.tile_step, packing.gap, packing.step};
}

void cria_pack_tile(const cria_kernels *k, const cria_type_info *type, cria_tile tile,
                    const uint8_t *from, int rows, size_t row_size)
{
    const size_t lanes = (size_t)k->lanes, bytes = (size_t)type->bytes;
    const size_t head = (size_t)k->product[type->type].head, words = (bytes - head) / 4,
                 tail = head + words * 4;
    for (int first = 0; first < k->tile; first += k->lanes, tile.data += tile.gap) {
        const int count = CRIA_MIN(k->lanes, rows - first);
        uint8_t *to = tile.data;
        for (size_t at = 0; at < row_size; at += bytes, to += tile.step) {
            if (count < k->lanes) memset(to, 0, bytes * lanes);
            if (count <= 0) continue;
            const uint8_t *block = from + first * row_size + at;
            interleave_end(to, block, head, count, row_size);
            if (words) interleave_words(k, to + head * lanes, block + head, words, count, row_size);
            interleave_end(to + tail * lanes, block + tail, bytes - tail, count, row_size);
        }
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

const uint8_t *cria_weights_matrix(const cria_weights *weights, int index)
{
    return weights->resident ? cria_resident_tiles(weights->resident, index)
                             : weights->packed + weights->pitch * index;
}

static cria_tile packed_tile(const cria_kernels *k, const cria_weights *weights, int index,
                             int tile)
{
    return cria_tile_at(k, weights->matrix->tensor->type, cria_weights_matrix(weights, index),
                        weights->tile_size, weights->tiles, tile);
}

static void note_failure(const cria_cpu *cpu, const cria_error *why)
{
    if (!atomic_exchange(cpu->read_failed, true)) cria_error_set(cpu->err, "%s", why->message);
}

bool cria_cpu_read(const cria_cpu *cpu, const cria_tensor *tensor, uint64_t offset, void *out,
                   size_t size)
{
    cria_error why;
    if (cria_file_read(tensor->file, offset, out, size, &why) == CRIA_OK) return true;
    note_failure(cpu, &why);
    return false;
}

void cria_weights_fetch(const cria_cpu *cpu, const cria_weights *weights, int index, int tile,
                        cria_tile to, uint8_t *room)
{
    const cria_tensor *tensor = weights->matrix->tensor;
    const cria_extent rows = cria_weights_extent(&cpu->k, weights, index, tile, 1);
    cria_error why;
    const bool read = cria_matrix_read(weights->matrix, index, tile * cpu->k.tile, rows.rows, room,
                                       &why) == CRIA_OK;
    if (!read) note_failure(cpu, &why);
    cria_pack_tile(&cpu->k, tensor->type, to, room, read ? rows.rows : 0, rows.row_size);
}

cria_tile cria_weights_tile(const cria_cpu *cpu, const cria_weights *weights, int index, int tile,
                            uint8_t *room)
{
    if (weights->resident || weights->packed) return packed_tile(&cpu->k, weights, index, tile);
    const size_t size = weights->tile_size;
    const cria_tile alone = cria_tile_at(&cpu->k, weights->matrix->tensor->type, room, size, 1, 0);
    cria_weights_fetch(cpu, weights, index, tile, alone, room + size);
    return alone;
}

void cria_weights_row(const cria_kernels *k, const cria_weights *weights, int row, uint8_t *out)
{
    const size_t lanes = (size_t)k->lanes, lane = (size_t)(row % k->lanes);
    const size_t bytes = (size_t)weights->matrix->tensor->type->bytes,
                 head = (size_t)weights->product->head;
    const cria_tile tile = packed_tile(k, weights, 0, row / k->tile);
    const uint8_t *block = tile.data + (size_t)(row % k->tile / k->lanes) * tile.gap;
    for (const uint8_t *end = out + weights->tile_size / k->tile; out < end; block += tile.step)
        for (size_t at = 0, size; at < bytes; at += size, out += size) {
            size = at < head ? head : CRIA_MIN(4, bytes - at);
            if (size == 4) memcpy(out, block + at * lanes + lane * 4, 4);
            else memcpy(out, block + at * lanes + lane * size, size);
        }
}
