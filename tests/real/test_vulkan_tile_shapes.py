"""Every quantized type, and every way of scaling in every shape, against the CPU."""

import pytest
from e2e.gpus import WithDrivers, WithShim, manifest, recent_root
from e2e.test_vulkan_tiles import AMD, EXACT, run_tiles

FORMS = "q4_0 q5_1 nvfp4 q2_k q3_k q4_k q6_k iq4_xs".split()
OTHERS = """q1_0 q2_0 q4_1 q5_0 q8_0 iq4_nl mxfp4 q4_0_rocmfp4 q4_0_rocmfp4_fast q4_0_rocmi4
    q2_0_rocmfpx q3_0_rocmfpx q6_0_rocmfpx q8_0_rocmfpx q5_k tq1_0 tq2_0 iq1_s iq1_m iq2_xxs iq2_xs
    iq2_s iq3_xxs iq3_s""".split()


@pytest.fixture(scope="module")
def old(cria):
    return WithDrivers(cria, manifest("lvp"))


@pytest.fixture(scope="module")
def recent(cria):
    return WithDrivers(cria, manifest("lvp", recent_root(cria)))


@pytest.mark.parametrize("type", FORMS + OTHERS)
def test_every_type_on_matrices(recent, type):
    """The self-test has the other way with sub-scales."""
    assert run_tiles(recent, f"{AMD} {type}") == [EXACT]


@pytest.mark.parametrize("type", ["q4_0", "q4_k"])
def test_the_wide_shapes_on_matrices(recent, type):
    assert run_tiles(recent, f"discrete {type} shape=1 {type}") == [EXACT] * 2


@pytest.mark.parametrize("type", FORMS)
@pytest.mark.parametrize("fragment", ["16x16x16", "16x8x32", "16x16x32", "8x8x32", "8x16x32"])
def test_the_fragments_of_each_vendor(old, fragment, type):
    """By the dot product, which shares all but the loads and products of a fragment."""
    assert run_tiles(old, f"matrices={fragment} shape=1 {type}") == [EXACT]


@pytest.mark.parametrize("type", ["nvfp4", "q4_k"])
@pytest.mark.parametrize("words", ["discrete", "discrete matrices=8x16x32 shape=2", "lanes=1"])
def test_the_other_shapes_without_matrices(old, words, type):
    assert run_tiles(old, f"{words} {type}") == [EXACT]


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_half_floats_are_close_and_the_same_in_any_batch(recent, type):
    for result in run_tiles(recent, f"{type} discrete {type}"):
        assert 0 < float(result.removeprefix("off by ")) < 1e-3


def test_a_wrong_kernel_is_seen(cria):
    assert run_tiles(WithShim(cria, spoil="tiles*"), "q4_0") != [EXACT]
