/* Products of float matrices, for unquantized weights and for attention, and the conversions that
 * feed them. Each output has a lane to itself and is summed in order. */
#include "backend/cpu/vector/vector.h"

enum { TILE = STRIPS * LANES, PREFETCH_BYTES = 4096 };

INLINE vf load_as(cria_type type, const uint8_t *from)
{
    if (type == CRIA_F32) return v_load(from);
    return type == CRIA_F16 ? v_load_f16(from) : (vf)(v_load_u16(from) << 16);
}

/* `type` and `rows` are constants, so that the sums stay in registers. */
INLINE void dots_block(cria_type type, int rows, float *const *y, size_t at, const float *const *a,
                       const uint8_t *b, size_t step, int depth)
{
    const size_t size = type == CRIA_F32 ? 4 : 2;
    vf sums[FLOAT_ROWS][STRIPS];
    UNROLLED (int r = 0; r < rows; r++)
        UNROLLED (int s = 0; s < STRIPS; s++) sums[r][s] = v_set(0);
    for (int k = 0; k < depth; k++, b += step * size) {
        vf line[STRIPS];
        UNROLLED (size_t i = 0; i < TILE * size; i += 64)
            __builtin_prefetch(b + PREFETCH_BYTES + i, 0, 2);
        UNROLLED (int s = 0; s < STRIPS; s++) line[s] = load_as(type, b + size * s * LANES);
        UNROLLED (int r = 0; r < rows; r++)
            UNROLLED (int s = 0; s < STRIPS; s++)
                sums[r][s] = v_fma(v_set(a[r][k]), line[s], sums[r][s]);
    }
    UNROLLED (int r = 0; r < rows; r++)
        UNROLLED (int s = 0; s < STRIPS; s++) v_store(y[r] + at + s * LANES, sums[r][s]);
}

INLINE void dots_rows(cria_type type, int rows, float *const *y, size_t at, const float *const *a,
                      const uint8_t *b, size_t step, int depth)
{
    for (; rows >= FLOAT_ROWS; rows -= FLOAT_ROWS, y += FLOAT_ROWS, a += FLOAT_ROWS)
        dots_block(type, FLOAT_ROWS, y, at, a, b, step, depth);
    UNROLLED (int n = 1; n < FLOAT_ROWS; n++)
        if (rows == n) dots_block(type, n, y, at, a, b, step, depth);
}

static void dots_tile(float *const *y, size_t at, const float *const *a, int rows, cria_floats b,
                      int depth)
{
    if (b.type == CRIA_F32) dots_rows(CRIA_F32, rows, y, at, a, b.data, b.step, depth);
    else if (b.type == CRIA_F16) dots_rows(CRIA_F16, rows, y, at, a, b.data, b.step, depth);
    else dots_rows(CRIA_BF16, rows, y, at, a, b.data, b.step, depth);
}

static void dots(float *const *y, size_t at, const float *const *a, int rows, cria_floats b,
                 int depth)
{
    for (int j = 0; j < CRIA_MAX_TILE; j += TILE) {
        dots_tile(y, at + j, a, rows, b, depth);
        b.data = (const uint8_t *)b.data + (b.type == CRIA_F32 ? 4 : 2) * TILE;
    }
}

static void multiply(const cria_tile_job *job)
{
    const cria_floats weights = {job->tile, job->type->type, TILE};
    dots_tile(job->y, job->at, (const float *const *)job->x, job->tokens, weights, job->columns);
}

static void transpose(float *out, const float *x, size_t stride, int count)
{
    for (int k = 0; k < count; k += LANES)
        for (int first = 0; first < CRIA_MAX_TILE; first += LANES) {
            vf square[LANES];
            UNROLLED (int r = 0; r < LANES; r++) square[r] = v_load(x + (first + r) * stride + k);
            v_transpose(square);
            UNROLLED (int i = 0; i < LANES; i++)
                v_store(out + (k + i) * CRIA_MAX_TILE + first, square[i]);
        }
}

static void interleave(uint8_t *out, const uint8_t *rows, size_t row_size, int words)
{
    if (words < LANES) {
        for (int i = 0; i < words; i++)
            UNROLLED (int r = 0; r < LANES; r++)
                memcpy(out + (i * LANES + r) * 4, rows + r * row_size + i * 4, 4);
        return;
    }
    for (int i = 0; i < words; i += LANES) {
        const int first = i + LANES <= words ? i : words - LANES; /* The last square overlaps. */
        vf square[LANES];
        UNROLLED (int r = 0; r < LANES; r++) square[r] = v_load(rows + r * row_size + first * 4);
        v_transpose(square);
        UNROLLED (int j = 0; j < LANES; j++) v_store(out + (first + j) * sizeof(vf), square[j]);
    }
}

static void decode(const cria_type_info *type, const void *data, float *out, size_t count)
{
    const uint8_t *from = data;
    size_t i = 0;
    if (type->type == CRIA_F16)
        for (; i + LANES <= count; i += LANES, from += 2 * LANES)
            v_store(out + i, v_load_f16(from));
    if (type->type == CRIA_BF16)
        for (; i + LANES <= count; i += LANES, from += 2 * LANES)
            v_store(out + i, load_as(CRIA_BF16, from));
    if (type->type == CRIA_Q8_0)
        for (; i < count; i += 32, from += 34) {
            uint16_t half[LANES];
            for (int j = 0; j < LANES; j++) memcpy(&half[j], from, sizeof *half);
            const vf scale = v_load_f16(half);
            UNROLLED (int j = 0; j < 32; j += LANES)
                v_store(out + i + j, scale * v_float(v_load_i8(from + 2 + j)));
        }
    if (i < count) cria_decode(type, from, out + i, count - i);
}

static void encode(const cria_type_info *type, const float *x, void *out, size_t count)
{
    uint8_t *to = out;
    size_t i = 0;
    if (type->type == CRIA_F16)
        for (; i + LANES <= count; i += LANES, to += 2 * LANES)
            v_store_f16(to, v_max(v_set(-65504), v_min(v_set(65504), v_load(x + i))));
    if (i < count) type->encode(x + i, to, count - i);
}

void LEVEL(cria_fill_floats)(cria_kernels *k)
{
    k->product[CRIA_F32] = k->product[CRIA_F16] = k->product[CRIA_BF16] =
        (cria_product){.multiply = multiply};
    k->dots = dots;
    k->transpose = transpose;
    k->interleave = interleave;
    k->decode = decode;
    k->encode = encode;
}
