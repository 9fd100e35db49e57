"""What cria convert writes, as the gguf package reads it."""

import json
import os
import shutil
import struct

import gguf
import numpy as np
import pytest
from triangle import CASES, checkpoint
from triangle.checkpoint import Stored, write_folder
from triangle.gguf_file import File
from triangle.packing import E4M3, to_fp8

UP = "model.layers.0.mlp.up_proj.weight"


@pytest.fixture
def convert(cria, tmp_path):
    def run(tensors, config, *flags, dtype="F32"):
        folder = write_folder(tmp_path / "модель 1", tensors, config, dtype)
        cria("convert", folder, "-o", tmp_path / "out.gguf", *flags)
        return File(tmp_path / "out.gguf")

    return run


@pytest.mark.parametrize("type", ["f16", "bf16", "q8_0"])
def test_matrices_are_rounded_as_the_gguf_package_does_and_the_rest_kept(convert, type):
    tensors, config, _ = checkpoint.make(CASES["qwen3moe"])
    tensors = {name: values * np.float32(1.001) for name, values in tensors.items()}
    exact, file = convert(tensors, config), convert(tensors, config, "--type", type)
    for name, values in exact.tensors.items():
        kept = "norm" in name or "ffn_gate_inp" in name
        assert file.types[name] == ("f32" if kept else type)
        want = gguf.quantize(values, gguf.GGMLQuantizationType[file.types[name].upper()])
        assert file.bytes[name] == want.tobytes(), name


@pytest.mark.parametrize("name", ["llama", "llama-biased-tied", "qwen3"])
def test_auto_keeps_the_checkpoints_precision(tiny, name):
    file, exact = File(tiny(name, "auto")), File(tiny(name))
    assert file.types["blk.0.attn_q.weight"] == CASES[name].dtype.lower()
    assert all(np.array_equal(file.tensors[n], values) for n, values in exact.tensors.items())


def test_rows_that_are_no_whole_blocks_fall_back_to_f16(convert):
    tensors, config, _ = checkpoint.make(CASES["llama"])
    tensors[UP] = tensors[UP][:, :40]
    assert convert(tensors, config, "--type", "q8_0").types["blk.0.ffn_up.weight"] == "f16"


@pytest.mark.parametrize("type", ["f32", "bf16", "q8_0"])
def test_mxfp4_experts_lose_nothing(tiny, type):
    file, plain = File(tiny("gpt-oss", type)), checkpoint.make(CASES["gpt-oss"])[2]
    fused = plain["model.layers.1.mlp.experts.gate_up_proj"].swapaxes(1, 2)
    down = plain["model.layers.1.mlp.experts.down_proj"].swapaxes(1, 2)
    for part, want in ("gate", fused[:, ::2]), ("up", fused[:, 1::2]), ("down", down):
        name = f"blk.1.ffn_{part}_exps.weight"
        assert file.types[name] == ("f32" if type == "f32" else "mxfp4")
        assert np.array_equal(file.tensors[name], want)


@pytest.mark.parametrize(
    ("scale_name", "block", "power_of_two"),
    [
        ("weight_scale_inv", (128, 128), False),
        ("scale", (128, 128), True),
        ("weight_scale", (1, 420), False),
        ("weight_scale", (300, 420), False),
    ],
)
def test_fp8_scales_multiply_their_blocks(convert, scale_name, block, power_of_two):
    tensors, config, _ = checkpoint.make(CASES["llama"])
    want = checkpoint.noise("fp8", [300, 420]).astype(np.float32) - 0.5
    tensors[UP], tensors[UP.replace("weight", scale_name)] = to_fp8(want, block, power_of_two)
    tensors[UP.replace("weight", "input_scale")] = np.ones([], np.float32)
    got = convert(tensors, config, "--type", "f32").tensors["blk.0.ffn_up.weight"]
    assert np.array_equal(got, want)


def test_every_fp8_code_decodes(convert):
    tensors, config, _ = checkpoint.make(CASES["llama"])
    tensors[UP] = Stored("F8_E4M3", np.arange(256, dtype=np.uint8).reshape(2, 128))
    got = convert(tensors, config, "--type", "f32").tensors["blk.0.ffn_up.weight"]
    assert (got[0, 1], got[0, 56], got[0, 126]) == (2**-9, 1, 448)
    np.testing.assert_array_equal(got, [[*E4M3, np.nan], [*-E4M3, np.nan]])


