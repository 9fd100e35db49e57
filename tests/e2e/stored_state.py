"""The stored state in tests/data/stored/state, and the keys of docs/contributors/formats.md."""

import hashlib
import struct
from pathlib import Path

import gguf

STORED = Path(__file__).resolve().parents[1] / "data" / "stored" / "state"
PROMPT = [40 + 37 * i % 83 for i in range(150)]  # Its last token is not stored.


def hashed(before, *numbers):
    return hashlib.sha256(before + struct.pack(f"<{len(numbers)}i", *numbers)).digest()


def file_facts(path):
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_ctime_ns]


def identity(model, facts, layout, device="CPU"):
    """With arithmetic 1, for a model in one file of fewer than 64 tensors."""
    samples = [tensor.data.tobytes()[:256] for tensor in gguf.GGUFReader(model).tensors]
    parts = f"0.1.0 1 {device} ".encode(), layout, 2 * struct.pack("<3Q", *facts), *samples
    return hashlib.sha256(b"".join(parts)).digest()


def block_keys(chain, tokens):
    """Of every block that some prefix of the tokens could have, in a fixed order."""
    for start in range(0, len(tokens), 128):
        page = tokens[start : start + 128]
        for count in range(1, len(page) + 1):
            yield from (hashed(chain, kind, *page[:count]) for kind in range(5))
        chain = hashed(chain, -1, *page)
