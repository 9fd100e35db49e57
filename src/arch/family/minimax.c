/* MiniMax-M2: one QK norm across all heads, half-width rope, and sigmoid routing in every layer. */
#include "arch/family/family.h"

static cria_value attend(cria_net *net, cria_value x)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = CRIA_QK_NORM_WHOLE;
    layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
    return cria_self_attention(net, x, &layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    return cria_mixture(net, x, cria_read_experts(net, CRIA_ROUTER_SIGMOID, true));
}

static void build(cria_net *net)
{
    cria_plain_decoder(net, attend, "ffn_norm", feed_forward);
}

static void configure(cria_importer *importer)
{
    const int head_size = cria_import_common(importer);
    cria_rope_config rope = cria_config_rope(importer, NULL);
    if (rope.base == 0) rope.base = 5e6;
    /* The maker gives the rotary width, and transformers the fraction. Some files give both. */
    const int dims = rope.partial < 1 ? (int)(head_size * rope.partial)
                                      : cria_config_int_or(importer, "rotary_dim", head_size);
    cria_import_rope(importer, &rope, dims);
    cria_config_expect(importer, "scoring_func", "sigmoid");
    cria_import_u32(importer, "expert_gating_func", CRIA_ROUTER_SIGMOID);
}

static const cria_import import = {configure};

const cria_architecture cria_arch_minimax_m2 = {"minimax-m2", "minimax_m2", build, &import};