def test_mtp_blocks_are_kept(tiny):
    file, plain = File(tiny("step35")), checkpoint.make(CASES["step35"])[2]
    assert (file.keys["block_count"], file.keys["nextn_predict_layers"]) == (6, 2)
    assert file.keys["attention.head_count"] == [4, 6, 6, 4, 6, 6]
    for ours, theirs, shift in [
        ("nextn.eh_proj", "eh_proj", 0),
        ("nextn.hnorm", "hnorm", 1),
        ("nextn.shared_head_norm", "transformer.shared_head.norm", 1),
        ("nextn.shared_head_head", "transformer.shared_head.output", 0),
    ]:
        want = plain[f"model.layers.5.{theirs}.weight"] + np.float32(shift)
        assert np.array_equal(file.tensors[f"blk.5.{ours}.weight"], want)


def test_steps_rope_table_is_for_the_half_of_a_head_that_turns(convert):
    tensors, config, _ = checkpoint.make(CASES["step35"])
    config["head_dim"] = 128
    config["rope_scaling"] = config["rope_scaling"] | {"original_max_position_embeddings": 131072}
    table = convert(tensors, config).tensors["rope_freqs.weight"]
    assert table[[13, 14, 20, 21, 31, 63]] == pytest.approx([1, 1.138, 1.977, 2, 2, 1], abs=1e-3)


def test_recommended_sampling_is_recorded_from_a_file_that_windows_saved(cria, tiny, tmp_path):
    folder = shutil.copytree(tiny.folder("qwen3"), tmp_path / "My Model")
    values = {"temperature": 0.5, "top_k": 20, "top_p": 0.75, "repetition_penalty": 1.25}
    for name, content in ("generation_config", values), ("config", CASES["qwen3"].config):
        text = json.dumps(content, indent=1).replace("\n", "\r\n")
        (folder / f"{name}.json").write_bytes(text.encode("utf-8-sig"))
    cria("convert", f"{folder}/", "-o", folder / "out.gguf")
    keys = File(folder / "out.gguf").keys
    got = [keys[f"general.sampling.{key}"] for key in ("temp", "top_k", "top_p", "penalty_repeat")]
    assert got == list(values.values())
    assert keys["general.name"] == "My Model"


def test_numbers_as_other_programs_write_them(cria, tiny, tmp_path):
    folder = shutil.copytree(tiny.folder("qwen3"), tmp_path / "qwen3")
    for name, changes in [
        ("tokenizer_config.json", {"model_max_length": int(1e30)}),
        ("config.json", {"eos_token_id": float(CASES["qwen3"].config["eos_token_id"])}),
    ]:
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))
    cria("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f32")
    assert (tmp_path / "out.gguf").read_bytes() == tiny("qwen3").read_bytes()


def test_memory_does_not_grow_with_the_model(cria, tiny, tmp_path):
    """Two tensors of 128 MiB in a sparse file; the rows of one are permuted."""
    folder = shutil.copytree(tiny.folder("llama-biased-tied"), tmp_path / "big")
    size, names = 128 << 20, ["model.embed_tokens.weight", "model.layers.0.self_attn.q_proj.weight"]
    header = {
        name: {"dtype": "F32", "shape": [512, 1 << 16], "data_offsets": [i * size, (i + 1) * size]}
        for i, name in enumerate(names)
    }
    text = json.dumps(header).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + 2 * size)
    # Reading the output from a pipe holds the program still for as long as we need.
    os.mkfifo(tmp_path / "pipe")
    with cria.start("convert", folder, "-o", tmp_path / "pipe") as process:
        with open(tmp_path / "pipe", "rb") as pipe:
            assert sum(len(pipe.read(1 << 20)) for _ in range(250)) == 250 << 20
            with open(f"/proc/{process.pid}/status") as status:
                peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
            pipe.read()
    assert process.returncode == 0
    assert peak < 64 << 10
