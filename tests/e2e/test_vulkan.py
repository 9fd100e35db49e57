"""The Vulkan back end, on a software driver. That spends a second or two compiling each kernel, so
this is a sample; tests/real/test_vulkan_drivers.py has every type and architecture."""

import json
import re

import numpy as np
import pytest
from e2e.gpus import ON_GPU, WithDrivers, check_model, check_selftest, copy_of, manifest
from triangle.gguf_file import File
from triangle.tiny import EXACT_CACHE, Tiny, relative_rms

PROMPT = ("-no-cnv", "-p", "abcabc", "-n", 12, "-t", 1, "--temp", 0, "-ub", 8)
OPS = (
    "functions streams norms rope routers products experts sparse-attention compress convolution "
    "delta-net ngram"
)


@pytest.fixture(scope="module")
def lavapipe(cria):
    return WithDrivers(cria, manifest("lvp"))


def test_the_selftest_passes_and_the_validation_layer_is_silent(lavapipe):
    report = check_selftest(lavapipe, *OPS.split(), "weights-q4_k", "cache-q8_0")
    assert "15 of 15" in report and "llvmpipe" in report


def test_a_whole_model_matches_the_cpu(lavapipe, tiny):
    check_model(lavapipe, tiny, "qwen35moe", *ON_GPU, tokens=70, batches=(67, 7))


def test_a_model_split_over_two_gpus_and_the_cpu_matches(cria, tiny, tmp_path):
    twice = WithDrivers(cria, manifest("lvp"), copy_of(manifest("lvp"), tmp_path))
    flags = "-dev", "Vulkan0,Vulkan1", "-ngl", "all", "-ts", "1,2", "--n-cpu-moe", 1
    check_model(twice, tiny, "qwen35moe", *flags, tokens=16, batches=(16,))
    log = twice("run", "-m", tiny("qwen35moe"), *PROMPT, *flags, "-v").stderr
    assert re.search(r"Vulkan0: .*; Vulkan1: .*; CPU: the experts of layer 0", log)


def test_draft_heads_guess_as_on_the_cpu(cria, lavapipe, tiny):
    letters = [word for token in (97, 98) for word in ("-l", f"{token}+30")]
    flags = "run", "-m", tiny("qwen35moe"), *PROMPT, *letters, "--spec-type", "draft-mtp"
    flags += "--spec-draft-n-min", 2, "--spec-draft-n-max", 2, "-ctk", "f32", "-ctv", "f32"
    want, got = cria(*flags), lavapipe(*flags, *ON_GPU)
    assert got.stdout == want.stdout
    assert re.search(r"\d+ of [1-9]\d* drafted", want.stderr)[0] in got.stderr


def test_more_experts_than_the_kernels_take_go_to_the_cpu(lavapipe, tiny, tmp_path):
    file, random = File(tiny("qwen3moe")), np.random.default_rng(0)
    file.keys["expert_count"] = 2049
    for name, values in file.tensors.items():
        if "_exps" in name:
            file.tensors[name] = values[np.arange(2049) % len(values)]
        elif "gate_inp" in name:
            file.tensors[name] = np.float32(random.normal(0, 0.1, (2049, values.shape[1])))
    model, ids = file.write(tmp_path / "wide.gguf"), range(8)

    got = Tiny(lavapipe, tmp_path).logits(model, ids, *EXACT_CACHE, *ON_GPU, "-ub", 8)
    assert 0 < relative_rms(got, tiny.logits(model, ids, *EXACT_CACHE)) < 1e-3
    log = lavapipe("run", "-m", model, *PROMPT, *EXACT_CACHE, *ON_GPU, "-v").stderr
    assert re.search(r"the CPU runs 4 of the \d+ ops, since Vulkan0 takes 2048 experts", log)
    assert re.search(r"running on Vulkan0 .* \+ CPU", log)


def test_software_is_listed_but_never_chosen_unasked(lavapipe, tiny):
    assert re.search(r"Vulkan0: llvmpipe.*software", lavapipe("run", "--list-devices").stdout)
    log = lavapipe("run", "-m", tiny("qwen3"), *PROMPT, "-ngl", 99, "-v").stderr
    assert "-ngl is ignored" in log and "running on CPU" in log
    assert "there is no GPU" in lavapipe("selftest", status=1).stderr


def test_a_gpu_that_has_no_memory_gives_way_unless_it_was_named(cria, tiny):
    pretender = WithDrivers(cria, manifest("radeon"), RADV_FORCE_FAMILY="gfx1100")
    if "Null hardware" not in pretender("--list-devices").stdout:
        pytest.skip("this RADV cannot pretend to have a GPU")
    flags = "run", "-m", tiny("qwen3"), *PROMPT
    done = pretender(*flags, "-ngl", 99)
    assert "the CPU runs every layer, since Vulkan0" in done.stderr
    assert done.stdout == cria(*flags).stdout
    assert "Vulkan0" in pretender(*flags, "-ngl", 99, *ON_GPU, status=1).stderr


def test_bench_names_the_gpu_and_a_damaged_kernel_cache_is_replaced(lavapipe, tiny, tmp_path):
    def bench():
        flags = "-m", tiny("qwen3"), "-p", 0, "-n", 1, "-r", 1, "-ub", 1, "-o", "json", "-ngl", 1
        done = lavapipe("bench", *flags, *ON_GPU, env={"XDG_CACHE_HOME": str(tmp_path)})
        return json.loads(done.stdout)[0]

    assert (bench()["backends"], "llvmpipe" in bench()["gpu_info"]) == ("Vulkan", True)
    (kept,) = (tmp_path / "cria" / "kernels").iterdir()
    sound = kept.read_bytes()
    kept.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    bench()
    assert kept.read_bytes() == sound


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("-dev", "Vulkan7"), 1, 'no device "Vulkan7"'),
        ((*ON_GPU, "-ngl", "most"), 2, "-ngl takes"),
        ((*ON_GPU, "-ot", "exps"), 2, "-ot takes PATTERN=DEVICE"),
        ((*ON_GPU, "-ot", "exps=CUDA0"), 1, "neither CPU nor a GPU"),
        ((*ON_GPU, "-ctk", "q4_k"), 1, "not a cache type"),
        ((*ON_GPU, "-ngl", 99, "--memory", "300K"), 1, "Vulkan0 has 0 MiB free"),
    ],
)
def test_bad_placements_are_explained(lavapipe, tiny, flags, status, message):
    assert message in lavapipe("run", "-m", tiny("qwen3"), *PROMPT, *flags, status=status).stderr


def test_without_a_driver(cria, tiny):
    assert "(none)" in cria("--list-devices").stdout
    assert "Vulkan" in cria("run", "-m", tiny("qwen3"), *PROMPT, *ON_GPU, status=1).stderr
