"""Every tiny model agrees with transformers, and gives the same bits however it is run."""

import pytest
from triangle import CASES
from triangle.tiny import HASHED_TYPES, WAYS, digest, has_isa


@pytest.mark.parametrize("name", CASES)
def test_logits_match_transformers(tiny, name):
    assert tiny.error(name) < 1e-3


@pytest.mark.parametrize("isa", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_logits_have_the_recorded_bits(tiny, name, isa):
    if not has_isa(isa):
        pytest.skip(f"this processor lacks {isa}")
    recorded = CASES[name].hashes()
    for type in HASHED_TYPES:
        for flags in WAYS[isa]:
            logits = tiny.case_logits(name, "--isa", isa, *flags, type=type)
            assert digest(logits) == recorded[type], f"{type} with {flags}"
