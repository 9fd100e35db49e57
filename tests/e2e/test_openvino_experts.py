"""Mixtures on OpenVINO, whose graphs leave the experts to the CPU."""

import json
import subprocess
import sys

import pytest
from conftest import REPOSITORY
from e2e.openvino_checks import CLOSE, check_close
from e2e.openvino_runtime import CPU, NPU
from triangle.gguf_file import File
from triangle.tiny import relative_rms

IDS = [i * 37 % 250 for i in range(70)]


def make_model(path, *flags):
    script = REPOSITORY / "bench" / "make_model.py"
    subprocess.run([sys.executable, script, "gpt-oss-20b-mxfp4", path, *flags], check=True)
    return path


def placement(openvino, model, *flags):
    done = openvino("inspect", "--plan", "--json", "-m", model, "-dev", CPU, *flags)
    return json.loads(done.stdout)["placement"]


@pytest.mark.parametrize("name", ["mixtral", "ling2"])
def test_any_router_will_do(openvino, tiny, name):
    """Ling's has a bias and groups."""
    check_close(openvino, tiny, name, (512,))


@pytest.mark.parametrize("name", ["gemma4-moe", "qwen35moe"])
def test_a_layer_is_one_graph(intel, tiny, name):
    """Gemma's router has an input of its own, and Qwen has a shared expert. The last layer is cut
    where a prompt needs no more of it, and is followed by the last norm and by the head."""
    model = tiny(name)
    program = intel(rewrite=None).checked("-m", model)
    program("run", "-no-cnv", "-p", "a", "-n", 1, "-dev", NPU, "-m", model)
    layers = File(model).keys["block_count"] - File(model).keys.get("nextn_predict_layers", 0)
    assert len(program.graphs()) == layers + 3


@pytest.mark.parametrize("pattern", ["ffn_gate_inp", "shexp", "ffn_gate_inp_shexp"])
def test_what_is_beside_the_experts_may_go_with_them(openvino, tiny, pattern):
    """A graph then runs ahead of ops that the CPU has yet to do."""
    model = tiny("qwen35moe")
    got = openvino.logits(tiny, model, IDS, "-ot", f"{pattern}=CPU")
    assert 0 < relative_rms(got, tiny.logits(model, IDS)) < CLOSE


def test_experts_give_the_same_bits_wherever_they_are_kept(openvino, tiny, tmp_path):
    model, usual = make_model(tmp_path / "model.gguf", "--tiny"), ("-c", 256, "-ub", 64)
    want = openvino.logits(tiny, model, IDS, *usual).tobytes()
    for flags in ["-cmoe"], ["-ncmoe", 1], ["-ot", "exps=CPU"]:
        assert openvino.logits(tiny, model, IDS, *usual, *flags).tobytes() == want

    whole = placement(openvino, model, *usual)
    assert whole["devices"][-1]["holds"] == "the experts of layers 0 to 3"
    needed = sum(device["weights"] + device["scratch"] for device in whole["devices"])
    short = "--memory", f"{needed >> 20}M"  # Weights may not take all of it.
    assert placement(openvino, model, *usual, *short)["streamed"]
    assert openvino.logits(tiny, model, IDS, *usual, *short).tobytes() == want


def test_a_graph_for_each_layer_does_not_multiply_the_scores(openvino, tmp_path):
    """A tile's scores in each would alone be 12 times the state."""
    model = make_model(tmp_path / "model.gguf", "--holes")
    devices = placement(openvino, model, "-c", 131072, "--memory", "64G")["devices"]
    assert sum(d["scratch"] for d in devices) < 6 * sum(d["state"] for d in devices)
