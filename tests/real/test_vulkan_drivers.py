"""The long checks of the Vulkan back end. CRIA_LAVAPIPE may name the share/vulkan folder of a
second lavapipe, such as conda-forge's mesa-lavapipe."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from e2e.gpus import ON_GPU, WithDrivers, check_model, check_selftest, manifest
from e2e.test_ranks import launch  # noqa: F401
from triangle import CASES
from triangle.tiny import EXACT_CACHE, Tiny, relative_rms

HOT_TYPES = "f32 f16 q4_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_xs iq2_xxs iq3_s mxfp4"


@pytest.fixture(scope="module")
def lavapipe(cria):
    return WithDrivers(cria, manifest("lvp"))


def driver(cria, name):
    path = cria.path.parent / "tests" / "unit" / name
    if not path.is_file():
        pytest.skip(f"{path} is absent; `make test` builds it")
    return path


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("second", [False, True])
def test_the_selftest_passes_at_each_subgroup_size(cria, second, lanes):
    if second and "CRIA_LAVAPIPE" not in os.environ:
        pytest.skip("CRIA_LAVAPIPE is not set")
    file = manifest("lvp", Path(os.environ["CRIA_LAVAPIPE"])) if second else manifest("lvp")
    # Old versions would take another width's kernels from their cache.
    variables = {"LP_NATIVE_VECTOR_WIDTH": str(32 * lanes), "MESA_SHADER_CACHE_DISABLE": "true"}
    assert f"subgroups of {lanes};" in check_selftest(WithDrivers(cria, file), **variables)


@pytest.mark.parametrize("name", CASES)
def test_every_architecture_matches_the_cpu(lavapipe, tiny, name):
    check_model(lavapipe, tiny, name, *ON_GPU)


@pytest.mark.parametrize("name", CASES)
def test_every_architecture_can_be_split(lavapipe, tiny, name):
    check_model(lavapipe, tiny, name, *ON_GPU, "-ngl", 2, "--cpu-moe", tokens=16, batches=(16,))


def test_attention_goes_in_waves_over_a_long_context(lavapipe, tiny):
    """A dispatch takes 4,096 positions, which is more than the self-test has."""
    model, ids = tiny("qwen3"), [i * i % 199 for i in range(4200)]
    flags = *EXACT_CACHE, "-c", len(ids)
    want, got = (
        tiny.logits(model, ids, *flags),
        Tiny(lavapipe, tiny.root).logits(model, ids, *flags, *ON_GPU),
    )
    assert 0 < relative_rms(got[4096:], want[4096:]) < 1e-3


@pytest.mark.parametrize("name", ["llama", "gpt-oss", "deepseek3"])
def test_quantized_weights_lose_no_more_than_on_the_cpu(lavapipe, tiny, name):
    """One activation rounded the other way changes later ones, so the two drift apart. Both should
    stay equally far from the model in f32."""
    exact = tiny.case_logits(name, *EXACT_CACHE)
    cpu = tiny.case_logits(name, *EXACT_CACHE, type="q8_0")
    gpu = Tiny(lavapipe, tiny.root).case_logits(name, *EXACT_CACHE, *ON_GPU, type="q8_0")
    assert relative_rms(gpu, exact) < 1.1 * relative_rms(cpu, exact)


@pytest.mark.parametrize("name", ["qwen4exp", "deepseek4"])
def test_interleavings_equal_a_fresh_run(lavapipe, tiny, name):
    command = [driver(lavapipe, "interleave"), tiny(name), "1", "Vulkan0"]
    done = subprocess.run(command, env=lavapipe.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_narrow_shard_drafts_as_one_process(cria, lavapipe, launch, tiny):  # noqa: F811
    """Rank 0 has a tenth of the trunk's logits, and all of the draft head's."""
    job = launch("-np", 2, cria.path)
    job.env |= lavapipe.env
    flags = "run", "-m", tiny("deepseek3"), "-no-cnv", "-p", "abc", "-n", 12, "-t", 1, "--temp", 0
    flags += "-l", "97+30", "-l", "98+30", *EXACT_CACHE, "-ub", 2, "--spec-draft-n-min", 1
    want = cria(*flags)
    got = job(*flags, *ON_GPU, "-sm", "tensor", "-ts", "1,9", timeout=3600)
    assert got.stdout == want.stdout
    assert re.search(r"\d+ of [1-9]\d* drafted", want.stderr)[0] in got.stderr


def test_hot_shaders_do_not_spill_on_rdna3(cria):
    radv = WithDrivers(
        cria, manifest("radeon"), RADV_FORCE_FAMILY="gfx1100", RADV_DEBUG="shaderstats,nocache"
    )
    command = [driver(cria, "hot_shaders"), *HOT_TYPES.split()]
    log = subprocess.run(command, env=radv.env, capture_output=True, text=True, check=True).stderr
    shaders = re.split(r"^shader ", log, flags=re.MULTILINE)[1:]
    shaders = [shader for shader in shaders if "as above" not in shader]
    assert len(shaders) > 100
    for shader in shaders:
        assert "Spilled VGPRs: 0\n" in shader and "Scratch size: 0\n" in shader, shader
