/* Llama 2 and 3, and the models that copy them: Mistral, Mixtral, SmolLM2. */
#include "arch/family/family.h"

static cria_value attend(cria_net *net, cria_value x)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.window = cria_key_int(net, "attention.sliding_window", 0, CRIA_MAX_CONTEXT, 0);
    cria_rotary rotary = cria_read_rotary(net, layer.key_size);
    rotary.adjacent = true;
    layer.rope = cria_make_rope(net, rotary);
    return cria_self_attention(net, x, &layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    if (!cria_key_int(net, "expert_count", 0, CRIA_MAX_EXPERTS, 0))
        return cria_dense_ffn(net, x, CRIA_SWIGLU);
    return cria_mixture(net, x, cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true));
}

static void build(cria_net *net)
{
    cria_plain_decoder(net, attend, "ffn_norm", feed_forward);
}

static void configure(cria_importer *importer)
{
    const int head_size = cria_import_common(importer);
    const bool mixtral = cria_config_is_at(importer, "model_type", 0, "mixtral");
    cria_import_whole_rope(importer, cria_config_rope(importer, NULL), head_size,
                           mixtral ? 1e6 : 1e4);
    if (mixtral) cria_import_epsilon(importer, 1e-5);

    /* The first Mistral has a window in every layer. transformers gives Llama none. */
    const char *key = "sliding_window";
    const bool has_default = cria_config_is_at(importer, "model_type", 0, "mistral") &&
                             !cria_config_is_null(importer, key);
    const int window = cria_config_int_or(importer, key, has_default ? 4096 : 0);
    if (window > 0 && window < cria_config_int(importer, "max_position_embeddings") &&
        !cria_config_is_at(importer, "model_type", 0, "llama")) {
        cria_config_expect(importer, "layer_types", "sliding_attention");
        cria_import_u32(importer, "attention.sliding_window", window);
    }
}

/* Within each head, rows i and i + d / 2 become rows 2i and 2i + 1. */
static cria_view *interleave_halves(cria_importer *importer, cria_view *source)
{
    const int usual =
        cria_config_int(importer, "hidden_size") / cria_config_int(importer, "num_attention_heads");
    return cria_view_regroup(source, 0, -1, 2, cria_config_int_or(importer, "head_dim", usual) / 2,
                             1);
}

static const cria_rule layer_rules[] = {
    {"self_attn.q_proj", "attn_q", 0, interleave_halves},
    {"self_attn.k_proj", "attn_k", 0, interleave_halves},
    {0},
};

static const cria_import import = {
    .configure = configure,
    .layers = layer_rules,
};

const cria_architecture cria_arch_llama = {"llama", "llama|mistral|mixtral", build, &import};
