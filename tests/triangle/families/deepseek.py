"""Latent attention, with and without an indexer, and DeepSeek-V4.

Indexers have many heads, so that no score is exactly 0: the references break ties differently.
"""

from ..case import BASE, Case
from ..checkpoint import Stored
from ..packing import to_fp8, to_mxfp4

YARN = {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512}
YARN |= {"beta_fast": 32.0, "beta_slow": 1.0}

LATENT = {key: value for key, value in BASE.items() if key != "head_dim"} | {
    "num_hidden_layers": 3,
    "num_key_value_heads": 4,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e4,
    "q_lora_rank": 96,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 32,
    "v_head_dim": 48,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 32,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "n_shared_experts": 2,
    "routed_scaling_factor": 2.5,
}
GROUPS = {"n_group": 4, "topk_group": 2}
V2 = LATENT | {"model_type": "deepseek_v2", "norm_topk_prob": False}
V2["rope_scaling"] = YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}
V3 = LATENT | GROUPS | {"model_type": "deepseek_v3", "norm_topk_prob": True}
V3["rope_scaling"] = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}
INDEXER = {"index_n_heads": 32, "index_head_dim": 64, "index_topk": 24}

V4 = BASE | INDEXER | {
    "model_type": "deepseek_v4",
    "num_hidden_layers": 4,
    "num_key_value_heads": 1,
    "head_dim": 96,  # llama.cpp crashes if this equals index_head_dim.
    "qk_rope_head_dim": 24,
    "q_lora_rank": 32,
    "o_groups": 2,
    "o_lora_rank": 48,
    "sliding_window": 20,
    "index_topk": 6,
    "compress_ratios": [0, 4, 128, 4, 0],
    "rope_theta": 1e4,
    "compress_rope_theta": 160000.0,
    "rope_scaling": YARN,
    "hc_mult": 4,
    "hc_sinkhorn_iters": 3,
    "hc_eps": 0.01,
    "num_hash_layers": 1,
    "moe_intermediate_size": 32,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "n_shared_experts": 1,
    "scoring_func": "sqrtsoftplus",
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.5,
    "swiglu_limit": 1.0,
}  # fmt: skip
del V4["intermediate_size"]

# The same kind of model, as transformers writes its configuration.
MAKERS_KEYS = ("compress_ratios", "rope_scaling", "qk_rope_head_dim", "num_hash_layers")
V4_RESAVED = {key: value for key, value in V4.items() if key not in MAKERS_KEYS} | {
    "num_hidden_layers": 2,
    "hc_sinkhorn_iters": 20,
    "hc_eps": 1e-6,
    "layer_types": ["heavily_compressed_attention", "compressed_sparse_attention"],
    "mlp_layer_types": ["hash_moe", "moe"],
    "partial_rotary_factor": 0.5,
    "rope_parameters": {
        "main": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5},
        "compress": YARN
        | {"rope_type": "yarn", "rope_theta": 160000.0, "partial_rotary_factor": 0.5}
        | {"attention_factor": 1.0},
    },
}


def copy_layer(shapes, source, target):
    for name in [name for name in shapes if name.startswith(source)]:
        shapes[target + name.removeprefix(source)] = shapes[name]


def add_draft_layer(shapes):
    """As the layer after the last."""
    last = max(int(name.split(".")[2]) for name in shapes if name.startswith("model.layers."))
    at, table = f"model.layers.{last + 1}.", shapes["lm_head.weight"]
    copy_layer(shapes, f"model.layers.{last}.", at)
    for norm in "enorm", "hnorm", "shared_head.norm":
        shapes[f"{at}{norm}.weight"] = table[1:]
    shapes[at + "eh_proj.weight"] = [table[1], 2 * table[1]]
    shapes[at + "embed_tokens.weight"] = shapes[at + "shared_head.head.weight"] = table


def publish_v3(tensors, config):
    for name in [name for name in tensors if "_proj" in name and "eh_proj" not in name]:
        tensors[name], tensors[f"{name}_scale_inv"] = to_fp8(tensors[name], (32, 32))
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [32, 32]}


def add_v4_draft(shapes):
    width = V4["hidden_size"]
    copy_layer(shapes, "model.layers.0.", "mtp.0.")
    del shapes["mtp.0.ffn.gate.tid2eid"]
    shapes["mtp.0.ffn.gate.bias"] = [V4["n_routed_experts"]]
    shapes |= {f"mtp.0.{name}.weight": [width] for name in ("enorm", "hnorm", "norm")}
    shapes |= {f"mtp.0.{name}.weight": [width, width] for name in ("e_proj", "h_proj")}
    shapes |= {"mtp.0.hc_head_fn": [4, 4 * width], "mtp.0.hc_head_base": [4]}
    shapes["mtp.0.hc_head_scale"] = [1]


def add_dspark(shapes):
    copy_layer(shapes, "model.layers.1.", "mtp.0.")
    shapes["mtp.0.main_proj.weight"] = [V4["hidden_size"]] * 2


def publish_v4(tensors, config):
    """The maker's names; FP4 experts and FP8 projections, with powers of two as scales."""
    for name in list(tensors):
        own = name.removeprefix("model.").replace("embed_tokens", "embed")
        own = own.replace("hc_head.hc_", "hc_head_").replace(".attn.norm.", ".attn.kv_norm.")
        tensors[own] = tensors.pop(name)
    for name in list(tensors):
        scale = name.removesuffix("weight") + "scale"
        if ".experts." in name:
            codes, exponents = to_mxfp4(tensors[name])
            tensors[name] = Stored("I8", codes.reshape(len(codes), -1))
            tensors[scale] = Stored("F8_E8M0", exponents)
        elif any(part in name for part in (".wq_", ".wo_", "attn.wkv", "shared_", "_proj.")):
            tensors[name], tensors[scale] = to_fp8(tensors[name], (32, 32), power_of_two=True)
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [32, 32]}


def distinct_experts(noise):
    first, step = (noise[:, :1] * 6).astype(int), 1 + (noise[:, 1:] * 5).astype(int)
    return (first + step * [0, 1]) % 6


V4_FILL = {"*tid2eid": distinct_experts, "*hc_*scale": (1, 0.2), "*.ape": (0, 1), "*sink": (0, 1)}

CASES = [
    Case("deepseek2-lite", V2 | {"q_lora_rank": None, "topk_method": "greedy"}),
    Case(
        "deepseek2",
        V2 | GROUPS | {"topk_method": "group_limited_greedy"},
        peer_differs="llama.cpp ranks V2's groups of experts by their two best, as V3 does",
    ),
    Case("deepseek3", V3, add_shapes=add_draft_layer, publish=publish_v3, shards=2),
    Case("deepseek32", V3 | INDEXER | {"model_type": "deepseek_v32"}, seed=1),
    Case(
        "glm-dsa",
        LATENT
        | INDEXER
        | {
            "model_type": "glm_moe_dsa",
            "num_hidden_layers": 4,
            "n_group": 1,
            "topk_group": 1,
            "norm_topk_prob": True,
            "indexer_types": ["full", "full", "shared", "full"],
        },
        add_shapes=add_draft_layer,
    ),
    Case("deepseek4", V4, fill=V4_FILL, add_shapes=add_v4_draft, publish=publish_v4),
    Case("deepseek4-resaved", V4_RESAVED, fill=V4_FILL, add_shapes=add_dspark),
]
