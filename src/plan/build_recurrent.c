/* The ops that keep fixed state. */
#include "plan/builder.h"

#include "base/limits.h"

/* Few enough channels for every thread to get a part, and enough to be worth a call. */
enum { CHANNELS_PER_PART = 512 };

static bool within(int value, int most)
{
    return value >= 1 && value <= most;
}

static bool has_floats(const cria_builder *b, cria_value x, int64_t width)
{
    return cria_is_float(b, x) && cria_width(b, x) == width;
}

static cria_state declare_fixed(cria_builder *b, int parts, int width)
{
    return cria_declare(
        b, (cria_state_info){.kind = CRIA_STATE_FIXED, .parts = parts, .width = width});
}

cria_value cria_convolve(cria_builder *b, cria_value x, cria_convolution_op convolution)
{
    cria_op op = {.kind = CRIA_OP_CONVOLUTION, .in = {x}, .convolution = convolution};
    if (!cria_fits(b, op.kind,
                   cria_is_float(b, x) && convolution.weight && convolution.taps > 1 &&
                       convolution.taps <= CRIA_MAX_TAPS &&
                       within(convolution.dilation, CRIA_MAX_NGRAM)))
        return 0;
    const int channels = cria_width(b, x);
    int run = CHANNELS_PER_PART;
    while (channels % run) run--;
    op.state =
        declare_fixed(b, channels / run, run * (convolution.taps - 1) * convolution.dilation);
    op.out[0] = cria_new_value(b, channels, false);
    return cria_emit(b, op);
}

static bool delta_fits(const cria_builder *b, const cria_value *in, const cria_delta_op *delta)
{
    if (!within(delta->key_size, CRIA_MAX_DELTA_SIZE) ||
        !within(delta->value_size, CRIA_MAX_DELTA_SIZE) || !within(delta->heads, CRIA_MAX_HEADS) ||
        !within(delta->key_heads, delta->heads) || delta->heads % delta->key_heads != 0)
        return false;
    const int keys = delta->key_heads * delta->key_size, values = delta->heads * delta->value_size;
    return has_floats(b, in[CRIA_DELTA_QUERY], keys) && has_floats(b, in[CRIA_DELTA_KEY], keys) &&
           has_floats(b, in[CRIA_DELTA_VALUE], values) &&
           has_floats(b, in[CRIA_DELTA_GATE], values) &&
           has_floats(b, in[CRIA_DELTA_STRENGTH], delta->heads) &&
           (has_floats(b, in[CRIA_DELTA_DECAY], delta->heads) ||
            has_floats(b, in[CRIA_DELTA_DECAY], (int64_t)delta->heads * delta->key_size)) &&
           delta->decay_bias && delta->decay_rate && delta->decay_scale && delta->norm;
}

cria_value cria_delta(cria_builder *b, const cria_value in[CRIA_DELTA_INPUTS], cria_delta_op delta)
{
    cria_op op = {.kind = CRIA_OP_DELTA, .delta = delta};
    if (!cria_fits(b, op.kind, delta_fits(b, in, &delta))) return 0;
    for (int i = 0; i < CRIA_DELTA_INPUTS; i++) op.in[i] = in[i];
    op.state = declare_fixed(b, delta.heads, delta.key_size * delta.value_size);
    op.out[0] = cria_new_value(b, (int64_t)delta.heads * delta.value_size, false);
    return cria_emit(b, op);
}

cria_value cria_ngram(cria_builder *b, cria_value tokens, cria_ngram_op ngram)
{
    cria_op op = {.kind = CRIA_OP_NGRAM, .in = {tokens}, .ngram = ngram};
    bool fits = cria_is_int(b, tokens) && cria_width(b, tokens) == 1 && ngram.order > 1 &&
                ngram.order <= CRIA_MAX_NGRAM && within(ngram.heads, CRIA_MAX_HEADS) &&
                ngram.multiplier && ngram.size && ngram.offset;
    const int heads = fits ? (ngram.order - 1) * ngram.heads : 0;
    for (int h = 0; fits && h < heads; h++)
        fits = ngram.size[h] > 0 && ngram.size[h] <= INT32_MAX &&
               ngram.offset[h] <= INT32_MAX - ngram.size[h];
    if (!cria_fits(b, op.kind, fits)) return 0;
    op.state = declare_fixed(b, 1, ngram.order - 1);
    op.out[0] = cria_new_value(b, heads, true);
    return cria_emit(b, op);
}

cria_value cria_delay(cria_builder *b, cria_value x)
{
    const int width = cria_width(b, x);
    float *taps = cria_builder_alloc(b, 2 * (size_t)width, sizeof *taps);
    for (int i = 0; taps && i < width; i++) taps[i] = 1;
    return cria_convolve(b, x, (cria_convolution_op){.taps = 2, .dilation = 1, .weight = taps});
}
