"""A model larger than its memory budget gives the same bits as one that fits."""

import os
import shutil
import subprocess
import sys
import urllib.error
from pathlib import Path

import pytest
from conftest import REPOSITORY
from library import Engine, load
from serving import Server

MIB = 1 << 20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """38 MiB, of which 24 are experts."""
    path = tmp_path_factory.mktemp("streaming") / "model.gguf"
    script = REPOSITORY / "bench" / "make_model.py"
    subprocess.run([sys.executable, script, "qwen3.6-35b-a3b-q3_k_xl", path, "--tiny"], check=True)
    return path


@pytest.mark.parametrize(
    ("memory", "says"),
    [("20M", "paged from the file"), ("30M", "stream from disk"), ("40M", "stream from disk")],
)
def test_logits_are_those_of_the_resident_model(cria, model, tmp_path, memory, says):
    ids, out = tmp_path / "ids.txt", tmp_path / "out.npy"
    ids.write_text(" ".join(str(i * 37 % 500) for i in range(150)))

    def logits(*flags):
        cria("logits", "-m", model, "--tokens", ids, "-o", out, *flags)
        return out.read_bytes()

    resident = logits("-t", 1)
    for batch, threads in (1, 1), (5, 3), (64, 2):
        assert logits("--memory", memory, "-ub", batch, "-t", threads) == resident
    flags = ["--memory", memory, "-ub", 64, "-c", 256, "-p", "hi", "-n", 1]
    assert says in cria("run", "-m", model, *flags).stderr


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the kernel does not count reads")
def test_a_new_topic_takes_over_the_cache_within_a_half_life(cria, model):
    with Engine(load(cria), model, context=256, batch=64, memory=36 * MIB) as engine:
        for first in range(100, 120):
            engine.ask(prompt=[first] + [9] * 200, max_tokens=1)
        reads = []
        for _ in range(40):
            before = bytes_read()
            engine.ask(prompt=[7], max_tokens=1)
            reads.append(bytes_read() - before)
    assert reads[0] > MIB
    assert max(reads[33:]) < 4096


def overwrite(path):
    """In place, as `cp` does, with other weights of the same size."""
    data = path.read_bytes()
    path.write_bytes(data[: 2 * MIB] + data[: 2 * MIB - 1 : -1])


def overwrite_keeping_the_time(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def patch(path):
    with path.open("r+b") as file:
        file.seek(-64, os.SEEK_END)
        file.write(bytes(64))


def replace(path):
    """Under the same name, as downloaders do."""
    other = shutil.copy(path, path.with_suffix(".new"))
    overwrite(other)
    other.rename(path)


WRITES = [
    overwrite,
    overwrite_keeping_the_time,
    patch,
    lambda path: os.truncate(path, 20 * MIB),
    lambda path: os.truncate(path, 0),
]
SETTINGS = {"context": 256, "batch": 64}
REQUEST = {"prompt": "hello", "max_tokens": 4, "temperature": 0, "logprobs": True}


@pytest.mark.parametrize("change", WRITES)
@pytest.mark.parametrize(
    "placement", [{"memory": 20 * MIB}, {"memory": 30 * MIB}, {"repack": False}]
)
def test_a_file_written_under_the_engine_fails_requests(cria, model, tmp_path, placement, change):
    copy = shutil.copy(model, tmp_path / "copy.gguf")
    with Engine(load(cria), copy, **SETTINGS, **placement) as engine:
        change(copy)
        for _ in range(2):
            reply = engine.ask(**REQUEST)
            assert (reply.finish, reply.tokens) == ("error", [])
            assert "copy.gguf was changed while in use" in reply.detail


@pytest.mark.parametrize(
    ("placement", "change"),
    [({}, change) for change in WRITES]
    + [
        ({"repack": False}, change)
        for change in (replace, Path.unlink, lambda path: path.chmod(0o400))
    ],
)
def test_a_change_that_spares_the_weights_is_harmless(cria, model, tmp_path, placement, change):
    with Engine(load(cria), model, **SETTINGS) as engine:
        want = engine.ask(**REQUEST)
    copy = shutil.copy(model, tmp_path / "copy.gguf")
    with Engine(load(cria), copy, **SETTINGS, **placement) as engine:
        change(copy)
        reply = engine.ask(**REQUEST)
    assert len(reply.logprobs) == 4 and reply.logprobs == want.logprobs


def test_a_file_emptied_during_a_reply_ends_it_with_an_error(cria, model, tmp_path):
    copy = shutil.copy(model, tmp_path / "copy.gguf")
    with Engine(load(cria), copy, context=1 << 15, batch=64, threads=2, repack=False) as engine:
        request = engine.open(**REQUEST | {"max_tokens": -1, "ignore_eos": True}).start()
        request.until("token")
        os.truncate(copy, 0)
        reply = request.until()
    assert reply.finish == "error" and "changed while in use" in reply.detail


def test_a_server_whose_file_has_changed_is_not_healthy(cria, model, tmp_path):
    copy = shutil.copy(model, tmp_path / "copy.gguf")
    with Server(cria, "-m", copy, "-c", 256, "--no-repack", "--no-disk-cache") as server:
        patch(copy)
        for route, body in ("/completion", {"prompt": "hello"}), ("/health", None):
            with pytest.raises(urllib.error.HTTPError, match="500"):
                server.call(route, body)
