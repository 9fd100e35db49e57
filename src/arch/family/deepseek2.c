/* Latent attention with shared and routed experts. deepseek2 is DeepSeek-V2, V3 and R1; deepseek32
 * adds an indexer to every layer; glm-dsa is GLM-5, whose later versions let a layer reuse the
 * choice of the indexer before it. */
#include "arch/family/family.h"

#include <string.h>

static bool has_indexer(cria_net *net, int layer)
{
    if (!cria_net_is(net, "glm-dsa")) return cria_net_is(net, "deepseek32");
    /* GLM-5.2 files without the key are known by their context; they index in 0, 1, 2, 6, 10... */
    const bool shares = net->builder->plan->trained_context >= 1 << 20;
    return cria_key_flag(net, "attention.indexer.types", !shares || layer < 2 || layer % 4 == 2);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    if (!cria_has_tensor(net, "ffn_gate_inp")) return cria_dense_ffn(net, x, CRIA_SWIGLU);
    /* V2 has a softmax; its successors have a sigmoid, and a bias for choosing. */
    const bool biased = cria_has_tensor(net, "exp_probs_b.bias");
    cria_expert_layer experts =
        cria_read_experts(net, biased ? CRIA_ROUTER_SIGMOID : CRIA_ROUTER_SOFTMAX, false);
    experts.route.groups_by_best = experts.route.function == CRIA_ROUTER_SOFTMAX;
    return cria_mixture(net, x, experts);
}

static cria_value block(cria_net *net, cria_value x, cria_latent_layer *attention)
{
    cria_builder *b = net->builder;
    const cria_value y = cria_latent_attention(net, cria_rms(net, x, "attn_norm"), attention);
    x = cria_add(b, x, cria_project(net, y, net->width, "attn_output"));
    return cria_add(b, x, feed_forward(net, cria_rms(net, x, "ffn_norm")));
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_latent_layer attention = cria_read_latent(net);
    const bool glm = attention.index_adjacent = cria_net_is(net, "glm-dsa");

    cria_value x = cria_embed_tokens(net, 1);
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        attention.indexes = has_indexer(net, layer);
        if (glm && !attention.indexes) {
            cria_require(b, layer > 0, "the first layer has no indexer to share" CRIA_REMEDY);
            cria_skip(net, "indexer");
        }
        x = block(net, x, &attention);
    }
    net->carried = cria_rms(net, x, "output_norm");
    cria_output_head(net, net->carried, 0);
}

/* A head chooses its own rows if it has an indexer, and otherwise reads them all. */
static void build_draft(cria_net *net)
{
    cria_latent_layer attention = cria_read_latent(net);
    attention.indexes = cria_has_tensor(net, "indexer.attn_k");
    attention.index_adjacent = cria_net_is(net, "glm-dsa");
    const cria_value normed = cria_draft_norm(net, block(net, cria_draft_input(net), &attention));
    cria_draft_output(net, normed, normed);
}

/* ---- Import ---- */

static void configure_rope(cria_importer *importer, int dims)
{
    cria_rope_config rope = cria_config_rope(importer, NULL);
    const double whole = rope.mscale_all_dim;
    rope.mscale_all_dim = 0;
    cria_import_rope(importer, &rope, dims);
    if (whole != 0) cria_import_f32(importer, "rope.scaling.yarn_log_multiplier", 0.1 * whole);
    if (whole != 0 && rope.mscale != whole)
        cria_import_fail(importer, "config.json gives mscale and mscale_all_dim different values, "
                                   "which GGUF cannot record; restore the model's own file");
    if (!cria_config_bool_or(importer, "rope_interleave", true))
        cria_import_fail(importer, "config.json turns rope_interleave off, which GGUF cannot "
                                   "record; convert the maker's own checkpoint");
}

