"""No value of a family's key may crash the program: it runs, or says what is wrong."""

import os
import struct

import gguf
import pytest
from triangle import CASES

FORMATS = {
    gguf.GGUFValueType.UINT32: ("<I", [0, 3, 1 << 20, 2**32 - 1]),
    gguf.GGUFValueType.INT32: ("<i", [0, 3, 1 << 20, -1]),
    gguf.GGUFValueType.FLOAT32: ("<f", [0, -1, 1e-30, float("nan")]),
}


@pytest.mark.parametrize("name", CASES)
def test_extreme_values(cria, tiny, tmp_path, name):
    """Each key gets one of its four values, by turns; CRIA_THOROUGH=1 tries them all."""
    original, reader = tiny(name).read_bytes(), gguf.GGUFReader(tiny(name))
    path, ids = tmp_path / "model.gguf", tmp_path / "ids.txt"
    ids.write_text("1 2 3 4 5")
    path.write_bytes(original)
    flags = "--tokens", ids, "-o", tmp_path / "out.npy", "-t", 1

    fields = [f for f in reader.fields.values() if f.types[-1] in FORMATS]
    fields = [f for f in fields if not f.name.startswith(("GGUF.", "general.", "tokenizer."))]
    refused = 0
    for turn, field in enumerate(fields, len(name)):
        layout, values = FORMATS[field.types[-1]]
        at = field.offset + sum(part.nbytes for part in field.parts[: field.data[0]])
        for value in values if os.environ.get("CRIA_THOROUGH") else [values[turn % 4]]:
            path.write_bytes(original[:at] + struct.pack(layout, value) + original[at + 4 :])
            done = cria("logits", "-m", path, *flags, status=None)
            explained = done.returncode == 1 and "; " in done.stderr
            assert done.returncode == 0 or explained, f"{field.name} = {value}: {done.stderr}"
            refused += explained
    assert refused > 0
