/* Step-3.5-Flash, and the text model of Step-3.7-Flash: full and sliding layers with heads and rope
 * of their own, a gate on each head, sigmoid routing beside a shared expert, and clamped SwiGLU.
 *
 * Keys that end in _per_layer or apply_mask are those of the earliest files. */
#include "arch/family/family.h"

#include <string.h>

enum { SCALES_FULL = 1, SCALES_SLIDING = 2 }; /* The bits of rope.scaling.apply_mask. */

static cria_rope_op make_rope(cria_net *net, int head_size, bool sliding)
{
    cria_rotary rotary = cria_read_rotary(net, head_size);
    cria_require(net->builder,
                 rotary.dims == head_size || cria_key(net, "rope.dimension_count_per_layer"),
                 "the key step35.rope.dimension_count is %d, and should be a head's %d" CRIA_REMEDY,
                 rotary.dims, head_size);
    if (sliding) rotary.base = cria_key_positive(net, "rope.freq_base_swa", 10000);
    rotary.base = cria_key_positive(net, "rope.freq_base_per_layer", rotary.base);
    rotary.dims = cria_key_int(net, "rope.dimension_count_per_layer", 0, head_size,
                               sliding ? head_size : head_size / 2);
    const int scaled = cria_key_int(net, "rope.scaling.apply_mask", 0, INT_MAX, SCALES_FULL);
    if (!(scaled & (sliding ? SCALES_SLIDING : SCALES_FULL))) {
        rotary.divisors = NULL;
        rotary.magnitude = 1;
        rotary.scaling = CRIA_SCALING_NONE;
    }
    return cria_make_rope(net, rotary);
}

static cria_value attend(cria_net *net, cria_value x)
{
    const bool sliding = cria_key_flag(net, "attention.sliding_window_pattern", CRIA_REQUIRED);
    cria_attention_layer layer = cria_read_attention(net);
    if (sliding) layer.window = cria_key_size(net, "attention.sliding_window", CRIA_MAX_CONTEXT);
    else
        cria_key(net, "attention.sliding_window|rope.freq_base_swa"); /* Even if no layer slides. */
    layer.qk_norm = CRIA_QK_NORM_HEADS;
    layer.gate = CRIA_GATE_HEADS;
    layer.rope = make_rope(net, layer.key_size, sliding);
    return cria_self_attention(net, x, &layer);
}

static void build(cria_net *net)
{
    net->carried = cria_plain_decoder(net, attend, "ffn_norm", cria_clamped_ffn);
}

static void build_draft(cria_net *net)
{
    const cria_value x =
        cria_plain_block(net, cria_draft_input(net), attend, "ffn_norm", cria_clamped_ffn);
    cria_draft_output(net, x, cria_draft_norm(net, x));
}

/* The maker's lists run on over the MTP blocks; transformers moves those items to a list apart. */
static double slides(cria_importer *importer, int layer)
{
    const int mtp_layer = layer - importer->trunk;
    return cria_config_is_at(importer, "layer_types", layer, "sliding_attention") ||
           (mtp_layer >= 0 &&
            cria_config_is_at(importer, "mtp_layer_types", mtp_layer, "sliding_attention"));
}

static double query_heads(cria_importer *importer, int layer)
{
    const int heads = cria_config_int(importer, "num_attention_heads");
    const char *key = "num_sliding_attention_heads|attention_other_setting.num_attention_heads";
    return slides(importer, layer) ? cria_config_int_or(importer, key, heads) : heads;
}

static double kv_heads(cria_importer *importer, int layer)
{
    const int heads = cria_config_int(importer, "num_attention_groups|num_key_value_heads");
    const char *key = "attention_other_setting.num_attention_groups";
    return slides(importer, layer) ? cria_config_int_or(importer, key, heads) : heads;
}

/* The maker lists a base and a rotary fraction for each layer; transformers, for each kind. */
static cria_rope_config rope_of(cria_importer *importer, int layer)
{
    cria_rope_config rope = cria_config_rope(
        importer, slides(importer, layer) != 0 ? "sliding_attention" : "full_attention");
    if (!json_object_get(rope.json, "rope_theta"))
        rope.base = cria_config_float_at(importer, "rope_theta", layer, rope.base);
    rope.partial = cria_config_float_at(importer, "partial_rotary_factors", layer, rope.partial);
    return rope;
}

