"""A request that comes after a large group does not wait for most of it. Progress is counted in
requests and tokens, never in time."""

import pytest
from library import Engine, load
from test_disk_cache import ids, outcome
from test_engine import leaving

SAMPLING = {"seed": 5, "ignore_eos": True, "logprobs": True}
CHAT = SAMPLING | {"prompt": ids(0, 200), "max_tokens": 4}
GROUP = SAMPLING | {"group": 7}


@pytest.fixture
def engine(cria, tiny):
    def start(model="qwen3", **options):
        return Engine(load(cria), tiny(model), **{"context": 2048, "isa": "scalar"} | options)

    return start


def overtake(engine, bodies, late=(CHAT,), admitted=1):
    """Returns the late replies, the statistics as they end, and the earlier requests."""
    early, late = ([engine.open(**body) for body in each] for each in (bodies, late))
    for request in early:
        request.start()
    early[admitted - 1].until("progress")
    replies = [request.until() for request in [request.start() for request in late]]
    return replies, engine.statistics(), early


BATCHES = {
    "embeddings": [{"prompt": ids(i, 100), "pooling": "mean"} for i in range(1000)],
    "short prompts": [GROUP | {"prompt": ids(i + 1, 60), "max_tokens": 1} for i in range(1000)],
    "long prompts": [GROUP | {"prompt": ids(i + 1, 190), "max_tokens": 900} for i in range(64)],
    "choices": [GROUP | {"prompt": ids(1, 40), "max_tokens": 2000, "seed": i} for i in range(128)],
}


@pytest.mark.parametrize("name", BATCHES)
def test_a_chat_does_not_wait_for_a_batch(engine, name):
    bodies = BATCHES[name]
    with engine(batch=128) as running:
        (reply,), statistics, _ = overtake(running, bodies)
    assert len(statistics["requests"]) > 0.75 * len(bodies)
    assert statistics["computed_tokens"] < 0.5 * sum(len(body["prompt"]) for body in bodies)
    with engine() as alone:
        assert outcome(reply) == outcome(alone.ask(**CHAT))


@pytest.mark.parametrize("model", ["qwen3", "qwen35"])
def test_choices_that_give_way_resume_to_the_same_replies(engine, model):
    bodies = [GROUP | {"prompt": ids(1, 40), "max_tokens": 300, "seed": i} for i in range(4)]
    late = [CHAT | {"group": 8, "seed": i} for i in range(2)]
    with engine(model, batch=4, spec_type="none") as running:
        assert running.properties["max_running"] == 4
        _, statistics, early = overtake(running, bodies, late, admitted=4)
        replies = [outcome(request.until()) for request in early]
    assert statistics["requests"] and statistics["preemptions"] in (1, 2)
    with engine(model, isa=None) as alone:
        assert replies == [outcome(reply) for reply in alone.ask_together(bodies)]


def test_groups_alternate_where_only_one_request_fits(engine):
    options = {"context": 256, "repack": False}
    with engine(**options) as probe:
        probe.ask(prompt=ids(0, 200), max_tokens=0)
        two_pages = probe.statistics()["state_bytes"]
    bodies = [GROUP | {"prompt": ids(i + 1, 200), "max_tokens": 2} for i in range(100)]
    with engine(**options, memory=leaving(engine, int(1.2 * two_pages), **options)) as running:
        _, statistics, _ = overtake(running, bodies)
    assert len(statistics["requests"]) > 75
