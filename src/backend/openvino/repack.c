/* Takes a matrix from the model's file to its layout, a band of rows at a time. */
#include <math.h>
#include <stdlib.h>

#include "backend/openvino/layout.h"
#include "backend/openvino/requantize.h"
#include "base/half.h"
#include "base/pool.h"
#include "quant/quantizer.h"

enum { BAND = 1 << 18 }; /* About the weights that a thread takes at once. */

typedef struct worker {
    uint8_t *stored; /* A band, as in the file. The rest is for one row. */
    int8_t *codes;
    float *values, *scales, *offsets;
    cria_status status;
    cria_error error;
} worker;

typedef struct job {
    const ir_piece *piece;
    const cria_type_info *type;
    ov_layout layout;
    float scale; /* The matrix's own. Applied only after the product, it could come too late. */
    int band;    /* Rows. */
    uint8_t *out;
    worker *workers;
} job;

static bool fit_f16(const job *j, worker *w, const float *x, int count)
{
    bool fit = true;
    for (int i = 0; i < count; i++) fit &= fabsf(x[i]) <= CRIA_LARGEST_WEIGHT;
    if (!fit)
        w->status = cria_fail(&w->error, CRIA_BAD_MODEL,
                              "%s has weights that a 16-bit float cannot hold; use -dev none",
                              j->piece->matrix->tensor->name);
    return fit;
}

static void unpack_row(const job *j, worker *w, const uint8_t *block)
{
    const cria_type_info *type = j->type;
    const float unit = j->layout.codes == IR_F4 ? 2 * j->scale : j->scale; /* f4 comes doubled. */
    for (int first = 0; first < j->layout.columns; first += type->block, block += type->bytes) {
        cria_unpacked in;
        type->unpack(block, &in);
        memcpy(w->codes + first, in.code, (size_t)type->block);
        for (int g = 0, at = first / type->group; g < type->block / type->group; g++, at++) {
            const float scale = cria_group_scale(type, &in, g);
            w->scales[at] = scale * unit;
            if (!type->has_offset) continue;
            const float offset = cria_group_offset(type, &in, g);
            /* It will meet the mean of the group, not the sum. */
            w->offsets[at] = (offset + scale * (float)j->layout.centre) * unit * (float)type->group;
        }
    }
}

static void decode_row(const job *j, worker *w, const uint8_t *stored)
{
    cria_decode(j->type, stored, w->values, (size_t)j->layout.columns);
    for (int i = 0; j->scale != 1 && i < j->layout.columns; i++) w->values[i] *= j->scale;
}

static void round_row(const job *j, worker *w, const uint8_t *stored)
{
    const ov_layout *l = &j->layout;
    decode_row(j, w, stored);
    if (!fit_f16(j, w, w->values, l->columns)) return;
    for (int first = 0; first < l->columns; first += l->span) {
        const float scale = cria_ov_requantize(w->values + first, l->span,
                                               l->codes == IR_I4 ? 4 : 8, w->codes + first);
        for (int at = first; at < first + l->span; at += l->group) w->scales[at / l->group] = scale;
    }
}

static void put_floats(const job *j, worker *w, const float *x, int count, uint8_t *out)
{
    if (j->layout.scales == IR_F32) memcpy(out, x, (size_t)count * sizeof *x);
    else if (fit_f16(j, w, x, count))
        for (int i = 0; i < count; i++) ((uint16_t *)out)[i] = cria_to_f16(x[i]);
}

static uint8_t f4_bits(int doubled)
{
    static const uint8_t magnitudes[] = {0, 1, 2, 3, 4, [6] = 5, [8] = 6, [12] = 7};
    return (uint8_t)(magnitudes[abs(doubled)] | (doubled < 0) << 3);
}

static void put_codes(const ov_layout *l, const int8_t *restrict codes, int count,
                      uint8_t *restrict out)
{
    enum { STEP = 16 }; /* Divides every group; a constant, so that the loops are vectorized. */
    const int centre = l->centre;
    for (; count > 0; count -= STEP, codes += STEP, out += l->codes == IR_I8 ? STEP : STEP / 2)
        if (l->codes == IR_I8)
            for (int i = 0; i < STEP; i++) out[i] = (uint8_t)(codes[i] - centre);
        else if (l->codes == IR_I4)
            for (int i = 0; i < STEP / 2; i++)
                out[i] =
                    (uint8_t)(((codes[2 * i] - centre) & 15) | (codes[2 * i + 1] - centre) * 16);
        else
            for (int i = 0; i < STEP / 2; i++)
                out[i] = (uint8_t)(f4_bits(codes[2 * i]) | f4_bits(codes[2 * i + 1]) << 4);
}

