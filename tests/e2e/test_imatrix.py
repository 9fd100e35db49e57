"""`cria imatrix`, against a NumPy forward pass, and read back with the gguf package."""

import re
from collections import defaultdict

import gguf
import numpy as np
import pytest
from triangle.gguf_file import File

TEXT = bytes(np.random.default_rng(3).choice(list(b"abcdefgijklmnop .,"), 96).tolist())


def read(path):
    """The metadata, and each weight's sums and counts."""
    reader = gguf.GGUFReader(path)
    data = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    names = [name.removesuffix(".in_sum2") for name in data if name.endswith(".in_sum2")]
    keys = {name: field.contents() for name, field in reader.fields.items()}
    return keys, {name: (data[f"{name}.in_sum2"], data[f"{name}.counts"]) for name in names}


def inputs(file, ids):
    """The rows that reach each (weight, expert), when attention adds nothing."""
    w, seen = file.tensors, defaultdict(list)

    def norm(x, name):
        return x / np.sqrt(np.mean(x**2) + file.keys["attention.layer_norm_rms_epsilon"]) * w[name]

    def multiply(name, expert, x):
        seen[name, expert].append(x)
        return w[name].reshape(-1, *w[name].shape[-2:])[expert] @ x

    for x in w["token_embd.weight"][list(ids)].astype(float):
        for layer in (f"blk.{n}." for n in range(file.keys["block_count"])):
            for part in "qkv":
                multiply(f"{layer}attn_{part}.weight", 0, norm(x, f"{layer}attn_norm.weight"))
            y = norm(x, f"{layer}ffn_norm.weight")
            odds = np.exp(multiply(f"{layer}ffn_gate_inp.weight", 0, y))
            chosen = np.argsort(-odds)[: file.keys["expert_used_count"]]
            for e in chosen:
                gate = multiply(f"{layer}ffn_gate_exps.weight", e, y)
                hidden = gate / (1 + np.exp(-gate)) * multiply(f"{layer}ffn_up_exps.weight", e, y)
                down = multiply(f"{layer}ffn_down_exps.weight", e, hidden)
                x = x + odds[e] / odds[chosen].sum() * down
        multiply("output.weight", 0, norm(x, "output_norm.weight"))
    return seen


@pytest.fixture(scope="module")
def file(tiny):
    file = File(tiny("qwen3moe"))
    for name, values in file.tensors.items():
        if "attn_output" in name:
            values[:] = 0
    return file


@pytest.fixture(scope="module")
def model(file, tmp_path_factory):
    return file.write(tmp_path_factory.mktemp("imatrix") / "model.gguf")


@pytest.fixture
def gather(cria, model, tmp_path):
    def gather(*flags, text=TEXT, model=model, out="imatrix.gguf", **options):
        (tmp_path / "text.txt").write_bytes(text)
        files = ["-m", model, "-f", "text.txt", "-o", out]
        return cria("imatrix", *files, "-c", 32, "-t", 1, *flags, cwd=tmp_path, **options)

    return gather


def test_each_expert_gets_the_squares_of_its_own_inputs(gather, file, tmp_path):
    gather("--process-output")
    keys, entries = read(tmp_path / "imatrix.gguf")
    assert keys["general.type"] == "imatrix"
    assert keys["imatrix.datasets"] == ["text.txt"]
    assert (keys["imatrix.chunk_count"], keys["imatrix.chunk_size"]) == (3, 32)
    seen = inputs(file, TEXT)
    assert {name for name in entries if "attn_output" not in name} == {name for name, _ in seen}
    for name in {name for name, _ in seen}:
        sums, counts = entries[name]
        assert counts.shape == (12 if "exps" in name else 1, 1)
        for expert in range(len(counts)):
            rows = np.reshape(seen[name, expert], (-1, sums.shape[1]))
            assert counts[expert, 0] == len(rows)
            assert sums[expert] == pytest.approx((rows**2).sum(axis=0), rel=1e-3, abs=1e-6)


