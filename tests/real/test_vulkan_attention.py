"""What the self-test leaves out of Vulkan's attention, and its kernels for the widest heads."""

import pytest
from e2e.gpus import ON_GPU
from e2e.lavapipe import Validated, check_selftest
from e2e.radeon import Radeon


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_many_sequences_and_wild_values(cria, lanes):
    Validated(cria, lanes=lanes).drive("attention", "Vulkan0")


def test_many_sequences_on_the_matrix_units(cria):
    Validated(cria, recent=True).drive("attention", "Vulkan0", "tame")


def test_no_size_of_head_spills_or_outgrows_shared_memory(cria, tmp_path):
    """That device compiles the kernels but runs none, so the case itself fails."""
    radeon = Radeon(cria, tmp_path)
    radeon("selftest", *ON_GPU, "head-sizes", status=None)
    kernels = [kernel for kernel in radeon.kernels() if kernel.name.startswith("attention")]
    sizes = {kernel.constants[1] for kernel in kernels if kernel.name == "attention_matrices"}
    assert sizes == {64, 96, 128, 256, 576}
    assert [kernel for kernel in kernels if kernel.spills] == []
    assert max(kernel.figures["LDS size"] for kernel in kernels) <= 64 << 10


def test_no_loop_is_cut_short_by_lavapipe(cria):
    Validated(cria).drive("long_loops", "Vulkan0")


def test_every_size_of_head(cria):
    """With the exact kernel, its plain build, and the matrix units."""
    check_selftest(Validated(cria, recent=True), "head-sizes")
