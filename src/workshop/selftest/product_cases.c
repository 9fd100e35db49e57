/* The cases that multiply matrices. */
#include <string.h>

#include "workshop/selftest/cases.h"

/* Enough for several units in a run, and a last run that is short. */
static int awkward_columns(const cria_type_info *type)
{
    return type->block == 1 ? 555
                            : CRIA_ROUND_UP(17 * 32, type->block) + (type->block > 32 ? 512 : 0);
}

/* The sum of a block's integers. It is 0 if its float scales are not those of `like`. */
static int sum_block(const cria_type_info *type, const uint8_t *block, const cria_unpacked *like)
{
    cria_unpacked x = {0};
    type->unpack(block, &x);
    int sum = 0;
    for (int i = 0; i < type->block; i++) {
        const int group = i / type->group;
        if (x.scale[group] != like->scale[group] || x.offset[group] != like->offset[group])
            return 0;
        sum += x.code[i] * (type->form == CRIA_FORM_SUPER ? x.sub_scale[group] : 1);
    }
    return sum;
}

/* Takes that sum as far towards `sign` as changing one byte at a time will. */
static void push_block(const cria_type_info *type, uint8_t *block, int sign)
{
    static const uint8_t patterns[] = {0x00, 0xff, 0x80, 0x7f, 0x88, 0x77};
    cria_unpacked like = {0};
    type->unpack(block, &like);
    int best = CRIA_MAX(sign * sum_block(type, block, &like), 0);
    for (int i = 0; i < 2 * type->bytes; i++)
        for (size_t n = 0; n < CRIA_COUNT(patterns); n++) {
            uint8_t *byte = &block[i % type->bytes];
            const uint8_t before = *byte;
            *byte = patterns[n];
            const int sum = sign * sum_block(type, block, &like);
            if (sum > best) best = sum;
            else *byte = before;
        }
}

/* Extreme codes, of either sign, meet inputs that all become 127. */
static void check_largest_sums(cria_trial *t)
{
    const cria_matrix matrix = cria_trial_matrix(t, t->type->type, CRIA_SUPER_BLOCK, 2, 1);
    if (!matrix.tensor) return;
    const size_t size = (size_t)t->type->bytes,
                 row_size = cria_type_size(t->type, CRIA_SUPER_BLOCK);
    for (int r = 0; r < matrix.rows; r++) {
        uint8_t *row =
            (uint8_t *)matrix.tensor->file->data + (size_t)(matrix.first_row + r) * row_size;
        push_block(t->type, row, r ? 1 : -1);
        for (size_t at = size; at < row_size; at += size) memcpy(row + at, row, size);
    }
    const cria_map_op level = {.before = 1e-4f, .after = 1, .offset = 1};
    CHECK(cria_linear(t->b, cria_map(t->b, INPUT(CRIA_SUPER_BLOCK), level), matrix));
}

void cria_case_weights(cria_trial *t)
{
    const int columns = awkward_columns(t->type);
    cria_matrix matrix = cria_trial_matrix(t, t->type->type, columns, CRIA_TRIAL_VOCABULARY - 1, 1);
    CHECK(cria_linear(t->b, INPUT(columns), matrix));
    CHECK(cria_embed(t->b, CRIA_VALUE_TOKEN, matrix.tensor, 1.5f));
    if (t->type->unpack) check_largest_sums(t);
    if (t->gentle) return;
    t->faint = true;
    matrix = cria_trial_matrix(t, t->type->type, CRIA_SUPER_BLOCK, 5, 1);
    CHECK(cria_linear(t->b, INPUT(CRIA_SUPER_BLOCK), matrix));
}

/* One type for each way of scaling, through the kernel for many; one matrix has two bands. */
void cria_case_products(cria_trial *t)
{
    static const cria_type types[] = {CRIA_Q8_0, CRIA_Q4_K, CRIA_Q2_K, CRIA_F16};
    cria_matrix matrices[CRIA_COUNT(types)];
    cria_value out[CRIA_COUNT(types)];
    for (size_t i = 0; i < CRIA_COUNT(types); i++)
        matrices[i] = cria_trial_matrix(t, types[i], 1280, i ? 35 : 1030, 1);
    cria_linear_many(t->b, INPUT(1280), matrices, CRIA_COUNT(types), out);
    for (size_t i = 0; i < CRIA_COUNT(types); i++) CHECK(out[i]);
    CHECK(cria_linear_grouped(t->b, INPUT(3 * 96), cria_trial_matrix(t, CRIA_Q8_0, 96, 21, 3), 3));
    CHECK(
        cria_linear_grouped(t->b, INPUT(2 * 128), cria_trial_matrix(t, CRIA_Q5_0, 128, 21, 2), 2));
    CHECK(cria_linear_grouped(t->b, INPUT(3 * 50), cria_trial_matrix(t, CRIA_F16, 50, 21, 1), 3));
}

