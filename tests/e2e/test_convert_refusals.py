"""A checkpoint that cannot be converted is refused by name, and nothing is written or lost."""

import json
import shutil
import struct

import numpy as np
import pytest
from triangle import CASES, checkpoint
from triangle.checkpoint import Stored, write_folder

NORM, UP = "model.norm.weight", "model.layers.0.mlp.up_proj.weight"
EXPERT = "model.layers.0.block_sparse_moe.experts.{}.w1.weight"
ONES = np.ones([8, 8], np.float32)
BYTES = np.ones([8, 16], np.uint8)


@pytest.fixture
def refusal(cria, tiny, tmp_path):
    def run(folder, *flags):
        out = tmp_path / "out" / "model.gguf"
        out.parent.mkdir()
        out.write_bytes(tiny("qwen3").read_bytes())
        message = cria("convert", folder, "-o", out, *flags, status=1).stderr
        assert list(out.parent.iterdir()) == [out]
        assert out.read_bytes() == tiny("qwen3").read_bytes()
        return message

    return run


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "mamba"}, '"mamba", which cria cannot convert'),
        ({"hidden_size": None}, "hidden_size as a positive integer"),
        ({"num_attention_heads": 0}, "num_attention_heads as a positive integer"),
        ({"num_key_value_heads": "2"}, "num_key_value_heads as a number"),
        ({"num_hidden_layers": 1}, "says 1 layers, but the tensors are of 2"),
        ({"num_hidden_layers": 10**6}, "the limit is 4096"),
        ({"head_dim": 48}, "attn_k.weight: its shape does not fit"),
        ({"hidden_act": "gelu"}, 'hidden_act to "gelu"'),
        ({"rope_scaling": {"type": "dynamic"}}, '"dynamic" rope scaling'),
        ({"quantization_config": {"quant_method": "awq"}}, "quantized with awq"),
    ],
)
def test_bad_configuration(refusal, tmp_path, change, words):
    tensors, config, _ = checkpoint.make(CASES["llama"])
    assert words in refusal(write_folder(tmp_path / "in", tensors, config | change))


@pytest.mark.parametrize(
    ("case", "change", "words"),
    [
        ("llama", {"model.layers.1.mlp.extra.weight": ONES}, "mlp.extra.weight has no place"),
        ("llama", {"lm_head.weight": None}, "lm_head.weight is missing"),
        ("llama", {"model.embed_tokens.weight": None}, "embeddings are missing"),
        ("llama", {"norm.weight": ONES}, "two tensors would become output_norm"),
        ("llama", {UP: Stored("F8_E5M2", BYTES)}, "number format"),
        ("llama", {UP: Stored("F8_E4M3", BYTES), f"{UP}_scale": ONES[:3]}, "scales do not fit"),
        ("llama", {UP: BYTES, f"{UP}_scale": BYTES}, "scales do not fit"),
        ("llama", {UP: ONES[:0]}, "it is empty"),
        ("llama", {UP: ONES * 1e6}, "which f16 cannot; convert to bf16"),
        ("mixtral", {EXPERT.format(2): None}, "experts.3.w1.weight has no place"),
        ("mixtral", {EXPERT.format(1): ONES}, "parts differ in shape"),
    ],
)
def test_bad_tensors(refusal, tmp_path, case, change, words):
    tensors, config, _ = checkpoint.make(CASES[case])
    tensors = {name: values for name, values in (tensors | change).items() if values is not None}
    assert words in refusal(write_folder(tmp_path / "in", tensors, config), "--type", "f16")


def only(shape, offsets):
    text = json.dumps({NORM: {"dtype": "F32", "shape": shape, "data_offsets": offsets}}).encode()
    return lambda _: struct.pack("<Q", len(text)) + text + bytes(16)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:5], "not a safetensors file"),
        (lambda data: data[:100], "cut off inside its header"),
        (lambda data: data[:-1], "is cut off"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: b"<!DOCTYPE html><html></html>", "a web page"),
        (lambda data: b"\xff" * 8 + data[8:], "not a safetensors file"),
        (lambda data: data[:9] + b"}" + data[10:], "damaged header"),
        (only([5], [0, 16]), "its shape needs 20"),
        (only([4], [-16, 0]), "wrongly"),
        (only([-2, -2], [0, 16]), "wrongly"),
        (only([2**62 + 4], [0, 16]), "wrongly"),
        (only([2**32, 2**32], [0, 0]), "wrongly"),
        (only([1] * 9, [0, 4]), "wrongly"),
        (only([4], [2**63 - 17, 2**63 - 1]), "is cut off"),
    ],
)
def test_damaged_weights(refusal, tiny, tmp_path, damage, words):
    file = shutil.copytree(tiny.folder("llama"), tmp_path / "in") / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    message = refusal(file.parent)
    assert words in message and str(file) in message


@pytest.mark.parametrize(
    "name", ["config.json", "model.safetensors.index.json", "model-00002-of-00003.safetensors"]
)
def test_missing_file(refusal, tiny, tmp_path, name):
    folder = shutil.copytree(tiny.folder("mixtral"), tmp_path / "in")
    (folder / name).unlink()
    assert name in refusal(folder)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({NORM: "../model.safetensors"}, "outside that folder"),
        ({"lost": "model-00001-of-00003.safetensors"}, "lacks tensor lost"),
    ],
)
def test_bad_index(refusal, tiny, tmp_path, entry, words):
    file = shutil.copytree(tiny.folder("mixtral"), tmp_path / "in") / "model.safetensors.index.json"
    file.write_text(json.dumps({"weight_map": json.loads(file.read_text())["weight_map"] | entry}))
    assert words in refusal(file.parent)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_output_onto_an_input(cria, tiny, tmp_path, name):
    file = shutil.copytree(tiny.folder("llama"), tmp_path / "in") / name
    before = file.read_bytes()
    (tmp_path / "link.gguf").symlink_to(file)
    for out in file, tmp_path / "link.gguf":
        assert "another name" in cria("convert", file.parent, "-o", out, status=1).stderr
    assert file.read_bytes() == before


def test_bad_usage(cria, tiny, tmp_path):
    folder = tiny.folder("llama")
    assert "-o" in cria("convert", folder, status=2).stderr
    assert "q8_0" in cria("convert", folder, "-o", tmp_path / "x", "--type", "q3", status=2).stderr
