"""The long checks of the Vulkan back end: on both lavapipes, at every size of subgroup, under the
validation layer. Nearly all the time goes to compiling, which a second run is spared."""

import re

import pytest
from e2e.gpus import ON_GPU, PORTABLE, WithDrivers, manifest
from e2e.lavapipe import WHOLLY, Validated, check_close, check_hash, check_selftest, logits
from e2e.test_ranks import launch  # noqa: F401
from triangle import CASES, checkpoint
from triangle.tiny import EXACT_CACHE

MACHINES = [f"{age}-{lanes}" for age in ("old", "new") for lanes in (4, 8, 16)]


def machine_named(cria, name):
    age, lanes = name.split("-")
    return Validated(cria, recent=age == "new", lanes=int(lanes))


@pytest.fixture(scope="module", params=MACHINES)
def machine(cria, request):
    return machine_named(cria, request.param)


@pytest.fixture(scope="module")
def lavapipe(cria):
    return WithDrivers(cria, manifest("lvp"))


def test_the_layer_sees_a_missing_barrier(machine):
    with pytest.raises(AssertionError, match="SYNC-HAZARD-WRITE-AFTER-WRITE"):
        machine.drive("hazards", 8)


def test_the_selftest_passes(machine):
    lanes = int(machine.env["LP_NATIVE_VECTOR_WIDTH"]) // 32
    assert f"subgroups of {lanes};" in check_selftest(machine)


@pytest.mark.parametrize("name", CASES)
def test_every_model_has_the_cpu_s_bits(machine, tiny, name):
    check_hash(machine.running("unchecked"), tiny, name)


@pytest.mark.parametrize("name", CASES)
def test_every_model_is_close_on_the_matrix_units(cria, tiny, name):
    assert check_close(machine_named(cria, "new-8").running("unchecked"), tiny, name) > 0


@pytest.mark.parametrize("name", CASES)
def test_every_model_passes_its_first_start_and_can_be_split(lavapipe, tiny, name):
    model, ids = tiny(name, "q8_0"), checkpoint.token_ids(CASES[name])[:16]
    got = logits(lavapipe, tiny, model, ids, *ON_GPU, *PORTABLE, "-ngl", 2, "--cpu-moe")
    assert got.tobytes() == tiny.logits(model, ids).tobytes()


def test_a_long_context_has_the_cpu_s_bits(lavapipe, tiny):
    model, ids = tiny("qwen3", "q8_0"), [i * i % 199 for i in range(4200)]
    got = logits(lavapipe, tiny, model, ids, *WHOLLY, *PORTABLE, "-c", len(ids))
    assert got.tobytes() == tiny.logits(model, ids, "-c", len(ids)).tobytes()


@pytest.mark.parametrize("name", ["qwen4exp", "deepseek4"])
def test_interleavings_equal_a_fresh_run(lavapipe, tiny, name):
    lavapipe.drive("interleave", tiny(name), 1, "Vulkan0")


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
