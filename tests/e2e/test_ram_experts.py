"""Experts that live in RAM are computed by either side, and that changes no bit."""

import re
import subprocess
from collections import Counter

import numpy as np
import pytest
from gpus import PORTABLE, WithStandIn, read_trace
from triangle.tiny import Tiny

SHARED = "-dev", "CUDA0", "--cpu-moe", *PORTABLE
IDS = [i * 37 % 200 for i in range(40)]
REPLY = "-p", "hi", "-no-cnv", "-n", 12, "--temp", 0, "--spec-type", "none"


def drive(cria, *args, **controls):
    gpu = WithStandIn(cria, **controls)
    command = [cria.path.parent / "tests/unit/ram_experts", *args]
    done = subprocess.run(command, env=gpu.env, capture_output=True, text=True, timeout=300)
    gpu.check_log(done.stderr)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("device", "controls"),
    [
        ("CUDA0", {}),
        ("CUDA0", {"architecture": "sm_90", "order": 1, "pinnable": 0}),
        ("ROCm0", {"architecture": "gfx1100", "order": "eager"}),
    ],
)
def test_every_type_and_what_is_kept(cria, device, controls):
    drive(cria, device, **controls)


# Draft heads and a shared expert; biases; fused tensors and scales; a batch that can be cancelled.
@pytest.mark.parametrize(
    ("name", "type", "order", "says"),
    [
        ("step35", "q8_0", "late", "draft heads: 2, later ops ran meanwhile"),
        ("gpt-oss", "q8_0", 1, ""),
        ("gemma4-moe", "f32", 2, ""),
        ("qwen3moe", "q8_0", 3, "cancelled"),
    ],
)
def test_experts_moved_at_random_give_the_cpu_s_logits(cria, tiny, name, type, order, says):
    assert says in drive(cria, "CUDA0", tiny(name, type), order=order)


@pytest.mark.parametrize("mode", [(), ("tensor",)], ids=["layer", "tensor"])
def test_so_they_do_on_two_cards(cria, tiny, mode):
    drive(cria, "CUDA0,CUDA1", tiny("step35", "q8_0"), *mode, order=1)


def test_graphs_replay_between_the_host_s_turns(cria, tiny, tmp_path):
    run = "run", "-m", tiny("qwen3moe", "q8_0"), *REPLY
    assert WithStandIn(cria, trace=tmp_path / "trace")(*run, *SHARED).stdout == cria(*run).stdout
    events = read_trace(tmp_path / "trace")
    opened = max(i for i, event in enumerate(events) if event.kind == "register")
    few = Counter(event.kind for event in events[opened:] if event.name == "few")
    assert few["replay"] > 3 * few["launch"]


@pytest.mark.parametrize("kernel", ["convert", "stage", "collect"])
def test_a_wrong_kernel_leaves_the_experts_to_the_cpu(cria, tiny, tmp_path, kernel):
    model, logs = tiny("qwen3moe", "q8_0"), []
    gpu = WithStandIn(cria, spoil=f"experts_{kernel}")
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    logits = Tiny(lambda *args: logs.append(gpu(*args, env=env).stderr), tmp_path).logits
    assert np.array_equal(logits(model, IDS, *SHARED), tiny.logits(model, IDS))
    assert "so cria uses the CPU alone for the experts in RAM" in logs[0]


def test_the_selftest_finds_one(cria):
    gpu = WithStandIn(cria, spoil="experts_collect")
    assert "FAILED" in gpu("selftest", "-dev", "CUDA0", "ram-experts", status=1).stdout


@pytest.mark.parametrize("order", ["late", 1])
def test_a_lost_device_is_reported(cria, tiny, tmp_path, order):
    run = "run", "-m", tiny("qwen3moe", "q8_0"), *REPLY, *SHARED
    WithStandIn(cria)(*run)
    WithStandIn(cria, trace=tmp_path / "trace")(*run)
    kernels = sum(event.kind in ("launch", "replay") for event in read_trace(tmp_path / "trace"))
    for launch in range(3, kernels, kernels // 5):
        log = WithStandIn(cria, order=order, lose_at=launch)(*run, status=1).stderr
        assert "CUDA0 was lost" in log


def test_no_failed_allocation_gives_a_wrong_reply(cria, tiny, tmp_path):
    """Shelves can be done without."""
    run = "run", "-m", tiny("qwen3moe", "q8_0"), *REPLY, "-n", 2
    WithStandIn(cria)(*run, *SHARED)
    WithStandIn(cria, trace=tmp_path / "trace")(*run, *SHARED)
    count = sum(event.kind in ("allocate", "pin") for event in read_trace(tmp_path / "trace"))
    want, outcomes = cria(*run).stdout, set()
    for number in range(1, count + 1):
        done = WithStandIn(cria, fail_allocation=number)(*run, *SHARED, status=None)
        assert done.stdout == want if done.returncode == 0 else re.search("no memory", done.stderr)
        outcomes.add(done.returncode)
    assert outcomes == {0, 1}


def test_memory_that_cannot_be_pinned_is_reported(cria, tiny):
    run = "run", "-m", tiny("qwen3moe", "q8_0"), *REPLY, "-n", 2
    done = WithStandIn(cria, pinnable=0)(*run, *SHARED)
    assert "CUDA0 cannot pin" in done.stderr and done.stdout == cria(*run).stdout
