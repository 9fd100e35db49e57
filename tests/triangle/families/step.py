from ..case import BASE, Case

TRUNK, MTP = 4, 2
SLIDING = [False, True, True, False, True, True]
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 2.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 32.0,
    "original_max_position_embeddings": 512,
}
TEXT = BASE | {
    "num_hidden_layers": TRUNK,
    "num_nextn_predict_layers": MTP,
    "sliding_window": 40,
    "moe_intermediate_size": 32,
    "share_expert_dim": 64,
    "moe_router_scaling_factor": 3.0,
}
LAYER_TYPES = ["sliding_attention" if sliding else "full_attention" for sliding in SLIDING]
PUBLISHED = {key: value for key, value in TEXT.items() if key != "num_key_value_heads"} | {
    "num_attention_groups": 2,
    "attention_other_setting": {"num_attention_heads": 6, "num_attention_groups": 2},
    "layer_types": LAYER_TYPES,
    "rope_theta": [1e4 if sliding else 5e6 for sliding in SLIDING],
    "partial_rotary_factors": [1.0 if sliding else 0.5 for sliding in SLIDING],
    "rope_scaling": LLAMA3_ROPE,
    "moe_layers_enum": "1,2,3",
    "moe_num_experts": 6,
    "moe_top_k": 2,
    "norm_expert_weight": True,
    "swiglu_limits": [0, 0, 0.5, 0.7, 0, 0],
    "swiglu_limits_shared": [0, 0, 0, 0.4, 0, 0],
}
RESAVED = TEXT | {
    "num_sliding_attention_heads": 6,
    "layer_types": LAYER_TYPES[:TRUNK],
    "mtp_layer_types": LAYER_TYPES[TRUNK:],
    "mlp_layer_types": ["dense", "sparse", "sparse", "sparse"],
    "rope_parameters": {
        "full_attention": LLAMA3_ROPE | {"rope_theta": 5e6, "partial_rotary_factor": 0.5},
        "sliding_attention": {"rope_type": "default", "rope_theta": 2e4},
    },
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "swiglu_limits": [None, 0.6, None, None],
}
VISION = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 56}
FILL = {"*norm.weight": (0, 0.2)}  # This family stores a norm's weight less one.


def multimodal(text):
    """transformers has this family's text model only inside Step-3.7."""
    return {
        "model_type": "step3p7",
        "architectures": ["Step3p7ForConditionalGeneration"],
        "tie_word_embeddings": False,
        "text_config": text,
        "vision_config": VISION,
    }


def add_mtp(shapes):
    """Each block has the attention of a sliding layer and the FFN of a dense one."""
    width, vocabulary = TEXT["hidden_size"], TEXT["vocab_size"]
    block = {
        "enorm.weight": [width],
        "hnorm.weight": [width],
        "eh_proj.weight": [width, 2 * width],
        "transformer.shared_head.norm.weight": [width],
        "transformer.shared_head.output.weight": [vocabulary, width],
    }
    for name, shape in shapes.items():
        if name.startswith(("model.layers.0.mlp", "model.layers.1.self_attn")) or (
            name.startswith("model.layers.1.") and "layernorm" in name
        ):
            block[name.split(".", 3)[3]] = shape
    for layer in range(TRUNK, TRUNK + MTP):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in block.items()}


def publish_text_only(tensors, config):
    for name in [name for name in tensors if not name.startswith(("model.", "lm_head."))]:
        del tensors[name]
    config.clear()
    config |= PUBLISHED | {"model_type": "step3p5"}


CASES = [
    Case("step35", multimodal(PUBLISHED), FILL, add_shapes=add_mtp, publish=publish_text_only),
    Case("step37", multimodal(RESAVED), FILL, published_names=False),
]