/* The table is computed for the half of a head that turns, then padded with ones. */
static void import_scaling(cria_importer *importer, const cria_rope_config *rope, int head_size)
{
    if (strcmp(rope->type, "default") == 0) return;
    if (strcmp(rope->type, "llama3") != 0)
        cria_import_fail(importer,
                         "config.json asks for \"%s\" rope scaling, but this family has "
                         "only llama3; restore the model's own file",
                         rope->type);
    float divisors[CRIA_MAX_HEAD_SIZE / 2];
    for (int pair = 0; pair < head_size / 2; pair++)
        divisors[pair] = pair < head_size / 4 ? cria_llama3_divisor(rope, head_size / 2, pair) : 1;
    cria_import_add_vector(importer, "rope_freqs.weight", divisors, (size_t)head_size / 2);
}

static void import_rope(cria_importer *importer, int head_size)
{
    double bases[2] = {0};
    cria_config_expect(importer, "rope_parameters.sliding_attention.rope_type", "default");
    for (int layer = 0; layer < importer->trunk; layer++) {
        const bool sliding = slides(importer, layer) != 0;
        const cria_rope_config rope = rope_of(importer, layer);
        if (rope.partial != (sliding ? 1 : 0.5) || rope.base <= 0)
            cria_import_fail(importer,
                             "config.json should give layer %d a rope_theta and a "
                             "partial_rotary_factor of %s; restore the model's own file",
                             layer, sliding ? "1" : "0.5");
        if (bases[sliding] != 0 && bases[sliding] != rope.base)
            cria_import_fail(importer,
                             "config.json gives layer %d a rope_theta unlike the others of its "
                             "kind, which GGUF cannot record; restore the model's own file",
                             layer);
        cria_import_f32(importer, sliding ? "rope.freq_base_swa" : "rope.freq_base", rope.base);
        if (!sliding && bases[0] == 0) import_scaling(importer, &rope, head_size);
        bases[sliding] = rope.base;
    }
}

static void configure(cria_importer *importer)
{
    const int head_size = cria_import_common(importer);
    cria_import_epsilon(importer, 1e-5);
    cria_config_expect(importer, "layer_types", "sliding_attention|full_attention");
    cria_config_expect(importer, "moe_router_activation", "sigmoid");
    if (cria_config_int_or(importer, "query_pre_attn_scalar", head_size) != head_size)
        cria_import_fail(importer, "config.json changes query_pre_attn_scalar, which GGUF lacks");
    cria_import_per_layer(importer, "attention.head_count", CRIA_GGUF_I32, query_heads);
    cria_import_per_layer(importer, "attention.head_count_kv", CRIA_GGUF_I32, kv_heads);
    cria_import_per_layer(importer, "attention.sliding_window_pattern", CRIA_GGUF_BOOL, slides);
    cria_copy_size(importer, "attention.sliding_window", "sliding_window");
    import_rope(importer, head_size);

    cria_copy_size(importer, "expert_shared_feed_forward_length",
                   "share_expert_dim|share_expert_dims");
    cria_import_u32(importer, "expert_gating_func", CRIA_ROUTER_SIGMOID);
    cria_copy_bool(importer, "expert_weights_norm", "norm_expert_weight", true);
    cria_copy_float(importer, "expert_weights_scale", "moe_router_scaling_factor", 1);
    int dense = 0;
    while (dense < importer->trunk &&
           cria_import_has(importer, "layers.%d.mlp.down_proj.weight", dense))
        dense++;
    cria_import_u32(importer, "leading_dense_block_count", dense);
    cria_copy_list(importer, "swiglu_clamp_exp", "swiglu_limits", 0);
    cria_copy_list(importer, "swiglu_clamp_shexp", "swiglu_limits_shared", 0);
}

static const cria_rule layer_rules[] = {
    {"self_attn.g_proj", "attn_gate"},
    {"moe.gate", "ffn_gate_inp"},
    {"moe.router_bias", "exp_probs_b.bias"},
    {"moe.gate_proj", "ffn_gate_exps"},
    {"moe.up_proj", "ffn_up_exps"},
    {"moe.down_proj", "ffn_down_exps"},
    {"share_expert.gate_proj", "ffn_gate_shexp"},
    {"share_expert.up_proj", "ffn_up_shexp"},
    {"share_expert.down_proj", "ffn_down_shexp"},
    {"transformer.shared_head.norm", "nextn.shared_head_norm"},
    {"transformer.shared_head.output", "nextn.shared_head_head"},
    {0},
};

static const cria_import import = {
    .configure = configure,
    .layers = layer_rules,
    .shift_norms = true,
};

const cria_architecture cria_arch_step35 = {"step35", "step3p5|step3p7", build, &import,
                                            build_draft};
