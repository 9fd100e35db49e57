"""Values pass between GPUs on their streams, and that changes no bit."""

import subprocess
from collections import Counter

import pytest
from gpus import WithStandIn, read_trace

# Recurrent with a draft head; windows and experts; values that skip many layers.
KINDS = ["qwen35moe", "step35", "gemma3n-small"]
CARDS = "CUDA0", "CUDA1", "CUDA2"


@pytest.fixture
def scatter(cria, tiny):
    def run(name, seed, devices, status=0, **controls):
        gpu = WithStandIn(cria, devices=3, **controls)
        command = [cria.path.parent / "tests/unit/scatter", tiny(name, "q8_0"), str(seed), *devices]
        done = subprocess.run(command, env=gpu.env, capture_output=True, text=True, timeout=300)
        gpu.check_log(done.stderr)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("order", ["late", 2])
@pytest.mark.parametrize("devices", [CARDS[:2], CARDS, ("CUDA0", "CPU", "CUDA2")], ids="+".join)
def test_scattered_ops_give_the_cpu_s_bits(scatter, devices, order):
    for seed, name in enumerate(KINDS, 1):
        assert scatter(name, seed, devices, order=order) == "overlap 1, lost 0\n"


@pytest.mark.parametrize("order", range(1, 7))
def test_a_card_that_runs_ahead_overwrites_nothing(scatter, order):
    scatter("gemma3n-small", 0, CARDS, order=order)


def test_one_card_takes_or_cancels_a_batch_while_another_is_under_way(scatter):
    assert scatter("qwen35moe", 0, CARDS[:1]) == "overlap 1, lost 0\n"


def test_a_machine_that_spoils_copies_between_cards_is_seen_through(scatter):
    scatter("step35", 1, CARDS, peers=2)


def test_hip_s_cards_hand_over_too(scatter):
    scatter("step35", 1, ("ROCm0", "ROCm1", "CPU"), architecture="gfx1100", order=1)


@pytest.mark.parametrize(("peers", "way"), [(1, "peer"), (0, "relayed")])
def test_cards_hand_over_without_the_host(scatter, tmp_path, peers, way):
    """The host checks the first copies. Later it waits only when all of a step has been started."""
    scatter("step35", 1, CARDS, peers=peers, trace=tmp_path / "trace")
    events = read_trace(tmp_path / "trace")
    tables = [i for i, event in enumerate(events) if event.name == "up"]  # One a card and step.
    kinds = [event.kind for event in events[tables[-len(CARDS)] :]]
    last_mark = max(i for i, kind in enumerate(kinds) if kind == "mark")
    decoding = events[tables[-4 * len(CARDS)] :]
    copies = Counter(event.name for event in decoding if event.kind == "copy")
    assert set(copies) == {"up", way} and copies[way] > 30
    assert "wait" not in kinds[:last_mark] and "graph" in kinds


@pytest.mark.parametrize("devices", [CARDS, ("CUDA0", "CPU", "CUDA2")], ids="+".join)
@pytest.mark.parametrize("order", ["late", "eager"])
def test_a_lost_card_gives_an_error(scatter, devices, order):
    for launch in 20, 75, 130, 260:
        said = scatter("step35", 1, devices, status=1, order=order, lose_at=launch)
        assert "lost 1" in said and " was lost (CUDA error 719" in said
