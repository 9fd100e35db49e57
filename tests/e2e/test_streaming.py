"""A model larger than its memory budget gives the same bits as one that fits."""

import shutil
import subprocess
import sys

import pytest
from conftest import REPOSITORY
from library import Engine, load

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


def test_a_file_cut_short_under_the_engine_fails_the_request(cria, model, tmp_path):
    copy = shutil.copy(model, tmp_path / "copy.gguf")
    with Engine(load(cria), copy, context=256, batch=64, memory=30 * MIB) as engine:
        with copy.open("r+b") as file:
            file.truncate(20 * MIB)
        reply = engine.ask(prompt="hello", max_tokens=1)
    assert reply.finish == "error"
    assert "download or copy it again" in reply.detail
