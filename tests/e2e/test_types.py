"""Every weight type and every pairing of cache types is exact, and close to its f32 twin."""

import itertools
import math

import gguf
import numpy as np
import pytest
from reference.weight_types import GGML_TYPES, ROCM_TYPES, decode_rocm
from triangle import CASES
from triangle.checkpoint import noise, token_ids
from triangle.gguf_file import File
from triangle.tiny import EXACT_CACHE, WAYS, has_isa

WEIGHT_TYPES = {"f16": 1, "bf16": 30, **GGML_TYPES} | {n: row[0] for n, row in ROCM_TYPES.items()}
CACHE_BITS = {
    "f32": 32,
    "f16": 11,
    "bf16": 8,
    "q8_0": 8,
    "q5_0": 5,
    "q5_1": 5,
    "q4_0": 4,
    "q4_1": 4,
    "iq4_nl": 4,
}
VECTOR_WAYS = [
    ("--isa", isa, *flags)
    for isa in WAYS
    if isa != "scalar" and has_isa(isa)
    for flags in WAYS[isa]
]


def typical_error(got, want):
    """Of the median position, since rounding sends a few tokens to other experts."""
    return np.median(np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1))


def random_blocks(name):
    """Blocks of random bytes, and what an independent decoder makes of them."""

    def blocks_of(size):
        return (noise(name, [2000, size]) * 256).astype(np.uint8)

    if name in ROCM_TYPES:
        _, bits, scales, integers = ROCM_TYPES[name]
        blocks = blocks_of(4 * bits + scales)[:500]
        blocks[:, -scales:] &= 0x1F
        return blocks, np.float32([decode_rocm(bytes(b), bits, scales, integers) for b in blocks])
    if name in ("q1_0", "q2_0"):
        blocks = blocks_of(18)
        bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").astype(np.float32)
        codes = 2 * bits - 1 if name == "q1_0" else bits[:, ::2] + 2 * bits[:, 1::2] - 1
        return blocks, blocks[:, :2].copy().view(np.float16) * codes
    kind = gguf.GGMLQuantizationType(WEIGHT_TYPES[name])
    blocks = blocks_of(gguf.GGML_QUANT_SIZES[kind][1])
    if name == "nvfp4":
        blocks[:, :4] &= 0x1F
    return blocks, gguf.dequantize(blocks, kind)


def write_twins(file, name, folder):
    """One layer of experts with every matrix in the type, then the same weights in f32."""
    with np.errstate(all="ignore"):
        blocks, values = random_blocks(name)
        size = np.sqrt(np.mean(values**2, axis=1))
    usable = np.flatnonzero((size > 0.01) & (size < 0.15))
    assert len(usable) >= 8
    block = values.shape[1]
    # Rows that are no multiple of 256, where the type allows them.
    width, hidden = (math.ceil(columns / block) * block for columns in (288, 160))
    shapes = {
        "token_embd": (288, width),
        "output": (288, width),
        "blk.0.attn_q": (256, width),
        "blk.0.attn_k": (64, width),
        "blk.0.attn_v": (64, width),
        "blk.0.attn_output": (width, 256),
        "blk.0.ffn_gate_exps": (4, hidden, width),
        "blk.0.ffn_up_exps": (4, hidden, width),
        "blk.0.ffn_down_exps": (4, width, hidden),
    }
    file.keys |= {"block_count": 1, "embedding_length": width, "attention.head_count": 8}
    file.keys["expert_feed_forward_length"] = hidden
    norms = "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"
    file.tensors = {f"{norm}.weight": np.ones(width, np.float32) for norm in norms}
    file.tensors["blk.0.ffn_gate_inp.weight"] = np.float32(noise("router", [4, width]) - 0.5) / 4
    packed = {}
    for stem, shape in shapes.items():
        chosen = usable[(noise(stem, [math.prod(shape) // block]) * len(usable)).astype(int)]
        file.tensors[f"{stem}.weight"] = values[chosen].reshape(shape)
        packed[f"{stem}.weight"] = WEIGHT_TYPES[name], blocks[chosen]
    return file.write(folder / "packed.gguf", packed), file.write(folder / "plain.gguf")


@pytest.fixture(scope="module")
def mixtral(tiny):
    return File(tiny("mixtral"))


@pytest.mark.parametrize("name", WEIGHT_TYPES)
def test_weight_type(tiny, mixtral, tmp_path, name):
    packed, plain = write_twins(mixtral, name, tmp_path)
    ids = token_ids(CASES["mixtral"])[:21]
    scalar = tiny.logits(packed, ids, "--isa", "scalar")
    assert typical_error(scalar, tiny.logits(plain, ids)) < 0.05
    for flags in VECTOR_WAYS:
        assert tiny.logits(packed, ids, *flags).tobytes() == scalar.tobytes(), flags


@pytest.fixture(scope="module")
def exact(tiny):
    return tiny.case_logits("gpt-oss", *EXACT_CACHE)


@pytest.mark.parametrize(("keys", "values"), list(itertools.product(CACHE_BITS, repeat=2)))
def test_cache_types(tiny, exact, keys, values):
    """With sinks, and on both a sliding layer and a full one. Each type meets the slow scalar
    kernels once, as keys and as values, and meets every way of running among its pairings."""
    pairing, names = ("-ctk", keys, "-ctv", values), list(CACHE_BITS)
    first = tiny.case_logits("gpt-oss", *pairing, *(["--isa", "scalar"] if keys == values else []))
    bits = min(CACHE_BITS[keys], CACHE_BITS[values])
    error = typical_error(first, exact)
    assert error == 0 if bits == 32 else 0 < error < 4 * 2**-bits
    ways = VECTOR_WAYS or [("-ub", 5)]
    flags = ways[(names.index(keys) + names.index(values)) % len(ways)]
    assert tiny.case_logits("gpt-oss", *pairing, *flags).tobytes() == first.tobytes(), flags
