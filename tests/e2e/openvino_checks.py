"""Checks of models on OpenVINO, which tests/e2e samples and tests/real sweeps."""

import re

import numpy as np
from triangle import CASES, checkpoint
from triangle.tiny import relative_rms

CLOSE = 1e-3  # In f32. What is left is keys and values that round to another f16.
CLOSE_IN_HALVES = 1e-2


def is_sound(log):
    """A wrong op fails the first start's check and goes to the CPU, which would hide it."""
    return "failed their check" not in log


def is_whole(log):
    """Whether the CPU has nothing but draft heads, experts and what an f16 cannot hold."""
    reasons = re.findall(r"(?:since|and) (?:OpenVINO\S+|it) (has no [^,;\n]+)", log)
    allowed = {f"has no op for {what}" for what in ("draft heads", "experts", "sums of squares")}
    return is_sound(log) and set(reasons) <= allowed and bool(reasons) == ("the CPU runs" in log)


def check_same_bits(program, tiny, model, ids, batches, *flags):
    """Returns the logits."""
    got, *others = (program.logits(tiny, model, ids, "-ub", batch, *flags) for batch in batches)
    assert all(got.tobytes() == other.tobytes() for other in others)
    assert is_sound(program.log), program.log
    return got


def check_close(program, tiny, name, batches, whole=True):
    """Over 300 tokens, far past the end of any window. Returns the error."""
    model, ids = tiny(name), checkpoint.token_ids(CASES[name])
    error = relative_rms(
        check_same_bits(program, tiny, model, ids, batches), tiny.logits(model, ids)
    )
    assert 0 < error < CLOSE and "one token at a time" not in program.log
    assert not whole or is_whole(program.log), program.log
    return error


def check_in_halves(program, tiny, model, ids, *flags):
    """The median position is judged, since rounding sends a few to other experts."""
    got, want = program.logits(tiny, model, ids, *flags), tiny.logits(model, ids)
    error = np.median(np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1))
    assert is_sound(program.log), program.log
    assert np.isfinite(got).all() and CLOSE / 10 < error < CLOSE_IN_HALVES
    return error


def layers_of(graph):
    return re.findall(r"<layer [^>]*type='(\w+)'", graph.xml.read_text())
