/* Qwen3.5, 3.6 and their mixtures: gated delta nets, with gated attention in every fourth layer. */
#include "arch/qwen35.h"

bool cria_qwen35_is_recurrent(cria_net *net)
{
    const int interval = cria_key_int(net, "full_attention_interval", 1, INT_MAX, 4);
    const bool by_interval = (net->builder->layer + 1) % interval != 0;
    return cria_key_flag(net, "attention.recurrent_layers", by_interval);
}

/* The three axes of rope.dimension_sections coincide for text, which leaves ordinary RoPE. */
cria_attention_layer cria_qwen35_attention(cria_net *net)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = CRIA_QK_NORM_HEADS;
    layer.gate = CRIA_GATE_IN_QUERY;
    layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
    return layer;
}

cria_value cria_qwen35_feed_forward(cria_net *net, cria_value x)
{
    if (!cria_has_tensor(net, "ffn_gate_inp")) return cria_dense_ffn(net, x, CRIA_SWIGLU);
    const cria_expert_layer experts = cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true);
    return cria_mixture(net, x, &experts);
}

static cria_value mix_tokens(cria_net *net, cria_value x)
{
    if (cria_qwen35_is_recurrent(net)) return cria_gated_delta_net(net, x, CRIA_FN_SILU);
    cria_attention_layer layer = cria_qwen35_attention(net);
    return cria_self_attention(net, x, &layer);
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_value x = cria_embed_tokens(net, 1);
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        x = cria_add(b, x, mix_tokens(net, cria_rms(net, x, "attn_norm")));
        x = cria_add(b, x, cria_qwen35_feed_forward(net, cria_rms(net, x, "post_attention_norm")));
    }
    cria_output_head(net, cria_rms(net, x, "output_norm"), 0);
}

const cria_architecture cria_arch_qwen35 = {.name = "qwen35", .build = build};
const cria_architecture cria_arch_qwen35moe = {.name = "qwen35moe", .build = build};
