"""The first-start check, the self-test and placement, on stand-in devices with planted faults."""

import re
import subprocess
from urllib.error import HTTPError

import numpy as np
import pytest
from e2e.gpus import WithDrivers, WithStandIn, manifest, read_trace
from e2e.serving import Server

REPLY = "-no-cnv", "-p", "abcabc", "-n", 6, "-t", 1, "--temp", 0
PORTABLE = "--arithmetic", "portable"
FIRST = "-dev", "CUDA0"
IDS = range(3, 143)


class Machine:
    """A stand-in with a kernel folder of its own, in which each run leaves its trace."""

    def __init__(self, cria, folder):
        self.cria, self.folder = cria, folder
        self.env = {"XDG_CACHE_HOME": str(folder)}

    def __call__(self, *args, status=0, family="sm_80", **controls):
        trace = self.folder / "trace"
        gpu = WithStandIn(self.cria, family, trace=trace, **controls)
        trace.write_text("")
        done = gpu(*args, env=self.env, status=status)
        self.events = read_trace(trace)
        self.openings = [i for i, event in enumerate(self.events) if event.kind == "pin"]
        return done

    def logits(self, model, *flags, **controls):
        """Returns them, and the log."""
        tokens, out = self.folder / "ids", self.folder / "logits.npy"
        tokens.write_text(" ".join(map(str, IDS)))
        done = self("logits", "-m", model, "--tokens", tokens, "-o", out, *flags, **controls)
        return np.load(out), done.stderr


@pytest.fixture
def machine(cria, tmp_path):
    return Machine(cria, tmp_path)


@pytest.fixture(scope="module")
def run(tiny):
    return "run", "-m", tiny("qwen3moe", "q8_0"), *REPLY


def kernels(events, *kinds):
    """But for the one that belongs to no op, which each opening tries by itself."""
    return {event.name for event in events if event.kind in kinds} - {"shortlist"}


@pytest.mark.parametrize(
    ("name", "type", "flags"),
    [
        ("qwen3", "q8_0", ()),
        ("qwen35moe", "q8_0", ()),
        ("deepseek32", "f16", ()),
        ("qwen4exp", "q8_0", PORTABLE),
    ],
)
def test_a_model_runs_no_kernel_that_was_not_checked(machine, tiny, name, type, flags):
    flags = "-m", tiny(name, type), *FIRST, *flags
    assert "warning" not in machine("run", *flags, *REPLY).stderr
    check, used = machine.events[: machine.openings[-1]], machine.events[machine.openings[-1] :]
    assert kernels(used, "replay") and kernels(check, "replay") >= kernels(used, "replay")
    machine.logits(*flags[1:])
    assert len(machine.openings) == 1, "the second start checked again"
    assert kernels(check, "launch", "replay") >= kernels(used + machine.events, "launch")


@pytest.mark.parametrize(
    ("spoil", "flags", "outcome"),
    [
        ("tiles_q8_0_wide", PORTABLE, "another tile shape for q8_0 products"),
        ("tiles*", PORTABLE, "a slower kernel for q8_0 products"),
        ("few*", PORTABLE, "the CPU for q8_0 products"),
        ("attention_fast*", (), "a slower kernel for attention"),
        ("attention*", (), "the CPU for attention"),
    ],
)
def test_a_wrong_kernel_is_replaced_and_every_start_says_so(machine, tiny, spoil, flags, outcome):
    model = tiny("qwen3", "q8_0")
    for start in range(2):
        got, log = machine.logits(model, *FIRST, *flags, spoil=spoil)
        assert outcome in log and str(machine.folder) in log
        assert (len(machine.openings) == 1) == (start == 1)
        assert np.array_equal(got, tiny.logits(model, IDS))


def test_verdicts_are_for_one_device_and_one_driver(machine, run):
    assert "failed" in machine(*run, *FIRST, spoil="attention*").stderr
    assert "failed" not in machine(*run, "-dev", "CUDA1").stderr
    assert "failed" not in machine(*run, *FIRST, version=13020).stderr
    assert "failed" in machine(*run, *FIRST, spoil="nothing").stderr


@pytest.mark.parametrize("fault", [{"lose_at": 9}, {"fail_allocation": 9}])
def test_a_passing_failure_gives_way_and_is_forgotten(cria, machine, run, fault):
    done = machine(*run, "-sm", "none", **fault)
    assert "running on the CPU alone" in done.stderr and done.stdout == cria(*run).stdout
    assert "warning" not in machine(*run, *FIRST).stderr


def test_a_gpu_that_the_check_brings_down_is_left_out_unless_it_was_named(machine, run):
    log = machine(*run, lose_at=9).stderr
    assert "running on CUDA1" in log and "running without CUDA0" in log
    assert "CUDA0 was lost" in machine(*run, *FIRST, lose_at=1, status=1).stderr


def test_of_two_processes_only_one_checks(cria, machine, run):
    traces = [machine.folder / f"{i}.trace" for i in range(2)]
    gpus = [WithStandIn(cria, trace=trace) for trace in traces]
    started = [g.start(*run, *FIRST, env=machine.env, stderr=subprocess.PIPE) for g in gpus]
    assert [b"warning" in process.communicate()[1] for process in started] == [False, False]
    assert [process.returncode for process in started] == [0, 0]
    assert min(trace.read_text().count(" pin ") for trace in traces) == 1


