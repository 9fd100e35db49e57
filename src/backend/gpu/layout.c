/* How rows of any type lie in device memory, and the upload of weights.
 *
 * A block's bytes are parted into its body, a run of whole 16-byte quads, and the rest, which is
 * mostly scales. A tile interleaves 16 rows: first their bodies, quad by quad, then their rests,
 * two bytes at a time. Lanes that each take a row then make aligned, adjacent 128-bit loads, and
 * the weights keep their size. Floats count as blocks of 32, the last padded with zeros.
 *
 * A matrix is stored in bands of 1024 rows, each with its own address, so a tensor may be larger
 * than any one allocation. */
#include <string.h>

#include "backend/gpu/backend.h"
#include "quant/codebooks.h"

enum { QUAD = 16, CACHE_LINE = 128, BANDS_AHEAD = 8 };

#define FORMAT(name, id, ...) [CRIA_##name] = {__VA_ARGS__},
const cria_gpu_format cria_gpu_formats[CRIA_TYPE_LIMIT] = {GPU_WEIGHT_TYPES(FORMAT)};

#define SAME_ID(name, id, ...) _Static_assert(CRIA_##name == (id), #name);
GPU_WEIGHT_TYPES(SAME_ID)

static size_t count_blocks(const cria_gpu_format *f, int columns)
{
    return CRIA_CEIL_DIV((size_t)columns, (size_t)GPU_UNIT * f->units);
}

bool cria_gpu_has_type(const cria_type_info *type)
{
    return cria_gpu_formats[type->type].bytes != 0;
}

uint32_t cria_gpu_tile_size(const cria_type_info *type, int columns, int height)
{
    const cria_gpu_format *f = &cria_gpu_formats[type->type];
    const size_t size = count_blocks(f, columns) * f->bytes * (size_t)height;
    return (uint32_t)CRIA_ROUND_UP(size, height == GPU_TILE ? CACHE_LINE : QUAD);
}

/* `rows` holds 16 rows of `blocks` whole blocks. */
static void interleave(uint8_t *tile, const uint8_t *rows, const cria_gpu_format *f, size_t blocks)
{
    const size_t pitch = blocks * f->bytes, body = (size_t)f->quads * QUAD, rest = f->bytes - body;
    for (size_t b = 0; b < blocks; b++)
        for (size_t at = 0; at < body; at += QUAD)
            for (size_t lane = 0; lane < GPU_TILE; lane++, tile += QUAD)
                memcpy(tile, rows + lane * pitch + b * f->bytes + f->start + at, QUAD);
    for (size_t b = 0; b < blocks; b++)
        for (size_t at = 0; at < rest; at += 2)
            for (size_t lane = 0; lane < GPU_TILE; lane++) {
                const uint8_t *from =
                    rows + lane * pitch + b * f->bytes + (at < f->start ? at : at + body);
                *tile++ = from[0];
                if (rest > 1) *tile++ = from[1];
            }
}

/* Tiles on their way from the file to the staging memory. */
typedef struct loading {
    const cria_matrix *matrix;
    size_t row_size, tile_size;
    int index, first, end; /* A matrix of the stack, and some of its rows. */
    uint8_t *tiles;
    struct loader {
        uint8_t *rows; /* Room for a tile. */
        cria_status status;
        cria_error error;
    } loaders[CRIA_GPU_LOADERS];
} loading;

/* Reads from the file, not its mapping, so that the weights are never resident twice. */
static void load_tile(void *context, int tile, int thread)
{
    loading *l = context;
    struct loader *own = &l->loaders[thread];
    const cria_tensor *tensor = l->matrix->tensor;
    const cria_gpu_format *f = &cria_gpu_formats[tensor->type->type];
    const int first = l->first + tile * (int)GPU_TILE;
    const size_t blocks = count_blocks(f, l->matrix->columns), pitch = blocks * f->bytes;
    const size_t count = (size_t)CRIA_MIN(l->end - first, (int)GPU_TILE), size = l->row_size;
    if (own->status != CRIA_OK) return;
    own->status = cria_matrix_read(l->matrix, l->index, first, (int)count, own->rows, &own->error);
    for (size_t i = count; pitch > size && i-- > 0;) {
        memmove(own->rows + i * pitch, own->rows + i * size, size);
        memset(own->rows + i * pitch + size, 0, pitch - size);
    }
    memset(own->rows + count * pitch, 0, (GPU_TILE - count) * pitch);
    interleave(l->tiles + (size_t)tile * l->tile_size, own->rows, f, blocks);
}

/* Tiles go up in groups of a few MiB, and one may be copied while the next is read. */
static cria_address upload_band(cria_gpu_backend *g, loading *l, int first, size_t count)
{
    const size_t tiles = CRIA_CEIL_DIV(count, GPU_TILE);
    const size_t most = CRIA_MAX(CRIA_STAGING_SIZE / 8 / l->tile_size, 1);
    const cria_address band = cria_gpu_take(&g->gpu, tiles * l->tile_size);
    for (size_t done = 0; done < tiles; done += most) {
        const size_t group = CRIA_MIN(most, tiles - done);
        const cria_staged staged = cria_gpu_stage(&g->gpu, group * l->tile_size);
        if (!staged.data) break;
        l->tiles = staged.data;
        l->first = first + (int)(done * GPU_TILE);
        l->end = first + (int)count;
        cria_pool_run(g->loaders, (int)group, load_tile, l);
        for (const struct loader *own = l->loaders; own < l->loaders + CRIA_GPU_LOADERS; own++)
            if (own->status != CRIA_OK)
                cria_gpu_fail(&g->gpu, own->status, "%s", own->error.message);
        cria_gpu_copy(&g->gpu, band + done * l->tile_size, staged.address, group * l->tile_size);
    }
    return band;
}

