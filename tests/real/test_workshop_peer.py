"""Files pass between cria's workshop and llama.cpp's tools, and their figures agree. LLAMA_CPP_BIN
names the folder of those tools. Run with -s to see the figures on the default model."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from e2e.test_imatrix import read as read_importance
from e2e.test_perplexity import figures
from e2e.test_split import contents
from huggingface_hub import snapshot_download
from triangle.gguf_file import File, save

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TEXT = Path("/usr/share/common-licenses/GFDL-1.3")
CALIBRATION = Path("/usr/share/common-licenses/GPL-3")
EXACT = ("-ctk", "f32", "-ctv", "f32")
THREADS = ("-t", 1)


@pytest.fixture(scope="module")
def tools():
    if not os.environ.get("LLAMA_CPP_BIN") or not TEXT.exists():
        pytest.skip(f"needs {TEXT}, and LLAMA_CPP_BIN set to the folder of llama.cpp's programs")
    return Path(os.environ["LLAMA_CPP_BIN"])


@pytest.fixture(scope="module")
def llama(tools, tmp_path_factory):
    # The tools exit without waiting for their logging thread, and a busy machine loses results.
    pause = tmp_path_factory.mktemp("llama") / "pause.so"
    source = b"#include <unistd.h>\n__attribute__((destructor)) void f(void) { usleep(300000); }"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", pause], input=source, check=True)

    def run(tool, *args):
        command = ["env", f"LD_PRELOAD={pause}", tools / f"llama-{tool}", *map(str, args)]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
        output = done.stdout.decode(errors="replace")
        assert done.returncode == 0, output[-2000:]
        return output

    return run


def figure(label, output):
    return float(re.search(rf"{re.escape(label)} *[:=] *([\d.]+)", output)[1])


@pytest.mark.parametrize("flags", ["--split-max-tensors 7", "--no-tensor-first-split"])
def test_both_programs_cut_and_join_alike(cria, llama, tiny, tmp_path, flags):
    model = tiny("qwen3moe", "q8_0")
    cria("split", *flags.split(), model, tmp_path / "ours")
    llama("gguf-split", *flags.split(), model, tmp_path / "theirs")
    ours, theirs = sorted(tmp_path.glob("ours-*")), sorted(tmp_path.glob("theirs-*"))
    assert len(ours) > 1
    assert [contents(part) for part in ours] == [contents(part) for part in theirs]
    cria("split", "--merge", theirs[0], tmp_path / "by-us.gguf")
    assert (tmp_path / "by-us.gguf").read_bytes() == model.read_bytes()
    llama("gguf-split", "--merge", ours[0], tmp_path / "by-them.gguf")
    assert File(tmp_path / "by-them.gguf").bytes == File(model).bytes
    assert cria("inspect", tmp_path / "by-them.gguf", "--verify").stdout.count("cannot") == 0


def test_saved_predictions_pass_both_ways(cria, llama, tiny, tmp_path):
    chunks = ["-c", 128, "--chunks", 4, *THREADS, *EXACT]
    base = ["-m", tiny("qwen3"), "-f", TEXT, *chunks, "--kl-divergence-base"]
    cria("perplexity", *base, tmp_path / "ours.kld")
    llama("perplexity", *base, tmp_path / "theirs.kld", "-fa", "off")
    noisy = File(tiny("qwen3"))
    for values in noisy.tensors.values():
        values *= np.random.default_rng(0).normal(1, 0.1, values.shape)
    model = noisy.write(tmp_path / "noisy.gguf")
    other = ["-m", model, *chunks, "--kl-divergence", "--kl-divergence-base"]
    ours = figures(cria("perplexity", *other, tmp_path / "theirs.kld").stdout)
    output = llama("perplexity", *other, tmp_path / "ours.kld", "-fa", "off")
    lines = [line for line in output[output.index("Mean PPL(Q)") :].splitlines() if ":" in line]
    theirs = figures("\n".join(lines))
    assert len(ours.keys() - theirs.keys()) == 2  # We give the quartiles of the divergence too.
    for label in ours.keys() & theirs.keys():
        assert ours[label] == pytest.approx(
            theirs[label], rel=2e-3, abs=2e-3 if "Δp" in label else 0
        )


@pytest.mark.parametrize("family", ["qwen3moe", "deepseek2-lite", "gemma4-moe", "qwen35moe"])
def test_importance_matrices_agree_and_pass_both_ways(cria, llama, tiny, tmp_path, family):
    ours, theirs, both = (tmp_path / f"{name}.gguf" for name in ["ours", "theirs", "both"])
    flags = ["-m", tiny(family), "-f", CALIBRATION, "-c", 64, "--chunks", 2, *THREADS, *EXACT]
    cria("imatrix", *flags, "-o", ours)
    llama("imatrix", *flags, "-o", theirs, "-b", 64, "-fa", "off")
    (_, got), (_, want) = read_importance(ours), read_importance(theirs)
    assert want.keys() <= got.keys()
    for name, (sums, counts) in want.items():
        assert got[name][0].ravel() == pytest.approx(sums.ravel(), rel=1e-2, abs=1e-5), name
        assert (got[name][1].ravel() == counts.ravel()).all(), name

    for first, second in (ours, theirs), (theirs, ours):
        cria("imatrix", "--in-file", first, "--in-file", second, "-o", both)
        merged = read_importance(both)[1]
        for name, (sums, counts) in want.items():
            assert merged[name][0].ravel() == pytest.approx(2 * sums.ravel(), rel=1e-2, abs=1e-5)
            assert (merged[name][1].ravel() == 2 * counts.ravel()).all()
    llama("imatrix", "-m", tiny(family), "--in-file", ours, "--in-file", ours, "-o", both)
    assert read_importance(both)[1].keys() == got.keys()
    output = llama("quantize", "--imatrix", ours, tiny(family), tmp_path / "q.gguf", "Q4_0", 2)
    assert f"loaded {len(got)} importance matrix entries" in output
    assert not re.search(r"did not find weights for blk\.[01]\.", output)  # Layer 2 only drafts.


def test_bench_compares_with_llama_bench(cria, tools, tiny):
    flags = [
        "-m",
        tiny("qwen3"),
        "-p",
        8,
        "-n",
        2,
        "-pg",
        "4,2",
        "-d",
        "0,16",
        "-ub",
        "4,8",
        "-r",
        2,
    ]
    done = cria("bench", *flags, "-o", "json", "--vs", shlex.quote(str(tools / "llama-bench")))
    assert len(json.loads(done.stdout)) == 4 * 12
    assert "not run" not in done.stderr


@pytest.fixture(scope="module")
def default_model(cria, tmp_path_factory):
    """In bf16, and an importance matrix for it."""
    folder = os.environ.get("CRIA_REAL_MODEL") or snapshot_download(
        DEFAULT_MODEL, allow_patterns=["*.json", "*.safetensors"], ignore_patterns=["*/*"]
    )
    root = tmp_path_factory.mktemp("default")
    model, importance = root / "model.gguf", root / "imatrix.gguf"
    cria("convert", folder, "-o", model)
    flags = ["-f", CALIBRATION, "--chunks", 2, "--no-ppl", "-o", importance]
    cria("imatrix", "-m", model, *flags, *THREADS, timeout=None)
    yield model, importance
    model.unlink()


@pytest.mark.parametrize(("recipe", "chunks"), [("BF16", 2), ("Q8_0", 24)])
def test_perplexities_agree(cria, llama, default_model, tmp_path, recipe, chunks):
    """With quantized weights, each program's rounding moves a token's loss by about 0.07, so it
    takes thousands of tokens before 0.3% is beyond chance."""
    model, text = tmp_path / "model.gguf", tmp_path / "text.txt"
    llama("quantize", default_model[0], model, recipe, 1)
    text.write_bytes(TEXT.read_bytes() + CALIBRATION.read_bytes())
    flags = ["-m", model, "-f", text, "--chunks", chunks, *THREADS]
    ours = figure("PPL", cria("perplexity", *flags, timeout=None).stdout)
    theirs = figure("PPL", llama("perplexity", *flags))
    model.unlink()
    print(f"\n{recipe}: cria {ours}, llama.cpp {theirs}")
    assert ours == pytest.approx(theirs, rel=0.003)


def widen(source, target):
    """The same weights as f32, by the gguf package."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type))
    save(writer)