def test_the_selftest_says_which_kernels_are_wrong(machine):
    log = machine("selftest", *FIRST, "cache-f16", "rope", spoil="attention_fast*", status=1).stdout
    assert re.search(r"rope +ok +portable: the CPU's bits\n", log)
    assert re.search(r"cache-f16 +FAILED +portable: the CPU's bits; device arithmetic: error", log)
    log = machine("selftest", *FIRST, "weights-q4_k", spoil="tiles*", status=1).stdout
    assert re.search(r"portable: not the CPU's bits.*; plain kernels: the CPU's bits", log)
    log = machine("selftest", "rope", family="gfx1100").stdout
    assert "ROCm0: 1 of 1 passed" in log and "ROCm1: 1 of 1 passed" in log


@pytest.mark.parametrize(
    ("family", "flags", "devices"),
    [
        ("sm_80", (), "CUDA0"),
        ("sm_80", ("-ts", "1,1"), "CUDA0 CUDA1"),
        ("sm_80", ("-sm", "row"), "CUDA0 CUDA1"),
        ("sm_80", ("-sm", "none", "-mg", 1), "CUDA1"),
        ("sm_80", ("-ts", "1,0", "--cpu-moe"), "CUDA0"),
        ("sm_80", ("--device", "cuda1", "--n-gpu-layers", 1), "CUDA1 CPU"),
        ("sm_80", ("-ts", "1,0", "-ot", "attn_q=CUDA1,exps=CUDA_Host"), "CUDA0 CUDA1"),
        ("gfx1100", ("-dev", "ROCm1,ROCm0", "-ngl", "all"), "ROCm1 ROCm0"),
    ],
)
def test_placement_flags(cria, run, family, flags, devices):
    done = WithStandIn(cria, family)(*run, *PORTABLE, *flags, "-v")
    used = re.search(r"cria: running on (.*)", done.stderr)[1]
    assert [part.split()[0] for part in used.split(" + ")] == devices.split()
    assert done.stdout == cria(*run).stdout


def test_a_gpu_without_a_share_is_not_checked(machine, run):
    machine(*run, "-ts", "0,1")
    assert {event.device for event in machine.events if event.kind == "allocate"} == {1}


def test_an_override_to_a_gpu_is_obeyed_or_reported(cria, run):
    flags = "-ngl", 0, "-ot", "exps=CUDA1", "-v"
    assert "running on CUDA1" in WithStandIn(cria)(*run, *flags).stderr
    assert "-ot is ignored, since there is no GPU" in cria(*run, *flags).stderr


def test_a_full_gpu_is_reported_at_every_start(machine, run):
    assert "memory ran out in checking CUDA0" in machine(*run, "-sm", "none", memory=99999).stderr
    machine(*run, *FIRST)
    assert "the CPU runs every layer, since CUDA0" in machine(*run, *FIRST, memory=99999).stderr


def test_a_driver_that_does_not_start_is_reported(cria, run):
    done = cria(*run, env=WithStandIn(cria).env | {"CRIA_STAND_IN": "sm_0"})
    assert "no GPU is used, since libcuda.so.1 does not start" in done.stderr
    assert done.stdout == cria(*run).stdout


def test_a_draft_model_keeps_to_the_main_gpu_and_reports_its_faults(machine, tiny, run):
    flags = "-md", tiny("qwen3moe", "q8_0"), "-sm", "none", "-mg", 1
    log = machine(*run, *flags, spoil="attention_fast*").stderr
    assert re.search("the draft model: .*a slower kernel for attention", log)
    assert {event.device for event in machine.events} == {1}


def test_a_base_model_reports_its_faults(machine, tiny, tmp_path):
    model, text = tiny("qwen3", "q8_0"), tmp_path / "text"
    text.write_text("abcdefgh" * 10)
    flags = "-m", model, "--vs", model, "-f", text, "-c", 32, "--chunks", 1, *FIRST
    log = machine("perplexity", *flags, spoil="attention_fast*").stderr
    assert re.search("the base model: .*a slower kernel for attention", log)


def test_vulkan_is_loaded_only_if_it_may_be_needed(cria, run):
    def loads_vulkan(*flags, **controls):
        gpu = WithStandIn(WithDrivers(cria, manifest("lvp")), **controls)
        done = gpu(*run, "-ngl", 1, *flags, env={"LD_DEBUG": "files"}, status=None)
        return "libvulkan.so" in done.stderr

    assert not loads_vulkan()
    assert loads_vulkan("-ot", "exps=Vulkan0")


def test_state_of_one_arithmetic_is_not_used_under_the_other(cria, run, tmp_path):
    def computes_again(*flags):
        saved = "--prompt-cache", tmp_path / "saved"
        return "tokens again" in WithStandIn(cria)(*run, *FIRST, *saved, *flags).stderr

    assert [computes_again(*flags) for flags in [(), (), PORTABLE, PORTABLE, ()]] == [0, 0, 1, 0, 1]


def test_health_fails_when_only_the_draft_model_s_device_is_lost(cria, tiny):
    model = tiny("qwen3", "q8_0")
    flags = "-m", model, "-md", model, "--spec-type", "draft-simple", "--draft-min", 3
    flags += *FIRST, "-ngl", 0
    WithStandIn(cria)("run", *flags, *REPLY)  # Only the first start checks the kernels.
    with Server(WithStandIn(cria, lose_at=5), *flags) as server:
        server.call("/completion", {"prompt": "abcabc", "n_predict": 8, "ignore_eos": True})
        with pytest.raises(HTTPError, match="50"):
            server.call("/health")
