"""No command replaces a file of another kind, a read-only one, or one that it was not told to."""

import itertools
import os
import resource
import shutil
import subprocess

import pytest
from serving import Server
from triangle.gguf_file import File

MEASURE = "-m model.gguf -f text.txt -c 16 -t 1"
TIME = "bench -m model.gguf -p 2 -n 0 -d 0,2 -r 1 -t 1"
# The kind that each writes; the output's name comes last.
WRITERS = {
    "convert folder -o {}": "model",
    "quantize model.gguf {} Q8_0 1": "model",
    "split --merge part-00001-of-00002.gguf {}": "model",
    f"imatrix {MEASURE} -o {{}}": "imatrix",
    f"perplexity {MEASURE} --kl-divergence-base {{}}": "predictions",
    "logits -m model.gguf -t 1 --tokens ids.txt -o {}": "logits",
    f"{TIME} --plot {{}}": "plot",
    f"{TIME} --trace {{}}": "trace",
}
KINDS = [*dict.fromkeys(WRITERS.values()), "adapter", "part-00002-of-00002.gguf", "text.txt"]


@pytest.fixture(scope="module")
def originals(cria, tiny, tmp_path_factory):
    """The inputs, and a file of each kind that is named after it."""
    folder = tmp_path_factory.mktemp("outputs")
    shutil.copy(tiny("qwen3"), folder / "model.gguf")
    shutil.copytree(tiny.folder("qwen3"), folder / "folder")
    (folder / "text.txt").write_text("Notes that exist nowhere else.")
    (folder / "ids.txt").write_text("1 2 3")
    adapter = File(tiny("qwen3"))
    adapter.keys["general.type"] = "adapter"
    adapter.write(folder / "adapter")
    half = len(adapter.tensors) // 2 + 1
    cria("split", "--split-max-tensors", half, "model.gguf", "part", cwd=folder)
    for line, kind in WRITERS.items():
        cria(*line.format(kind).split(), cwd=folder)
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "copy")


@pytest.fixture
def refusal(cria, folder):
    """Runs a line that must fail before its work and change nothing; returns its one message."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    def run(line):
        before = contents()
        done = cria(*line.split(), cwd=folder, status=1)
        assert contents() == before
        assert not done.stdout and done.stderr.count("\n") == 1
        return done.stderr

    return run


@pytest.mark.parametrize("line", WRITERS)
def test_a_file_of_another_kind_stays(refusal, line):
    for kind in KINDS:
        if kind != WRITERS[line]:
            assert "another name" in refusal(line.format(kind))


@pytest.mark.parametrize("line", WRITERS)
def test_its_own_kind_is_replaced_unless_read_only(cria, refusal, folder, line):
    (folder / "empty").touch()
    old = folder / WRITERS[line]
    before = old.stat().st_ino
    for name in old.name, "empty", os.devnull:
        cria(*line.format(name).split(), cwd=folder)
    assert old.stat().st_ino != before and (folder / "empty").stat().st_size
    old.chmod(0o444)
    assert "read-only" in refusal(line.format(old.name))


def test_a_link_to_nothing_stays(refusal, folder):
    (folder / "link").symlink_to("unmounted/model.gguf")
    assert "link to nothing" in refusal("quantize model.gguf link Q8_0")


def test_an_input_stays_under_any_name(refusal, folder):
    lines = {
        "model.gguf": "quantize model.gguf {} Q8_0",
        "imatrix": "imatrix --in-file imatrix -o {}",
    }
    for (name, line), link in itertools.product(lines.items(), [os.link, os.symlink]):
        link(folder / name, folder / "alias")
        assert "one of the inputs" in refusal(line.format("alias"))
        (folder / "alias").unlink()


@pytest.mark.parametrize(
    "line", ["quantize model.gguf Q8_0", f"imatrix {MEASURE}", "split model.gguf stem"]
)
def test_a_name_that_the_user_did_not_give_is_used_once(cria, refusal, folder, line):
    cria(*line.split(), cwd=folder)
    assert "exists already" in refusal(line)


def test_a_file_that_comes_during_the_work_stays(cria, folder):
    os.mkfifo(folder / "pipe")
    line = "logits -m model.gguf -t 1 --tokens pipe -o late".split()
    with cria.start(*line, cwd=folder, stderr=subprocess.PIPE) as process:
        with open(folder / "pipe", "w") as ids:  # Which is read after the output was opened.
            (folder / "late").write_text("mine")
            ids.write("1 2")
        assert b"not a NumPy file" in process.stderr.read()
    assert process.returncode == 1 and (folder / "late").read_text() == "mine"


def limit_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))


@pytest.mark.parametrize("line", WRITERS)
def test_a_limit_on_file_sizes_is_an_error(cria, folder, line):
    done = cria(*line.format("new").split(), cwd=folder, status=1, preexec_fn=limit_files)
    assert "cannot write" in done.stderr and not (folder / "new").exists()


def test_a_server_outlives_a_limit_on_file_sizes(cria, tiny, tmp_path):
    with Server(cria, "-m", tiny("qwen3"), "--cache-dir", tmp_path) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (8000, 8000))
        for token in 1, 2:
            server.call("/completion", {"prompt": [token] * 400, "n_predict": 1})
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert server.log.count("warning") == 1, server.log
