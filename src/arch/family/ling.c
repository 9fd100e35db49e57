/* Ling, whose experts are chosen in groups. bailingmoe2 has grouped-query attention. bailingmoe3
 * alternates gated latent attention with KDA: a delta net whose key channels decay separately. */
#include "arch/family/family.h"

/* The delta op's inputs: queries, keys and values, then strength, decay and gate. */
enum { STREAMS = 3, CONTROLS = 3 };

/* A channel's decay is exp(bound * sigmoid(ssm_a * (its logit + ssm_dt))). */
static cria_delta_op read_kda(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_delta_op delta = {.decay_function = CRIA_FN_SIGMOID,
                           .gate_function = CRIA_FN_SIGMOID,
                           .epsilon = net->epsilon};
    delta.heads = delta.key_heads = cria_key_size(net, "attention.head_count", CRIA_MAX_HEADS);
    delta.key_size = delta.value_size = cria_key_size(net, "kda.head_dim", CRIA_MAX_DELTA_SIZE);
    const int channels = delta.heads * delta.key_size;

    const float bound = (float)cria_key_float(net, "kda.gate_lower_bound", CRIA_REQUIRED);
    cria_require(b, bound < 0 && cria_key_flag(net, "kda.safe_gate", true),
                 "cria runs KDA only with kda.safe_gate and a negative "
                 "kda.gate_lower_bound" CRIA_REMEDY);
    delta.decay_scale = cria_repeat(b, &bound, 1, channels);
    delta.decay_rate =
        cria_repeat(b, cria_load_vector(net, delta.heads, "ssm_a"), delta.heads, delta.key_size);
    delta.decay_bias = cria_load_vector(net, channels, "ssm_dt.bias");
    delta.norm = cria_load_vector(net, delta.value_size, "ssm_norm");
    return delta;
}

/* Queries, keys and values, each through a convolution of its own. */
static void convolve_streams(cria_net *net, cria_value x, int channels, cria_value out[STREAMS])
{
    static const char *const kernels[STREAMS] = {"ssm_conv1d_q", "ssm_conv1d_k", "ssm_conv1d_v"};
    const cria_part parts[] = {{"attn_q", channels}, {"attn_k", channels}, {"attn_v", channels}};
    cria_project_parts(net, x, parts, STREAMS, "attn_qkv", out);
    const int taps = cria_key_int(net, "ssm.conv_kernel", 2, CRIA_MAX_TAPS, CRIA_REQUIRED);
    for (int i = 0; i < STREAMS; i++)
        out[i] = cria_short_convolution(net, out[i], taps, 1, kernels[i]);
}

static cria_value kda(cria_net *net, cria_value x)
{
    const cria_delta_op delta = read_kda(net);
    const int channels = delta.heads * delta.key_size;
    cria_value in[CRIA_DELTA_INPUTS];
    convolve_streams(net, x, channels, &in[CRIA_DELTA_QUERY]);

    const cria_part parts[] = {
        {"ssm_beta", delta.heads}, {"ssm_f_a|ssm_f", channels}, {"ssm_g_a|ssm_g", channels}};
    cria_project_parts(net, x, parts, CONTROLS, NULL, &in[CRIA_DELTA_STRENGTH]);
    return cria_delta(net->builder, in, delta);
}

static cria_value gated_latent_attention(cria_net *net, cria_value x)
{
    cria_builder *b = net->builder;
    cria_latent_layer layer = cria_read_latent(net);
    /* The vision model, which has rope sections, pairs the two halves instead. */
    layer.rope.adjacent = !cria_key(net, "rope.dimension_sections");
    const cria_value y = cria_latent_attention(net, x, &layer);
    const cria_value gate = cria_project(net, x, layer.heads, "attn_gate");
    return cria_multiply_pieces(b, y, cria_apply(b, CRIA_FN_SIGMOID, gate));
}

static cria_value attend3(cria_net *net, cria_value x)
{
    const bool attends =
        cria_key_int(net, "attention.head_count_kv", 0, CRIA_MAX_HEADS, CRIA_REQUIRED) != 0;
    const cria_value y = attends ? gated_latent_attention(net, x) : kda(net, x);
    return cria_project(net, y, net->width, "attn_output");
}

static cria_value attend2(cria_net *net, cria_value x)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = CRIA_QK_NORM_HEADS;
    layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
    return cria_self_attention(net, x, &layer);
}

static void build(cria_net *net)
{
    cria_branch *attend = cria_net_is(net, "bailingmoe2") ? attend2 : attend3;
    cria_plain_decoder(net, attend, "ffn_norm", cria_clamped_ffn);
}

extern const cria_import cria_import_ling2, cria_import_ling3; /* ling_import.c */
const cria_architecture cria_arch_bailingmoe2 = {"bailingmoe2", "bailing_moe|bailing_moe_v2", build,
                                                 &cria_import_ling2};
const cria_architecture cria_arch_bailingmoe3 = {"bailingmoe3", "bailing_hybrid", build,
                                                 &cria_import_ling3};
