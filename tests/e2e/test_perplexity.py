"""`cria perplexity`, against NumPy on the logits that the triangle vouches for."""

import re
import shutil
import struct

import gguf
import numpy as np
import pytest
from triangle.gguf_file import File

# The tiny tokenizer has one token per byte, but for "th".
TEXT = bytes(np.random.default_rng(1).choice(list(b"abcdefg .,\n"), 3 * 41 + 7).tolist()) + b"."
SIZE, VOCABULARY = 41, 288


def figures(report):
    """Each label's numbers."""
    lines = (line.rsplit(":", 1) for line in report.splitlines() if line)
    return {
        " ".join(label.split()): [float(n) for n in re.findall(r"-?\d+\.\d+", numbers)]
        for label, numbers in lines
    }


def predictions(tiny, model, chunks=3, bos=None):
    """Log-probabilities over each chunk's second half, and the true tokens."""
    rows, truth = [], []
    for chunk in np.frombuffer(TEXT, np.uint8)[: chunks * SIZE].reshape(-1, SIZE).tolist():
        fed = chunk if bos is None else [bos, *chunk[1:]]
        rows.append(tiny.logits(model, fed)[SIZE // 2 : -1].astype(float))
        truth += chunk[SIZE // 2 + 1 :]
    logits = np.concatenate(rows)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True), np.array(truth)


def losses(logs, truth):
    return -logs[np.arange(len(truth)), truth]


def mean_and_error(samples):
    return np.array([np.mean(samples), np.std(samples, ddof=1) / np.sqrt(len(samples))])


def perplexity(loss):
    mean, error = mean_and_error(loss)
    return [np.exp(mean), np.exp(mean) * error]


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "a téxt.txt"
    path.write_bytes(b"\xef\xbb\xbf" + TEXT + b"\n")
    return path


@pytest.fixture
def measure(cria, text):
    def measure(model, *flags, text=text, **options):
        return cria("perplexity", "-m", model, "-f", text, "-c", SIZE, "-t", 2, *flags, **options)

    return measure


@pytest.fixture(scope="module")
def noisy(tiny, tmp_path_factory):
    file = File(tiny("qwen35"))
    rng = np.random.default_rng(2)
    for values in file.tensors.values():
        values *= rng.normal(1, 0.1, values.shape)
    return file.write(tmp_path_factory.mktemp("noisy") / "noisy.gguf")


@pytest.fixture
def saved(measure, tiny, tmp_path):
    measure(tiny("qwen35"), "--kl-divergence-base", tmp_path / "base.kld", "-ub", 16)
    return tmp_path / "base.kld"


@pytest.mark.parametrize(("flags", "chunks"), [((), 3), (("-ub", 7), 3), (("--chunks", 2), 2)])
def test_the_second_half_of_each_chunk_is_scored(measure, tiny, flags, chunks):
    done = measure(tiny("qwen35"), *flags)
    want = perplexity(losses(*predictions(tiny, tiny("qwen35"), chunks)))
    assert figures(done.stdout)["Final estimate"] == pytest.approx(want, rel=1e-5)
    assert f"[{chunks}/{chunks}]" in done.stderr


def test_each_chunk_begins_with_bos_if_the_model_wants_one(cria, tiny, tmp_path):
    file = File(tiny("qwen3"))
    file.keys["tokenizer.ggml.add_bos_token"] = True
    model = file.write(tmp_path / "bos.gguf")
    done = cria("perplexity", "-m", model, "-f", "-", "-c", SIZE, input=TEXT[1:])
    want = perplexity(losses(*predictions(tiny, model, bos=256)))
    assert figures(done.stdout)["Final estimate"] == pytest.approx(want, rel=1e-5)


def test_the_saved_file_has_llama_perplexitys_layout(saved, tiny):
    data = saved.read_bytes()
    assert struct.unpack_from("<8s3i", data) == (b"_logits_", SIZE, VOCABULARY, 3)
    assert np.frombuffer(data, "<i4", 3 * SIZE, 20).tolist() == list(TEXT[: 3 * SIZE])
    layout = [("step", "<f4", 1), ("floor", "<f4", 1), ("level", "<u2", VOCABULARY)]
    rows = np.frombuffer(data, [(n, t, (k,)) for n, t, k in layout], offset=20 + 12 * SIZE)
    want, _ = predictions(tiny, tiny("qwen35"))
    assert rows["floor"] + rows["step"] * rows["level"] == pytest.approx(want, abs=1.3e-4)


def test_a_comparison_has_numpys_figures_by_either_way(cria, measure, tiny, noisy, saved):
    report = cria(
        "perplexity", "-m", noisy, "--kl-divergence-base", saved, "--kl-divergence"
    ).stdout
    assert measure(noisy, "--vs", tiny("qwen35"), "-ub", 9).stdout == report

    (own, truth), (base, _) = predictions(tiny, noisy), predictions(tiny, tiny("qwen35"))
    divergence = (np.exp(base) * (base - own)).sum(axis=1)
    own_loss, base_loss = losses(own, truth), losses(base, truth)
    shift = 100 * (np.exp(-own_loss) - np.exp(-base_loss))
    same_top = own.argmax(axis=1) == base.argmax(axis=1)
    assert divergence.mean() > 0.01 and 0 < same_top.mean() < 1
    gap = np.exp(own_loss.mean()) * own_loss - np.exp(base_loss.mean()) * base_loss
    want = {
        "Mean PPL(Q)": perplexity(own_loss),
        "Mean PPL(base)": perplexity(base_loss),
        "Cor(ln(PPL(Q)), ln(PPL(base)))": [100 * np.corrcoef(own_loss, base_loss)[0, 1]],
        "Mean ln(PPL(Q)/PPL(base))": mean_and_error(own_loss - base_loss),
        "Mean PPL(Q)/PPL(base)": perplexity(own_loss - base_loss),
        "Mean PPL(Q)-PPL(base)": [
            np.exp(own_loss.mean()) - np.exp(base_loss.mean()),
            mean_and_error(gap)[1],
        ],
        "Mean KLD": mean_and_error(divergence),
        "Maximum KLD": [divergence.max()],
        "99.0% KLD": [np.percentile(divergence, 99)],
        "Median KLD": [np.median(divergence)],
        "Minimum KLD": [divergence.min()],
        "Mean Δp": mean_and_error(shift),
        "5.0% Δp": [np.percentile(shift, 5)],
        "Same top p": 100 * mean_and_error(same_top),
    }
    got = figures(report)
    for label, values in want.items():
        digits = 6e-4 if "Δp" in label else 2e-5
        assert got[label] == pytest.approx(values, rel=2e-3, abs=digits), label
    assert got["RMS Δp"][0] == pytest.approx(np.sqrt(np.mean(shift**2)), abs=6e-4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: b"", "no saved predictions"),
        (lambda data: b"GGUF" + data[4:], "use --vs"),
        (lambda data: data[:8] + struct.pack("<i", -5) + data[12:], "chunks of -5 tokens"),
        (lambda data: data[:12] + struct.pack("<i", 99) + data[16:], "vocabulary of 99"),
        (lambda data: data[:16] + b"\xff\xff\xff\x7f" + data[20:], "cut short"),
        (lambda data: data[:20] + struct.pack("<i", 288) + data[24:], "token id 288"),
        (lambda data: data[:-584] + b"\xff" * 584, "not numbers"),
    ],
)
def test_a_damaged_base_is_refused(cria, tiny, saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    flags = ["--kl-divergence-base", saved, "--kl-divergence"]
    assert message in cria("perplexity", "-m", tiny("qwen35"), *flags, status=1).stderr


def test_flags_may_only_repeat_what_a_base_was_made_from(measure, tiny, saved, tmp_path):
    flags = "--kl-divergence-base", saved, "--kl-divergence"
    assert "Mean PPL(Q)" in measure(tiny("qwen35"), *flags).stdout
    assert "leave out -c" in measure(tiny("qwen35"), *flags, "-c", 9, status=1).stderr
    (tmp_path / "other.txt").write_text("Another text. " * 200)
    done = measure(tiny("qwen35"), *flags, text=tmp_path / "other.txt", status=1)
    assert "other tokens" in done.stderr


def test_a_legacy_encoding_is_refused_but_not_a_cut_character(measure, tiny, tmp_path):
    text = tmp_path / "text"
    text.write_bytes("déjà vu ".encode("cp1252") * 20)
    assert "is not UTF-8" in measure(tiny("qwen35"), text=text, status=1).stderr
    text.write_bytes(("é" * 40).encode()[:-1])
    assert "PPL" in measure(tiny("qwen35"), text=text).stdout


def test_a_failure_leaves_the_old_base(measure, tiny, saved, tmp_path):
    model, before = shutil.copy(tiny("qwen35"), tmp_path / "damaged.gguf"), saved.read_bytes()
    table = next(t for t in gguf.GGUFReader(model, "r+").tensors if t.name == "token_embd.weight")
    table.data[ord("a"), 0] = np.nan
    table.data.flush()
    assert "damaged.gguf gives" in measure(model, "--kl-divergence-base", saved, status=1).stderr
    assert saved.read_bytes() == before
    assert "damaged.gguf gives" in measure(tiny("qwen35"), "--vs", model, status=1).stderr


def test_bad_input_is_explained(measure, tiny, text, tmp_path):
    model = shutil.copy(tiny("qwen3"), tmp_path / "model.gguf")
    assert f"has {len(TEXT)} tokens, and needs 200" in measure(model, "-c", 200, status=1).stderr
    for victim in model, text:
        assert "one of the inputs" in measure(model, "--save-all-logits", victim, status=1).stderr
    other = File(model)
    tokens = other.keys["tokenizer.ggml.tokens"]
    tokens[65], tokens[66] = tokens[66], tokens[65]
    done = measure(model, "--vs", other.write(tmp_path / "other.gguf"), status=1)
    assert "different vocabularies" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "name the text"),
        ("--kl-divergence-base x", "add --kl-divergence"),
        ("--kl-divergence", "needs --kl-divergence-base"),
        ("-f x --vs y --kl-divergence-base z", "only one"),
        ("-f x -c 1", "-c takes"),
        ("-f x --chunks 0", "--chunks takes"),
    ],
)
def test_bad_usage(cria, flags, message):
    assert message in cria("perplexity", *flags.split(), status=2).stderr
