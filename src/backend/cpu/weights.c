/* Packing is a transposition, so packed weights take the same bytes as the file's. A tile is a run
 * of blocks, each being one or two strips. A strip holds that block of `lanes` rows, interleaved:
 * the block's head, then each 32-bit word, then its tail, every piece for all the rows in turn. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/cpu.h"

enum { TILES_PER_TASK = 16 };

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

/* Where a tile's rows lie in the file. */
typedef struct extent {
    uint64_t offset;
    size_t row_size;
    int rows;
} extent;

static extent extent_of(const cria_kernels *k, const cria_weights *weights, int index, int tile)
{
    const cria_matrix *matrix = weights->matrix;
    const size_t row_size = weights->tile_size / (size_t)k->tile;
    const int64_t row = matrix->first_row + index * matrix->step + (int64_t)tile * k->tile;
    return (extent){matrix->tensor->offset + (uint64_t)row * row_size, row_size,
                    CRIA_MIN(k->tile, matrix->rows - tile * k->tile)};
}

const uint8_t *cria_weights_tile(const cria_kernels *k, const cria_weights *weights, int index,
                                 int tile, uint8_t *room)
{
    if (weights->packed)
        return weights->packed + ((size_t)index * weights->tiles + tile) * weights->tile_size;
    const cria_tensor *tensor = weights->matrix->tensor;
    const extent rows = extent_of(k, weights, index, tile);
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

typedef struct loading {
    const cria_cpu *cpu;
    const cria_weights *weights;
    size_t tiles; /* Of the whole stack. */
    atomic_bool failed;
    cria_error *err;
} loading;

/* Reads rather than maps the file, so that only the packed copy becomes ours. */
static void load_task(void *context, int task, int thread)
{
    loading *job = context;
    const cria_weights *weights = job->weights;
    const cria_tensor *tensor = weights->matrix->tensor;
    uint8_t *room = cria_local_scratch(job->cpu, thread).base;
    const size_t first = (size_t)task * TILES_PER_TASK,
                 end = CRIA_MIN(first + TILES_PER_TASK, job->tiles);
    for (size_t i = first; i < end; i++) {
        const extent rows =
            extent_of(&job->cpu->k, weights, (int)(i / weights->tiles), (int)(i % weights->tiles));
        cria_error why;
        if (cria_file_read(tensor->file, rows.offset, room, rows.row_size * rows.rows, &why) !=
            CRIA_OK) {
            if (!atomic_exchange(&job->failed, true)) cria_error_set(job->err, "%s", why.message);
            return;
        }
        cria_pack_tile(&job->cpu->k, tensor->type, weights->packed + i * weights->tile_size, room,
                       rows.rows, rows.row_size);
    }
}

/* For a tied output, the embedding table that holds the same rows. */
static const cria_weights *table_of(const cria_cpu *cpu, const cria_weights *weights)
{
    const cria_matrix *matrix = weights->matrix;
    for (const cria_step *step = cpu->steps; step->weights + CRIA_OP_OUTPUTS <= weights; step++)
        if (step->table.tensor == matrix->tensor && step->table.rows == matrix->rows &&
            step->table.columns == matrix->columns)
            return step->weights;
    return NULL;
}

static size_t packed_size(const cria_cpu *cpu, const cria_weights *weights)
{
    if (!weights->matrix || table_of(cpu, weights)) return 0;
    return CRIA_ROUND_UP(weights->tile_size * weights->tiles * weights->matrix->count, 64);
}

cria_status cria_weights_load(cria_cpu *cpu, cria_error *err)
{
    cria_step *const end = cpu->steps + cpu->plan->n_ops;
    size_t total = 0;
    for (const cria_step *step = cpu->steps; step < end; step++)
        for (const cria_weights *w = step->weights; w < step->weights + CRIA_OP_OUTPUTS; w++) {
            if (w->matrix && !w->product->multiply)
                return cria_fail(
                    err, CRIA_BAD_MODEL,
                    "%s is a matrix of %s, which cannot be multiplied; convert the model again",
                    w->matrix->tensor->name, w->matrix->tensor->type->name);
            total += packed_size(cpu, w);
        }
    cpu->backend.weight_size = total;
    if (cpu->options.in_place || cpu->k.tile == 1) return CRIA_OK;

    cpu->packed_size = total;
    uint8_t *next = cpu->packed = cria_pages_alloc(total, true);
    if (!next)
        return cria_fail(err, CRIA_NO_MEMORY,
                         "no memory for %zu MiB of weights; --no-repack leaves them in the file",
                         total >> 20);
    cria_cpu_interleave(next, total);
    for (cria_step *step = cpu->steps; step < end; step++)
        for (cria_weights *w = step->weights; w < step->weights + CRIA_OP_OUTPUTS; w++) {
            if (!w->matrix) continue;
            const cria_weights *table = table_of(cpu, w);
            if (table) {
                w->packed = table->packed;
                continue;
            }
            loading job = {
                .cpu = cpu, .weights = w, .tiles = (size_t)w->tiles * w->matrix->count, .err = err};
            w->packed = next;
            next += packed_size(cpu, w);
            cria_pool_run(cpu->pool, (int)CRIA_CEIL_DIV(job.tiles, TILES_PER_TASK), load_task,
                          &job);
            if (job.failed) return CRIA_IO;
        }
    return CRIA_OK;
}
