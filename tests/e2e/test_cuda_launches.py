"""What the host asks of a CUDA or HIP driver, read from the stand-in's trace."""

import json
import re
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from gpus import WithStandIn, read_trace
from triangle import CASES, checkpoint

REPLY = "-no-cnv", "-p", "Hi", "--temp", 0, "--ignore-eos"
NO_DRAFTS = "--spec-type", "none"


@pytest.fixture
def traced(cria, tmp_path):
    """Runs the program on the first device, and returns the events of the model's back end.

    Those that check the kernels come before it, and each starts by pinning memory."""

    def run(*args, architecture="sm_80", whole=False):
        gpu = WithStandIn(cria, architecture, trace=tmp_path / "trace")
        assert "failed their check" not in gpu(*args, "-dev", gpu.first).stderr
        events = read_trace(tmp_path / "trace")
        start = max(i for i, event in enumerate(events) if event.kind == "pin")
        return events if whole else events[start:]

    return run


def steps(events):
    """The events up to each wait."""
    ends = [i + 1 for i, event in enumerate(events) if event.kind == "wait"]
    return [events[start:end] for start, end in pairwise([0, *ends])]


def kinds(events):
    """The mark that ends a batch is what its wait is for."""
    return [event.kind for event in events if event.kind not in ("replay", "mark")]


def replayed_steps(events):
    return [step for step in steps(events) if "graph" in kinds(step)]


@pytest.mark.parametrize("name", ["qwen3moe", "gpt-oss", "qwen35moe", "step35", "minimax-m2"])
def test_a_layer_of_experts_is_decoded_in_ten_launches(traced, tiny, name):
    """Each layer has one attention or one delta net, so those mark it off."""
    events = traced("run", "-m", tiny(name, "q8_0"), *REPLY, *NO_DRAFTS, "-n", 4)
    kernels = [event.name for event in replayed_steps(events)[-1] if event.kind == "replay"]
    marks = [i for i, kernel in enumerate(kernels) if kernel.startswith(("attention", "delta"))]
    layers = [end - start for start, end in pairwise(marks)]
    assert layers and min(layers) >= 7 and max(layers) <= 10, kernels


@pytest.mark.parametrize("architecture", ["sm_90", "gfx1100"])
def test_a_step_is_one_copy_one_graph_and_one_wait(traced, tiny, architecture):
    flags = "-m", tiny("qwen35moe", "q8_0"), *REPLY, *NO_DRAFTS, "-n", 8
    last = replayed_steps(traced("run", *flags, architecture=architecture))[-5:]
    assert [kinds(step) for step in last] == [["copy", "graph", "wait"]] * 5


def test_a_deep_model_s_first_layers_start_ahead(cria, traced, tmp_path):
    case = CASES["qwen3"]
    shapes = json.loads(case.data(".json").read_text())
    tensors = {
        name.replace("layers.0.", f"layers.{layer}."): checkpoint.make_tensor(case, name, shape)
        for name, shape in shapes.items()
        for layer in range(24)
        if "layers.0." in name or "layers." not in name
    }
    config = case.config | {"num_hidden_layers": 24, "layer_types": ["full_attention"] * 24}
    checkpoint.write_folder(tmp_path / "deep", tensors, config)
    cria("convert", tmp_path / "deep", "-o", tmp_path / "deep.gguf", "--type", "q8_0")
    events = traced("run", "-m", tmp_path / "deep.gguf", *REPLY, *NO_DRAFTS, "-n", 4)
    step = replayed_steps(events)[-1]
    assert kinds(step) == ["copy", "graph", "graph", "wait"]
    cut = max(i for i, event in enumerate(step) if event.kind == "graph")
    kernels = [event.name for event in step if event.kind == "replay"]
    marks = [i for i, kernel in enumerate(kernels) if kernel.startswith("attention")]
    assert {end - start for start, end in pairwise(marks)} == {8}
    assert sum(event.name.startswith("attention") for event in step[:cut]) == 3


def test_a_long_reply_is_seldom_captured_again(traced, tiny):
    """It crosses three pages."""
    events = traced("run", "-m", tiny("qwen3", "q8_0"), *REPLY, *NO_DRAFTS, "-n", 400)
    assert 1 <= kinds(events).count("capture") <= 3
    assert len(replayed_steps(events)) >= 395


def test_drafting_and_verifying_are_replayed_too(traced, tiny):
    flags = "--spec-type", "draft-mtp", "--spec-draft-n-min", 2, "--spec-draft-n-max", 2
    events = traced("run", "-m", tiny("qwen35moe", "q8_0"), *REPLY, *flags, "-n", 20)
    late = steps(events)[-20:-8]  # The last drafts are cut short, and so are new.
    assert len(late) == 12
    assert all(set(kinds(step)) == {"copy", "graph", "wait"} for step in late)


def test_a_prompt_is_not_captured(traced, tiny):
    flags = "-no-cnv", "-p", "one two " * 60, "-ub", 40, "-n", 1
    events = traced("run", "-m", tiny("qwen3", "q8_0"), *flags)
    assert sum("launch" in kinds(step) for step in steps(events)) > 4
    assert "capture" not in kinds(events)


def test_one_context_is_made_once_and_only_on_the_card_in_use(traced, tiny):
    events = traced("run", "-m", tiny("qwen3", "q8_0"), *REPLY, "-n", 1, whole=True)
    changes = [{"retain": 1, "release": -1}.get(event.kind) for event in events]
    *during, after = accumulate(filter(None, changes))
    assert {event.device for event in events} == {0}
    assert min(during) > 0 and after == 0


def test_a_driver_that_is_too_old_is_named_with_the_remedy(cria, tiny):
    gpu = WithStandIn(cria, version=11040)
    assert "update NVIDIA's driver" in gpu("--list-devices").stdout
    flags = "run", "-m", tiny("qwen3"), *REPLY, "-n", 2
    assert gpu(*flags).stdout == cria(*flags).stdout
    assert "update NVIDIA's driver" in gpu(*flags, "-dev", "CUDA0", status=1).stderr


def test_absent_vendors_are_not_mentioned_unless_named(cria, tiny):
    if Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists():
        pytest.skip("this machine has a GPU's driver")
    assert not re.search("libcuda|libamdhip", cria("--list-devices").stderr)
    refusal = cria("run", "-m", tiny("qwen3"), *REPLY, "-dev", "CUDA0", status=1).stderr
    assert re.search('install NVIDIA|no device "CUDA0"', refusal)
