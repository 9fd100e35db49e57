from ..case import BASE, Case
from ..packing import to_fp8

BLOCK = [48, 40]  # Divides no matrix, so that every last block is short.


def publish_fp8(tensors, config):
    for name in [name for name in tensors if "_proj." in name or ".experts." in name]:
        tensors[name], tensors[f"{name}_scale_inv"] = to_fp8(tensors[name], BLOCK)
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": BLOCK}
    del config["partial_rotary_factor"]


CASES = [
    Case(
        "minimax-m2",
        BASE
        | {
            "model_type": "minimax_m2",
            "intermediate_size": 64,
            "num_local_experts": 6,
            "num_experts_per_tok": 2,
            "rope_theta": 5e6,
            "rotary_dim": 16,
            "partial_rotary_factor": 0.5,  # Some versions of transformers ignore rotary_dim.
        },
        publish=publish_fp8,
        shards=3,
    ),
]