static void configure_routing(cria_importer *importer)
{
    const bool v2 = cria_config_is_at(importer, "model_type", 0, "deepseek_v2");
    const bool grouped = !v2 && !cria_config_is_at(importer, "model_type", 0, "glm_moe_dsa");
    cria_config_expect(importer, "scoring_func", "softmax|sigmoid");
    cria_config_expect(importer, "topk_method", "greedy|group_limited_greedy|noaux_tc");
    const char *scoring =
        cria_config_string_or(importer, "scoring_func", v2 ? "softmax" : "sigmoid");
    const char *method = cria_config_string_or(importer, "topk_method", v2 ? "greedy" : "noaux_tc");
    cria_import_u32(importer, "expert_gating_func",
                    strcmp(scoring, "softmax") == 0 ? CRIA_ROUTER_SOFTMAX : CRIA_ROUTER_SIGMOID);
    if (strcmp(method, "greedy") != 0) {
        cria_copy_int(importer, "expert_group_count", "n_group", grouped ? 8 : 1);
        cria_copy_int(importer, "expert_group_used_count", "topk_group", grouped ? 4 : 1);
    }
    cria_copy_int(importer, "expert_shared_count", "n_shared_experts", 0);
    cria_copy_float(importer, "expert_weights_scale", "routed_scaling_factor", v2 ? 1 : 2.5);
    cria_copy_bool(importer, "expert_weights_norm", "norm_topk_prob", !v2);

    int dense = 0;
    while (dense < importer->trunk &&
           !cria_import_has(importer, "layers.%d.mlp.gate.weight", dense))
        dense++;
    cria_import_u32(importer, "leading_dense_block_count", dense);
}

static void configure_deepseek2(cria_importer *importer)
{
    cria_import_common(importer);
    cria_import_u32(importer, "attention.head_count_kv", 1);
    configure_rope(importer, cria_import_latent(importer));
    configure_routing(importer);
}

static void configure_deepseek32(cria_importer *importer)
{
    configure_deepseek2(importer);
    cria_import_indexer(importer);
}

/* The configuration has three ways to say this, and some checkpoints keep unused indexers. */
static bool indexes(cria_importer *importer, int layer)
{
    if (cria_config_find(importer, "indexer_types"))
        return !cria_config_is_at(importer, "indexer_types", layer, "shared");
    const json_t *pattern = cria_config_find(importer, "index_topk_pattern");
    if (json_is_string(pattern))
        return (size_t)layer >= json_string_length(pattern) ||
               json_string_value(pattern)[layer] != 'S';
    if (pattern) return !cria_config_is_at(importer, "index_topk_pattern", layer, "shared");
    const int period = cria_config_int_or(importer, "index_topk_freq", 1);
    const int64_t since = layer + 1LL - cria_config_int_or(importer, "index_skip_topk_offset", 2);
    return period <= 1 || since <= 0 || since % period == 0;
}

static void configure_glm_dsa(cria_importer *importer)
{
    configure_deepseek32(importer);
    cria_import_epsilon(importer, 1e-5);
    cria_config_expect(importer, "indexer_types", "full|shared");
    bool types[CRIA_MAX_LAYERS];
    const int layers = importer->trunk;
    for (int layer = 0; layer < layers; layer++) types[layer] = indexes(importer, layer);
    cria_import_array(importer, "attention.indexer.types", CRIA_GGUF_BOOL, types, (size_t)layers);
}

static const cria_rule layer_rules[] = {
    {"self_attn.q_a_proj", "attn_q_a"},
    {"self_attn.q_a_layernorm", "attn_q_a_norm"},
    {"self_attn.q_b_proj", "attn_q_b"},
    {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {"self_attn.kv_a_layernorm", "attn_kv_a_norm"},
    {"self_attn.kv_b_proj", "attn_k_b", 0, cria_import_latent_keys},
    {"self_attn.kv_b_proj", "attn_v_b", 0, cria_import_latent_values},
    {"self_attn.indexer.wq_b", "indexer.attn_q_b"},
    {"self_attn.indexer.wk", "indexer.attn_k"},
    {"self_attn.indexer.k_norm", "indexer.k_norm"},
    {"self_attn.indexer.weights_proj", "indexer.proj", CRIA_RULE_F32},
    {0},
};

static const cria_import import_deepseek2 = {configure_deepseek2, .layers = layer_rules};
static const cria_import import_deepseek32 = {configure_deepseek32, .layers = layer_rules};
static const cria_import import_glm_dsa = {configure_glm_dsa, .layers = layer_rules};

const cria_architecture cria_arch_deepseek2 = {"deepseek2", "deepseek_v2|deepseek_v3", build,
                                               &import_deepseek2, build_draft};
const cria_architecture cria_arch_deepseek32 = {"deepseek32", "deepseek_v32", build,
                                                &import_deepseek32, build_draft};
const cria_architecture cria_arch_glm_dsa = {"glm-dsa", "glm_moe_dsa", build, &import_glm_dsa,
                                             build_draft};
