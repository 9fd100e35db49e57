"""OpenVINO among cria's devices: finding it, choosing it, its memory, and the checks on it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from e2e.library import load
from e2e.openvino_runtime import CPU, GPU, NPU, wheel
from e2e.test_ranks import launch  # noqa: F401
from triangle.tiny import Tiny, relative_rms

IDS = list(range(1, 41))
INSTALL = "run `pip install -U --no-deps --target DIR openvino`, and give --openvino-dir DIR"
REPLY = "run", "-no-cnv", "-p", "one two three four five six", "-n", 1, "-t", 1
BROKEN_SWISH = "sed s/Swish/Tanh/g"  # For the stand-in: a device whose SiLU is wrong.


@pytest.fixture
def bare(cria):
    """The program, with no OpenVINO in reach."""
    if "OpenVINO" in cria("--list-devices").stdout:
        pytest.skip("OpenVINO is installed for the whole system")
    return cria


def plan(program, model, *flags):
    return json.loads(program("inspect", "-m", model, "--plan", "--json", *flags).stdout)[
        "placement"
    ]


def test_without_the_runtime_only_asking_for_it_says_so(bare, tiny):
    assert "OpenVINO" not in bare("--list-devices").stderr
    refusal = bare(*REPLY, "-m", tiny("llama"), "-dev", NPU, status=1).stderr
    assert f"OpenVINO is not installed; {INSTALL}" in refusal


def test_a_folder_may_be_the_libraries_the_wheel_or_an_archive(bare, tmp_path):
    (tmp_path / "runtime" / "lib").mkdir(parents=True)
    (tmp_path / "runtime" / "lib" / "intel64").symlink_to(wheel() / "libs")
    assert CPU in bare("--list-devices", "--openvino-dir", wheel() / "libs").stdout
    assert CPU in bare("--openvino-dir", wheel(), "--list-devices").stdout
    assert CPU in bare("bench", "--list-devices", "--openvino-dir", tmp_path).stdout
    assert CPU in bare("--list-devices", "--openvino-dir", wheel().parent).stdout


def test_what_is_no_folder_is_called_that(bare, tmp_path):
    for path in "", tmp_path / "absent", next((wheel() / "libs").glob("libopenvino_c.*")):
        assert f'"{path}" is not a folder' in bare("--list-devices", "--openvino-dir", path).stderr


@pytest.mark.parametrize(
    ("name", "like", "cause"),
    [
        ("readme", None, "there is no libopenvino_c in"),
        ("libopenvino_c.so.2700", None, "cannot load OpenVINO: "),
        ("libopenvino_c.so.2700", "libtbb.so.*", "libopenvino_c.so.2700 has no ov_"),
        ("libopenvino_c.so.2700", "libopenvino_c.so.*", "libopenvino.so."),  # It is not there.
        ("libopenvino_c.so.2500", "libtbb.so.*", "OpenVINO 2025.0.0 is too old"),
    ],
)
def test_a_bad_runtime_is_named_with_the_remedy(bare, tiny, tmp_path, name, like, cause):
    (tmp_path / name).write_bytes(next((wheel() / "libs").glob(like)).read_bytes() if like else b"")
    folder = "--openvino-dir", tmp_path
    refusal = bare(*REPLY, "-m", tiny("llama"), "-dev", CPU, *folder, status=1).stderr
    assert cause in refusal and "pip install" in refusal
    assert cause in bare("--list-devices", *folder).stderr


LIBRARY_USER = """
import os, sys
from pathlib import Path
from types import SimpleNamespace
from e2e.library import Engine, Failure, load

def attempt(**options):
    try:
        with Engine(lib, Path(sys.argv[2]), device="OpenVINO.CPU", threads=1, **options) as engine:
            print(engine.properties["device"], flush=True)
    except Failure as failure:
        print(failure, flush=True)

