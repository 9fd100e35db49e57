"""`cria split`, read back with the gguf package."""

import resource

import gguf
import numpy as np
import pytest
from triangle.gguf_file import save


def contents(*paths):
    """Every key with its types, and every tensor with its type, shape and bytes."""
    readers = [gguf.GGUFReader(path) for path in paths]
    fields = readers[0].fields.items()
    return (
        {name: (f.types, f.contents()) for name, f in fields if not name.startswith("GGUF.")},
        [
            (t.name, t.tensor_type, t.shape.tolist(), t.data.tobytes())
            for reader in readers
            for t in reader.tensors
        ],
    )


def parts_in(folder):
    return sorted(folder.glob("part-*"))


@pytest.fixture
def odd(tmp_path):
    """No model: keys of every kind, a wide alignment, and a tensor larger than the buffer."""
    writer = gguf.GGUFWriter(tmp_path / "odd.gguf", "none")
    writer.add_custom_alignment(256)
    for kind in gguf.GGUFValueType:
        value = {"STRING": "a\0é", "ARRAY": ["x", ""], "BOOL": True}.get(kind.name, 7)
        writer.add_key_value(f"key.{kind.name}", value, kind)
    rng = np.random.default_rng(0)
    for number, shape in enumerate([(3,), (1100, 1001), (2, 3, 1, 5), (7, 1), (9,)]):
        writer.add_tensor(f"t{number}", rng.random(shape, np.float32))
    save(writer)
    return tmp_path / "odd.gguf"


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ("", [5]),
        ("--split --split-max-tensors 2", [2, 2, 1]),
        ("--split-max-tensors 4 --no-tensor-first-split", [0, 4, 1]),
        ("--split-max-size 1M", [1, 1, 3]),
        ("--split-max-size 4.40445M", [2, 3]),
        ("--split-max-size 4.40444M", [1, 1, 3]),
    ],
)
def test_split_then_merge_returns_every_byte(cria, odd, tmp_path, flags, counts):
    cria("split", *flags.split(), odd, tmp_path / "part")
    parts, (keys, tensors) = parts_in(tmp_path), contents(odd)
    assert [p.name for p in parts] == [
        f"part-{n + 1:05}-of-{len(counts):05}.gguf" for n in range(len(counts))
    ]
    assert contents(*parts)[1] == tensors
    for number, part in enumerate(parts):
        own, held = contents(part)
        assert len(held) == counts[number]
        assert own == (keys if number == 0 else {}) | {
            "split.no": ([gguf.GGUFValueType.UINT16], number),
            "split.count": ([gguf.GGUFValueType.UINT16], len(counts)),
            "split.tensors.count": ([gguf.GGUFValueType.INT32], 5),
        }
    cria("split", "--merge", parts[-1], tmp_path / "whole.gguf")
    assert (tmp_path / "whole.gguf").read_bytes() == odd.read_bytes()


def test_parts_run_and_can_be_cut_again(cria, tiny, tmp_path):
    model = tiny("gpt-oss", "q8_0")
    cria("split", "--split-max-tensors", 5, model, tmp_path / "first")
    cria("split", "--split-max-size", "40K", min(tmp_path.iterdir()), tmp_path / "part")
    parts = parts_in(tmp_path)
    assert len(parts) > 2
    assert tiny.logits(parts[1], [1, 2, 3]).tobytes() == tiny.logits(model, [1, 2, 3]).tobytes()


def test_a_dry_run_writes_nothing(cria, odd, tmp_path):
    done = cria("split", "--dry-run", "--split-max-size", "1M", odd, tmp_path / "part")
    assert "part-00002-of-00003.gguf: 1 tensor, 4.4 MB" in done.stdout
    assert "part-00002-of-00003.gguf exceeds" in done.stderr
    assert list(tmp_path.iterdir()) == [odd]


def test_a_part_that_cannot_be_written_leaves_all_as_it_was(cria, odd, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = cria(
        "split", "--split-max-tensors", 1, odd, tmp_path / "part", status=1, preexec_fn=limit
    )
    assert "cannot write" in done.stderr
    assert sorted(tmp_path.iterdir()) == [odd]


def test_bad_input_is_explained(cria, odd, tmp_path):
    cut = ["split", "--split-max-tensors", 2]
    cria(*cut, odd, tmp_path / "part")
    first, second, _ = parts_in(tmp_path)
    assert "exists already" in cria(*cut, first, tmp_path / "part", status=1).stderr
    assert "not a whole GGUF" in cria("split", "--merge", first, second, status=1).stderr
    assert "whole already" in cria("split", "--merge", odd, tmp_path / "x", status=1).stderr
    second.unlink()
    assert "missing part 2" in cria("split", "--merge", first, tmp_path / "x", status=1).stderr
    for flags in "--split-max-size 5", "--split-max-tensors 0", "--merge --split-max-size 1G":
        assert flags.split()[0] in cria("split", *flags.split(), odd, "x", status=2).stderr
