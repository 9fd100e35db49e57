"""Fills a model with random weights and writes it as GGUF."""

import ctypes
import math
import os
import struct

import numpy as np

from .spec import Model, Tensor, Wide
from .vocabulary import tokenizer_meta

# name: (GGUF id, weights per block, bytes per block)
TYPES = {
    "F32": (0, 1, 4), "F16": (1, 1, 2), "Q4_0": (2, 32, 18), "Q4_1": (3, 32, 20),
    "Q5_0": (6, 32, 22), "Q5_1": (7, 32, 24), "Q8_0": (8, 32, 34), "Q2_K": (10, 256, 84),
    "Q3_K": (11, 256, 110), "Q4_K": (12, 256, 144), "Q5_K": (13, 256, 176),
    "Q6_K": (14, 256, 210), "IQ2_XXS": (16, 256, 66), "IQ2_XS": (17, 256, 74),
    "IQ3_XXS": (18, 256, 98), "IQ1_S": (19, 256, 50), "IQ4_NL": (20, 32, 18),
    "IQ3_S": (21, 256, 110), "IQ2_S": (22, 256, 82), "IQ4_XS": (23, 256, 136),
    "IQ1_M": (29, 256, 56), "BF16": (30, 1, 2), "MXFP4": (39, 32, 17), "I32": (26, 1, 4),
}  # fmt: skip
ALIGNMENT = 32
POOL_WEIGHTS = 1 << 19


def pack_string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def pack_value(value: object, in_array: bool = False) -> tuple[int, bytes]:
    """Returns the value's GGUF type id and its bytes."""
    if isinstance(value, bool):
        return 7, struct.pack("<?", value)
    if isinstance(value, Wide):
        return 10, struct.pack("<Q", value)
    if isinstance(value, int):
        return (5, struct.pack("<i", value)) if in_array else (4, struct.pack("<I", value))
    if isinstance(value, float):
        return 6, struct.pack("<f", value)
    if isinstance(value, str):
        return 8, pack_string(value)
    assert isinstance(value, list)
    items = [pack_value(item, in_array=True) for item in value]
    return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(raw for _, raw in items)


def byte_size(tensor: Tensor) -> int:
    _, weights, size = TYPES[tensor.type]
    return math.prod(tensor.shape) // weights * size


class BlockPools:
    """Really quantized Gaussian blocks; a tensor is a random draw from the pool of its type."""

    def __init__(self, library: str, rng: np.random.Generator) -> None:
        self.quantize = ctypes.CDLL(library).ggml_quantize_chunk
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        self.quantize.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
        self.rng = rng
        self.pools: dict[tuple[str, float], np.ndarray] = {}

    def pool(self, type: str, std: float) -> np.ndarray:
        if (type, std) not in self.pools:
            type_id, weights, size = TYPES[type]
            source = self.rng.normal(0, std, POOL_WEIGHTS).astype("f4")
            importance = np.ones(256, "f4")
            blocks = np.empty((POOL_WEIGHTS // weights, size), "u1")
            self.quantize(type_id, source.ctypes.data, blocks.ctypes.data, 0,
                          POOL_WEIGHTS // 256, 256, importance.ctypes.data)  # fmt: skip
            self.pools[type, std] = blocks
        return self.pools[type, std]

    def draw(self, tensor: Tensor) -> np.ndarray:
        pool = self.pool(tensor.type, tensor.std)
        picks = self.rng.integers(len(pool), size=byte_size(tensor) // pool.shape[1])
        return pool.take(picks, axis=0)


def draw_floats(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    rows = rng.normal(tensor.mean, tensor.std, (math.prod(tensor.shape[1:]), tensor.shape[0]))
    if tensor.skew:
        rows *= rng.lognormal(0, tensor.skew, (len(rows), 1))
    return rows.astype("f4")


def write(model: Model, name: str, path: str, library: str | None, seed: int) -> None:
    rng = np.random.default_rng(seed)
    pools = BlockPools(library, rng) if library else None
    meta: dict[str, object] = {"general.architecture": model.arch, "general.name": name}
    meta |= {f"{model.arch}.{key}": value for key, value in model.meta.items()}
    meta |= tokenizer_meta(model.vocab)
    with open(path, "wb") as out:
        out.write(b"GGUF" + struct.pack("<IQQ", 3, len(model.tensors), len(meta)))
        for key, value in meta.items():
            type_id, raw = pack_value(value)
            out.write(pack_string(key) + struct.pack("<I", type_id) + raw)
        offset = 0
        for t in model.tensors:
            rank = len(t.shape)
            out.write(pack_string(t.name))
            out.write(struct.pack(f"<I{rank}QIQ", rank, *t.shape, TYPES[t.type][0], offset))
            offset += byte_size(t) + -byte_size(t) % ALIGNMENT
        for t in model.tensors:
            out.write(bytes(-out.tell() % ALIGNMENT))
            if t.hole:
                out.truncate(out.seek(byte_size(t), os.SEEK_CUR))
            elif t.type == "F32":
                out.write(draw_floats(t, rng).data)
            elif t.type == "I32":
                orders = rng.random((t.shape[1], t.choices)).argsort()
                out.write(orders[:, : t.shape[0]].astype("<i4").tobytes())
            else:
                assert pools
                out.write(pools.draw(t).data)
        out.write(bytes(-out.tell() % ALIGNMENT))
