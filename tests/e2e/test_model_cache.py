"""A folder, a safetensors repository and the default model are converted on first use."""

import os
import shutil
import subprocess
from pathlib import Path

import gguf
import pytest
from fake_hub import FakeHub


@pytest.fixture
def source(tiny, tmp_path):
    return shutil.copytree(tiny.folder("qwen3"), tmp_path / "mi modelo")


@pytest.fixture
def env(tmp_path):
    return {"XDG_CACHE_HOME": str(tmp_path / "cache")}


@pytest.fixture
def converts(cria, env):
    def converts(*model):
        done = cria("tokenize", *model, "-p", "th", "--ids", "--no-bos", env=env)
        assert done.stdout == "[259]\n"
        return "converting" in done.stderr

    return converts


def cached(env):
    return sorted(Path(env["XDG_CACHE_HOME"]).rglob("*.gguf"))


def serve(hub, source, env):
    hub.files = {path.name: path.read_bytes() for path in source.iterdir()}
    env |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0"}


def test_folder_is_converted_once_in_its_own_precision(cria, converts, source, env, tmp_path):
    (tmp_path / "link").symlink_to(source)
    assert converts("-m", source)
    (source / "notes.md").write_text("irrelevant")
    assert not converts("-m", f"{source}/") and not converts("-m", tmp_path / "link")
    cria("convert", source, "-o", tmp_path / "by hand.gguf", "--type", "auto")
    assert [path.read_bytes() for path in cached(env)] == [(tmp_path / "by hand.gguf").read_bytes()]


def test_change_that_keeps_size_and_date_replaces_the_conversion(converts, source, env):
    converts("-m", source)
    before = cached(env)[0].read_bytes()
    weights = next(source.glob("*.safetensors"))
    data, dates = bytearray(weights.read_bytes()), weights.stat()
    data[-2] ^= 1
    weights.write_bytes(data)
    os.utime(weights, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert converts("-m", source)
    [after] = cached(env)
    assert after.read_bytes() != before


def test_broken_folder_never_runs_its_old_conversion(cria, converts, source, env):
    converts("-m", source)
    (source / "config.json").write_text("{")
    for _ in range(2):
        assert "config.json" in cria("tokenize", "-m", source, "-p", "a", env=env, status=1).stderr


def test_processes_share_one_conversion(cria, source, env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    runs = [cria.start("tokenize", "-m", source, "-p", "a", env=env, **pipes) for _ in range(3)]
    assert sum(b"converting mi modelo" in run.communicate()[1] for run in runs) == 1
    assert [run.returncode for run in runs] == [0, 0, 0]


def test_safetensors_repository(converts, source, env):
    with FakeHub() as hub:
        serve(hub, source, env)
        assert converts("-hf", "owner/model")
    assert not converts("-hf", "owner/model")
    assert converts("-hf", "owner/model:F16") and len(cached(env)) == 2


def test_default_model_is_q8_0(cria, converts, source, env):
    with FakeHub(repository="HuggingFaceTB/SmolLM2-360M-Instruct") as hub:
        serve(hub, source, env)
        assert converts()
        [path] = cached(env)
        assert cria("pull", env=env).stdout == f"{path}\n" and not converts()
    types = {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    assert "Q8_0" in types


def test_two_models_are_bad_usage(cria, source):
    assert "only one" in cria("tokenize", "-m", source, "-hf", "a/b", "-p", "a", status=2).stderr
