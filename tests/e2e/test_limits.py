"""Sizes at which narrow types overflow, and input past the limits of docs/users/limits.md."""

import re
import struct

import gguf
import numpy as np
import pytest
from conftest import REPOSITORY
from library import Engine, Failure, load
from scripted import write_scripted
from triangle.gguf_file import File

IDS = [i * 37 % 256 for i in range(20)]
HI = {"role": "user", "content": "hi"}


@pytest.mark.parametrize("type", ["f32", "q8_0"])
def test_activations_beyond_half_precision(tiny, tmp_path, type):
    """A power of two passes through every rounding, and the norms take it out again."""

    def logits(scale):
        file = File(tiny("llama"))
        file.keys["attention.layer_norm_rms_epsilon"] *= scale**2
        packed = {}
        for name, values in file.tensors.items():
            if re.search("token_embd|attn_output|ffn_up", name):
                values *= scale
            if type == "q8_0" and values.ndim == 2:
                packed[name] = gguf.GGMLQuantizationType.Q8_0, q8_0(values)
        return tiny.logits(file.write(tmp_path / "scaled.gguf", packed), IDS)

    def q8_0(values):
        return gguf.quantize(values, gguf.GGMLQuantizationType.Q8_0)

    assert np.array_equal(logits(2.0**22), logits(1.0))


@pytest.mark.parametrize("flags", [[], ["--no-repack"]])
def test_weights_beyond_4_gib(tiny, tmp_path, flags):
    """A hole in the file puts every tensor but the first 5 GiB in."""
    hole, reader = 5 << 30, gguf.GGUFReader(tiny("llama"))
    data, moved = bytearray(tiny("llama").read_bytes()), reader.tensors[1:]
    for tensor in moved:
        *before, offset = tensor.field.parts
        at = tensor.field.offset + sum(part.nbytes for part in before)
        struct.pack_into("<Q", data, at, int(offset[0]) + hole)
    with (tmp_path / "sparse.gguf").open("wb") as file:
        file.write(data[: moved[0].data_offset])
        file.seek(hole, 1)
        file.write(data[moved[0].data_offset :])
    assert np.array_equal(tiny.logits(file.name, IDS, *flags), tiny.logits(tiny("llama"), IDS))


def test_the_longest_context_is_priced_in_64_bits(cria, tiny):
    flags = "run", "-m", tiny("llama"), "-p", "hi", "--memory", "1G", "-c"
    needs = re.search(r"needs ([\d.]+) MiB", cria(*flags, 2**26, status=1).stderr)
    token = 2 * 2 * 2 * 32 * 2  # Layers, K and V, heads, their width, bytes.
    assert float(needs[1]) == pytest.approx(2**26 * token / 2**20, rel=0.01)
    assert str(2**26) in cria(*flags, 2**26 + 1, status=2).stderr


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("limits") / "model.gguf", ["fine"])


PAST = {
    "messages": (lambda: {"messages": [HI] * 65537}, "65537.*65536"),
    "calls": (lambda: {"messages": [HI | {"tool_calls": [{}] * 65537}]}, "65537 tool calls"),
    "stop": (lambda: {"stop": "x" * 4097}, "4097.*4096"),
    "logprobs": (lambda: {"top_logprobs": 1025}, "from 0 to"),
    "grammar": (lambda: {"grammar": "#" * (2**24 + 1)}, "limit"),
    "parentheses": (lambda: {"grammar": "root ::= " + "(" * 10**5}, "256"),
}


@pytest.mark.parametrize("name", PAST)
def test_a_request_past_a_limit_is_refused_and_harms_nothing(cria, model, name):
    body, words = PAST[name]
    with Engine(load(cria), model) as engine:
        with pytest.raises(Failure, match=f"bad input.*{words}"):
            engine.open(**{"prompt": "go"} | body())
        assert engine.ask(prompt="go").content == "fine"


def test_a_template_past_the_limit_is_refused(cria, model):
    with pytest.raises(Failure, match="bad input.*limit"):
        Engine(load(cria), model, chat_template="x" * (2**22 + 1))


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (struct.pack("<QQ", 0, 2**16 + 1), "65536"),
        (struct.pack("<QQ", 2**20, 0), "cut off"),
        (struct.pack("<QQQ1sIIQ", 0, 1, 1, b"k", 9, 8, 2**27), "cut off"),
        (struct.pack("<QQQ", 0, 1, 2**62), "cut off"),
    ],
    ids=["keys", "tensors", "strings", "name"],
)
def test_counts_that_a_file_cannot_hold_are_refused(cria, tmp_path, header, words):
    path = tmp_path / "model.gguf"
    path.write_bytes(b"GGUF\3\0\0\0" + header + bytes(64))
    assert words in cria("tokenize", "-m", path, "-p", "a", status=1).stderr


def test_the_page_gives_every_limit():
    header = (REPOSITORY / "src" / "base" / "limits.h").read_text()
    page = (REPOSITORY / "docs" / "users" / "limits.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+)( [KMG]iB)?", page, re.M)
    units = {"": 1, " KiB": 2**10, " MiB": 2**20, " GiB": 2**30}
    listed = {name: int(number.replace(",", "")) * units[unit] for name, number, unit in rows}
    limits = re.findall(r"CRIA_MAX_(\w+) = ([\d <*]+),", header)
    assert listed == {name: eval(value) for name, value in limits}
