"""`cria inspect`, against the gguf package and the checkpoints' own configurations."""

import json
import shutil
from collections import Counter

import gguf
import numpy as np
import pytest
from triangle import CASES
from triangle.gguf_file import File, save


@pytest.fixture
def inspect(cria):
    return lambda *args, **options: json.loads(cria("inspect", *args, "--json", **options).stdout)


def write(path, tensors, keys=()):
    writer = gguf.GGUFWriter(path, "unheard-of")
    for key in keys:
        writer.add_key_value(*key)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    save(writer)
    return path


def test_the_lists_are_the_files_own(inspect, tiny):
    model = tiny("gpt-oss", "q8_0")
    report, reader = inspect(model, "--metadata", "--tensors"), gguf.GGUFReader(model)
    assert report["tensors"] == [
        {
            "name": t.name,
            "type": t.tensor_type.name.lower(),
            "shape": t.shape.tolist(),
            "bytes": t.n_bytes,
        }
        for t in reader.tensors
    ]
    keys = {name: f.contents() for name, f in reader.fields.items() if not name.startswith("GGUF.")}
    assert list(report["metadata"]) == list(keys)
    for name, value in report["metadata"].items():
        assert (np.float32(value) if isinstance(value, float) else value) == keys[name]
    sizes = Counter()
    for tensor in reader.tensors:
        sizes[tensor.tensor_type.name.lower()] += tensor.n_bytes
    assert [(t["type"], t["bytes"]) for t in report["types"]] == sizes.most_common()
    assert report["parameters"] == sum(t.n_elements for t in reader.tensors)


def test_active_parameters_count_only_the_chosen_experts(inspect, tiny):
    config, file = CASES["qwen3moe"].config, File(tiny("qwen3moe"))
    sizes = [
        values.size * 3 // 12 if values.ndim == 3 else values.size
        for name, values in file.tensors.items()
        if values.ndim > 1 and name != "token_embd.weight"
    ]
    assert inspect("-m", tiny("qwen3moe"))["network"] == {
        "layers": config["num_hidden_layers"],
        "width": config["hidden_size"],
        "vocabulary": config["vocab_size"],
        "trained_context": config["max_position_embeddings"],
        "experts": 12,
        "experts_used": 3,
        "active_parameters": sum(sizes),
        "active_bytes": 4 * sum(sizes),
    }


def test_memory_grows_with_the_context(cria, inspect, tiny):
    config, model = CASES["qwen3"].config, tiny("qwen3")
    values = config["num_hidden_layers"] * config["num_key_value_heads"] * config["head_dim"]
    assert inspect(model, "-c", 1024)["memory"]["state"] == 1024 * values * (2 + 2)
    memory = inspect(model, "-c", 1024, "-ctk", "f32")["memory"]
    assert memory["state"] == 1024 * values * (4 + 2)
    assert memory["weights"] == pytest.approx(inspect(model)["bytes"], rel=0.02)
    assert memory["fits"]

    flags = ["-c", 1024, "-ctk", "f32", "--memory", f"{(memory['total'] - 1) / 1024}K"]
    tight = inspect(model, *flags)["memory"]
    assert (tight["fits"], tight["longest_context"]) == (False, 1024 - 128)
    assert "a context of 896 does" in cria("inspect", model, *flags).stdout
    assert "read from disk" in cria("inspect", model, "--memory", "1K").stdout


def test_the_plan_uses_each_matrix_and_reads_only_what_was_written(cria, inspect, tiny):
    model = tiny("qwen3moe")
    plan, written = inspect(model, "--plan")["plan"], {1}
    for op in plan:
        assert {value["value"] for value in op["in"]} <= written
        written |= {value["value"] for value in op["out"]}
    matrices = {name for name, v in File(model).tensors.items() if v.ndim > 1}
    assert matrices <= {name for op in plan for name in op["tensors"]}
    text = cria("inspect", model, "--ops", "--tensors").stdout
    assert text.count(" ->") == len(plan)
    assert "family      qwen3moe" in text


def test_a_file_that_cannot_run_is_still_shown(cria, inspect, tmp_path):
    kind = gguf.GGUFValueType
    keys = [
        ("general.name", "\x1b[2Jx", kind.STRING),
        ("long", "é" * 300, kind.STRING),
        ("list", list(range(20)), kind.ARRAY),
        ("small", 1e-6, kind.FLOAT32),
        ("nan", float("nan"), kind.FLOAT32),
    ]
    path = write(tmp_path / "odd.gguf", {"t\n": np.ones(3, np.float32)}, keys)
    text = cria("inspect", path, "--metadata", "--tensors").stdout
    for part in "cannot run", "(600 bytes)", "6, 7, ... (20 items)]", "small = 1e-6\n", "t? ":
        assert part in text
    assert "\x1b" not in text
    metadata = inspect(path, "--metadata")["metadata"]
    assert (metadata["long"], metadata["nan"]) == ("é" * 300, None)
    assert "unheard-of" in cria("inspect", path, "--plan", status=1).stderr


def test_verify_finds_a_bad_scale(cria, inspect, tiny, tmp_path):
    model = shutil.copy(tiny("qwen3", "q8_0"), tmp_path / "model.gguf")
    assert "No damage" in cria("inspect", model, "--verify").stdout
    tensor = next(
        t for t in gguf.GGUFReader(model, "r+").tensors if t.name == "blk.1.ffn_up.weight"
    )
    tensor.data[5, :2] = np.array([np.nan], np.float16).view(np.uint8)
    tensor.data.flush()
    assert inspect(model, "--verify", status=1)["damage"] == [
        {"tensor": tensor.name, "not_finite": 32, "first_row": 5, "blank_bytes": 0}
    ]
    done = cria("inspect", model, "--verify", status=1)
    assert "32 weights are not finite" in done.stdout
    assert "1 damaged tensor;" in done.stderr


def test_verify_tells_a_hole_from_padding(inspect, tmp_path):
    tensors = {name: np.ones((1000, 1024), np.float32) for name in ["holed", "padded", "last"]}
    tensors["holed"][128:640] = 0
    tensors["padded"][-100:] = 0
    tensors["last"][[700, -1], -1] = np.inf
    report = inspect(write(tmp_path / "x.gguf", tensors), "--verify", "-t", 2, status=1)
    assert report["damage"] == [
        {"tensor": "holed", "not_finite": 0, "first_row": 0, "blank_bytes": 512 * 4096},
        {"tensor": "last", "not_finite": 2, "first_row": 700, "blank_bytes": 0},
    ]
