/* DeepSeek-V4's checkpoints, as its maker publishes them and as transformers saves them. */
#include "arch/family/family.h"

#include <string.h>

enum { LIGHT_RATIO = 4, HEAVY_RATIO = 128 };

static double layer_ratio(cria_importer *importer, int layer)
{
    if (!cria_config_find(importer, "layer_types"))
        return cria_config_float_at(importer, "compress_ratios", layer, 0);
    if (cria_config_is_at(importer, "layer_types", layer, "compressed_sparse_attention"))
        return LIGHT_RATIO;
    if (cria_config_is_at(importer, "layer_types", layer, "heavily_compressed_attention"))
        return cria_config_int_or(importer, "compress_rates.heavily_compressed_attention",
                                  HEAVY_RATIO);
    return 0;
}

static void configure_rope(cria_importer *importer, int head_size)
{
    cria_rope_config rope = cria_config_rope(importer, "compress");
    const char *base = "rope_parameters.compress.rope_theta|compress_rope_theta";
    cria_import_f32(importer, "attention.compress_rope_freq_base",
                    cria_config_float(importer, base));
    rope.base = cria_config_float(importer, "rope_parameters.main.rope_theta|rope_theta");
    cria_config_expect(importer, "rope_parameters.main.rope_type", "default");
    if (strcmp(rope.type, "yarn") != 0 && strcmp(rope.type, "default") != 0)
        cria_import_fail(importer,
                         "config.json asks for \"%.32s\" rope scaling, but this family has "
                         "only yarn; restore the model's own file",
                         rope.type);
    cria_import_rope(importer, &rope,
                     rope.has_partial ? (int)(head_size * rope.partial)
                                      : cria_config_int(importer, "qk_rope_head_dim"));
}

static void configure(cria_importer *importer)
{
    /* Later checkpoints keep a drafter of another design, DSpark, under the same prefix. */
    if (!cria_import_has(importer, "mtp.0.e_proj.weight")) cria_import_drop_drafts(importer);
    configure_rope(importer, cria_import_common(importer));
    cria_config_expect(importer, "scoring_func", "sqrtsoftplus");
    cria_config_expect(
        importer, "layer_types",
        "sliding_attention|compressed_sparse_attention|heavily_compressed_attention");
    cria_import_indexer(importer);
    cria_copy_size(importer, "attention.q_lora_rank", "q_lora_rank");
    cria_copy_size(importer, "attention.sliding_window", "sliding_window");
    cria_copy_size(importer, "attention.output_group_count", "o_groups");
    cria_copy_size(importer, "attention.output_lora_rank", "o_lora_rank");
    cria_copy_size(importer, "hyper_connection.count", "hc_mult");
    cria_copy_size(importer, "hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters");
    cria_copy_size(importer, "expert_shared_count", "n_shared_experts");
    cria_import_f32(importer, "hyper_connection.epsilon", cria_config_float(importer, "hc_eps"));
    cria_import_per_layer(importer, "attention.compress_ratios", CRIA_GGUF_I32, layer_ratio);

    const double limit = cria_config_is_null(importer, "swiglu_limit") ? 0 : 10;
    cria_copy_list(importer, "swiglu_clamp_exp", "swiglu_limit", limit);
    cria_copy_list(importer, "swiglu_clamp_shexp", "swiglu_limit", limit);
    cria_import_u32(importer, "expert_gating_func", CRIA_ROUTER_SQRT_SOFTPLUS);
    cria_import_f32(importer, "expert_weights_scale",
                    cria_config_float(importer, "routed_scaling_factor"));
    cria_copy_bool(importer, "expert_weights_norm", "norm_topk_prob", true);
    int hashed = 0;
    while (cria_import_has(importer, "layers.%d.ffn.gate.tid2eid", hashed)) hashed++;
    cria_import_u32(importer, "hash_layer_count", hashed);
}

static const cria_rule global_rules[] = {
    {"embed", "token_embd"},
    {"head", "output"},
    {"hc_head_fn", "output_hc_fn.weight", CRIA_RULE_F32},
    {"hc_head_base", "output_hc_base.weight"},
    {"hc_head_scale", "output_hc_scale.weight"},
    /* As transformers saves them: */
    {"hc_head.hc_fn", "output_hc_fn.weight", CRIA_RULE_F32},
    {"hc_head.hc_base", "output_hc_base.weight"},
    {"hc_head.hc_scale", "output_hc_scale.weight"},
    {0},
};