lib = load(SimpleNamespace(path=Path(sys.argv[1])))
attempt(openvino_dir="/")
attempt(openvino_dir=sys.argv[3])
attempt(openvino_dir="/")
if os.fork() == 0:
    os._exit(attempt() or 0)
os.wait()
"""


def test_a_process_has_one_runtime(cria, tiny):
    load(cria)
    command = sys.executable, "-c", LIBRARY_USER, cria.path, tiny("llama"), wheel()
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True
    )
    absent, opened, elsewhere, forked = done.stdout.splitlines()
    assert "there is no libopenvino_c" in absent
    assert opened.startswith(f"{CPU} (")
    assert "already loaded OpenVINO from elsewhere" in elsewhere
    assert "do not survive a fork" in forked


def test_devices_are_listed_as_they_describe_themselves(intel, tiny):
    program = intel(
        devices="CPU,GPU.0,GPU.1,NPU,AUTO",
        gpu_device_type="discrete",
        gpu_gpu_device_total_mem_size=1 << 40,
        npu_npu_device_total_mem_size=1 << 28,
    )
    tail = "MiB free), used only if -dev names it"
    *others, cpu = program("--list-devices").stdout.splitlines()[1:]
    assert others == [
        f"  {GPU}.0: Stand-in Graphics (iGPU) (1048576 MiB, 1048576 {tail}",
        f"  {GPU}.1: Stand-in Graphics (iGPU) (1048576 MiB, 1048576 {tail}",
        f"  {NPU}: Stand-in Boost (256 MiB, 256 {tail}",
    ]
    assert cpu.startswith(f"  {CPU}: ") and cpu.endswith(tail)
    devices = plan(program, tiny("qwen3"), "-dev", "openvino.gpu,OPENVINO.NPU", "-ts", "1,2")
    assert [device["name"] for device in devices["devices"]] == [f"{GPU}.0", NPU, "CPU"]


@pytest.mark.parametrize("flags", [(), ("-ngl", 99), ("-ts", "1,1"), ("-sm", "none")])
def test_unasked_it_is_not_even_loaded(intel, tiny, flags):
    program, loader = intel(gpu_device_type="discrete"), {"LD_DEBUG": "files"}
    assert "libopenvino" not in program(*REPLY, "-m", tiny("llama"), *flags, env=loader).stderr
    if not flags:
        assert "libopenvino" not in program("selftest", env=loader, status=1).stderr
        assert "libopenvino" in program("--list-devices", env=loader).stderr


def test_a_draft_model_stays_on_the_cpu(intel, tiny):
    flags = "-m", tiny("qwen3"), "-md", tiny("qwen3", "q8_0"), "--openvino-weights", "4bit"
    report = json.loads(intel()("inspect", "--json", "-dev", NPU, *flags).stdout)
    assert [device["name"] for device in report["placement"]["devices"]] == [NPU, "CPU"]
    assert [device["name"] for device in report["draft_placement"]["devices"]] == ["CPU"]
    assert f"since {NPU} takes no draft model" in report["draft_placement"]["notice"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--openvino-dir", "/"), "--openvino-dir has no effect without -dev"),
        (("-dev", CPU, "--isa", "scalar"), "--isa has no effect"),
        (("-dev", CPU, "--no-repack"), "--no-repack has no effect"),
        (("-dev", CPU, "--memory", "20M"), "lower -c or -ub, or raise --memory"),
        (("-dev", CPU, "-c", 1 << 20, "--memory", "1500M"), "only part of the model; lower -c"),
    ],
)
def test_what_is_not_heeded_is_noted(openvino, tiny, flags, words):
    log = openvino(*REPLY, "-m", tiny("llama"), *flags).stderr
    assert re.search(f"warning: .*{words}", log)


def test_ops_are_given_no_invented_times(openvino, tiny):
    flags = "-m", tiny("qwen3moe"), "-dev", CPU, "-p", 4, "-n", 0, "-r", 1, "--profile"
    log = openvino("bench", *flags).stderr
    assert "--profile and --trace leave out OpenVINO's ops" in log
    assert re.search("^experts ", log, re.M) and not re.search("^attention ", log, re.M)


def test_imatrix_is_refused_before_anything_is_compiled(intel, tiny, tmp_path):
    program, text = intel(), tmp_path / "text"
    text.write_text("one two three four " * 100)
    flags = "-m", tiny("llama"), "-f", text, "-c", 32, "-o", tmp_path / "out", "-dev", NPU
    assert "only the CPU can measure" in program("imatrix", *flags, status=1).stderr
    assert not program.calls()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("-dev", NPU), "intel_vpu.*/dev/accel"),
        (("-dev", GPU), "OpenCL.*/dev/dri"),
        (("-dev", GPU, "--openvino-dir", "libs"), "`cria --list-devices --openvino-dir DIR`"),
        (("-dev", "OpenVINO0"), f"are {CPU}, {GPU} and {NPU}"),
        (("-dev", CPU, "-sm", "tensor"), "use -sm layer"),
        (("-dev", CPU, "--arithmetic", "portable"), "cannot give the CPU's bits"),
        (("-ot", f"ffn={CPU}"), "only if -dev names it too"),
        (("--openvino-weights", "4bit"), "name one with -dev"),
    ],
)
def test_what_cannot_be_done_is_refused(intel, tiny, flags, words):
    program = intel(devices="CPU")
    flags = [program.folder if flag == "libs" else flag for flag in flags]
    done = program(*REPLY, "-m", tiny("llama"), *flags, status=1)
    assert re.search(words, done.stderr) and not done.stdout


def test_a_failed_compile_is_an_error_at_every_start(intel, tiny):
    """OpenVINO's own complaint, without its trail of source files."""
    program = intel(rewrite="sed s/Swish/Swash/g")
    for flags in (), ("-ngl", 0, "-ot", f"ffn={NPU}"):
        log = program(*REPLY, "-m", tiny("llama"), "-dev", NPU, *flags, status=1).stderr
        assert re.search(f"{NPU} cannot compile .*Swash.*-dev none$", log.splitlines()[-1])
        assert ".cpp" not in log


