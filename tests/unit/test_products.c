/* Every level's product equals the scalar one bit for bit, for every weight type, and the scalar
 * one is the product of the decoded weights. */
#include <math.h>
#include <string.h>

#include "backend/cpu/weights.h"
#include "base/memory.h"
#include "support/check.h"

enum { ROWS = CRIA_MAX_TILE, TOKENS = 19, COLUMNS = 768, CHUNKS = COLUMNS / CRIA_CHUNK };

static uint8_t weights[ROWS * COLUMNS * 4];
static float x[TOKENS][COLUMNS];

static bool is_tame(const cria_type_info *type, const uint8_t *block)
{
    float values[CRIA_SUPER_BLOCK];
    cria_decode(type, block, values, (size_t)type->block);
    for (int i = 0; i < type->block; i++)
        if (!(fabsf(values[i]) < 1e9f)) return false;
    return true;
}

/* Odd rows are mostly one byte, which with the first two tokens drives every sum to its bound. */
static void fill_weights(const cria_type_info *type, int columns, uint64_t *seed)
{
    static const uint8_t extremes[] = {0x00, 0xff, 0x80, 0x7f, 0x88, 0x77, 0xaa, 0x55};
    uint8_t *block = weights;
    for (int r = 0; r < ROWS; r++)
        for (int b = 0; b < columns / type->block; b++, block += type->bytes) {
            unsigned attempts = 0;
            do {
                for (int i = 0; i < type->bytes; i++) {
                    const bool extreme = r % 2 && check_random(seed) % 256 > attempts + (r & 16);
                    block[i] = extreme ? extremes[r / 2 % 8] : (uint8_t)check_random(seed);
                }
                attempts++;
            } while (!is_tame(type, block));
        }
    for (int i = 0; i < columns; i++) {
        x[0][i] = 3;
        x[1][i] = -0.5f;
        for (int t = 2; t < TOKENS; t++) x[t][i] = t == 5 ? 0 : check_uniform(seed, -2, 2);
        x[6][i] *= 0x1p-100f; /* So that products of scales are denormal. */
    }
}

static void multiply(const char *level, const cria_type_info *type, int columns, int tokens,
                     float y[TOKENS][ROWS])
{
    static cria_chunk chunks[CHUNKS][TOKENS];
    static _Alignas(64) uint8_t tile[sizeof weights];
    static _Alignas(64) float partial[TOKENS * CRIA_MAX_TILE];
    cria_kernels k;
    assert_int_equal(cria_kernels_init(&k, level, NULL), CRIA_OK);
    const cria_product *product = &k.product[type->type];
    if (!product->multiply) fail_msg("%s has no %s kernel", level, type->name);

    const void *inputs[TOKENS];
    float *outputs[TOKENS];
    for (int t = 0; t < tokens; t++) {
        inputs[t] = product->quantize ? (void *)&chunks[0][t] : x[t];
        outputs[t] = y[t];
        for (int at = 0; product->quantize && at < columns; at += CRIA_CHUNK)
            product->quantize(&chunks[at / CRIA_CHUNK][t], x[t] + at,
                              CRIA_MIN(CRIA_CHUNK, columns - at), product->bias);
    }
    const size_t row_size = cria_type_size(type, (size_t)columns);
    for (int row = 0; row < ROWS; row += k.tile) {
        const cria_tile packed = cria_tile_at(&k, type, tile, row_size * k.tile, 1, 0);
        cria_pack_tile(&k, type, packed, weights + row * row_size, k.tile, row_size);
        product->multiply(&(cria_tile_job){type, tile, columns, tokens, inputs, TOKENS, outputs,
                                           (size_t)row, partial, packed.gap});
    }
}

/* Offsets may cancel the rest of a weight, but not its rounding error. */
static double size_of_offsets(const cria_type_info *type, const uint8_t *block, int columns)
{
    double size = 0;
    for (int at = 0; type->has_offset && at < columns; at += type->block, block += type->bytes) {
        cria_unpacked w;
        type->unpack(block, &w);
        for (int g = 0; g < type->block / type->group; g++)
            size +=
                fabsf(type->form == CRIA_FORM_SUPER ? w.offset[0] * w.sub_offset[g] : w.offset[g]);
    }
    return size * type->group;
}

static void compare_with_decoded(const cria_type_info *type, int columns, float y[TOKENS][ROWS])
{
    for (int r = 0; r < ROWS; r++) {
        float row[COLUMNS];
        const uint8_t *blocks = weights + r * cria_type_size(type, (size_t)columns);
        cria_decode(type, blocks, row, (size_t)columns);
        const double slack = size_of_offsets(type, blocks, columns) * 1e-6 + 1e-30;
        for (int t = 0; t < TOKENS; t++) {
            double sum = 0, size = 0;
            for (int i = 0; i < columns; i++) {
                sum += (double)row[i] * x[t][i];
                size += fabsf(row[i]);
            }
            /* Quantizing moves an activation by at most 2/254, and those of the first two not at
             * all. */
            if (fabs(y[t][r] - sum) > size * (t < 2 ? 2e-4 : 0.008) + slack)
                fail_msg("%s row %d token %d: got %g, want %g", type->name, r, t, y[t][r], sum);
        }
    }
}

static void check_type(const cria_type_info *type, int columns)
{
    static float want[TOKENS][ROWS], got[TOKENS][ROWS];
    uint64_t seed = type->type * 1000u + (unsigned)columns;
    fill_weights(type, columns, &seed);
    multiply("scalar", type, columns, TOKENS, want);
    compare_with_decoded(type, columns, want);
    for (int level = 1; cria_kernels_level(level); level++)
        for (int tokens = 1; tokens <= TOKENS; tokens++) {
            memset(got, 0xff, sizeof got);
            multiply(cria_kernels_level(level), type, columns, tokens, got);
            if (memcmp((void *)got, (void *)want, tokens * sizeof *got) != 0)
                fail_msg("%s differs on %s, %d columns, %d tokens", cria_kernels_level(level),
                         type->name, columns, tokens);
        }
}

static void products_are_exact(void **state)
{
    const cria_type_info *type = *state;
    check_type(type, COLUMNS);
    check_type(type, CRIA_ROUND_UP(157, type->block));
    check_type(type, CRIA_ROUND_UP(288, type->block));
}

int main(void)
{
    struct CMUnitTest tests[CRIA_TYPE_LIMIT];
    size_t count = 0;
    for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++) {
        const cria_type_info *type = cria_type_find(id);
        if (type && id != CRIA_I32)
            tests[count++] =
                (struct CMUnitTest){type->name, products_are_exact, NULL, NULL, (void *)type};
    }
    return _cmocka_run_group_tests("products", tests, count, NULL, NULL);
}
