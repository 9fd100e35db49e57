/* Qwen2 and 2.5, which bias q, k and v; Qwen3, which norms q and k instead; and Qwen3's mixtures.
 */
#include "arch/layers.h"

static cria_value attend(cria_net *net, cria_value x, cria_qk_norm qk_norm)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = qk_norm;
    layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
    return cria_self_attention(net, x, &layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    if (!cria_has_tensor(net, "ffn_gate_inp")) return cria_dense_ffn(net, x, CRIA_SWIGLU);
    const cria_expert_layer experts = cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true);
    return cria_routed_experts(net, x, x, &experts);
}

static void build(cria_net *net, cria_qk_norm qk_norm)
{
    cria_builder *b = net->builder;
    cria_value x = cria_embed_tokens(net, 1);
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        x = cria_add(b, x, attend(net, cria_rms(net, x, "attn_norm"), qk_norm));
        x = cria_add(b, x, feed_forward(net, cria_rms(net, x, "ffn_norm")));
    }
    cria_output_head(net, cria_rms(net, x, "output_norm"), 0);
}

static void build_qwen2(cria_net *net)
{
    build(net, CRIA_QK_PLAIN);
}

static void build_qwen3(cria_net *net)
{
    build(net, CRIA_QK_NORM_HEADS);
}

const cria_architecture cria_arch_qwen2 = {.name = "qwen2", .build = build_qwen2};
const cria_architecture cria_arch_qwen3 = {.name = "qwen3", .build = build_qwen3};
const cria_architecture cria_arch_qwen3moe = {.name = "qwen3moe", .build = build_qwen3};