void cria_case_plain_products(cria_trial *t)
{
    CHECK(cria_linear(t->b, INPUT(544), cria_trial_matrix(t, CRIA_Q8_0, 544, 35, 1)));
}

/* More of an input than a group of a GPU keeps at once. */
void cria_case_long_rows(cria_trial *t)
{
    static const cria_type types[] = {CRIA_Q4_K, CRIA_Q5_1, CRIA_MXFP4, CRIA_F32};
    const cria_value x = INPUT(33 * 256);
    for (size_t i = 0; i < CRIA_COUNT(types); i++)
        CHECK(cria_linear(t->b, x, cria_trial_matrix(t, types[i], 33 * 256, 17, 1)));
}

typedef struct ffn_shape {
    cria_type gate, up, down;
    int width, hidden, outputs;
} ffn_shape;

static cria_ffn_op make_ffn(cria_trial *t, ffn_shape shape, int experts)
{
    cria_ffn_op ffn = {cria_trial_matrix(t, shape.gate, shape.width, shape.hidden, experts),
                       .gating = {CRIA_FN_SWISH, 1.5f, 1, 0.8f, 0.5f}};
    ffn.up = cria_trial_matrix(t, shape.up, shape.width, shape.hidden, experts);
    ffn.down = cria_trial_matrix(t, shape.down, shape.hidden, shape.outputs, experts);
    return ffn;
}

static void check_ffn(cria_trial *t, ffn_shape shape)
{
    CHECK(cria_ffn(t->b, INPUT(shape.width), make_ffn(t, shape, 1)));
}

static void check_experts(cria_trial *t, ffn_shape shape, int chosen, int experts)
{
    const cria_choice choice =
        cria_route(t->b, INPUT(experts), chosen, 0, (cria_route_op){CRIA_ROUTER_SIGMOID});
    CHECK(cria_experts(t->b, INPUT(shape.width), make_ffn(t, shape, experts), choice));
}

/* Large enough for matrix units, with inputs far above f16's range, far below it, and unaligned. */
void cria_case_half_floats(cria_trial *t)
{
    cria_matrix f16 = cria_trial_matrix(t, CRIA_F16, 277, 259, 1);
    f16.bias = NULL;
    CHECK(cria_linear(t->b, cria_trial_input(t, 277, t->gentle ? 1e2f : 1e9f), f16));
    CHECK(cria_linear(t->b, cria_trial_input(t, 277, t->gentle ? 1e-2f : 1e-9f), f16));
    CHECK(cria_linear(t->b, cria_slice(t->b, INPUT(1100), 1, 1095),
                      cria_trial_matrix(t, CRIA_BF16, 1095, 256, 1)));
    check_ffn(t, (ffn_shape){CRIA_F16, CRIA_F16, CRIA_F32, 256, 256, 5});
}

void cria_case_feed_forward(cria_trial *t)
{
    check_ffn(t, (ffn_shape){CRIA_Q8_0, CRIA_Q8_0, CRIA_F16, 160, 75, 37});
    check_ffn(t, (ffn_shape){CRIA_F16, CRIA_Q8_0, CRIA_F16, 64, 75, 37});
}

void cria_case_experts(cria_trial *t)
{
    check_experts(t, (ffn_shape){CRIA_Q8_0, CRIA_Q8_0, CRIA_F16, 160, 75, 37}, 3, 7);
    check_experts(t, (ffn_shape){CRIA_Q4_K, CRIA_IQ3_S, CRIA_Q5_0, 256, 160, 21}, 2, 5);
}

/* Each has about 100 tokens, */
void cria_case_busy_experts(cria_trial *t)
{
    check_experts(t, (ffn_shape){CRIA_Q4_K, CRIA_Q4_K, CRIA_MXFP4, 256, 160, 21}, 2, 3);
    check_experts(t, (ffn_shape){CRIA_BF16, CRIA_BF16, CRIA_F32, 40, 70, 21}, 2, 3);
}

/* and here, none or few. */
void cria_case_idle_experts(cria_trial *t)
{
    check_experts(t, (ffn_shape){CRIA_Q4_0, CRIA_Q4_0, CRIA_Q6_K, 128, 256, 21}, 2, 20);
}

/* They change sides from batch to batch. The CPU packs them for its best instructions, and one
 * matrix has two bands. */
void cria_case_ram_experts(cria_trial *t)
{
    check_experts(t, (ffn_shape){CRIA_Q6_K, CRIA_MXFP4, CRIA_F16, 256, 21, 37}, 3, 9);
    check_experts(t, (ffn_shape){CRIA_Q8_0, CRIA_Q8_0, CRIA_Q4_1, 32, 32, 1030}, 2, 5);
    cria_trial_keep_in_ram(t);
    t->options.isa = NULL;
}
