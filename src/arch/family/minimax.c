/* MiniMax-M2: one QK norm across all heads, half-width rope, and sigmoid routing in every layer. */
#include "arch/arch.h"
#include "arch/import/import.h"
#include "arch/net/layers.h"

static cria_value attend(cria_net *net, cria_value x)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = CRIA_QK_NORM_WHOLE;
    layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
    return cria_self_attention(net, x, &layer);
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_value x = cria_embed_tokens(net, 1);
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        x = cria_add(b, x, attend(net, cria_rms(net, x, "attn_norm")));
        const cria_expert_layer experts = cria_read_experts(net, CRIA_ROUTER_SIGMOID, true);
        x = cria_add(b, x, cria_mixture(net, cria_rms(net, x, "ffn_norm"), &experts));
    }
    cria_output_head(net, cria_rms(net, x, "output_norm"), 0);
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

static const cria_import import = {
    .model_types = (const char *const[]){"minimax_m2", NULL},
    .configure = configure,
};

const cria_architecture cria_arch_minimax_m2 = {"minimax-m2", build, &import};
