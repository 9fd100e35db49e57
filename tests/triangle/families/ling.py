"""transformers lacks Ling, so the reference is tests/reference/ling.py."""

import importlib

from ..case import BASE, Case

LING2 = BASE | {
    "model_type": "bailing_moe",
    "hidden_size": 128,  # llama.cpp needs the query heads to fill it exactly.
    "num_hidden_layers": 2,
    "num_nextn_predict_layers": 1,
    "rms_norm_eps": 1e-6,
    "rope_theta": 6e5,
    "partial_rotary_factor": 0.5,
    "first_k_dense_replace": 1,
    "num_experts": 8,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "score_function": "sigmoid",
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
    "moe_intermediate_size": 32,
    "moe_shared_expert_intermediate_size": 64,
    "num_shared_experts": 1,
}
LING3 = LING2 | {
    "model_type": "bailing_hybrid",
    "hidden_size": 64,
    "num_hidden_layers": 3,
    "layer_group_size": 3,
    "short_conv_kernel_size": 4,
    "no_kda_lora": True,
    "kda_safe_gate": True,
    "kda_lower_bound": -5.0,
    "gated_attention_proj_granularity_type": "head_wise",
    "q_lora_rank": None,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 64,
    "qk_rope_head_dim": 32,
    "v_head_dim": 32,
    "expert_swiglu_limit_list": [None, 0.5, 0.7],
    "share_expert_swiglu_limit_list": [0, 0, 0.4],
}
# Ling-3.0-tiny's low-rank queries, and the vision model's rope.
LOW_RANK = LING3 | {
    "num_hidden_layers": 2,
    "layer_group_size": 2,
    "num_nextn_predict_layers": 0,
    "q_lora_rank": 32,
    "mrope_section": [4, 6, 6],
}
# Some channels forget at once, and others remember for hundreds of tokens.
FILL = {"*dt_bias": (-4, 2), "*word_embeddings.weight": (0, 1)}


def reference():
    return importlib.import_module("reference.ling")  # Late, because it needs PyTorch.


def case(name, config):
    return Case(
        name,
        config,
        FILL,
        shapes=lambda config: reference().shapes(config),
        reference=lambda folder, ids: reference().logits(folder, ids),
    )


CASES = [case("ling2", LING2), case("ling3", LING3), case("ling3-low-rank", LOW_RANK)]
