/* Ling 2 and Ling 3 from the maker's checkpoints. */
#include "arch/family/family.h"

#include <string.h>

static void configure_experts(cria_importer *importer)
{
    cria_config_expect(importer, "score_function|scoring_func", "sigmoid|softmax");
    const char *scoring = cria_config_string_or(importer, "score_function|scoring_func", "sigmoid");
    cria_import_u32(importer, "expert_gating_func",
                    strcmp(scoring, "softmax") == 0 ? CRIA_ROUTER_SOFTMAX : CRIA_ROUTER_SIGMOID);
    cria_copy_int(importer, "expert_group_count", "n_group", 1);
    cria_copy_int(importer, "expert_group_used_count", "topk_group", 1);
    cria_copy_float(importer, "expert_weights_scale", "routed_scaling_factor", 1);
    cria_copy_bool(importer, "expert_weights_norm", "norm_topk_prob", true);
    cria_copy_int(importer, "expert_shared_count", "num_shared_experts", 1);
    cria_copy_size(importer, "expert_shared_feed_forward_length",
                   "moe_shared_expert_intermediate_size|moe_intermediate_size");
    cria_copy_int(importer, "leading_dense_block_count", "first_k_dense_replace", 0);
}

static void configure2(cria_importer *importer)
{
    if (cria_import_has(importer, "layers.0.attention.dense.weight") &&
        !cria_import_has(importer, "layers.0.attention.query_layernorm.weight"))
        cria_import_fail(importer, "this Ling has no QK norm, so it is of the first generation, "
                                   "which cria lacks; use Ling 2 or 3");
    const int head_size = cria_import_common(importer);
    cria_rope_config rope = cria_config_rope(importer, NULL);
    if (!rope.has_partial) rope.partial = 0.5;
    cria_import_rope(importer, &rope, (int)(head_size * rope.partial));
    configure_experts(importer);
}

static double attends(cria_importer *importer, int layer)
{
    return cria_import_has(importer, "layers.%d.attention.kv_b_proj.weight", layer);
}

static void configure_latent(cria_importer *importer)
{
    const int rotary = cria_import_latent(importer);
    const cria_rope_config rope = cria_config_rope(importer, NULL);
    cria_import_rope(importer, &rope, rotary);

    const json_t *listed = cria_config_find(importer, "mrope_section");
    int32_t sections[4] = {0};
    for (size_t i = 0; i < 3; i++)
        sections[i] = (int32_t)json_integer_value(json_array_get(listed, i));
    if (listed) cria_import_array(importer, "rope.dimension_sections", CRIA_GGUF_I32, sections, 4);
}

static void configure3(cria_importer *importer)
{
    if (!cria_config_bool_or(importer, "no_kda_lora", false) ||
        !cria_config_bool_or(importer, "kda_safe_gate", false))
        cria_import_fail(importer, "config.json does not set no_kda_lora and kda_safe_gate; of "
                                   "the hybrid Lings, cria runs only Ling 3");
    cria_config_expect(importer, "gated_attention_proj_granularity_type", "head_wise");
    cria_import_u32(importer, "kda.head_dim", cria_import_common(importer));
    cria_import_bool(importer, "kda.safe_gate", true);
    cria_import_f32(importer, "kda.gate_lower_bound",
                    cria_config_float(importer, "kda_lower_bound"));
    cria_copy_size(importer, "ssm.conv_kernel", "short_conv_kernel_size");
    cria_import_per_layer(importer, "attention.head_count_kv", CRIA_GGUF_I32, attends);
    configure_latent(importer);
    configure_experts(importer);
    cria_copy_list(importer, "swiglu_clamp_exp", "expert_swiglu_limit_list", 0);
    cria_copy_list(importer, "swiglu_clamp_shexp", "share_expert_swiglu_limit_list", 0);
}

/* g_proj gates heads in a latent layer, and values in a KDA one. */
static void name_gates(cria_importer *importer)
{
    for (int layer = 0; layer < importer->blocks; layer++) {
        cria_view *gate = cria_import_take(importer, "layers.%d.attention.g_proj.weight", layer);
        cria_import_add(importer, gate, 0, "blk.%d.%s.weight", layer,
                        attends(importer, layer) != 0 ? "attn_gate" : "ssm_g_a");
    }
}

static cria_view *column(cria_importer *importer, cria_view *source)
{
    (void)importer;
    return cria_view_reshape(source, -1, 1);
}

static cria_view *kernel(cria_importer *importer, cria_view *source)
{
    (void)importer;
    return cria_view_reshape(source, -1, 1, cria_view_size(source, -1));
}

static const cria_rule global_rules[] = {{"word_embeddings", "token_embd"}, {"linear_proj"}, {0}};

static const cria_rule layer_rules[] = {
    {"attention.dense", "attn_output"},
    {"mlp.gate.expert_bias", "exp_probs_b.bias"},
    {"final_layernorm", "layer_output_norm"}, /* Of the MTP block. */

    /* Ling 2. */
    {"attention.query_key_value", "attn_qkv"},
    {"attention.query_layernorm", "attn_q_norm"},
    {"attention.key_layernorm", "attn_k_norm"},

    /* KDA. */
    {"attention.q_proj", "attn_q"},
    {"attention.k_proj", "attn_k"},
    {"attention.v_proj", "attn_v"},
    {"attention.q_conv1d", "ssm_conv1d_q", 0, kernel},
    {"attention.k_conv1d", "ssm_conv1d_k", 0, kernel},
    {"attention.v_conv1d", "ssm_conv1d_v", 0, kernel},
    {"attention.b_proj", "ssm_beta"},
    {"attention.f_proj", "ssm_f_a"},
    {"attention.A_log", "ssm_a", CRIA_RULE_EXP | CRIA_RULE_F32, column},
    {"attention.dt_bias", "ssm_dt.bias"},
    {"attention.o_norm", "ssm_norm"},
    {"attention.o_proj", "attn_output"},

    /* Latent attention. */
    {"attention.q_a_proj", "attn_q_a"},
    {"attention.q_a_layernorm", "attn_q_a_norm"},
    {"attention.q_b_proj", "attn_q_b"},
    {"attention.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {"attention.kv_a_layernorm", "attn_kv_a_norm"},
    {"attention.kv_b_proj", "attn_k_b", 0, cria_import_latent_keys},
    {"attention.kv_b_proj", "attn_v_b", 0, cria_import_latent_values},
    {0},
};

const cria_import cria_import_ling2 = {
    .configure = configure2,
    .globals = global_rules,
    .layers = layer_rules,
};

const cria_import cria_import_ling3 = {
    .configure = configure3,
    .globals = global_rules,
    .layers = layer_rules,
    .finish = name_gates,
};
