"""The Vulkan back end, on software drivers. Those spend a second or two compiling each kernel, so
this is a sample; tests/real/test_vulkan_drivers.py has every type and architecture."""

import json
import re

import numpy as np
import pytest
from e2e.gpus import ON_GPU, PORTABLE, WithDrivers, copy_of, manifest
from e2e.lavapipe import Validated, check_close, check_hash, check_selftest, logits
from triangle.gguf_file import File

PROMPT = ("-no-cnv", "-p", "abcabc", "-n", 12, "-t", 1, "--temp", 0, "-ub", 8)


@pytest.fixture(scope="module")
def lavapipe(cria):
    return WithDrivers(cria, manifest("lvp"))


@pytest.fixture(scope="module")
def unchecked(lavapipe):
    return lavapipe.running("unchecked")


def test_the_validation_layer_sees_a_missing_barrier(cria):
    with pytest.raises(AssertionError, match="SYNC-HAZARD-WRITE-AFTER-WRITE"):
        Validated(cria).drive("hazards", 8)


def test_the_selftest_passes_and_the_validation_layer_is_silent(cria):
    assert "llvmpipe" in check_selftest(Validated(cria), "norms", "compress", "ngram")


def test_a_whole_model_has_the_cpu_s_bits(cria, tiny):
    check_hash(Validated(cria).running("unchecked"), tiny, "qwen35moe")


def test_the_matrix_units_multiply_exactly_and_attend_closely(cria, tiny):
    gpu = Validated(cria, recent=True).running("unchecked")
    assert "cooperative matrices of" in check_selftest(gpu, "weights-q4_k")
    assert check_close(gpu, tiny, "qwen3", tokens=70, batches=(67, 7)) > 0


def test_a_model_split_over_two_gpus_and_the_cpu_has_its_bits(cria, tiny, tmp_path):
    twice = WithDrivers(cria, manifest("lvp"), copy_of(manifest("lvp"), tmp_path))
    twice, model = twice.running("unchecked"), tiny("qwen35moe", "q8_0")
    flags = "-dev", "Vulkan0,Vulkan1", "-ngl", "all", "-ts", "1,2", "--n-cpu-moe", 1, *PORTABLE
    got = logits(twice, tiny, model, range(4), *flags)
    assert got.tobytes() == tiny.logits(model, range(4)).tobytes()
    assert re.search(
        r"Vulkan0.*Vulkan1", twice("inspect", "--plan", "-m", model, *flags).stdout, re.DOTALL
    )


def test_more_experts_than_the_kernels_take_go_to_the_cpu(cria, unchecked, tiny, tmp_path):
    file, random = File(tiny("qwen3moe")), np.random.default_rng(0)
    file.keys["expert_count"] = 2049
    for name, values in file.tensors.items():
        if "_exps" in name:
            file.tensors[name] = values[np.arange(2049) % len(values)]
        elif "gate_inp" in name:
            file.tensors[name] = np.float32(random.normal(0, 0.1, (2049, values.shape[1])))
    model = file.write(tmp_path / "wide.gguf")

    flags = "run", "-m", model, *PROMPT
    done = unchecked(*flags, *ON_GPU, *PORTABLE, "-v")
    assert done.stdout == cria(*flags).stdout
    log = done.stderr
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
    assert re.search("running on the CPU alone: .*Vulkan0", done.stderr)
    assert done.stdout == cria(*flags).stdout
    assert "Vulkan0" in pretender(*flags, "-ngl", 99, *ON_GPU, status=1).stderr


def test_bench_names_the_gpu_and_a_damaged_kernel_cache_is_replaced(unchecked, tiny, tmp_path):
    def bench():
        flags = "-m", tiny("qwen3"), "-p", 0, "-n", 1, "-r", 1, "-ub", 1, "-o", "json", "-ngl", 1
        done = unchecked("bench", *flags, *ON_GPU, env={"XDG_CACHE_HOME": str(tmp_path)})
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
def test_bad_placements_are_explained(unchecked, tiny, flags, status, message):
    assert message in unchecked("run", "-m", tiny("qwen3"), *PROMPT, *flags, status=status).stderr


def test_without_a_driver(cria, tiny):
    assert "(none)" in cria("--list-devices").stdout
    assert "Vulkan" in cria("run", "-m", tiny("qwen3"), *PROMPT, *ON_GPU, status=1).stderr
