/* gpt-oss: attention sinks, a window in every other layer, YaRN, and biased, clamped experts. */
#include "arch/family/family.h"

enum { PUBLISHED_LIMIT = 7 };

static cria_value attend(cria_net *net, cria_value x)
{
    const bool sliding = cria_layer_slides(net, 2);
    cria_attention_layer layer = cria_read_attention(net);
    layer.sinks = true;
    if (sliding) layer.window = cria_key_size(net, "attention.sliding_window", CRIA_MAX_CONTEXT);
    else cria_key(net, "attention.sliding_window"); /* Even if no layer slides. */
    cria_rotary rotary = cria_read_rotary(net, layer.key_size);
    /* The maker keeps the ends of YaRN's ramp fractional, although ggml rounds them. */
    rotary.exact_edges = !cria_key_flag(net, "rope.scaling.yarn_truncate", false);
    layer.rope = cria_make_rope(net, rotary);
    return cria_self_attention(net, x, &layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    const float limit = (float)cria_key_float(net, "swiglu_clamp_exp", PUBLISHED_LIMIT);
    cria_expert_layer experts = cria_read_experts(net, CRIA_ROUTER_SOFTMAX_AFTER, false);
    experts.gating = (cria_gating){
        .function = CRIA_FN_SWISH, .limit_before = limit, .limit_up = limit, .up_offset = 1};
    return cria_routed_experts(net, x, x, experts);
}

static void build(cria_net *net)
{
    cria_plain_decoder(net, attend, "post_attention_norm", feed_forward);
}

static double slides(cria_importer *importer, int layer)
{
    if (!cria_config_find(importer, "layer_types")) return layer % 2 == 0;
    return cria_config_is_at(importer, "layer_types", layer, "sliding_attention");
}

/* Keys for the pattern and the limit are written only where they differ from the published ones. */
static void configure(cria_importer *importer)
{
    const int head_size = cria_import_common(importer);
    cria_rope_config rope = cria_config_rope(importer, NULL);
    if (!rope.json) {
        rope.type = "yarn";
        rope.factor = rope.beta_fast = 32;
        rope.beta_slow = 1;
        rope.original_context = 4096;
    }
    cria_import_whole_rope(importer, rope, head_size, 150000);
    cria_import_epsilon(importer, 1e-5);
    cria_config_expect(importer, "layer_types", "sliding_attention|full_attention");

    cria_copy_size(importer, "attention.sliding_window", "sliding_window");
    bool alternates = true;
    for (int layer = 0; layer < importer->trunk; layer++)
        if (slides(importer, layer) != (layer % 2 == 0)) alternates = false;
    if (!alternates)
        cria_import_per_layer(importer, "attention.sliding_window_pattern", CRIA_GGUF_BOOL, slides);

    const double limit = cria_config_float_or(importer, "swiglu_limit", PUBLISHED_LIMIT);
    if (limit != PUBLISHED_LIMIT) cria_import_f32(importer, "swiglu_clamp_exp", limit);
    if (cria_config_float_or(importer, "swiglu_alpha", 1.702) != 1.702)
        cria_import_fail(importer, "config.json changes swiglu_alpha; cria runs only 1.702");
}

/* MXFP4 experts are stored [E, out, in], but float ones [E, in, out]. */
static cria_view *outputs_first(cria_importer *importer, cria_view *source)
{
    (void)importer;
    const bool transposed = source->rank == 3 && source->type->type != CRIA_MXFP4;
    return transposed ? cria_view_transpose(source) : source;
}

/* The gate's outputs alternate with those of `up`, in matrices and biases alike. */
static cria_view *even_outputs(cria_importer *importer, cria_view *source)
{
    return cria_view_slice(outputs_first(importer, source), 1, 0, -1, 2);
}

static cria_view *odd_outputs(cria_importer *importer, cria_view *source)
{
    return cria_view_slice(outputs_first(importer, source), 1, 1, -1, 2);
}

static const cria_rule layer_rules[] = {
    {"self_attn.sinks", "attn_sinks.weight"},
    {"post_attention_layernorm", "post_attention_norm"},
    {"mlp.router", "ffn_gate_inp"},
    {"mlp.experts.gate_up_proj", "ffn_gate_exps.weight", 0, even_outputs},
    {"mlp.experts.gate_up_proj", "ffn_up_exps.weight", 0, odd_outputs},
    {"mlp.experts.down_proj", "ffn_down_exps.weight", 0, outputs_first},
    {"mlp.experts.gate_up_proj_bias", "ffn_gate_exps.bias", 0, even_outputs},
    {"mlp.experts.gate_up_proj_bias", "ffn_up_exps.bias", 0, odd_outputs},
    {"mlp.experts.down_proj_bias", "ffn_down_exps.bias"},
    {0},
};

static const cria_import import = {
    .configure = configure,
    .layers = layer_rules,
};

const cria_architecture cria_arch_gpt_oss = {"gpt-oss", "gpt_oss", build, &import};
