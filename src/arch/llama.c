/* Llama 2 and 3, and the models that copy them: Mistral, Mixtral, SmolLM2. */
#include "arch/layers.h"

static cria_value attend(cria_net *net, cria_value x)
{
    cria_attention_layer layer = cria_read_attention(net);
    cria_rotary rotary = cria_read_rotary(net, layer.key_size);
    rotary.adjacent = true;
    layer.rope = cria_make_rope(net, rotary);
    return cria_self_attention(net, x, &layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    if (!cria_key_int(net, "expert_count", 0, CRIA_MAX_EXPERTS, 0))
        return cria_dense_ffn(net, x, CRIA_SWIGLU);
    const cria_expert_layer experts = cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true);
    return cria_mixture(net, x, &experts);
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_value x = cria_embed_tokens(net, 1);
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        x = cria_add(b, x, attend(net, cria_rms(net, x, "attn_norm")));
        x = cria_add(b, x, feed_forward(net, cria_rms(net, x, "ffn_norm")));
    }
    cria_output_head(net, cria_rms(net, x, "output_norm"), 0);
}

const cria_architecture cria_arch_llama = {.name = "llama", .build = build};
