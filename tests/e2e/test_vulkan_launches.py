"""What the host asks of a Vulkan driver, read from the stand-in's trace."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from e2e.commands import HOST, SHADER, hazards, read_events, runs_of
from e2e.gpus import ON_GPU, WithShim
from triangle import CASES, checkpoint

ONCE = *ON_GPU, "-ngl", "all", "-r", 1


@pytest.fixture
def submissions(cria, tmp_path):
    """Those of a benchmark on a GPU that computes nothing, and is quick at it."""

    def run(model, prompt=0, reply=4, *flags):
        gpu = WithShim(
            cria, kind="discrete", idle=1, group_time=1, trace=tmp_path / "trace"
        ).running("unchecked")
        gpu("bench", "-m", model, "-p", prompt, "-n", reply, *ONCE, "--no-warmup", *flags)
        return [run for run in runs_of(read_events(tmp_path / "trace")) if only("dispatch", run)]

    return run


def only(kind, events):
    return [event for event in events if event.kind == kind]


def recording_of(submission):
    """The number of the one that has its dispatches."""
    first = submission.index(only("dispatch", submission)[0])
    assert len(only("recording", submission[first:])) <= 1
    return only("recording", submission[:first])[-1].numbers[0]


def count_layers(step):
    """Dispatches and barriers. Each layer has one attention or one delta net to mark it off."""
    marks = [i for i, event in enumerate(step) if re.match("attention(?!_fold)|delta", event.name)]
    layers = [step[start:end] for start, end in pairwise(marks)]
    return [(len(only("dispatch", layer)), len(only("barrier", layer))) for layer in layers]


@pytest.mark.parametrize("name", ["qwen3moe", "gpt-oss", "qwen35moe", "step35", "minimax-m2"])
def test_a_layer_of_experts_is_decoded_in_ten_dispatches(submissions, tiny, name):
    counts = count_layers(submissions(tiny(name, "q8_0"))[-1])
    assert counts and all(7 <= barriers <= dispatches <= 10 for dispatches, barriers in counts)


@pytest.mark.parametrize(
    ("head", "depth", "most"), [(64, 16000, 10), (64, 17000, 11), (256, 4000, 10), (256, 4200, 11)]
)
def test_only_a_long_fold_is_a_dispatch_of_its_own(cria, submissions, tmp_path, head, depth, most):
    """Eight heads share their keys, as in gpt-oss, whose heads are of 64, and Qwen3.6, of 256."""
    case, model = CASES["qwen3moe"], tmp_path / "model.gguf"
    tensors, config, _ = checkpoint.make(case)
    config |= {"num_attention_heads": 8, "num_key_value_heads": 1, "head_dim": head}
    config["max_position_embeddings"] = 2 * depth
    width = config["hidden_size"]
    shapes = dict.fromkeys(("q_norm", "k_norm"), (head,)) | {"q_proj": (8 * head, width)}
    shapes |= dict.fromkeys(("k_proj", "v_proj"), (head, width)) | {"o_proj": (width, 8 * head)}
    for name in tensors:
        if shape := shapes.get(name.split(".")[-2]):
            tensors[name] = checkpoint.make_tensor(case, name, shape)
    checkpoint.write_folder(tmp_path / "folder", tensors, config, case.dtype, case.shards)
    cria("convert", tmp_path / "folder", "-o", model, "--type", "q8_0")
    assert count_layers(submissions(model, 0, 2, "-d", depth)[-1]) == [(most, most)]


def test_matrices_of_several_types_share_a_dispatch(cria, submissions, tiny, tmp_path):
    mixed = tmp_path / "mixed.gguf"
    types = "--tensor-type", "attn_v=q5_0", "--tensor-type", "ffn_down=q8_0"
    cria("quantize", *types, tiny("qwen3moe"), mixed, "q4_0")
    assert count_layers(submissions(mixed)[-1]) == [(10, 10)]


def test_a_step_is_one_submission_that_is_seldom_recorded_again(submissions, tiny):
    """The reply crosses three pages."""
    steps = submissions(tiny("qwen35moe", "q8_0"), 0, 400)
    assert 400 <= len(steps) <= 404
    assert len({recording_of(step) for step in steps[-395:]}) <= 3
    assert len(only("copy", steps[-1])) == 1
    _, _, *between, last = (barrier.numbers for barrier in only("barrier", steps[-1]))
    assert {(numbers[0], numbers[2]) for numbers in between} == {(SHADER, SHADER)}
    assert last[2] == HOST


def test_a_prompt_is_not_kept(submissions, tiny):
    pieces = submissions(tiny("qwen3", "q8_0"), 200, 0, "-ub", 40)
    assert len(pieces) > 4 and {len(only("recording", piece)) for piece in pieces} == {1}


@pytest.mark.parametrize(("vendor", "pins"), [(0x10DE, 1), (0x1002, 0)])
def test_bytes_pass_through_every_queue_in_order(cria, tmp_path, vendor, pins):
    gpu = WithShim(cria, kind="discrete", vendor=vendor, trace=tmp_path / "trace")
    program = cria.path.parent / "tests" / "unit" / "vulkan_queues"
    done = subprocess.run([program], env=gpu.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "stand-in: " not in done.stderr, done.stderr
    assert f"pinned: {pins}" in done.stdout
    assert not list(hazards(read_events(tmp_path / "trace")))


def test_no_shader_knows_how_its_grid_was_cut():
    shaders = Path(__file__).parents[2] / "src" / "backend" / "vulkan" / "shaders"
    names = "gl_WorkGroupID|gl_GlobalInvocationID|gl_NumWorkGroups"
    users = [path.name for path in shaders.rglob("*.*") if re.search(names, path.read_text())]
    assert users == ["common.glsl"]


def test_the_profile_has_the_device_s_times_and_the_real_counts(cria, tiny):
    """A group takes this GPU a millisecond, though the host runs none."""
    gpu = WithShim(cria, kind="discrete", idle=1, group_time=10**6).running("unchecked")
    flags = "-p", 0, "-n", 1, *ONCE, "--profile"
    log = gpu("bench", "-m", tiny("qwen3moe", "q8_0"), *flags).stderr
    assert re.search(r"^route +2 .*% +2\.00 ", log, re.MULTILINE), log
    assert re.search(r"^experts q8_0 .*% of (bandwidth|arithmetic)$", log, re.MULTILINE), log
    assert "10.5 dispatches and 10.5 barriers per layer" in log