def test_batches_threads_and_perplexity_change_no_bit(cria, gather, model, tmp_path):
    report = gather().stdout
    flags = ["-m", model, "-f", tmp_path / "text.txt", "-c", 32]
    assert report.startswith(cria("perplexity", *flags).stdout)
    assert "PPL" not in gather("-ub", 5, "-t", 3, "--no-ppl", out="other.gguf").stdout
    assert (tmp_path / "other.gguf").read_bytes() == (tmp_path / "imatrix.gguf").read_bytes()
    assert "output.weight" not in read(tmp_path / "other.gguf")[1]


def test_unreached_experts_are_named(gather, file):
    report, seen = gather(text=b"a" * 32).stdout, inputs(file, b"a")
    for layer in range(file.keys["block_count"]):
        missed = [e for e in range(12) if not seen[f"blk.{layer}.ffn_up_exps.weight", e]]
        lines = re.findall(rf"^blk\.{layer}: (.*)$", report, re.MULTILINE)
        assert lines == [f"9 of 12 experts never reached: {', '.join(map(str, missed))}"]


def test_earlier_files_add_up(cria, gather, tmp_path):
    gather()
    for chunk in range(2):
        gather("--from-chunk", chunk, "--chunks", 1, out=f"{chunk}.gguf")
    cria("imatrix", "--in-file", "0.gguf", "--in-file", "1.gguf", "-o", "both.gguf", cwd=tmp_path)
    gather("--from-chunk", 2, "--in-file", "both.gguf", out="all.gguf")
    (keys, got), (_, want) = read(tmp_path / "all.gguf"), read(tmp_path / "imatrix.gguf")
    assert (keys["imatrix.chunk_count"], len(keys["imatrix.datasets"])) == (3, 3)
    assert got.keys() == want.keys()
    for name, (sums, counts) in want.items():
        assert got[name][0] == pytest.approx(sums, rel=1e-5)
        assert got[name][1].tolist() == counts.tolist()


@pytest.mark.parametrize("family", ["deepseek3", "deepseek4", "gemma3n", "gemma4-moe", "qwen4exp"])
def test_fused_and_stacked_weights_count_each_token_once(gather, tiny, tmp_path, family):
    gather("--chunks", 1, "--no-ppl", model=tiny(family))
    reader = gguf.GGUFReader(tiny(family))
    shapes = {tensor.name: np.atleast_2d(tensor.data).shape for tensor in reader.tensors}
    used = [f.contents() for name, f in reader.fields.items() if name.endswith("expert_used_count")]
    _, entries = read(tmp_path / "imatrix.gguf")
    assert {name for name in shapes if name.startswith("blk.0.ffn_down")} & entries.keys()
    for name, (sums, counts) in entries.items():
        assert sums.size == np.prod(shapes[name]) // shapes[name][-2], name
        if "_exps" in name:
            assert counts.sum() == 32 * used[0], name
        else:
            assert counts.min() >= 32 and counts.max() % 32 == 0, name


def test_bad_input_leaves_the_old_file(cria, gather, tiny, model, tmp_path):
    gather(model=tiny("qwen2"), out="qwen2.gguf")
    old = (tmp_path / "qwen2.gguf").read_bytes()
    (tmp_path / "imatrix.gguf").write_bytes(old)
    assert "another shape" in gather("--in-file", "qwen2.gguf", status=1).stderr
    assert "no importance matrix" in gather("--in-file", model, status=1).stderr
    assert "needs 128 to fill a chunk after" in gather("--from-chunk", 3, status=1).stderr
    damaged = File(model)
    damaged.tensors["blk.0.attn_norm.weight"][0] = np.inf
    done = gather("--no-ppl", model=damaged.write(tmp_path / "damaged.gguf"), status=1)
    assert "not finite reached blk.0.attn_" in done.stderr
    assert (tmp_path / "imatrix.gguf").read_bytes() == old
    for victim in model, "text.txt", "qwen2.gguf":
        assert "one of the inputs" in gather("--in-file", "qwen2.gguf", out=victim, status=1).stderr
    assert "name the text" in cria("imatrix", status=2).stderr
