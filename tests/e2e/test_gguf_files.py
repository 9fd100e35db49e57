"""What the program says about files that are not whole models. The `gguf` package writes them."""

import struct

import gguf
import numpy as np
import pytest
from triangle.gguf_file import save


def write(path, tensors=1, **options):
    """A model that can only tokenize, with tensors t0, t1... Returns its parts."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", "▁", "a", "▁a"])
    writer.add_token_scores([0.0] * 6)
    writer.add_token_types([2, 3, 3, 1, 1, 1])
    for i in range(tensors):
        writer.add_tensor(f"t{i}", np.zeros(1024, np.float32))
    save(writer)
    return sorted(path.parent.glob(path.stem + "*.gguf"))


def patch(path, old, new):
    data = path.read_bytes()
    assert data.count(old) == 1
    path.write_bytes(data.replace(old, new))


def entry(name, size=1024, type=0, offset=0):
    return name + struct.pack("<IQIQ", 1, size, type, offset)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "моя модель.gguf"


@pytest.fixture
def opens(cria):
    return lambda path: cria("tokenize", "-m", path, "-p", "a", "--ids").stdout == "[1, 5]\n"


@pytest.fixture
def refusal(cria):
    return lambda path: cria("tokenize", "-m", path, "-p", "a", status=1).stderr


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (b"", "empty", "download it again"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS", "git lfs pull"),
        (b"\xef\xbb\xbf\r\n<!doctype html><html>", "HTML", "/resolve/"),
        (b'{"error": "Invalid credentials"}', "JSON", "download it again"),
        (b'\x3c\0\0\0\0\0\0\0{"weight":{}}', "safetensors", "cria convert"),
        (b"PK\3\4archive/data.pkl", "PyTorch", "GGUF"),
        (b"tjgg\3\0\0\0", "GGML", "GGUF version"),
        (b"GGUF\1\0\0\0" + bytes(8), "version 1", "newer"),
        (b"GGUF\4\0\0\0" + bytes(16), "version other than", "update cria"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), f"{2**60} tensors", "limit is 1048576"),
        (bytes(4096), "not a GGUF", "download it again"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(refusal, path, content, cause, remedy):
    path.write_bytes(content)
    message = refusal(path)
    assert str(path) in message and cause in message and remedy in message


def test_missing_file_and_folders(refusal, path):
    assert "no such file" in refusal(path)
    assert "without a config.json" in refusal(path.parent)
    write(path)
    assert f"such as {path.name}" in refusal(path.parent)


def test_versions_2_and_3(opens, path):
    write(path)
    assert opens(path)
    patch(path, b"GGUF\3", b"GGUF\2")
    assert opens(path)


def test_big_endian(refusal, path):
    write(path, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in refusal(path)


def test_cut_off_file_gives_both_sizes(refusal, path):
    write(path, tensors=3)
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    assert f"5000 of {len(whole)} bytes" in refusal(path)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (entry(b"t1", type=77, offset=4096), "unknown type 77; update cria"),
        (entry(b"t1", type=43, offset=4096), "F8_E4M3"),
        (entry(b"t1", type=31, offset=4096), "withdrawn"),
        (entry(b"t1", type=142, offset=4096), "fork"),
        (entry(b"t1", size=1000, type=12, offset=4096), "impossible for q4_k"),
        (entry(b"t1", size=2**63, offset=4096), "impossible for f32"),
        (entry(b"t1", offset=2048), "t0 and t1 overlap"),
        (entry(b"t1", offset=2**64 - 32), "impossible offset"),
        (entry(b"t0", offset=4096), "t0 twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tensor(refusal, path, new, words):
    write(path, tensors=2)
    patch(path, entry(b"t1", offset=4096), new)
    assert words in refusal(path)


def test_early_ternary_bonsai_layout(refusal, path):
    write(path, tensors=2)
    # 120 blocks of 128 weights in 34 bytes fill the 4096 bytes; as Q2_0 they would take 4320.
    patch(path, entry(b"t0"), entry(b"t0", size=120 * 128, type=42))
    assert "Ternary-Bonsai" in refusal(path)


def test_any_part_opens_a_split_model(opens, path):
    parts = write(path, tensors=2, split_max_tensors=1, small_first_shard=True)
    assert len(parts) == 3 and all(map(opens, parts))


def test_all_missing_parts_are_listed(refusal, path):
    parts = write(path, tensors=9, split_max_tensors=1)
    for number in (1, 3, 4, 5, 8, 9):
        parts[number - 1].unlink()
    message = refusal(parts[1])
    assert "missing parts 1, 3 to 5, 8, 9;" in message and parts[0].name in message


def test_concatenated_renamed_and_swapped_parts(refusal, path):
    first, second = parts = write(path, tensors=2, split_max_tensors=1)
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert "concatenated" in refusal(path)
    path.write_bytes(first.read_bytes())
    assert "renamed" in refusal(path)
    second.write_bytes(first.read_bytes())
    assert "is not part 2 of 2" in refusal(first)
