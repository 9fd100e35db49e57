"""The input and output of `cria logits`. The values themselves are the triangle's business."""

import shutil

import gguf
import numpy as np
import pytest


@pytest.fixture
def run(cria, tiny, tmp_path):
    def run(ids, *flags, model=None, status=0):
        (tmp_path / "ids.txt").write_bytes(ids)
        files = ["--tokens", tmp_path / "ids.txt", "-o", tmp_path / "out.npy"]
        return cria("logits", "-m", model or tiny("qwen3"), *files, "-t", 1, *flags, status=status)

    return run


def test_ids_may_be_saved_in_any_way(run, tmp_path):
    run(b"1 2 287")
    plain = np.load(tmp_path / "out.npy")
    assert (plain.shape, plain.dtype) == ((3, 288), np.float32)
    for ids in b"\xef\xbb\xbf 1\r\n2\t\t287\r\n", b"[1, 2,287]\n":
        run(ids, "-ub", 2)
        assert np.load(tmp_path / "out.npy").tobytes() == plain.tobytes()


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (b" \n", "no token ids"),
        (b"1, 2", '"1," is not a token id'),
        (b"1 -2", '"-2" is not a token id'),
        (b"1\x002", "holds a NUL byte"),
        (b"4294967297", "not a token id"),
        (b"1 2 288", "use ids 0 to 287"),
        (b"1 " * 9, "9 tokens do not fit in a context of 8"),
    ],
)
def test_bad_ids_leave_the_old_output(run, tmp_path, ids, message):
    (tmp_path / "out.npy").write_bytes(b"\x93NUMPY old")
    assert message in run(ids, "-ub", 2, "-c", 8, status=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ids.txt", "out.npy"]
    assert (tmp_path / "out.npy").read_bytes() == b"\x93NUMPY old"


@pytest.mark.parametrize("family", ["qwen35", "gpt-oss", "deepseek4"])
@pytest.mark.parametrize("flags", [("-ub", 2), ("-ctk", "f32", "-ctv", "f32"), ()])
def test_nan_is_reported_with_its_position(run, tiny, tmp_path, family, flags):
    model = shutil.copy(tiny(family), tmp_path / "damaged.gguf")
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(model, "r+").tensors}
    tensors["token_embd.weight"][7, 0] = np.nan
    tensors["token_embd.weight"].flush()
    assert "position 2 are NaN" in run(b"1 2 7 3", *flags, model=model, status=1).stderr


def test_the_output_may_not_replace_an_input(run, tiny, tmp_path):
    model = shutil.copy(tiny("qwen3"), tmp_path / "model.gguf")
    for victim in [model, tmp_path / "ids.txt"]:
        assert "one of the inputs" in run(b"1", "-o", victim, model=model, status=1).stderr
    assert model.read_bytes() == tiny("qwen3").read_bytes()
    assert (tmp_path / "ids.txt").read_text() == "1"


def test_ids_may_be_piped(cria, tiny, tmp_path):
    cria("logits", "-m", tiny("qwen3"), "--tokens", "-", "-o", tmp_path / "out.npy", input="1 2")
    assert np.load(tmp_path / "out.npy").shape == (2, 288)


def test_too_little_memory_is_refused(run):
    assert "memory" in run(b"1", "--memory", "1K", status=1).stderr


def test_both_files_are_required(cria):
    assert "--tokens" in cria("logits", "-o", "out.npy", status=2).stderr
