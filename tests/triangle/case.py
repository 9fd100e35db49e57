"""What describes a tiny model."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "data" / "triangle"
BACKEND_HEADER = Path(__file__).resolve().parents[2] / "src" / "backend" / "backend.h"
ARITHMETIC = int(re.search(r"CRIA_ARITHMETIC_VERSION = (\d+)", BACKEND_HEADER.read_text())[1])
VOCABULARY = 288

# Heads are as narrow as a quantized cache allows, and not hidden_size / num_attention_heads wide.
BASE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "bos_token_id": 256,
    "eos_token_id": 258,
    "pad_token_id": 256,
}


@dataclass(frozen=True)
class Case:
    name: str
    # config.json, exactly as both transformers and cria read it.
    config: dict
    # Maps a glob over tensor names to (mean, deviation), or to function(noise) -> values, where
    # noise has the tensor's shape and is uniform in [0, 1). The first match wins. By default norms
    # are (1, 0.2), other vectors (0, 0.2), and matrices (0, columns ** -0.5).
    fill: dict = field(default_factory=dict)
    # Tensor names as the maker publishes them, or else as transformers holds them in memory.
    published_names: bool = True
    # function(shapes) edits the dict of names and shapes, say to add MTP blocks.
    add_shapes: Callable | None = None
    # function(tensors, config) edits both dicts into what only cria reads: other names, or FP8 and
    # MXFP4 (see packing.py). Arrays that it changes in place change for transformers too.
    publish: Callable | None = None
    # function(folder, ids) -> logits, where transformers' own forward pass will not do.
    reference: Callable | None = None
    # function(config) -> names and shapes, for a family that transformers lacks altogether.
    shapes: Callable | None = None
    dtype: str = "BF16"
    shards: int = 1
    length: int = 300  # Crosses a page of the cache and a segment of attention.
    seed: int = 0  # Change it if a router's near-tie makes the case fragile.
    peer_tolerance: float = 1e-3  # For llama.cpp's relative RMS error.
    peer_differs: str = ""  # Why llama.cpp is no reference for this case, if it is none.

    def data(self, suffix):
        return DATA / f"{self.name}{suffix}"

    def recorded(self):
        """The version of the arithmetic, and the digest of its logits for each weight type."""
        lines = dict(line.split() for line in self.data(".hashes").read_text().splitlines())
        return int(lines.pop("arithmetic")), lines

    def hashes(self):
        """Those digests, which must be of the source's version."""
        arithmetic, hashes = self.recorded()
        assert arithmetic == ARITHMETIC, (
            f"{self.name}.hashes is for arithmetic {arithmetic}, not {ARITHMETIC}; "
            "run tests/reference/triangle_hashes.py"
        )
        return hashes
