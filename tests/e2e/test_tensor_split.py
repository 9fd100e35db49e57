"""-sm tensor on stand-in cards gives one card's bits, by every way that a gather can go."""

import pytest
from gpus import WithStandIn, read_trace
from triangle.tiny import Tiny

# A batch too large for mail, then one that is mailed.
IDS, BATCH = range(3, 23), ("-ub", 17)


def on_cards(gpu, count):
    return "-dev", ",".join(gpu.first[:-1] + str(i) for i in range(count)), "-sm", "tensor"


def check_bits(cria, tiny, model, architecture, shares, *flags, **controls):
    """Returns the trace of the split run."""
    trace, count = tiny.root / "tensor.trace", shares.count(",") + 1
    trace.unlink(missing_ok=True)
    want = WithStandIn(cria, architecture).logits(tiny, model, IDS, *flags)
    gpus = WithStandIn(cria, architecture, devices=count, trace=trace, **controls)
    split = *on_cards(gpus, count), "-ts", shares
    got = Tiny(gpus, tiny.root).logits(model, IDS, *split, *BATCH, *flags)
    assert got.tobytes() == want.tobytes()
    return read_trace(trace)


def ways(events):
    """How the batch that was too large for mail went. The library's trial is one more meeting."""
    meetings = sum(event.kind == "meet" and event.device == 0 for event in events)
    copies = {event.name for event in events if event.kind == "copy"} & {"peer", "relayed"}
    return copies | ({"library"} if meetings > 1 else set())


@pytest.mark.parametrize(
    ("name", "architecture", "shares", "controls", "way"),
    [
        ("step35", "sm_90", "1,1", {}, "library"),
        ("minimax-m2", "gfx1100", "3,2,2", {"order": 1}, "library"),
        ("qwen35moe", "sm_80", "1,3", {"nccl": "absent", "order": 2}, "peer"),
        ("ling3", "sm_90", "2,2,1", {"nccl": "refuses", "order": "eager"}, "peer"),
        ("gpt-oss", "sm_80", "1,1,1", {"nccl": "drops", "peers": 0}, "relayed"),
    ],
)
def test_cards_give_the_bits_of_one(cria, tiny, name, architecture, shares, controls, way):
    events = check_bits(cria, tiny, tiny(name, "q8_0"), architecture, shares, **controls)
    assert ways(events) == {way}