def test_the_first_line_says_what_runs_where_and_why(openvino, tiny):
    model, flags = tiny("qwen3moe"), ("-dev", CPU, "-ctk", "q8_0", "-ngl", 2)
    ops = json.loads(openvino("inspect", "-m", model, "--plan", "--json", *flags).stdout)["plan"]
    there = sum(op["device"] == CPU for op in ops)
    log = openvino(*REPLY, "-m", model, *flags).stderr
    assert 0 < there < len(ops) and f"{CPU} runs {there} of the {len(ops)} ops, with " in log
    assert "close to the CPU's, but not the same bits" in log
    assert "as the flags ask, the CPU has embeddings, layer" in log
    assert "neither f16 nor f32" in log and "for experts" in log


@pytest.fixture(scope="module")
def long_model(tiny, tmp_path_factory):
    """Trained, by its own account, on a million tokens."""
    data = bytearray(tiny("qwen3", "q8_0").read_bytes())
    at = data.index(b"qwen3.context_length") + len(b"qwen3.context_length") + 4
    data[at : at + 4] = (1 << 20).to_bytes(4, "little")
    path = tmp_path_factory.mktemp("long") / "long.gguf"
    path.write_bytes(data)
    return path


def test_one_shape_has_a_modest_context_unless_told(intel, long_model):
    program = intel()
    contexts = [
        plan(program, long_model, *flags)["most_context"]
        for flags in (
            ("-dev", NPU),
            ("-dev", GPU, "-c", 20000),
            ("-dev", CPU),
            ("-dev", NPU, "-ngl", 0),
        )
    ]
    assert contexts == [8192, 20000, 1 << 20, 1 << 20]
    log = program(*REPLY, "-m", long_model, "-dev", NPU).stderr
    assert "warning" not in log
    assert "computes 32 tokens; every token pays for the whole context of 8192, which -c" in log