static const cria_rule layer_rules[] = {
    {"hc_attn_fn", "hc_attn_fn.weight", CRIA_RULE_F32},
    {"hc_attn_base", "hc_attn_base.weight"},
    {"hc_attn_scale", "hc_attn_scale.weight"},
    {"hc_ffn_fn", "hc_ffn_fn.weight", CRIA_RULE_F32},
    {"hc_ffn_base", "hc_ffn_base.weight"},
    {"hc_ffn_scale", "hc_ffn_scale.weight"},

    {"attn_norm", "attn_norm"},
    {"attn.wq_a", "attn_q_a"},
    {"attn.q_norm", "attn_q_a_norm"},
    {"attn.wq_b", "attn_q_b"},
    {"attn.wkv", "attn_kv"},
    {"attn.kv_norm", "attn_kv_a_norm"},
    {"attn.norm", "attn_kv_a_norm"}, /* As transformers saves it. */
    {"attn.attn_sink", "attn_sinks.weight"},
    {"attn.wo_a", "attn_output_a"},
    {"attn.wo_b", "attn_output_b"},
    {"attn.compressor.wkv", "attn_compressor_kv"},
    {"attn.compressor.wgate", "attn_compressor_gate"},
    {"attn.compressor.ape", "attn_compressor_ape.weight", CRIA_RULE_F32},
    {"attn.compressor.norm", "attn_compressor_norm"},
    {"attn.indexer.wq_b", "indexer.attn_q_b"},
    {"attn.indexer.weights_proj", "indexer.proj", CRIA_RULE_F32},
    {"attn.indexer.compressor.wkv", "indexer_compressor_kv"},
    {"attn.indexer.compressor.wgate", "indexer_compressor_gate"},
    {"attn.indexer.compressor.ape", "indexer_compressor_ape.weight", CRIA_RULE_F32},
    {"attn.indexer.compressor.norm", "indexer_compressor_norm"},

    {"ffn_norm", "ffn_norm"},
    {"ffn.gate.weight", "ffn_gate_inp.weight"},
    {"ffn.gate.bias", "exp_probs_b.bias"},
    {"ffn.gate.tid2eid", "ffn_gate_tid2eid.weight"},
    {"ffn.experts.*.w1", "ffn_gate_exps"},
    {"ffn.experts.*.w3", "ffn_up_exps"},
    {"ffn.experts.*.w2", "ffn_down_exps"},
    {"ffn.shared_experts.w1", "ffn_gate_shexp"},
    {"ffn.shared_experts.w3", "ffn_up_shexp"},
    {"ffn.shared_experts.w2", "ffn_down_shexp"},

    {"norm", "nextn.shared_head_norm"},
    {0},
};

/* GGUF has no tensor names for an embedded MTP block's own last mixer, and llama.cpp refuses a file
 * with tensors that it does not know. The three are small, so they are kept as keys. */
static void keep_as_key(cria_importer *importer, int head, const char *name)
{
    const char *key = cria_import_name(importer, "nextn.%d.%s", head, name);
    cria_import_floats(importer, key, cria_import_take(importer, "mtp.%d.%s", head, name));
}

static void finish(cria_importer *importer)
{
    const int trunk = importer->trunk;
    for (int head = 0; trunk + head < importer->blocks; head++) {
        cria_view *halves[2];
        halves[0] = cria_import_take(importer, "mtp.%d.e_proj.weight", head);
        halves[1] = cria_import_take(importer, "mtp.%d.h_proj.weight", head);
        cria_import_add(importer, cria_view_join(halves, 2, -1), 0, "blk.%d.nextn.eh_proj.weight",
                        trunk + head);
        keep_as_key(importer, head, "hc_head_fn");
        keep_as_key(importer, head, "hc_head_base");
        keep_as_key(importer, head, "hc_head_scale");
    }
}

const cria_import cria_import_deepseek4 = {
    .configure = configure,
    .globals = global_rules,
    .layers = layer_rules,
    .finish = finish,
};
