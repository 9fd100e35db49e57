"""cria quantize, judged by the gguf package's reader and decoders."""

import os
import resource
import shutil
import signal
import subprocess

import gguf
import numpy as np
import pytest
from support.quantizing import (
    RECIPES,
    make_importance,
    planned,
    relative_error,
    write_importance,
    write_model,
)
from triangle.gguf_file import File
from triangle.tiny import relative_rms

UP, DOWN = "blk.0.ffn_up_exps.weight", "blk.0.ffn_down_exps.weight"

# The relative squared error of ggml's own quantizer on normal weights, without importance (or,
# where it insists, with equal importance).
PEER_ERROR = {
    "q8_0": 2.88e-05,
    "q6_k": 0.000316,
    "q5_1": 0.00145,
    "q5_k": 0.00132,
    "q5_0": 0.00184,
    "q4_1": 0.00612,
    "q4_k": 0.00512,
    "q4_0": 0.00743,
    "iq4_nl": 0.00582,
    "iq4_xs": 0.00591,
    "mxfp4": 0.0133,
    "q3_k": 0.0229,
    "iq3_s": 0.0276,
    "iq3_xxs": 0.0457,
    "q2_k": 0.0882,
    "iq2_s": 0.0706,
    "iq2_xs": 0.0903,
    "iq2_xxs": 0.119,
}


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    return write_model(tiny, tmp_path_factory.mktemp("quantize") / "model.gguf")


@pytest.fixture(scope="module")
def original(model):
    return File(model)


@pytest.fixture(scope="module")
def importance(model):
    return make_importance(model)


@pytest.fixture(scope="module")
def imatrix(model, importance):
    return write_importance(model.with_name("imatrix.gguf"), importance)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.gguf"


@pytest.fixture
def quantize(cria, out):
    def run(model, *args):
        cria("quantize", model, out, *args, "-t", 1)
        return File(out)

    return run


@pytest.mark.parametrize("type", PEER_ERROR)
def test_each_type_errs_less_than_ggml_and_heeds_importance(
    quantize, model, original, imatrix, importance, type
):
    flags = ("F32", "--tensor-type", f"ffn_up={type}")
    blind, guided = quantize(model, *flags), quantize(model, *flags, "--imatrix", imatrix)
    assert blind.types[UP] == guided.types[UP] == type
    assert relative_error(blind.tensors[UP], original.tensors[UP]) < PEER_ERROR[type]
    for expert, (want, weights) in enumerate(
        zip(original.tensors[UP], importance[UP], strict=True)
    ):
        errors = [relative_error(f.tensors[UP][expert], want, weights) for f in (guided, blind)]
        assert errors[0] < errors[1] * (1 if type == "mxfp4" else 0.9)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_writes_what_its_dry_run_says(cria, quantize, model, original, out, recipe):
    file = quantize(model, recipe)
    assert (file.types, out.stat().st_size) == planned(cria, model, recipe)
    label = gguf.LlamaFileType[f"MOSTLY_{recipe}"]
    assert file.keys == original.keys | {"general.file_type": label}
    for name, values in original.tensors.items():
        if "norm" in name or "gate_inp" in name:
            assert file.bytes[name] == original.bytes[name]
        else:
            assert relative_error(file.tensors[name], values) < 1.1 * PEER_ERROR[file.types[name]]


def test_the_mix_follows_the_layers_and_rows_fall_back(cria, tiny, tmp_path):
    path = write_model(tiny, tmp_path / "deep.gguf", layers=8, sparse=False, tied=True)
    types = planned(cria, path, "q4_k")[0]
    more = [0, 3, 6, 7]  # As llama-quantize has it.
    for layer in range(8):
        assert types[f"blk.{layer}.attn_q.weight"] == "q4_k"
        assert types[f"blk.{layer}.attn_v.weight"] == ("q6_k" if layer in more else "q4_k")
        assert types[f"blk.{layer}.ffn_down.weight"] == ("q8_0" if layer in more else "q5_0")
    assert types["token_embd.weight"] == "q6_k"
    assert planned(cria, path, "15")[0] == types
    assert planned(cria, path, "IQ2_XXS")[0]["blk.5.ffn_down.weight"] == "iq4_nl"
    odd = write_model(tiny, tmp_path / "odd.gguf", inner=40)
    assert planned(cria, odd, "Q4_0")[0][DOWN] == "f16"


