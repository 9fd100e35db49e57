from ..case import BASE, Case
from ..packing import to_mxfp4

YARN = {"rope_type": "yarn", "factor": 32.0, "original_max_position_embeddings": 128}
CONFIG = BASE | {
    "model_type": "gpt_oss",
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "sliding_window": 40,
    "rope_theta": 150000,
}
# Gate and up have a deviation of about 5, so that the limit of 7 bites.
FILL = {"*sinks": (2, 1), "*gate_up_proj": (0, 0.6), "*experts.down_proj": (0, 0.005)}


def publish_mxfp4(tensors, config):
    for name in [name for name in tensors if name.endswith("_proj")]:
        blocks, scales = to_mxfp4(tensors.pop(name).swapaxes(1, 2))
        tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    config["quantization_config"] = {"quant_method": "mxfp4"}


CASES = [
    Case(
        "gpt-oss",
        CONFIG | {"rope_scaling": YARN | {"truncate": False}},
        fill=FILL,
        publish=publish_mxfp4,
        peer_differs="llama.cpp rounds the ends of YaRN's ramp, and the maker does not",
    ),
    Case("gpt-oss-rounded", CONFIG | {"rope_scaling": YARN | {"truncate": True}}, fill=FILL),
]
