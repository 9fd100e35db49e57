/* Gemma 3: five sliding layers to each full one, and a norm on both sides of every branch. */
#include "arch/family/gemma.h"

#include <math.h>

enum { PERIOD = 6, LAYERS_OF_27B = 62 };

static cria_value attend(cria_net *net, cria_value x)
{
    const bool windowed = cria_key_int(net, "attention.sliding_window", 0, INT_MAX, 0) != 0;
    cria_attention_layer layer =
        cria_gemma_attention(net, windowed && cria_layer_slides(net, PERIOD));
    /* Only our own files state the scale. Otherwise 27B, the exception, is known by its depth. */
    const double size =
        net->layers == LAYERS_OF_27B ? (double)net->width / layer.heads : layer.key_size;
    layer.scale = (float)cria_key_positive(net, "attention.scale", 1 / sqrt(size));
    return cria_rms(net, cria_self_attention(net, x, &layer), "post_attention_norm");
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_value x = cria_gemma_embed(net);
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        x = cria_add(b, x, attend(net, cria_rms(net, x, "attn_norm")));
        const cria_value y = cria_dense_ffn(net, cria_rms(net, x, "ffn_norm"), CRIA_GEGLU);
        x = cria_add(b, x, cria_rms(net, y, "post_ffw_norm"));
    }
    cria_output_head(net, cria_rms(net, x, "output_norm"),
                     (float)cria_key_float(net, "final_logit_softcapping", 0));
}

static void configure(cria_importer *importer)
{
    const int head_size = cria_gemma_configure(
        importer, (cria_gemma_defaults){.context = 131072, .window = 4096, .period = PERIOD});
    cria_import_whole_rope(importer, cria_config_rope(importer, "full_attention"), head_size, 1e6);
    const int scalar = cria_config_positive_or(importer, "query_pre_attn_scalar", 256);
    cria_import_f32(importer, "attention.scale", 1 / sqrt(scalar));
}

static const cria_import import = {
    .configure = configure,
    .layers = (const cria_rule[]){CRIA_GEMMA_NORM_RULES, {0}},
    .shift_norms = true,
};

const cria_architecture cria_arch_gemma3 = {"gemma3", "gemma3|gemma3_text", build, &import};