def test_flags_override_the_recipe(cria, model):
    flags = ["--tensor-type", r"attn_[qk]\.=Q8_0", "--tensor-type", "attn|gate_inp=q5_1"]
    flags += ["--output-tensor-type", "bf16", "--token-embedding-type", "q2_k"]
    types = planned(cria, model, "MXFP4_MOE", *flags)[0]
    names = ["attn_q", "attn_k", "attn_v", "attn_norm", "ffn_gate_inp", "ffn_up_exps"]
    want = ["q8_0", "q8_0", "q5_1", "f32", "f32", "mxfp4"]
    assert [types[f"blk.0.{name}.weight"] for name in names] == want
    assert (types["output.weight"], types["token_embd.weight"]) == ("bf16", "q2_k")
    assert planned(cria, model, "Q4_0", "--pure")[0]["output.weight"] == "q4_0"
    assert planned(cria, model, "Q4_0", "--leave-output-tensor")[0]["output.weight"] == "f32"


def test_threads_change_no_byte_and_the_output_has_a_default_name(cria, tiny, tmp_path, out):
    # An expert of this model is more than one thread's slab, and its rows straddle the pieces.
    path = write_model(tiny, tmp_path / "wide.gguf", inner=1056)
    imatrix = write_importance(tmp_path / "imatrix.gguf", importance := make_importance(path))
    cria("quantize", "--imatrix", imatrix, path, out, "Q4_0", 1)
    cria("quantize", "--imatrix", imatrix, path, "Q4_0", 3)
    assert out.read_bytes() == (tmp_path / "ggml-model-Q4_0.gguf").read_bytes()
    file, want = File(out), File(path).tensors[DOWN]
    error = relative_error(file.tensors[DOWN], want, importance[DOWN])
    assert error < 0.7 * PEER_ERROR["q4_0"]
    assert file.keys["quantize.imatrix.file"] == "imatrix.gguf"
    assert file.keys["quantize.imatrix.dataset"] == "calibration.txt"


def test_an_expert_that_no_token_reached_is_weighed_evenly(quantize, model, importance, tmp_path):
    path = write_importance(tmp_path / "partial.gguf", importance, tokens=(900, 0, 900, 900))
    blind, guided = quantize(model, "Q4_K_S"), quantize(model, "Q4_K_S", "--imatrix", path)
    same = (blind.tensors[UP] == guided.tensors[UP]).all(axis=(1, 2))
    assert same.tolist() == [False, True, False, False]


def test_a_stack_may_have_one_long_row_of_importance(quantize, model, importance, tmp_path):
    """As llama-imatrix writes it for the heads of latent attention."""
    forms = importance[UP], importance[UP].reshape(1, -1)
    paths = [write_importance(tmp_path / f"{i}.gguf", {UP: form}) for i, form in enumerate(forms)]
    rows, long = (quantize(model, "Q4_0", "--imatrix", path).bytes[UP] for path in paths)
    assert rows == long != quantize(model, "Q4_0").bytes[UP]


@pytest.mark.parametrize(
    "name", ["llama", "gpt-oss", "deepseek4", "deepseek32", "gemma3n", "ling3", "qwen4exp"]
)
def test_a_folder_gives_what_its_conversion_gives(cria, tiny, quantize, out, name):
    flags = ("Q8_0", "--allow-requantize")
    converted, direct = quantize(tiny(name, "auto"), *flags), quantize(tiny.folder(name), *flags)
    assert (direct.keys, direct.bytes) == (converted.keys, converted.bytes)
    assert "q8_0" in direct.types.values()
    kept = [tensor for tensor, type in File(tiny(name, "q8_0")).types.items() if type == "f32"]
    assert {direct.types[tensor] for tensor in kept} == {"f32"}
    ids = range(3)
    assert relative_rms(tiny.logits(out, ids), tiny.logits(tiny(name), ids)) < 0.2


@pytest.mark.parametrize("recipe", ["Q3_K_S", "Q5_K_M"])
def test_a_target_size_is_met_with_no_more_weighted_error(quantize, model, original, out, recipe):
    # The manual's table, for one layer. It describes trained models, so logits of random weights
    # are no judge of it; bench/quantize_kld.py is.
    sensitivity = {"attn_q": 0.4, "attn_k": 0.4, "attn_output": 0.4, "attn_v": 2}
    sensitivity |= {"ffn_down_exps": 6, "output": 4}

    def loss(file):
        return sum(
            sensitivity.get(name.split(".")[-2], 1) * relative_error(file.tensors[name], values)
            for name, values in original.tensors.items()
        )

    fixed, size = quantize(model, recipe), out.stat().st_size
    chosen = quantize(model, "--target-size", f"{size / 1024}K")
    assert 0.98 * size < out.stat().st_size <= size
    assert loss(chosen) <= loss(fixed)
    assert chosen.types["blk.0.ffn_gate_inp.weight"] == "f32"