static void repack_floats(const job *j, worker *w, const uint8_t *stored, int64_t row)
{
    const ov_layout *l = &j->layout;
    if (!l->verbatim) decode_row(j, w, stored);
    for (int first = 0; first < l->columns; first += l->strip) {
        const int width = ov_strip_width(l, first);
        uint8_t *out = j->out + ov_codes_size(l, ov_weights_before(l, first, row));
        if (l->verbatim) memcpy(out, stored + ov_codes_size(l, first), ov_codes_size(l, width));
        else put_floats(j, w, w->values + first, width, out);
    }
}

static void repack_codes(const job *j, worker *w, const uint8_t *stored, int64_t row)
{
    const ov_layout *l = &j->layout;
    if (l->span) round_row(j, w, stored);
    else unpack_row(j, w, stored);
    for (int first = 0; first < l->columns; first += l->strip) {
        const int width = ov_strip_width(l, first);
        const int64_t before = ov_weights_before(l, first, row);
        put_codes(l, w->codes + first, width, j->out + ov_codes_size(l, before));
        put_floats(j, w, w->scales + first / l->group, width / l->group,
                   j->out + l->scales_at + ov_scales_size(l, before));
    }
    if (l->has_offsets)
        put_floats(j, w, w->offsets, l->columns / l->group,
                   j->out + l->offsets_at + ov_scales_size(l, row * l->columns));
}

static void repack_band(void *context, int band, int thread)
{
    const job *j = context;
    const ov_layout *l = &j->layout;
    worker *w = &j->workers[thread];
    const int first = band * j->band, rows = CRIA_MIN(j->band, j->piece->matrix->rows - first);
    if (w->status == CRIA_OK)
        w->status =
            cria_matrix_read(j->piece->matrix, j->piece->index, first, rows, w->stored, &w->error);
    for (int i = 0; w->status == CRIA_OK && i < rows; i++) {
        const uint8_t *stored = w->stored + cria_type_size(j->type, (size_t)i * l->columns);
        if (l->group) repack_codes(j, w, stored, first + i);
        else repack_floats(j, w, stored, first + i);
    }
}

static bool equip(job *j, int threads, cria_arena *arena)
{
    const size_t columns = (size_t)j->layout.columns;
    j->workers = cria_arena_alloc(arena, (size_t)threads, sizeof *j->workers);
    for (int i = 0; j->workers && i < threads; i++) {
        worker *w = &j->workers[i];
        w->stored = cria_arena_alloc(arena, (size_t)j->band, cria_type_size(j->type, columns));
        w->codes = cria_arena_alloc(arena, columns, sizeof *w->codes);
        w->values = cria_arena_alloc(arena, 3 * columns, sizeof *w->values);
        if (!w->stored || !w->codes || !w->values) return false;
        w->scales = w->values + columns;
        w->offsets = w->scales + columns;
    }
    return j->workers != NULL;
}

cria_status cria_ov_matrix_write(const cria_ov_target *target, const ir_piece *piece, void *out,
                                 cria_error *err)
{
    const cria_matrix *matrix = piece->matrix;
    job j = {piece,
             matrix->tensor->type,
             cria_ov_layout(target, matrix, piece->layer),
             .scale = matrix->scale ? matrix->scale[piece->index] : 1,
             .band = CRIA_MIN(CRIA_CEIL_DIV(BAND, matrix->columns), matrix->rows),
             .out = out};
    const int bands = CRIA_CEIL_DIV(matrix->rows, j.band);
    const int threads = CRIA_MIN(bands, target->options.threads);
    cria_arena arena = {0};
    cria_pool *pool = NULL;
    cria_status status =
        equip(&j, threads, &arena) ? cria_pool_open(&pool, threads, err) : cria_fail_memory(err);
    if (status == CRIA_OK) cria_pool_run(pool, bands, repack_band, &j);
    for (int i = 0; status == CRIA_OK && i < threads; i++)
        if (j.workers[i].status != CRIA_OK)
            status = cria_fail(err, j.workers[i].status, "%s", j.workers[i].error.message);
    cria_pool_close(pool);
    cria_arena_free(&arena);
    return status;
}
