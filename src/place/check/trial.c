#include "place/check/trial.h"

#include <math.h>
#include <string.h>

enum { DISTINCT_BLOCKS = 61, LARGEST_BLOCK = 256, FAINT_SHARE = 16 };

static const float LEAST_NORMAL_F16 = 0x1p-14f;

void cria_trial_start(cria_trial *t, uint64_t seed, cria_error *err)
{
    *t = (cria_trial){.b = &t->builder, .random = seed};
    cria_builder_start(t->b, &t->plan, err);
    t->b->layer = 0; /* Outside the layers, matrices are requantized less. */
}

void cria_trial_free(cria_trial *t)
{
    cria_plan_free(&t->plan);
}

uint32_t cria_trial_below(cria_trial *t, uint32_t limit)
{
    t->random = t->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((t->random >> 32) * limit >> 32);
}

static float uniform(cria_trial *t, float low, float high)
{
    return low + (high - low) * (float)cria_trial_below(t, 1 << 24) * 0x1p-24f;
}

float *cria_trial_floats(cria_trial *t, int count, float low, float high)
{
    float *x = cria_builder_alloc(t->b, (size_t)count, sizeof *x);
    for (int i = 0; x && i < count; i++) x[i] = uniform(t, low, high);
    return x;
}

static void draw_block(cria_trial *t, const cria_type_info *type, uint8_t *block)
{
    for (bool moderate = false; !moderate;) {
        float values[CRIA_SUPER_BLOCK], squares = 0;
        for (int i = 0; i < type->bytes; i++) block[i] = (uint8_t)cria_trial_below(t, 256);
        cria_decode(type, block, values, (size_t)type->block);
        for (int i = 0; i < type->block; i++) squares += values[i] * values[i] / (float)type->block;
        moderate = squares > 0.05f && squares < 4;
    }
}

/* Clears the bits of each byte that would be an f16's exponent, where that shrinks the scale or the
 * offset, but leaves both far above f32's own denormals. */
static void dim_block(const cria_type_info *type, uint8_t *block)
{
    cria_unpacked now = {0}, next = {0};
    type->unpack(block, &now);
    for (uint8_t *byte = block; byte < block + type->bytes; byte++) {
        const uint8_t before = *byte;
        *byte &= 0x83;
        type->unpack(block, &next);
        const float scale = fabsf(next.scale[0]), offset = fabsf(next.offset[0]);
        if (scale > 0x1p-28f && (scale < fabsf(now.scale[0]) || offset < fabsf(now.offset[0])))
            now = next;
        else *byte = before;
    }
}

static float draw_float(cria_trial *t, const cria_type_info *type)
{
    const bool faint = type->type != CRIA_F32 && (t->faint || !cria_trial_below(t, FAINT_SHARE));
    return uniform(t, -1, 1) * (faint ? LEAST_NORMAL_F16 : 1);
}

static void fill(cria_trial *t, const cria_type_info *type, uint8_t *data, size_t blocks)
{
    uint8_t drawn[DISTINCT_BLOCKS][LARGEST_BLOCK];
    const size_t size = (size_t)type->bytes;
    for (int i = 0; type->unpack && i < DISTINCT_BLOCKS; i++) {
        draw_block(t, type, drawn[i]);
        if (t->faint || i % FAINT_SHARE == 0) dim_block(type, drawn[i]);
    }
    for (; blocks--; data += size) {
        if (type->unpack) memcpy(data, drawn[cria_trial_below(t, DISTINCT_BLOCKS)], size);
        else if (type->encode) type->encode(&(float){draw_float(t, type)}, data, 1);
        else memcpy(data, &(uint32_t){cria_trial_below(t, 5)}, size);
    }
}

const cria_tensor *cria_trial_tensor(cria_trial *t, cria_type id, int columns, int rows)
{
    const cria_type_info *type = cria_type_find(id);
    const size_t size = cria_type_size(type, (size_t)columns) * (size_t)rows;
    cria_tensor *tensor = cria_builder_alloc(t->b, 1, sizeof *tensor);
    cria_file *file = cria_builder_alloc(t->b, 1, sizeof *file);
    uint8_t *data = cria_builder_alloc(t->b, size, 1);
    if (!tensor || !file || !data) return NULL;
    fill(t, type, data, size / (size_t)type->bytes);
    *file = (cria_file){.data = data, .size = size};
    *tensor = (cria_tensor){"random", type, 2, {columns, rows, 1, 1}, file, 0, size};
    return tensor;
}

cria_matrix cria_trial_matrix(cria_trial *t, cria_type type, int columns, int rows, int count)
{
    const float scale = 1 / sqrtf((float)columns);
    cria_matrix matrix = {
        cria_trial_tensor(t, type, columns, rows * count + 1), columns, rows, count, 1, rows};
    matrix.scale = cria_trial_floats(t, count, scale, 2 * scale);
    if (!t->faint) matrix.bias = cria_trial_floats(t, count * rows, -0.1f, 0.1f);
    return matrix;
}

cria_value cria_trial_input(cria_trial *t, int width, float scale)
{
    return cria_embed(t->b, CRIA_VALUE_TOKEN,
                      cria_trial_tensor(t, CRIA_F32, width, CRIA_TRIAL_VOCABULARY), scale);
}

cria_value cria_trial_rows(cria_trial *t, int width)
{
    const cria_tensor *table = cria_trial_tensor(t, CRIA_F32, width, CRIA_TRIAL_VOCABULARY);
    float *rows = table ? (float *)table->file->data : NULL;
    for (int token = 0; rows && token < CRIA_TRIAL_VOCABULARY; token += FAINT_SHARE)
        for (int i = 0; i < width; i++) rows[token * width + i] *= LEAST_NORMAL_F16;
    return cria_embed(t->b, CRIA_VALUE_TOKEN, table, 1);
}

void cria_trial_check(cria_trial *t, cria_value value)
{
    if (cria_require(t->b, t->n_checks < CRIA_TRIAL_CHECKS, "a case has too many checks"))
        t->checks[t->n_checks++] = value;
}

void cria_trial_keep_in_ram(cria_trial *t)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    const cria_tensor **tensors =
        cria_builder_alloc(t->b, (size_t)t->plan.n_ops * CRIA_OP_OUTPUTS, sizeof(cria_tensor *));
    t->options.ram_experts = tensors;
    for (const cria_op *op = t->plan.ops; tensors && op < t->plan.ops + t->plan.n_ops; op++)
        for (int m = cria_op_matrices(op, matrices); cria_has_experts(op) && m-- > 0;)
            tensors[t->options.n_ram_experts++] = matrices[m]->tensor;
}
