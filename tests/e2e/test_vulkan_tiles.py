"""Vulkan's products of many tokens, on a lavapipe that is taken for other devices."""

from e2e.gpus import WithDrivers, manifest

EXACT = "the CPU's bits"
AMD = "vendor=1002"


def run_tiles(cria, words):
    """What tests/drivers/tiles.c says of each type among the words."""
    lines = cria.drive("tiles", *words.split()).stdout.splitlines()
    return [line.split(": ", 1)[1] for line in lines]


def test_halves_of_units_keep_their_bits_in_deeper_fragments(cria):
    """With NVIDIA's fragments, and sub-scales as on a Radeon. The second shape has no matrices."""
    lavapipe = WithDrivers(cria, manifest("lvp"))
    assert run_tiles(lavapipe, f"matrices=16x8x32 {AMD} shape=1 q6_k") == [EXACT]
