"""Grids that are cut into several dispatches, as they are for a slow GPU or past a limit."""

import numpy as np
import pytest
from e2e.commands import read_events
from e2e.gpus import ON_GPU, WithShim
from triangle.tiny import Tiny


@pytest.mark.parametrize("name", ["qwen35moe", "deepseek32"])
def test_slices_give_the_same_bits(cria, tiny, tmp_path, name):
    def logits(most):
        trace = tmp_path / f"trace-{most}"
        gpu = Tiny(WithShim(cria, grid=most, trace=trace), tmp_path).running("unchecked")
        got = gpu.logits(tiny(name, "q8_0"), range(66), *ON_GPU, "-ngl", "all", "-ub", 32)
        return got, sum(event.kind == "dispatch" for event in read_events(trace))

    (want, whole), (got, slices) = logits(65535), logits(1)
    assert np.array_equal(got, want) and want.std() > 0
    assert slices > 10 * whole