@pytest.mark.parametrize("recipe", ["Q8_0", "Q4_K_M", "Q4_0", "IQ3_XXS"])
def test_our_arithmetic_is_as_accurate_as_llama_cpps(cria, llama, default_model, tmp_path, recipe):
    source, importance = default_model
    model, wide, base = tmp_path / "model.gguf", tmp_path / "f32.gguf", tmp_path / "base.kld"
    llama("quantize", "--imatrix", importance, source, model, recipe, 1)
    widen(model, wide)
    saving = ["-f", TEXT, "--chunks", 3, "--kl-divergence-base", base]
    llama("perplexity", "-m", wide, *saving, *THREADS, *EXACT, "-fa", "off")
    wide.unlink()

    flags = ["-m", model, "--kl-divergence-base", base, "--kl-divergence", *THREADS]
    outputs = cria("perplexity", *flags, timeout=None).stdout, llama("perplexity", *flags)
    model.unlink()
    base.unlink()
    perplexities = [figure("Mean PPL(Q)", output) for output in outputs]
    ours, theirs = (re.search(r"Mean +KLD: +(\S+) ± +(\S+)", output) for output in outputs)
    print(f"\n{recipe}: PPL {perplexities}; cria: {ours[0]}; llama.cpp: {theirs[0]}")
    assert float(ours[1]) <= 1.1 * float(theirs[1])
