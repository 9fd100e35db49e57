"""Whose state a request may use: only what was left under its own salt, and nothing of requests
that opt out or of embeddings."""

import pytest
from library import Engine, Failure, load
from scripted import CHATML
from serving import Server
from test_disk_cache import KINDS, SAMPLING, files, ids, outcome, text
from test_engine import leaving

PROMPT = ids(1, 300)
PRIVATE = {
    "uncached": SAMPLING | {"cache_prompt": False},
    "last": {"pooling": "last"},
    "mean": {"pooling": "mean"},
}


@pytest.fixture(params=KINDS)
def engine(request, cria, tiny, tmp_path):
    def start(**options):
        defaults = {"context": 512, "batch": 32, "cache_dir": str(tmp_path / "cache")}
        return Engine(load(cria), tiny(KINDS[request.param]), **defaults | options)

    return start


def cached(engine, salt, prompt=PROMPT):
    return engine.ask(prompt=prompt, cache_salt=salt, **SAMPLING).totals.cached


def test_salts_share_nothing_in_memory_or_on_disk(engine):
    salts = "a", None, "", "a\0b", "b"
    with engine() as first:
        assert [cached(first, salt) for salt in 2 * salts[:3]] == [0, 0, 0, 299, 299, 299]
    with engine() as second:
        assert [cached(second, salt) > 255 for salt in salts] == [True, True, True, False, False]


def test_running_requests_share_only_under_one_salt(engine):
    bodies = [SAMPLING | {"prompt": PROMPT, "cache_salt": salt} for salt in "abcab"]
    with engine() as running:
        replies = running.ask_together(bodies)
    assert [min(reply.totals.cached, 256) for reply in replies] == [0, 0, 0, 256, 256]
    assert [outcome(reply) for reply in replies] == 5 * [outcome(replies[0])]


def test_a_saved_prompt_keeps_its_salt(engine, tmp_path):
    with engine(cache_dir=None) as first:
        cached(first, "a")
        with pytest.raises(Failure, match="none of the prompt is in the cache"):
            first.open(prompt=PROMPT).save(tmp_path / "saved")
        first.open(prompt=PROMPT, cache_salt="a").save(tmp_path / "saved")
    with engine(cache_dir=None) as second:
        second.restore(tmp_path / "saved")
        assert [cached(second, salt) for salt in (None, "b", "a")] == [0, 0, 299]


@pytest.mark.parametrize("kind", PRIVATE)
def test_what_opts_out_leaves_nothing(engine, tmp_path, kind):
    with engine() as running:
        running.ask(prompt=PROMPT, **PRIVATE[kind])
        statistics = running.statistics()
    assert (statistics["state_bytes"], statistics["cache_entries"]) == (0, 0)
    assert not files(tmp_path / "cache")
    with engine() as running:
        replies = running.ask_together({"prompt": PROMPT} | b for b in (PRIVATE[kind], SAMPLING))
    assert [reply.totals.cached for reply in replies] == [0, 0]


def one_page(engine):
    with engine(cache_dir=None) as probe:
        probe.ask(prompt=[40], max_tokens=0)
        return probe.statistics()["state_bytes"]


def test_an_uncached_request_resumes_after_giving_way(engine):
    """Prompts fit in one page each, but their replies need a second."""
    bodies = [PRIVATE["uncached"] | {"prompt": ids(i, 116), "max_tokens": 60} for i in range(4)]
    options = {"context": 256, "repack": False, "cache_dir": None}
    with engine(**options) as roomy:
        expected = [outcome(reply) for reply in roomy.ask_together(bodies)]
    with engine(**options, memory=leaving(engine, int(2.1 * one_page(engine)), **options)) as tight:
        assert [outcome(reply) for reply in tight.ask_together(bodies)] == expected
        assert tight.statistics()["preemptions"] > 0


def test_embeddings_evict_no_chat_while_one_of_them_fits(engine):
    options = {"repack": False, "cache_dir": None, "batch": 256}
    with engine(**options, memory=leaving(engine, 10 * one_page(engine), **options)) as tight:
        cached(tight, None)
        tight.ask_together({"prompt": ids(i, 3), "pooling": "mean"} for i in range(200))
        assert cached(tight, None) == 299


@pytest.mark.parametrize("uncached", [False, True])
def test_a_draft_model_reads_a_prompt_that_it_may_not_share(cria, tiny, uncached):
    """It reads a batch per step before it drafts, so what it had cached would show in the count."""
    model = tiny("qwen3")
    options = {"context": 512, "batch": 32, "draft_model": str(model), "draft_min": 3}
    body = SAMPLING | {"prompt": PROMPT, "max_tokens": 16}
    first = body | ({"cache_prompt": False} if uncached else {"cache_salt": "a"})
    with Engine(load(cria), model, **options, draft_max=3, spec_type="draft-simple") as engine:
        cold, apart, shared = (engine.ask(**each).totals.drafted for each in (first, body, body))
    assert cold == apart < shared


TEXT = text(1, 200)
CHAT = {"messages": [{"role": "user", "content": TEXT}], "max_tokens": 1}
ROUTES = {
    "/v1/chat/completions": CHAT,
    "/v1/messages": CHAT,
    "/v1/responses": {"input": TEXT, "max_output_tokens": 1},
    "/v1/completions": {"prompt": TEXT, "max_tokens": 1},
    "/completion": {"prompt": TEXT, "n_predict": 1},
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_takes_a_salt_and_can_opt_out(cria, tiny, tmp_path, route):
    (tmp_path / "chatml.jinja").write_text(CHATML)
    flags = "-m", tiny("qwen3"), "-c", 512, "--chat-template-file", tmp_path / "chatml.jinja"
    with Server(cria, *flags, "--cache-dir", tmp_path / "cache") as server:
        server.call(route, ROUTES[route] | {"cache_prompt": False})
    assert not files(tmp_path / "cache")
    with Server(cria, *flags, "--cache-dir", tmp_path / "cache") as server:
        replies = [server.call(route, ROUTES[route] | {"cache_salt": salt}) for salt in "aba"]
    assert [reply["timings"]["cache_n"] > 0 for reply in replies] == [False, False, True]
    assert files(tmp_path / "cache")
