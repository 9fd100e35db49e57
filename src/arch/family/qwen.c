/* Qwen2 and 2.5, which bias q, k and v; Qwen3, which norms q and k instead; and Qwen3's mixtures.
 */
#include "arch/family/family.h"

static cria_value attend(cria_net *net, cria_value x)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = cria_net_is(net, "qwen2") ? CRIA_QK_PLAIN : CRIA_QK_NORM_HEADS;
    layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
    return cria_self_attention(net, x, &layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    if (!cria_has_tensor(net, "ffn_gate_inp")) return cria_dense_ffn(net, x, CRIA_SWIGLU);
    return cria_routed_experts(net, x, x, cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true));
}

static void build(cria_net *net)
{
    cria_plain_decoder(net, attend, "ffn_norm", feed_forward);
}

static void configure(cria_importer *importer)
{
    const int head_size = cria_import_common(importer);
    cria_import_whole_rope(importer, cria_config_rope(importer, NULL), head_size, 1e4);
    cria_config_expect(importer, "layer_types", "full_attention");
    if (cria_config_bool_or(importer, "use_sliding_window", false))
        cria_import_fail(importer, "config.json sets use_sliding_window, which GGUF cannot say of "
                                   "this family; set it to false to attend to the whole context");
}

static void configure_mixture(cria_importer *importer)
{
    configure(importer);
    cria_copy_bool(importer, "expert_weights_norm", "norm_topk_prob", false);
}

static const cria_import dense = {configure}, mixture = {configure_mixture};

const cria_architecture cria_arch_qwen2 = {"qwen2", "qwen2", build, &dense};
const cria_architecture cria_arch_qwen3 = {"qwen3", "qwen3", build, &dense};
const cria_architecture cria_arch_qwen3moe = {"qwen3moe", "qwen3_moe", build, &mixture};