/* The tensor's row at which a band starts, and how many it has. */
static int64_t locate_band(const cria_matrix *m, size_t band, size_t *count)
{
    const size_t each = CRIA_CEIL_DIV((size_t)m->rows, GPU_BAND), row = band % each * GPU_BAND;
    *count = CRIA_MIN((size_t)m->rows - row, GPU_BAND);
    return m->first_row + (int64_t)(band / each) * m->step + (int64_t)row;
}

static cria_address upload_bands(cria_gpu_backend *g, const cria_matrix *m, size_t tile_size)
{
    const size_t each = CRIA_CEIL_DIV((size_t)m->rows, GPU_BAND), count = each * (size_t)m->count;
    loading l = {m, cria_type_size(m->tensor->type, (size_t)m->columns), tile_size};
    cria_address *bands = cria_alloc(count, sizeof *bands), list = 0;
    uint8_t *rows = cria_alloc(g->loaders ? CRIA_GPU_LOADERS : 0, tile_size);
    if (cria_gpu_allocated(&g->gpu, bands && rows) && bands) {
        for (size_t i = 0; g->loaders && i < CRIA_GPU_LOADERS; i++)
            l.loaders[i].rows = rows + i * tile_size;
        /* The threads' reads are small and out of order, so the disk is told what comes next. */
        for (size_t i = 0, told = 0, height; i < count; i++) {
            for (; told < CRIA_MIN(i + BANDS_AHEAD, count) && cria_gpu_works(&g->gpu); told++) {
                const uint64_t row = (uint64_t)locate_band(m, told, &height);
                cria_file_prefetch(m->tensor->file, m->tensor->offset + row * l.row_size,
                                   height * l.row_size);
            }
            const size_t first = i % each * GPU_BAND;
            l.index = (int)(i / each);
            bands[i] = upload_band(g, &l, (int)first, CRIA_MIN((size_t)m->rows - first, GPU_BAND));
        }
        list = cria_gpu_constant(&g->gpu, bands, count * sizeof *bands);
    }
    cria_free(bands);
    cria_free(rows);
    return list;
}

static cria_address upload_codebook(cria_gpu_backend *g, cria_type type)
{
#define BOOK(name, book) [CRIA_##name] = { book, sizeof(book) }
    static const struct {
        const void *data;
        size_t size;
    } books[CRIA_TYPE_LIMIT] = {
        BOOK(IQ1_S, cria_iq1_codebook),       BOOK(IQ1_M, cria_iq1_codebook),
        BOOK(IQ2_XXS, cria_iq2_xxs_codebook), BOOK(IQ2_XS, cria_iq2_xs_codebook),
        BOOK(IQ2_S, cria_iq2_s_codebook),     BOOK(IQ3_XXS, cria_iq3_xxs_codebook),
        BOOK(IQ3_S, cria_iq3_s_codebook),
    };
    if (!g->codebooks[type])
        g->codebooks[type] = cria_gpu_constant(&g->gpu, books[type].data, books[type].size);
    return g->codebooks[type];
}

static bool same_weights(const cria_matrix *a, const cria_matrix *b)
{
    return a->tensor == b->tensor && a->columns == b->columns && a->rows == b->rows &&
           a->count == b->count && a->first_row == b->first_row && a->run == b->run &&
           (a->count == 1 || a->step == b->step);
}

static gpu_matrix upload(cria_gpu_backend *g, const cria_matrix *m)
{
    const cria_type_info *type = m->tensor->type;
    for (const cria_gpu_weights *w = g->weights; w < g->weights + g->n_weights; w++)
        if (!g->in_ram && same_weights(&w->matrix, m)) return w->record;
    gpu_matrix record = {.codebook = upload_codebook(g, type->type),
                         .rows = (u32)m->rows,
                         .units = CRIA_CEIL_DIV((u32)m->columns, GPU_UNIT),
                         .tile_size = cria_gpu_tile_size(type, m->columns, GPU_TILE),
                         .count = (u32)m->count};
    const uint64_t bands = (uint64_t)CRIA_CEIL_DIV(record.rows, GPU_BAND) * record.count;
    if (g->in_ram) {
        record.bands = cria_gpu_take(&g->gpu, bands * sizeof(cria_address));
        return record;
    }
    record.bands = upload_bands(g, m, record.tile_size);
    if (cria_gpu_allocated(&g->gpu, cria_grow(&g->weights, &g->weight_capacity, g->n_weights + 1,
                                              sizeof *g->weights)))
        g->weights[g->n_weights++] = (cria_gpu_weights){*m, record};
    return record;
}

gpu_matrix cria_gpu_matrix(cria_gpu_backend *g, const cria_matrix *matrix)
{
    gpu_matrix record = upload(g, matrix);
    record.scale = cria_gpu_floats(g, matrix->scale, (size_t)matrix->count);
    record.bias = cria_gpu_floats(g, matrix->bias, (size_t)matrix->count * (size_t)matrix->rows);
    return record;
}
