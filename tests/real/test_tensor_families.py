"""Every tiny model, split over stand-in cards, has the bits that it has on one."""

import pytest
from e2e.gpus import WithStandIn
from e2e.test_tensor_split import REPLY, check_bits, on_cards, ways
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


@pytest.mark.parametrize("name", ["step35", "qwen35moe", "deepseek32"])
def test_eight_cards(cria, tiny, name):
    check_bits(cria, tiny, tiny(name, "q8_0"), "sm_90", ",".join("1" * 8), order=4)


@pytest.mark.parametrize("name", ["step35", "qwen35moe"])
def test_drafts_give_the_reply_of_one_card(cria, tiny, name):
    gpus = WithStandIn(cria, order=5)
    flags = "run", "-m", tiny(name, "q8_0"), *REPLY, "-n", 24, "--spec-type", "draft-mtp"
    flags += "--spec-draft-n-min", 2
    assert gpus(*flags, *on_cards(gpus, 2)).stdout == gpus(*flags, "-dev", gpus.first).stdout


@pytest.mark.parametrize("name", ["step35", "qwen35moe", "gpt-oss"])
def test_experts_in_ram(cria, tiny, name):
    check_bits(cria, tiny, tiny(name, "q8_0"), "sm_90", "1,1", "--cpu-moe", order=2)
