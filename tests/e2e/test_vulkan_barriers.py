"""Something orders any two uses of a byte, if one of them is a write. tests/stand_in/vulkan finds
the bytes that are really used, and commands.py judges them."""

import pytest
from e2e.commands import HOST, SHADER, TRANSFER, Event, hazards, is_needed, runs_of
from e2e.gpus import WithShim
from e2e.lavapipe import Watched, check_reply, drafts

# In the order of tests/drivers/hazards.comp.
FAULTS = [
    "outside every buffer",
    "which is misaligned",
    r"thread 0 of group 0 reads 4 bytes at 0x\w+, which is a race",
    r"thread 0 of group 1 writes 4 bytes at 0x\w+, which is a race",
    "thread 7 of group 0 reads .* of shared variable .* a race",
    "thread 1 of group 0 writes .* of shared variable .* a race",
    "past its end",
]


def test_each_fault_within_a_dispatch_is_found(cria):
    gpu = WithShim(cria, watch=2)
    gpu.drive("hazards", 0)
    for number, words in enumerate(FAULTS, 1):
        with pytest.raises(AssertionError, match=words):
            gpu.drive("hazards", number)


def trace(*lines):
    """From such as ("submit", 0, 0), and ("copy", "read") for a command that uses the one byte."""
    events = []
    for kind, *rest in lines:
        uses = kind in ("dispatch", "copy")
        events.append(Event(0, kind, "", [] if uses else rest))
        if uses:
            events[-1].ranges[rest[0]].append((8, 9))
    return events


FIRST, SECOND = [("submit", 0, 0), ("run", 0)], [("submit", 1, 4), ("run", 1)]
WRITE, READ, UPLOAD = ("dispatch", "write"), ("dispatch", "read"), ("copy", "write")
FULL, BARE = ("barrier", SHADER, 0x40, SHADER, 0x60), ("barrier", SHADER, 0, SHADER, 0)
FOR_HOST = "barrier", SHADER, 0x40, HOST, 0x2000


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        ([WRITE, FULL, READ, READ, BARE, WRITE], ""),
        ([WRITE, READ], "read after write"),
        ([READ, WRITE], "write after read"),
        ([WRITE, BARE, WRITE], "write after write"),
        ([UPLOAD, FULL, READ], "read after write"),
        ([UPLOAD, ("barrier", TRANSFER, 0x1000, SHADER, 0x60), READ], ""),
        ([WRITE, ("submit", 1, 0), ("run", 1), READ], "read after write"),
        ([UPLOAD, *SECOND, FULL, READ], "read after write"),
        ([UPLOAD, *SECOND, ("follow", 0, SHADER), READ], ""),
        ([UPLOAD, *SECOND, ("follow", 0, TRANSFER), READ], "read after write"),
        ([UPLOAD, ("wait", 0), *SECOND, READ], ""),
        ([UPLOAD, SECOND[0], ("wait", 0), SECOND[1], READ], "read after write"),
        ([("map", 0, 16), WRITE, FULL, ("wait", 0)], "the host may not see"),
        ([("map", 0, 16), WRITE, FOR_HOST, ("wait", 0)], ""),
    ],
)
def test_the_judge_follows_vulkan_s_rules(lines, found):
    said = "".join(hazards(trace(*FIRST, *lines)))
    assert said.startswith(found) and bool(said) == bool(found)


@pytest.fixture(scope="module")
def watched(cria, tmp_path_factory):
    return Watched(cria, tmp_path_factory.mktemp("watched")).running("unchecked")


def test_a_reply_has_every_barrier_that_it_needs_and_a_step_no_other(watched, cria, tiny):
    """A prompt in two batches, a draft head, guesses that are taken back, and replayed steps.
    A step's first barrier matters only when the host has not waited for the step before."""
    model = tiny("qwen35moe", "q8_0")
    assert "drafted" in check_reply(watched, cria, model, *drafts(cria, model))
    check_reply(watched, cria, model, "--spec-type", "none")
    step = runs_of(watched.events)[-1]
    _, *barriers = (event for event in step if event.kind == "barrier")
    assert len(barriers) > 20
    assert [step.index(b) for b in barriers if not is_needed(b, watched.events)] == []
