from ..case import BASE, Case

YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
MIXTURE = BASE | {
    "model_type": "qwen3_moe",
    "num_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
}

CASES = [
    # llama.cpp takes a head to be hidden_size / num_attention_heads wide in this family.
    Case(
        "qwen2",
        BASE | {"model_type": "qwen2", "hidden_size": 128, "rope_theta": 1e6, "rope_scaling": YARN},
    ),
    Case(
        "qwen3",
        BASE | {"model_type": "qwen3", "rope_theta": 1e6, "tie_word_embeddings": True},
        dtype="F32",
    ),
    Case("qwen3moe", MIXTURE | {"norm_topk_prob": True}),
    Case(
        "qwen3moe-fused",
        MIXTURE | {"norm_topk_prob": False, "mlp_only_layers": [0]},
        published_names=False,
        peer_differs="llama.cpp always renormalises, and has no dense layers in this family",
    ),
]
