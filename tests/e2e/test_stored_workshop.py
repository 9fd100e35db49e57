"""The files that 0.1.0's tools wrote still open, whole. See tests/reference/stored_workshop.py."""

import re
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
from triangle.gguf_file import File
from triangle.tiny import relative_rms

STORED = Path(__file__).parents[1] / "data" / "stored" / "workshop"


@pytest.fixture
def run(cria, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    return lambda line: cria(*line.split(), cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("model", "logits"),
    [("converted", "converted"), ("quantized", "quantized"), ("part-00001-of-00002", "quantized")],
)
def test_a_model_gives_the_logits_that_it_gave(run, tmp_path, model, logits):
    run(f"logits -m {model}.gguf --tokens ids.txt -o now.npy -t 1")
    assert relative_rms(np.load(tmp_path / "now.npy"), np.load(STORED / f"{logits}.npy")) < 0.01


def test_parts_merge(run, tmp_path):
    run("split --merge part-00002-of-00002.gguf whole.gguf")
    assert File(tmp_path / "whole.gguf").bytes == File(STORED / "quantized.gguf").bytes


def test_predictions_match_their_model_and_no_other(run):
    def divergence(model):
        flags = "-f text.txt -t 1 --kl-divergence-base predictions.bin --kl-divergence"
        return float(re.search(r"Mean +KLD: +(\S+)", run(f"perplexity -m {model} {flags}"))[1])

    assert abs(divergence("converted.gguf")) < 2e-5 < divergence("quantized.gguf")


def test_an_importance_matrix_adds_up(run, tmp_path):
    run("imatrix --in-file imatrix.gguf --in-file imatrix.gguf -o twice.gguf")
    once, twice = (tensors(tmp_path / name) for name in ("imatrix.gguf", "twice.gguf"))
    assert once and twice == {name: [2 * x for x in values] for name, values in once.items()}


def tensors(path):
    return {t.name: t.data.ravel().tolist() for t in gguf.GGUFReader(path).tensors}


def test_an_importance_matrix_guides_as_a_fresh_one_does(run, tmp_path):
    def quantized(flags):
        run(f"quantize {flags} converted.gguf out.gguf Q4_K_M 1")
        return File(tmp_path / "out.gguf").bytes

    run("imatrix -m converted.gguf -f text.txt -c 16 -t 1 -o fresh.gguf")
    assert quantized("--imatrix imatrix.gguf") == quantized("--imatrix fresh.gguf") != quantized("")
