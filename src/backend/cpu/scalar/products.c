/* The definition of a quantized product, on rows as the file holds them. A block's sum is exact in
 * int32: at most 256 * 127 * 128 * 32 for Q6_K and IQ4_XS, the widest types. */
#include "backend/cpu/vector/vector.h"

#include "base/macros.h"

/* One scale for each `span` values. NaN, whose bits exceed any number's, ends up in the scale. */
static void quantize(cria_chunk *out, const float *x, int count, int span)
{
    for (int at = 0; at < count; at += span) {
        uint32_t bits = 0;
        for (int i = at; i < at + span; i++) bits = CRIA_MAX(bits, cria_float_bits(fabsf(x[i])));
        const float largest = cria_bits_float(bits),
                    inverse = largest > 0x1p-100f ? 127 / largest : 0;
        out->scale[at / span] = largest / 127;
        for (int i = at; i < at + span; i++)
            out->code[i] = (int8_t)cria_float_bits(x[i] * inverse + ROUNDER);
    }
}

static void quantize_plain(cria_chunk *out, const float *x, int count, int bias)
{
    (void)bias;
    quantize(out, x, count, 32);
}

static void quantize_super(cria_chunk *out, const float *x, int count, int bias)
{
    (void)bias;
    quantize(out, x, count, CRIA_CHUNK);
}

/* Adds one block of weights times the activations from x->code[at] on. */
static float add_block(float total, const cria_type_info *type, const cria_unpacked *w,
                       const cria_chunk *x, int at)
{
    int32_t products = 0, offsets = 0;
    for (int g = 0, i = 0; i < type->block; g++) {
        const float scale = x->scale[type->form == CRIA_FORM_SUPER ? 0 : (at + i) / 32];
        int32_t dot = 0, sum = 0;
        for (const int end = i + type->group; i < end; i++) {
            dot += w->code[i] * x->code[at + i];
            sum += x->code[at + i];
        }
        if (type->form == CRIA_FORM_SUPER) {
            products += w->sub_scale[g] * dot;
            if (type->has_offset) offsets += w->sub_offset[g] * sum;
        } else {
            total = fmaf((float)dot, w->scale[g] * scale, total);
            if (type->has_offset) total = fmaf((float)sum, w->offset[g] * scale, total);
        }
    }
    if (type->form != CRIA_FORM_SUPER) return total;
    total = fmaf((float)products, w->scale[0] * x->scale[0], total);
    return type->has_offset ? fmaf((float)offsets, w->offset[0] * x->scale[0], total) : total;
}

static void multiply(const cria_tile_job *job)
{
    const cria_type_info *type = job->type;
    for (int t = 0; t < job->tokens; t++) job->partial[t] = 0;
    for (int column = 0; column < job->columns; column += type->block) {
        cria_unpacked block;
        type->unpack(job->tile + cria_type_size(type, (size_t)column), &block);
        for (int t = 0; t < job->tokens; t++) {
            const cria_chunk *x = (const cria_chunk *)job->x[t] + column / CRIA_CHUNK * job->step;
            job->partial[t] = add_block(job->partial[t], type, &block, x, column % CRIA_CHUNK);
        }
    }
    for (int t = 0; t < job->tokens; t++) job->y[t][job->at] = job->partial[t];
}

void LEVEL(cria_fill_products)(cria_kernels *k)
{
    for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++) {
        const cria_type_info *type = cria_type_find(id);
        if (!type || type->form == CRIA_FORM_FLOAT) continue;
        k->product[id].quantize = type->form == CRIA_FORM_SUPER ? quantize_super : quantize_plain;
        k->product[id].multiply = multiply;
    }
}
