import numpy as np

from ..case import BASE, Case

ROPE = {
    "rope_type": "default",
    "rope_theta": 1e7,
    "partial_rotary_factor": 0.5,
    "mrope_section": [3, 3, 2],
    "mrope_interleaved": True,
}
# Three value heads for each key head, so that dealing them out is not its own inverse.
DENSE = BASE | {
    "model_type": "qwen3_5_text",
    "layer_types": ["linear_attention", "full_attention"],
    "rope_parameters": ROPE,
    "rms_norm_eps": 1e-6,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_conv_kernel_dim": 4,
}
MIXTURE = DENSE | {
    "model_type": "qwen3_5_moe_text",
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 64,
}
# A token attends to 6 blocks of 4, out of up to 75.
FLASH = MIXTURE | {
    "model_type": "qwen4_exp_text",
    "output_gate_type": "sigmoid",
    "hc_count": 4,
    "hc_lowrank": 32,
    "indexer_n_heads": 12,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": 24,
    "indexer_compress_ratio": 4,
    "ple_layer_ids": [1],
    "ple_conv_kernel_size": 4,
    "ngram_size": 3,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 100,
    "split_ngram_parts": 4,
}
HEAD_SIZES = np.array([101, 103, 107, 109])

# Slow decays, so that the state matters for many tokens. The other norms are stored less 1.
FILL = {
    "*A_log": (-2, 1),
    "*linear_attn.norm.weight": (1, 0.2),
    "*norm*": (0, 0.2),
    "*layer_multipliers": lambda noise: (noise * 2**24).astype(np.int64) * 1_000_003 | 1,
    "*ngram_heads_vocab_sizes": lambda _: HEAD_SIZES,
    "*ngram_heads_offsets": lambda _: np.cumsum(HEAD_SIZES) - HEAD_SIZES,
}


def copy_to_draft(shapes, prefix, draft_prefix):
    for name in [name for name in shapes if prefix in name]:
        shapes[draft_prefix + name.split(prefix)[1]] = shapes[name]


def add_draft_head(shapes):
    copy_to_draft(shapes, "layers.1.", "mtp.layers.0.")
    shapes["mtp.fc.weight"] = [64, 128]
    for name in "pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm":
        shapes[f"mtp.{name}.weight"] = [64]


def add_connected_draft_head(shapes):
    copy_to_draft(shapes, "layers.1.", "mtp.layers.0.")
    copy_to_draft(shapes, "hyper_connection_mixer.", "mtp.hyper_connection_mixer.")
    shapes["mtp.fc_embedding.weight"] = shapes["mtp.fc_hidden.weight"] = [64, 64]
    shapes["mtp.pre_fc_norm_embedding.weight"] = [64]
    shapes["mtp.pre_fc_norm_hidden.weight"] = [256]


def add_vision(tensors, config):
    """The published checkpoints wrap the text model."""
    tensors["model.visual.pos_embed.weight"] = np.zeros((4, 8), np.float32)
    text = dict(config, mtp_num_hidden_layers=1)
    config.clear()
    config |= {"model_type": text["model_type"].removesuffix("_text"), "text_config": text}


CASES = [
    Case("qwen35", DENSE, FILL, add_shapes=add_draft_head, publish=add_vision),
    Case("qwen35moe", MIXTURE, FILL, add_shapes=add_draft_head, publish=add_vision),
    Case("qwen4exp", FLASH, FILL, add_shapes=add_connected_draft_head, publish=add_vision),
    Case(
        "qwen4exp-uneven",
        FLASH
        | {
            "layer_types": ["full_attention", "linear_attention"],
            "ple_layer_ids": [2],
            "output_gate_type": None,
            "norm_topk_prob": False,
            "linear_key_head_dim": 20,
            "linear_value_head_dim": 48,
            "linear_conv_kernel_dim": 3,
            "hc_count": 3,
        },
        FILL,
        published_names=False,
        peer_differs="llama.cpp fixes the gate and the router, and needs keys as wide as values",
    ),
]
