/* Gemma 4: full layers with wider heads, and a scale on each layer's whole output. The small models
 * add per-layer embeddings and shared keys and values; 26B-A4B runs experts beside a dense network.
 */
#include "arch/family/gemma.h"

#include <math.h>
#include <string.h>

/* Despite their names, the two .scale tensors weigh the router's input and its choices. */
static cria_value experts(cria_net *net, cria_value x)
{
    cria_builder *b = net->builder;
    float *weight = cria_load_vector(net, net->width, "ffn_gate_inp.scale");
    for (int i = 0; weight && i < net->width; i++) weight[i] /= sqrtf((float)net->width);
    const cria_value routed =
        cria_norm(b, x, (cria_norm_op){.epsilon = net->epsilon, .weight = weight});

    cria_expert_layer layer = cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true);
    layer.gating = CRIA_GEGLU;
    layer.route.expert_scale = cria_load_optional(net, layer.count, "ffn_down_exps.scale");
    return cria_routed_experts(net, cria_rms(net, x, "pre_ffw_norm_2"), routed, layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    cria_value y = cria_dense_ffn(net, cria_rms(net, x, "ffn_norm"), CRIA_GEGLU);
    if (cria_has_tensor(net, "ffn_gate_inp")) {
        y = cria_rms(net, y, "post_ffw_norm_1");
        y = cria_add(net->builder, y, cria_rms(net, experts(net, x), "post_ffw_norm_2"));
    }
    return cria_rms(net, y, "post_ffw_norm");
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_value x = cria_gemma_embed(net);
    const cria_value inputs = cria_gemma_layer_inputs(net, x);
    cria_source rows[2] = {0};
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        const bool sliding = cria_layer_slides(net, CRIA_REQUIRED);
        const cria_value normed = cria_rms(net, x, "attn_norm");
        x = cria_add(b, x, cria_gemma_shared_attention(net, normed, sliding, rows));
        x = cria_add(b, x, feed_forward(net, x));
        if (inputs) x = cria_add(b, x, cria_gemma_layer_input(net, x, inputs));
        const float *scale = cria_load_optional(net, 1, "layer_output_scale");
        if (scale) x = cria_scale(b, x, *scale);
    }
    cria_output_head(net, cria_rms(net, x, "output_norm"),
                     (float)cria_key_float(net, "final_logit_softcapping", 30));
}

/* Proportional rope pairs the whole head but turns only the fastest pairs. GGUF stills the others
 * with a huge divisor. */
static void import_rope(cria_importer *importer, int head_size)
{
    cria_rope_config rope = cria_config_rope(importer, "full_attention");
    if (rope.base == 0) rope.base = 1e6;
    if (!rope.json) rope.partial = 0.25;
    else if (strcmp(rope.type, "proportional") != 0)
        cria_import_fail(importer,
                         "config.json gives the full layers \"%.32s\" rope, but this family has "
                         "only proportional; restore the model's own file",
                         rope.type);
    const int turning = (int)(rope.partial * head_size / 2);
    float divisors[CRIA_MAX_HEAD_SIZE / 2];
    for (int pair = 0; pair < head_size / 2; pair++)
        divisors[pair] = pair < turning ? (float)rope.factor : 1e30f;
    cria_import_add_vector(importer, "rope_freqs.weight", divisors, (size_t)head_size / 2);
    cria_import_u32(importer, "rope.dimension_count", head_size);
    cria_import_f32(importer, "rope.freq_base", rope.base);
}

static void configure(cria_importer *importer)
{
    const cria_gemma_defaults defaults = {
        .context = 131072, .window = 512, .period = 6, .ends_full = true};
    import_rope(importer, cria_gemma_configure(importer, defaults));
    cria_gemma_configure_sharing(importer, 0);
    if (!cria_config_bool_or(importer, "enable_moe_block", false)) return;
    cria_copy_size(importer, "expert_count", "num_experts");
    cria_copy_size(importer, "expert_used_count", "top_k_experts");
    cria_copy_size(importer, "expert_feed_forward_length",
                   "moe_intermediate_size|expert_intermediate_size");
}

static const cria_rule global_rules[] = {CRIA_GEMMA_INPUT_GLOBALS, {"vision_embedder"}, {0}};

static const cria_rule layer_rules[] = {
    CRIA_GEMMA_NORM_RULES,
    CRIA_GEMMA_INPUT_RULES,
    {"layer_scalar", "layer_output_scale.weight"},
    {"router.proj", "ffn_gate_inp"},
    {"router.scale", "ffn_gate_inp.scale"},
    {"router.per_expert_scale", "ffn_down_exps.scale"},
    {"experts.gate_up_proj", "ffn_gate_up_exps.weight"},
    {"experts.down_proj", "ffn_down_exps.weight"},
    {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
    {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
    {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
    {0},
};

static const cria_import import = {
    .configure = configure,
    .globals = global_rules,
    .layers = layer_rules,
};

const cria_architecture cria_arch_gemma4 = {
    "gemma4", "gemma4|gemma4_text|gemma4_unified|gemma4_unified_text", build, &import};
