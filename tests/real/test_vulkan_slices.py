"""Dispatches that are cut up for a slow GPU, and so run in several submissions."""

import numpy as np
import pytest
from e2e.commands import read_events
from e2e.gpus import ON_GPU, Unchecked
from triangle.tiny import Tiny


@pytest.mark.parametrize("name", ["qwen35moe", "deepseek32"])
def test_slices_give_the_same_bits(cria, tiny, tmp_path, name):
    def logits(group_time):
        trace = tmp_path / f"trace-{group_time}"
        gpu = Unchecked(cria, kind="integrated", group_time=group_time, trace=trace)
        flags = *ON_GPU, "-ngl", "all", "-ub", 32
        got = Tiny(gpu, tmp_path).logits(tiny(name, "q8_0"), range(160), *flags)
        return got, [event for event in read_events(trace) if event.kind == "dispatch"]

    (want, whole), (got, slices) = logits(1), logits(10**7)
    assert np.array_equal(got, want) and want.std() > 0
    assert len(slices) > len(whole)