def test_memory_has_room_for_state_and_its_copy(intel, long_model):
    program, memory = intel(gpu_device_type="discrete"), 400 << 20
    alone = plan(program, long_model, "-dev", "none", "--memory", "400M")
    beside = plan(program, long_model, "-dev", CPU, "--memory", "400M")
    device, host = beside["devices"]
    taken = sum(part[kind] for part in (device, host) for kind in ("weights", "scratch", "state"))
    assert 0.95 * memory < taken <= memory
    assert device["scratch"] + host["scratch"] > device["state"] > 0
    assert 8192 < beside["context"] < alone["context"] / 2 < 1 << 19

    # A card holds only the copy, so the budget for blocks is the machine's.
    card = plan(program, long_model, "-dev", GPU, "--memory", "400M")
    assert card["devices"][0]["scratch"] > card["devices"][0]["state"]
    assert memory / 2 < card["state_budget"] < memory


def test_state_is_restored_only_where_it_would_have_the_same_bits(intel, tiny, tmp_path):
    def restores(program, *flags):
        flags = "-m", tiny("llama", "q8_0"), "-dev", program.device, "-c", 64, *flags
        flags += "--prompt-cache", tmp_path / program.device
        if not flags[-1].exists():
            program(*REPLY, *flags)
        done = program(*REPLY, *flags, "--prompt-cache-ro", status=None)
        return done.returncode == 0 and "another" not in done.stderr

    assert restores(intel(rewrite=None))
    assert not restores(intel(rewrite=None), "-c", 128)
    assert not restores(intel(rewrite=None), "--openvino-weights", "4bit")
    assert not restores(intel(rewrite=None, npu_npu_driver_version=2))
    assert restores(intel(CPU))
    assert not restores(intel(CPU), "-t", 2)


def test_the_selftest_passes_and_can_fail(openvino, intel):
    cases = "functions", "streams", "attention", "weights-q4_k", "extreme-attention"
    out = openvino("selftest", "-dev", CPU, *cases).stdout
    assert f"{CPU}: 4 of 4 passed, and 1 skipped" in out and "in part, since" in out
    assert "1 of 1 passed" in intel(halves="all")("selftest", "-dev", NPU, "functions").stdout
    out = openvino("selftest", "-dev", CPU, "--openvino-weights", "4bit", "products").stdout
    assert float(re.search(r"products +ok +error (\S+)", out)[1]) > 3e-2
    out = intel(rewrite=BROKEN_SWISH)("selftest", "-dev", NPU, "convolution", status=1).stdout
    assert re.search(r"convolution +FAILED +error \S+ of 2e-02 allowed", out)


def test_an_op_that_fails_its_check_is_reported_and_left_to_the_cpu(intel, tiny):
    program, model = intel(rewrite=BROKEN_SWISH), tiny("llama")
    for _ in range(2):  # The second time, by the verdicts that were kept.
        logits = program.logits(tiny, model, IDS, "-c", 64)
        assert f"failed their check on {NPU}, so cria uses the CPU for ffn; " in program.log
        assert relative_rms(logits, tiny.logits(model, IDS)) < 1e-2
    assert "compile" not in program.calls()


def test_ranks_take_layers_but_no_shards(openvino, intel, launch, tiny):  # noqa: F811
    job, model = launch("-np", 2, openvino.path), tiny("llama")
    flags = "-dev", CPU, "--openvino-dir", wheel()
    logits = Tiny(job, tiny.root).logits(model, IDS, *flags)
    expected = tiny.logits(model, IDS)
    assert relative_rms(logits, expected) < 1e-2 and not np.array_equal(logits, expected)
    assert "use -sm layer" in job(*REPLY, "-m", model, *flags, "-sm", "tensor", status=1).stderr
    refusal = job(*REPLY, "-m", model, "-dev", NPU, env=intel().env, status=1).stderr
    assert "under mpirun give -c" in refusal
