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


def test_damaged_conversion_is_replaced(converts, source, env):
    converts("-m", source)
    cached(env)[0].write_bytes(b"junk")
    (source / "config.json").touch()
    assert converts("-m", source)


def test_new_release_keeps_a_conversion_that_comes_out_the_same(converts, source, env):
    converts("-m", source)
    [path] = cached(env)
    before, note = path.stat(), path.with_name("source.txt")
    note.write_text("cria 0.0.1 conversion 1\n" + note.read_text().partition("\n")[2])
    assert converts("-m", source) and not converts("-m", source)
    assert (path.stat().st_ino, path.stat().st_ctime_ns) == (before.st_ino, before.st_ctime_ns)
    assert not path.with_name("fresh").exists()


def test_change_in_a_subfolder_replaces_the_conversion(converts, source, env):
    (source / "additional_chat_templates").mkdir()
    for text in "first way", "other way":
        (source / "additional_chat_templates/tool_use.jinja").write_text(text)
        assert converts("-m", source) and text.encode() in cached(env)[0].read_bytes()


def test_pooling_files_are_added_when_the_hub_is_in_reach(converts, source, env):
    with FakeHub() as hub:
        serve(hub, source, env)
        hub.files["modules.json"] = b"[]"
        converts("-hf", "owner/model")
        Path(env["XDG_CACHE_HOME"], "cria/hub/owner/model/modules.json").unlink()
        hub.fetched()
        for offline, fetched in ("1", []), ("0", ["modules.json"]):
            env["HF_HUB_OFFLINE"] = offline
            converts("-hf", "owner/model")
            assert hub.fetched() == fetched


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
