/* What qwen4exp takes from Qwen3.5. */
#pragma once

#include "arch/family/family.h"

/* Whether the current layer is a delta net. The others have this gated attention. */
bool cria_qwen35_is_recurrent(cria_net *net);
cria_attention_layer cria_qwen35_attention(cria_net *net);

/* The dense network, or the experts and their gated shared one. */
cria_value cria_qwen35_feed_forward(cria_net *net, cria_value x);

void cria_qwen35_configure(cria_importer *importer, double partial); /* The default rotary share. */
bool cria_qwen35_layer_attends(cria_importer *importer, int layer);

/* A checkpoint puts the value heads of one key head together; GGUF interleaves them. These
 * reorder the rows, the columns, and the values that follow the queries and keys. */
cria_view *cria_qwen35_interleave_rows(cria_importer *importer, cria_view *source);
cria_view *cria_qwen35_interleave_columns(cria_importer *importer, cria_view *source);
cria_view *cria_qwen35_interleave_qkv(cria_importer *importer, cria_view *source);

cria_view *cria_qwen35_flatten(cria_importer *importer, cria_view *source);

/* The names of the delta net and the shared expert. */
/* clang-format off */
#define CRIA_QWEN35_RULES \
    {"linear_attn.in_proj_qkv", "attn_qkv", 0, cria_qwen35_interleave_qkv}, \
    {"linear_attn.in_proj_z", "attn_gate", 0, cria_qwen35_interleave_rows}, \
    {"linear_attn.in_proj_a", "ssm_alpha", 0, cria_qwen35_interleave_rows}, \
    {"linear_attn.in_proj_b", "ssm_beta", 0, cria_qwen35_interleave_rows}, \
    {"linear_attn.conv1d", "ssm_conv1d", CRIA_RULE_F32, cria_qwen35_interleave_qkv}, \
    {"linear_attn.A_log", "ssm_a", CRIA_RULE_MINUS_EXP, cria_qwen35_interleave_rows}, \
    {"linear_attn.dt_bias", "ssm_dt.bias", 0, cria_qwen35_interleave_rows}, \
    {"linear_attn.norm", "ssm_norm", CRIA_RULE_UNSHIFTED}, \
    {"linear_attn.out_proj", "ssm_out", 0, cria_qwen35_interleave_columns}, \
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"}, \
    {"mlp.shared_expert.up_proj", "ffn_up_shexp"}, \
    {"mlp.shared_expert.down_proj", "ffn_down_shexp"}, \
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp", 0, cria_qwen35_flatten}
/* clang-format on */
