"""Small models that are wide enough for blocks of 256, and importance matrices for them."""

import re

import gguf
import numpy as np
from triangle.gguf_file import File, save

WIDTH, EXPERTS = 256, 4
RECIPES = (
    "Q8_0 Q6_K Q5_K_M Q5_K_S Q5_1 Q5_0 Q4_K_M Q4_K_S Q4_1 Q4_0 IQ4_NL IQ4_XS Q3_K_L Q3_K_M Q3_K_S "
    "IQ3_S IQ3_XXS Q2_K IQ2_M IQ2_S IQ2_XS IQ2_XXS MXFP4_MOE"
).split()


def write_model(tiny, path, layers=1, inner=96, value_heads=2, sparse=True, tied=False):
    """A Qwen3 of normal weights. By default, the rows of ffn_down fit no block of 256."""
    file, random = File(tiny("qwen3moe" if sparse else "qwen3")), np.random.default_rng(1)
    file.keys |= {"block_count": layers, "embedding_length": WIDTH, "feed_forward_length": inner}
    file.keys |= {"attention.head_count": 8, "attention.head_count_kv": value_heads}
    vocabulary = (len(file.tensors["token_embd.weight"]), WIDTH)
    shapes = {"token_embd": vocabulary, "output_norm": (WIDTH,)}
    layer = {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,), "attn_q_norm": (32,)}
    layer |= {"attn_k_norm": (32,), "attn_q": (WIDTH, WIDTH), "attn_output": (WIDTH, WIDTH)}
    layer |= {"attn_k": (32 * value_heads, WIDTH), "attn_v": (32 * value_heads, WIDTH)}
    ffn = {"ffn_gate": (inner, WIDTH), "ffn_up": (inner, WIDTH), "ffn_down": (WIDTH, inner)}
    if sparse:
        file.keys |= {"expert_count": EXPERTS, "expert_used_count": EXPERTS}
        file.keys["expert_feed_forward_length"] = inner
        ffn = {f"{name}_exps": (EXPERTS, *shape) for name, shape in ffn.items()}
        ffn["ffn_gate_inp"] = (EXPERTS, WIDTH)
    if not tied:
        shapes["output"] = vocabulary
    for index in range(layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in (layer | ffn).items()}
    file.tensors = {
        f"{name}.weight": random.normal(len(shape) == 1, shape[-1] ** -0.5, shape).astype("f4")
        for name, shape in shapes.items()
    }
    return file.write(path)


def make_importance(model):
    """For each matrix in a layer, the mean squares of its inputs: another lot for each expert."""
    random = np.random.default_rng(2)
    return {
        tensor.name: random.lognormal(0, 2, (*tensor.data.shape[:-2], 1, tensor.data.shape[-1]))
        for tensor in gguf.GGUFReader(model).tensors
        if tensor.name.startswith("blk.") and tensor.data.ndim > 1
    }


def write_importance(path, importance, tokens=(1000,) * EXPERTS):
    writer = gguf.GGUFWriter(path, "")
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["/home/someone/calibration.txt"])
    writer.add_uint32("imatrix.chunk_count", 2)
    writer.add_uint32("imatrix.chunk_size", 500)
    for name, means in importance.items():
        means = means.reshape(-1, means.shape[-1])
        counts = np.array(tokens[: len(means)], "f4")[:, None]
        writer.add_tensor(f"{name}.in_sum2", (means * counts).astype("f4"))
        writer.add_tensor(f"{name}.counts", counts)
    save(writer)
    return path


def planned(cria, *args):
    """Each tensor's type, and the file's size, by a dry run."""
    text = cria("quantize", "--dry-run", *args).stdout
    types = dict(re.findall(r"^(\S+) .* -> (\w+)", text, re.MULTILINE))
    return types, int(re.search(r"(\d+) bytes", text)[1])


def relative_error(got, want, weights=1):
    return float((weights * (got - want) ** 2).sum() / (weights * want**2).sum())
