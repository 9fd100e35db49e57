/* Short convolutions, and the gated delta net. */
#include "arch/net/layers.h"

enum { MIXED, GATE, STRENGTH, DECAY, PROJECTIONS };

cria_value cria_short_convolution(cria_net *net, cria_value x, int taps, int dilation,
                                  const char *name)
{
    cria_builder *b = net->builder;
    const int64_t channels = cria_width(b, x);
    const float *by_channel = cria_load_vector(net, channels * taps, name);
    float *by_tap = cria_builder_alloc(b, (size_t)(channels * taps), sizeof *by_tap);
    for (int64_t i = 0; by_channel && by_tap && i < channels * taps; i++)
        by_tap[i % taps * channels + i / taps] = by_channel[i];
    return cria_convolve(
        b, x,
        (cria_convolution_op){
            .taps = taps, .dilation = dilation, .function = CRIA_FN_SILU, .weight = by_tap});
}

static cria_delta_op read_delta(cria_net *net, cria_function gate)
{
    cria_delta_op delta = {
        .decay_function = CRIA_FN_SOFTPLUS, .gate_function = gate, .epsilon = net->epsilon};
    delta.heads = cria_key_size(net, "ssm.time_step_rank", CRIA_MAX_HEADS);
    delta.key_heads = cria_key_int(net, "ssm.group_count", 1, delta.heads, CRIA_REQUIRED);
    delta.key_size = cria_key_size(net, "ssm.state_size", CRIA_MAX_DELTA_SIZE);
    const int values = cria_key_int(net, "ssm.inner_size", delta.heads,
                                    delta.heads * CRIA_MAX_DELTA_SIZE, CRIA_REQUIRED);
    delta.value_size = values / delta.heads;

    delta.decay_rate = cria_repeat(net->builder, &(float){1}, 1, delta.heads);
    delta.decay_bias = cria_load_vector(net, delta.heads, "ssm_dt.bias");
    delta.decay_scale = cria_load_vector(net, delta.heads, "ssm_a");
    delta.norm = cria_load_vector(net, delta.value_size, "ssm_norm");
    return delta;
}

cria_value cria_gated_delta_net(cria_net *net, cria_value x, cria_function gate)
{
    cria_builder *b = net->builder;
    const cria_delta_op delta = read_delta(net, gate);
    const int keys = delta.key_heads * delta.key_size, values = delta.heads * delta.value_size;

    const cria_part streams[] = {{"attn_qkv", 2 * keys + values}, {"attn_gate", values}};
    const cria_part controls[] = {{"ssm_beta", delta.heads}, {"ssm_alpha", delta.heads}};
    cria_matrix matrices[PROJECTIONS];
    cria_load_parts(net, net->width, streams, 2, "attn_qkv_gate", &matrices[MIXED]);
    cria_load_parts(net, net->width, controls, 2, "ssm_beta_alpha", &matrices[STRENGTH]);
    cria_value projected[PROJECTIONS];
    cria_linear_many(b, x, matrices, PROJECTIONS, projected);

    const int taps = cria_key_int(net, "ssm.conv_kernel", 2, CRIA_MAX_TAPS, CRIA_REQUIRED);
    const cria_value mixed = cria_short_convolution(net, projected[MIXED], taps, 1, "ssm_conv1d");
    cria_value in[CRIA_DELTA_INPUTS] = {[CRIA_DELTA_STRENGTH] = projected[STRENGTH],
                                        [CRIA_DELTA_DECAY] = projected[DECAY],
                                        [CRIA_DELTA_GATE] = projected[GATE]};
    in[CRIA_DELTA_QUERY] = cria_slice(b, mixed, 0, keys);
    in[CRIA_DELTA_KEY] = cria_slice(b, mixed, keys, keys);
    in[CRIA_DELTA_VALUE] = cria_slice(b, mixed, 2 * keys, values);
    return cria_project(net, cria_delta(b, in, delta), net->width, "ssm_out");
}
