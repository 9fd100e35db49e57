"""llama.cpp runs every file that cria quantize writes, and means the same mix by each recipe."""

import re
import subprocess

import pytest
from real.test_real_tokenizers import peer_folder
from support.quantizing import RECIPES, make_importance, planned, write_importance, write_model
from triangle.gguf_file import File
from triangle.tiny import relative_rms


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    """Each with an importance matrix."""
    folder = tmp_path_factory.mktemp("quantize")
    paths = {
        "small": write_model(tiny, folder / "small.gguf"),
        "dense": write_model(tiny, folder / "dense.gguf", 16, 256, 4, sparse=False, tied=True),
        "sparse": write_model(tiny, folder / "sparse.gguf", 16, 256),
    }
    return {
        name: (path, write_importance(path.with_suffix(".imatrix"), make_importance(path)))
        for name, path in paths.items()
    }


@pytest.mark.parametrize("how", [*RECIPES, "F16", "BF16", "--target-size=400K"])
def test_llama_cpp_runs_our_file(cria, tiny, llama_cpp, models, tmp_path, how):
    (model, imatrix), out, ids = models["small"], tmp_path / "out.gguf", range(16)
    cria("quantize", "--imatrix", imatrix, model, out, how, "-t", 1)
    decoded = File(out).write(tmp_path / "decoded.gguf")
    # What is left is the rounding of activations.
    assert relative_rms(llama_cpp.logits(out, ids), tiny.logits(decoded, ids)) < 0.04


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("name, guided", [("dense", False), ("dense", True), ("sparse", True)])
def test_the_mix_is_llama_quantizes(cria, models, name, guided, recipe):
    program = peer_folder("LLAMA_CPP_BIN", "llama-quantize") / "llama-quantize"
    model, imatrix = models[name]
    args = [*(["--imatrix", imatrix] if guided else []), model, recipe]
    done = subprocess.run([program, "--dry-run", *args], capture_output=True, check=True)
    theirs = dict(re.findall(r"\] (\S+) +- \[.*mib \((\w+)\)", done.stderr.decode().lower()))
    ours = {tensor: type for tensor, type in planned(cria, *args)[0].items() if type != "f32"}
    assert ours == theirs