def test_the_ends_of_a_target_size(cria, model, original):
    assert planned(cria, model, "--target-size", "1G")[0] == original.types
    message = cria("quantize", "--dry-run", model, "--target-size", "9K", status=1).stderr
    least = message.split("at least ")[1].split()[0]
    assert planned(cria, model, "--target-size", f"{least}M")[0][UP] == "iq2_xxs"
    types = planned(cria, model, "--target-size", "400K", "--tensor-type", "attn_k=f16")[0]
    assert types["blk.0.attn_k.weight"] == "f16"


def test_quantizing_twice_needs_permission(cria, quantize, model, original, tmp_path, out):
    first = tmp_path / "first.gguf"
    cria("quantize", model, first, "Q8_0", 1)
    for how in (["Q4_0"], ["--target-size", "400K"]):
        assert "--allow-requantize" in cria("quantize", first, out, *how, status=1).stderr
        assert not out.exists()
    assert quantize(first, "Q8_0").bytes == File(first).bytes
    again = quantize(first, "Q4_0", "--allow-requantize")
    assert relative_error(again.tensors[UP], original.tensors[UP]) < PEER_ERROR["q4_0"]


@pytest.mark.parametrize(
    "args, status, words",
    [
        (["Q4_X"], 2, "Q4_K_M"),
        ([], 2, "recipe is missing"),
        (["Q4_0", "many"], 2, "THREADS"),
        (["Q4_0", "--target-size", "1G"], 2, "leave out"),
        (["--target-size", "60"], 2, "unit"),
        (["Q4_0", "--tensor-type", "attn_q"], 2, "PATTERN=TYPE"),
        (["Q4_0", "--output-tensor-type", "iq1_s"], 2, "iq2_xxs"),
        (["Q4_0", "--tensor-type", "attn_(=q8_0"], 1, "regular expression"),
        (["Q4_0", "--tensor-type", "atn_q=q8_0"], 1, "matches no tensor"),
        (["Q4_0", "--imatrix", __file__], 1, "not an importance matrix"),
    ],
)
def test_bad_arguments_are_explained(cria, model, out, args, status, words):
    assert words in cria("quantize", model, out, *args, status=status).stderr
    assert not out.exists()


def test_a_wrong_importance_matrix_is_refused(cria, model, imatrix, importance, tmp_path, out):
    wrong = {
        "another model": {UP: importance[DOWN]},
        "names none": {"blk.9.attn_q.weight": importance[UP]},
        "holds nan": {UP: importance[UP] * np.nan},
    }
    for words, entries in wrong.items():
        path = write_importance(tmp_path / "wrong.gguf", entries)
        assert words in cria("quantize", model, out, "Q4_0", "--imatrix", path, status=1).stderr
    swapped = cria("quantize", model, out, "Q4_0", "--imatrix", model, status=1)
    assert "no importance matrix" in swapped.stderr
    assert not out.exists()


@pytest.mark.parametrize("value, words", [(np.nan, "damaged"), (1e6, "=bf16")])
def test_a_weight_that_cannot_be_held_is_named(cria, model, tmp_path, out, value, words):
    file = File(model)
    file.tensors[UP][3, 50, 7] = value
    out.write_bytes(model.read_bytes())
    message = cria("quantize", file.write(tmp_path / "bad.gguf"), out, "Q4_0", status=1).stderr
    assert UP in message and words in message
    assert out.read_bytes() == model.read_bytes()


def test_no_input_is_overwritten(cria, tiny, model, imatrix, tmp_path):
    folder = shutil.copytree(tiny.folder("llama"), tmp_path / "folder")
    (link := tmp_path / "link.gguf").symlink_to(model)
    for source, target in [(model, link), (model, imatrix), (folder, folder / "config.json")]:
        before = target.read_bytes()
        done = cria("quantize", "--imatrix", imatrix, source, target, "Q4_0", status=1)
        assert "another name" in done.stderr
        assert target.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_alone(cria, model, out):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    out.write_bytes(model.read_bytes())
    done = cria("quantize", model, out, "Q8_0", status=1, preexec_fn=limit_files)
    assert "cannot write" in done.stderr
    assert os.listdir(out.parent) == [out.name] and out.read_bytes() == model.read_bytes()
    assert "disk is full" in cria("quantize", model, "/dev/full", "Q8_0", status=1).stderr


def test_ctrl_c_leaves_the_old_file_alone(cria, tiny, tmp_path, out):
    path = write_model(tiny, tmp_path / "slow.gguf", inner=4096)
    out.write_bytes(path.read_bytes())
    with cria.start(
        *("quantize", path, out, "IQ2_M", 1),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith(b"quantizing") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert b"nothing was written" in process.stderr.read()
    assert process.returncode == -signal.SIGINT
    assert sorted(os.listdir(tmp_path)) == [out.name, path.name]
    assert out.read_bytes() == path.read_bytes()
