"""No kernel spills registers on RDNA 3: for any type or shape, with or without matrix units."""

import pytest
from e2e.gpus import ON_GPU
from e2e.radeon import Radeon

MODELS = "qwen3.8-flash-next-q3_k_xl gemma-4-26b-a4b-q4_0 step3.5-flash-q4_k_s minimax-m2-q4_k_m "
MODELS += "qwen3.6-35b-a3b-q3_k_xl deepseek-v4-flash-mxfp4"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("listings")


def spilling(kernels):
    """The self-test has a delta net with 512 keys, which is more than there are registers."""
    return [
        k for k in kernels if k.spills and not (k.name.startswith("delta") and k.constants[0] > 256)
    ]


@pytest.mark.parametrize("hidden", ["", "VK_KHR_cooperative_matrix"])
@pytest.mark.parametrize("model", MODELS.split())
def test_the_kernels_of_real_models(cria, folder, model, hidden):
    assert spilling(Radeon(cria, folder, hide=hidden).compile(model)) == []


def test_every_type_in_every_shape_of_tile(cria, folder):
    """The self-test fails, since nothing runs, but only after it has asked for them all."""
    radeon = Radeon(cria, folder)
    radeon("selftest", *ON_GPU, status=1)
    kernels = radeon.kernels()
    assert len({kernel.constants[3] for kernel in kernels if kernel.name == "tiles"}) > 25
    assert spilling(kernels) == []
