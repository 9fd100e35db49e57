#include "backend/openvino/layout.h"

#include <stdlib.h>

#include "base/cpu.h"
#include "base/half.h"
#include "base/pool.h"

enum { ALIGNMENT = 64, BAND = 1 << 18 }; /* Bytes, and about the weights that a thread takes. */

/* The types whose codes fit in four bits. */
static const ir_type narrow[CRIA_TYPE_LIMIT] = {
    [CRIA_Q1_0] = IR_I4,         [CRIA_Q2_0] = IR_I4,         [CRIA_Q4_0] = IR_I4,
    [CRIA_Q4_1] = IR_I4,         [CRIA_Q2_K] = IR_I4,         [CRIA_Q3_K] = IR_I4,
    [CRIA_Q4_K] = IR_I4,         [CRIA_TQ1_0] = IR_I4,        [CRIA_TQ2_0] = IR_I4,
    [CRIA_Q2_0_ROCMFPX] = IR_I4, [CRIA_Q3_0_ROCMFPX] = IR_I4, [CRIA_Q4_0_ROCMI4] = IR_I4,
    [CRIA_MXFP4] = IR_F4,        [CRIA_NVFP4] = IR_F4,
};

/* The codes of a type with offsets count from 0. */
static const int8_t centres[CRIA_TYPE_LIMIT] = {
    [CRIA_Q2_K] = 2, [CRIA_Q4_1] = 8, [CRIA_Q4_K] = 8, [CRIA_Q5_1] = 16, [CRIA_Q5_K] = 16};

ov_layout cria_ov_layout(const cria_ov_target *target, const cria_matrix *matrix, int index)
{
    const cria_type_info *type = matrix->tensor->type;
    const ir_type floats = cria_ov_computes_in_f16(target) ? IR_F16 : IR_F32;
    ov_layout l = {floats, floats, matrix->rows, matrix->columns};
    if (type->unpack) {
        l.codes = narrow[type->type] ? narrow[type->type] : IR_I8;
        l.group = type->group;
        l.centre = (int)centres[type->type];
        l.has_offsets = type->has_offset;
    }
    const int64_t rows = (int64_t)l.rows * (index == OV_WHOLE_STACK ? matrix->count : 1);
    const size_t scales = cria_ir_size(l.scales, IR_LIST(rows, l.group ? l.columns / l.group : 0));
    l.scales_at = CRIA_ROUND_UP(cria_ir_size(l.codes, IR_LIST(rows, l.columns)), ALIGNMENT);
    l.offsets_at = l.scales_at + CRIA_ROUND_UP(scales, ALIGNMENT);
    l.size = l.offsets_at + (l.has_offsets ? scales : 0);
    return l;
}

size_t cria_ov_matrix_size(const cria_ov_target *target, const cria_matrix *matrix)
{
    return cria_ov_layout(target, matrix, 0).size;
}

static void put_float(ir_type type, void *out, size_t at, float value)
{
    if (type == IR_F32) ((float *)out)[at] = value;
    else ((uint16_t *)out)[at] = cria_to_f16(value);
}

static uint8_t nibble(const ov_layout *l, int code)
{
    static const uint8_t fp4[] = {0, 1, 2, 3, 4, [6] = 5, [8] = 6, [12] = 7};
    return (uint8_t)(l->codes == IR_F4 ? fp4[abs(code)] | (code < 0) << 3
                                       : (code - l->centre) & 15);
}

/* `at` is the number of the block's first weight. */
static void put_block(const ov_layout *l, const cria_type_info *type, const uint8_t *block,
                      uint8_t *out, size_t at)
{
    cria_unpacked in;
    type->unpack(block, &in);
    const bool super = type->form == CRIA_FORM_SUPER;
    for (int g = 0; g < type->block / l->group; g++) {
        const float scale = super ? in.scale[0] * (float)in.sub_scale[g] : in.scale[g];
        put_float(l->scales, out + l->scales_at, at / l->group + g,
                  l->codes == IR_F4 ? 2 * scale : scale);
        if (!l->has_offsets) continue;
        const float offset = super ? in.offset[0] * (float)in.sub_offset[g] : in.offset[g];
        put_float(l->scales, out + l->offsets_at, at / l->group + g,
                  offset + scale * (float)l->centre);
    }
    if (l->codes == IR_I8)
        for (int i = 0; i < type->block; i++) out[at + i] = (uint8_t)(in.code[i] - l->centre);
    else
        for (int i = 0; i < type->block; i += 2)
            out[(at + i) / 2] = (uint8_t)(nibble(l, in.code[i]) | nibble(l, in.code[i + 1]) << 4);
}

typedef struct worker {
    uint8_t *stored;
    cria_status status;
    cria_error error;
} worker;

typedef struct job {
    const ir_piece *piece;
    ov_layout layout;
    uint8_t *out;
    int band, bands; /* Rows in one, and how many a matrix has. */
    worker *workers;
} job;

static void write_band(void *context, int task, int thread)
{
    const job *j = context;
    const ov_layout *l = &j->layout;
    const cria_type_info *type = j->piece->matrix->tensor->type;
    const int index = task / j->bands, first = task % j->bands * j->band;
    const int rows = CRIA_MIN(j->band, l->rows - first);
    worker *w = &j->workers[thread];
    if (w->status == CRIA_OK)
        w->status = cria_matrix_read(j->piece->matrix, CRIA_MAX(j->piece->index, index), first,
                                     rows, w->stored, &w->error);
    if (w->status != CRIA_OK) return;
    size_t at = ((size_t)index * l->rows + first) * l->columns;
    const uint8_t *block = w->stored;
    for (const size_t end = at + (size_t)rows * l->columns; at < end; at += type->block) {
        float value;
        if (l->group) put_block(l, type, block, j->out, at);
        else cria_decode(type, block, &value, 1), put_float(l->codes, j->out, at, value);
        block += type->bytes;
    }
}

cria_status cria_ov_matrix_write(const cria_ov_target *target, const ir_piece *piece, void *out,
                                 cria_error *err)
{
    const cria_matrix *matrix = piece->matrix;
    job j = {piece, cria_ov_layout(target, matrix, piece->index), out};
    j.band = CRIA_CEIL_DIV(BAND, matrix->columns);
    j.bands = CRIA_CEIL_DIV(matrix->rows, j.band);
    const int tasks = j.bands * (piece->index == OV_WHOLE_STACK ? matrix->count : 1);
    const int threads =
        CRIA_MIN(tasks, target->options.threads ? target->options.threads : cria_cpu_cores());
    const size_t size = cria_type_size(matrix->tensor->type, (size_t)j.band * matrix->columns);
    uint8_t *stored = cria_alloc((size_t)threads, size);
    j.workers = cria_alloc((size_t)threads, sizeof *j.workers);
    cria_pool *pool = NULL;
    cria_status status =
        stored && j.workers ? cria_pool_open(&pool, threads, err) : cria_fail_memory(err);
    for (int i = 0; status == CRIA_OK && i < threads; i++) j.workers[i].stored = stored + i * size;
    if (status == CRIA_OK) cria_pool_run(pool, tasks, write_band, &j);
    for (int i = 0; status == CRIA_OK && i < threads; i++)
        if (j.workers[i].status != CRIA_OK)
            status = cria_fail(err, j.workers[i].status, "%s", j.workers[i].error.message);
    cria_pool_close(pool);
    cria_free(j.workers);
    cria_free(stored);
    return status;
}
