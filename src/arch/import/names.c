/* The tensor names that most families share. A family's own rules come first. */
#include "arch/import/importer.h"

/* Fused experts are [E, 2 Fe, D], with the gate's rows first. */
static cria_view *gate_half(cria_importer *importer, cria_view *source)
{
    (void)importer;
    return cria_view_slice(source, -2, 0, cria_view_size(source, -2) / 2, 1);
}

static cria_view *up_half(cria_importer *importer, cria_view *source)
{
    (void)importer;
    return cria_view_slice(source, -2, cria_view_size(source, -2) / 2, -1, 1);
}

/* kv_b_proj as [head][its key's rows, then its value's][latent]. */
static cria_view *by_head(cria_importer *importer, cria_view *source)
{
    return cria_view_reshape(source, cria_config_int(importer, "num_attention_heads"), -1,
                             cria_view_size(source, -1));
}

cria_view *cria_import_latent_keys(cria_importer *importer, cria_view *source)
{
    const int plain = cria_config_int(importer, "qk_nope_head_dim");
    return cria_view_transpose(cria_view_slice(by_head(importer, source), 1, 0, plain, 1));
}

cria_view *cria_import_latent_values(cria_importer *importer, cria_view *source)
{
    const int plain = cria_config_int(importer, "qk_nope_head_dim");
    return cria_view_slice(by_head(importer, source), 1, plain, -1, 1);
}

const cria_rule cria_common_globals[] = {
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},

    /* Only the text model is converted. */
    {"visual"},
    {"vision_model"},
    {"vision_tower"},
    {"audio_tower"},
    {"embed_vision"},
    {"embed_audio"},
    {"multi_modal_projector"},
    {"vit_large_projector"},

    {"rotary_emb"}, /* Frequencies, which follow from the configuration. */
    {0},
};

const cria_rule cria_common_layers[] = {
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"self_attn.rotary_emb"},

    {"post_attention_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},

    /* Experts as Qwen and DeepSeek publish them, */
    {"mlp.gate", "ffn_gate_inp"},
    {"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"},
    {"mlp.experts.*.gate_proj", "ffn_gate_exps"},
    {"mlp.experts.*.up_proj", "ffn_up_exps"},
    {"mlp.experts.*.down_proj", "ffn_down_exps"},
    {"mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_experts.up_proj", "ffn_up_shexp"},
    {"mlp.shared_experts.down_proj", "ffn_down_shexp"},
    /* as Mistral and MiniMax do, */
    {"block_sparse_moe.gate", "ffn_gate_inp"},
    {"block_sparse_moe.e_score_correction_bias", "exp_probs_b.bias"},
    {"block_sparse_moe.experts.*.w1", "ffn_gate_exps"},
    {"block_sparse_moe.experts.*.w3", "ffn_up_exps"},
    {"block_sparse_moe.experts.*.w2", "ffn_down_exps"},
    /* and as transformers holds them. */
    {"mlp.e_score_correction_bias", "exp_probs_b.bias"},
    {"mlp.experts.gate_up_proj", "ffn_gate_exps.weight", 0, gate_half},
    {"mlp.experts.gate_up_proj", "ffn_up_exps.weight", 0, up_half},
    {"mlp.experts.down_proj", "ffn_down_exps.weight"},

    /* MTP blocks that follow the trunk's layers. */
    {"enorm", "nextn.enorm"},
    {"hnorm", "nextn.hnorm"},
    {"eh_proj", "nextn.eh_proj"},
    {"embed_tokens", "nextn.embed_tokens"},
    {"shared_head.norm", "nextn.shared_head_norm"},
    {"shared_head.head", "nextn.shared_head_head"},
    {0},
};
