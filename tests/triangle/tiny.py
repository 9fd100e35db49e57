"""Converts and runs the cases."""

import hashlib
import platform
from pathlib import Path

import numpy as np

from . import CASES, checkpoint

EXACT_CACHE = ("-ctk", "f32", "-ctv", "f32")
HASHED_TYPES = ("f32", "q8_0")

# Ways to run a model, none of which may change a bit, for each instruction set.
VECTOR_WAYS = [
    ("-ub", 1, "-t", 1),
    ("-ub", 5, "-t", 1, "--no-repack"),
    ("-ub", 67, "-t", 2),
    ("-ub", 512, "-t", 3, "--no-repack"),
]
X86_FLAGS = {
    "avx2": {"avx2", "fma"},
    "avxvnni": {"avx_vnni"},
    "avx512": {"avx512bw", "avx512_vnni"},
}
ARM_FLAGS = {"neon": {"asimd"}, "dotprod": {"asimddp"}, "i8mm": {"asimddp", "i8mm"}}
CPU_FLAGS = {"scalar": set()} | (ARM_FLAGS if platform.machine() == "aarch64" else X86_FLAGS)
WAYS = dict.fromkeys(CPU_FLAGS, VECTOR_WAYS) | {"scalar": [("-ub", 67, "-t", 2)]}


def has_isa(isa):
    return CPU_FLAGS[isa] <= set(Path("/proc/cpuinfo").read_text().split())


def sample(logits):
    """16 logits of every position, which cover the vocabulary between them."""
    positions = np.arange(len(logits))[:, None]
    return logits[positions, (7 * positions + 17 * np.arange(16)) % logits.shape[1]]


def relative_rms(got, want):
    assert got.shape == want.shape
    return float(np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want.astype(float)))


def digest(logits):
    return hashlib.sha256(logits.tobytes()).hexdigest()[:32]


class Tiny:
    """`tiny("qwen3")` is the path of that case's GGUF file. Each is made once; do not change it."""

    def __init__(self, cria, root):
        self.cria, self.root = cria, root

    def folder(self, name):
        """The Hugging Face checkpoint."""
        case, folder = CASES[name], self.root / name
        if not folder.exists():
            tensors, config, _ = checkpoint.make(case)
            checkpoint.write_folder(folder, tensors, config, case.dtype, case.shards)
        return folder

    def __call__(self, name, type="f32"):
        path = self.root / f"{name}.{type}.gguf"
        if not path.exists():
            self.cria("convert", self.folder(name), "-o", path, "--type", type)
        return path

    def logits(self, model, ids, *flags):
        """Of any GGUF file, on one thread unless `flags` say otherwise."""
        tokens, out = self.root / "ids.txt", self.root / "logits.npy"
        tokens.write_text(" ".join(map(str, ids)))
        self.cria("logits", "-m", model, "--tokens", tokens, "-o", out, "-t", 1, *flags)
        return np.load(out)

    def case_logits(self, name, *flags, type="f32"):
        return self.logits(self(name, type), checkpoint.token_ids(CASES[name]), *flags)

    def error(self, name, model=None):
        """Against transformers' logits for the case: of its conversion, or of another `model`."""
        case = CASES[name]
        logits = self.logits(model or self(name), checkpoint.token_ids(case), *EXACT_CACHE)
        return relative_rms(sample(logits), np.load(case.data(".npy")))
