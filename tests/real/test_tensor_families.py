"""Every tiny model, split over stand-in cards, has the bits that it has on one."""

import pytest
from e2e.test_tensor_split import check_bits, ways
from triangle import CASES


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("architecture", "shares", "controls", "way"),
    [("sm_90", "1,1", {}, "library"), ("gfx1100", "3,2,2", {"nccl": "absent", "order": 3}, "peer")],
    ids=["two", "three"],
)
def test_cards_give_the_bits_of_one(cria, tiny, name, architecture, shares, controls, way):
    events = check_bits(cria, tiny, tiny(name, "q8_0"), architecture, shares, **controls)
    assert ways(events) == {way}
