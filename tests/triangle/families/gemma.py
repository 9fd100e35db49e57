import math
from statistics import NormalDist

from ..case import BASE, VOCABULARY, Case

TEXT = BASE | {"tie_word_embeddings": True, "sliding_window": 40}
FULL, SLIDING = "full_attention", "sliding_attention"
# llama.cpp's GELU is a table of f16 values.
PEER = {"peer_tolerance": 2e-3}
SHIFTED = {"*norm.weight": (0, 0.2)}  # Gemma 3 stores a norm's weight less one.
# The later families do not scale their scores, so their norms must.
UNSCALED = {"*k_norm.weight": (0.25, 0.05), "*layer_scalar": (0.9, 0.2), "*scale": (1, 0.3)}


def wrap(model_type, *towers):
    """Publishes a text model as part of a multimodal one."""

    def publish(tensors, config):
        for name in list(tensors):
            tensors[name.replace("model.", "model.language_model.", 1)] = tensors.pop(name)
        for tower in towers:
            tensors[f"model.{tower}.proj.weight"] = tensors["model.language_model.norm.weight"]
        text = dict(config)
        config.clear()
        config |= {"model_type": model_type, "text_config": text}

    return publish


def add_unused_keys(first_shared, layers):
    """The maker's files keep the key and value weights of layers that never use them."""

    def add_shapes(shapes):
        for layer in range(first_shared, layers):
            for name in "k_proj", "v_proj", "k_norm":
                shape = shapes[f"model.layers.0.self_attn.{name}.weight"]
                shapes[f"model.layers.{layer}.self_attn.{name}.weight"] = shape

    return add_shapes


# As in Gemma 3 4B, whatever equals transformers' default goes unsaid, such as heads of 256.
GEMMA3 = {
    "model_type": "gemma3",
    "architectures": ["Gemma3ForConditionalGeneration"],
    "text_config": {
        "vocab_size": VOCABULARY,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 6,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "sliding_window": 40,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "vision_config": {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "vision_use_head": False,
    },
}
GEMMA3_TEXT = TEXT | {
    "model_type": "gemma3_text",
    "sliding_window_pattern": 2,
    "query_pre_attn_scalar": 20,
    "rope_theta": 5e4,
    "rope_local_base_freq": 500.0,
    "final_logit_softcapping": 2.0,
}

GEMMA4 = TEXT | {
    "model_type": "gemma4_text",
    "global_head_dim": 64,
    "final_logit_softcapping": 2.0,
    "rope_parameters": {
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e3},
        SLIDING: {"rope_type": "default", "rope_theta": 2e4},
    },
}
# Two layers of each kind own keys, so sharing the wrong one's fails.
GEMMA4_DENSE = GEMMA4 | {
    "num_hidden_layers": 6,
    "layer_types": [SLIDING, FULL] * 3,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": VOCABULARY,
}
GEMMA4_MIXTURE = GEMMA4 | {
    "layer_types": [SLIDING, FULL],
    "hidden_size_per_layer_input": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "enable_moe_block": True,
    "num_experts": 6,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
}
GEMMA4_UNIFIED = TEXT | {  # Leaves the last layer's kind and the rope to the defaults.
    "model_type": "gemma4_unified_text",
    "attention_k_eq_v": True,
    "per_layer_config": {"1": {"head_dim": 64, "num_key_value_heads": 1}},
}

# llama.cpp hard-codes 20 layers that own keys, 10 sparse ones, the widths and the cap. It also
# divides the gates' variance by 95 rather than 96, which this sparsity makes transformers match.
SPARSITY = NormalDist().cdf(NormalDist().inv_cdf(0.95) * math.sqrt(96 / 95))
GEMMA3N = TEXT | {
    "model_type": "gemma3n_text",
    "num_hidden_layers": 22,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "layer_types": ([SLIDING] * 4 + [FULL]) * 4 + [SLIDING, FULL],
    "num_kv_shared_layers": 2,
    "activation_sparsity_pattern": [round(SPARSITY, 9)] * 10 + [0.0] * 12,
    "vocab_size_per_layer_input": VOCABULARY - 24,
}
GEMMA3N_SMALL = TEXT | {
    "model_type": "gemma3n_text",
    "num_hidden_layers": 3,
    "layer_types": [FULL, SLIDING, FULL],
    "num_kv_shared_layers": 1,
    "intermediate_size": [64, 96, 128],
    "activation_sparsity_pattern": [0.7, 0.0, 0.9],
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 32,
    "altup_num_inputs": 3,
    "laurel_rank": 32,
    "final_logit_softcapping": 2.0,
}
ALTUP = {
    "*modality_router.weight": (0, 6),  # Its input is divided by the width.
    "*_coefs.weight": (0, 0.1),
    "*post_feedforward_layernorm.weight": (0.3, 0.1),  # Or 22 layers amplify every rounding.
}
FAINT = {"model.altup_projections.1.weight": (0, 2e-4)}  # Under the floor on a stream's length.

CASES = [
    Case("gemma3", GEMMA3, SHIFTED, length=140, **PEER),
    Case(
        "gemma3-text",
        GEMMA3_TEXT,
        SHIFTED,
        peer_differs="llama.cpp guesses the scale of the scores from the number of layers",
    ),
    Case(
        "gemma4",
        GEMMA4_DENSE,
        UNSCALED,
        publish=wrap("gemma4", "vision_tower", "audio_tower", "embed_vision", "embed_audio"),
        **PEER,
    ),
    Case("gemma4-moe", GEMMA4_MIXTURE, UNSCALED, **PEER),
    Case(
        "gemma4-unified",
        GEMMA4_UNIFIED,
        UNSCALED,
        publish=wrap("gemma4_unified", "vision_embedder", "embed_audio"),
        **PEER,
    ),
    Case(
        "gemma3n",
        GEMMA3N,
        ALTUP | UNSCALED,
        published_names=False,
        add_shapes=add_unused_keys(20, 22),
        publish=wrap("gemma3n", "vision_tower", "audio_tower", "embed_vision", "embed_audio"),
        length=140,
        **PEER,
    ),
    Case(
        "gemma3n-small",
        GEMMA3N_SMALL,
        FAINT | ALTUP | UNSCALED,
        published_names=False,
        peer_differs="llama.cpp hard-codes the published sizes and cap, and has no floor",
    ),
]
