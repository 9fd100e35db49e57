/* Any weight type to f32. */
#include "quant/blocks.h"

static void decode_bf16(const uint8_t *restrict p, float *restrict out, size_t count)
{
    enum { STEP = 32 }; /* A constant, so that the loop is vectorized. */
    for (; count >= STEP; count -= STEP, p += 2 * STEP, out += STEP) {
        uint16_t halves[STEP];
        memcpy(halves, p, sizeof halves);
        for (int i = 0; i < STEP; i++) out[i] = cria_from_bf16(halves[i]);
    }
    for (size_t i = 0; i < count; i++) out[i] = cria_from_bf16(read_u16(p + 2 * i));
}

static void decode_floats(cria_type type, const uint8_t *p, float *out, size_t count)
{
    if (type == CRIA_F32) memcpy(out, p, count * sizeof *out);
    else if (type == CRIA_F16)
        for (size_t i = 0; i < count; i++) out[i] = read_f16(p + 2 * i);
    else if (type == CRIA_BF16) decode_bf16(p, out, count);
    else
        for (size_t i = 0; i < count; i++) out[i] = (float)(int32_t)read_u32(p + 4 * i);
}

static void decode_block(const cria_type_info *type, const cria_unpacked *restrict in,
                         float *restrict out)
{
    enum { STEP = 16 }; /* Divides every group; a constant, so that the loop is vectorized. */
    for (int first = 0; first < type->block; first += STEP) {
        const int group = first / type->group;
        const float scale = cria_group_scale(type, in, group);
        /* Adding -0 changes nothing, not even the sign of a zero. */
        const float offset = type->has_offset ? cria_group_offset(type, in, group) : -0.0f;
        for (int i = 0; i < STEP; i++) out[first + i] = scale * (float)in->code[first + i] + offset;
    }
}

void cria_decode(const cria_type_info *type, const void *data, float *out, size_t count)
{
    if (type->form == CRIA_FORM_FLOAT) {
        decode_floats(type->type, data, out, count);
        return;
    }
    const uint8_t *block = data;
    for (size_t done = 0; done < count; done += (size_t)type->block, block += type->bytes) {
        cria_unpacked unpacked;
        type->unpack(block, &unpacked);
        decode_block(type, &unpacked, out + done);
    }
}
