"""Scheduling and the cache, on tiny random models. A cold engine's lone reply is the reference, and
log-probabilities are compared bit for bit."""

import random
import subprocess
import sys

import numpy as np
import pytest
from conftest import REPOSITORY
from library import Engine, Failure, load

MODELS = {
    "dense": "qwen3-1.7b-q8_0",
    "windowed": "gpt-oss-20b-mxfp4",
    "hybrid": "qwen3.6-35b-a3b-q3_k_xl",
}
SAMPLING = {"seed": 5, "max_tokens": 6, "ignore_eos": True, "logprobs": True}


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("engine") / f"{request.param}.gguf"
    script = REPOSITORY / "bench" / "make_model.py"
    subprocess.run([sys.executable, script, MODELS[request.param], path, "--tiny"], check=True)
    return path


@pytest.fixture
def cold(cria, model):
    return lambda **options: Engine(load(cria), model, **{"context": 2048} | options)


def text(seed, size):
    """One token a character."""
    return "".join(random.Random(seed).choices("abcdefg ", k=size))


def chat(*contents):
    roles = ["system", *["user", "assistant"] * len(contents)]
    return [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]


def outcome(reply):
    assert reply.finish == "length", reply.detail
    return reply.tokens, reply.logprobs


def alone(cold, bodies):
    with cold() as engine:
        return [outcome(engine.ask(**body, cache_prompt=False)) for body in bodies]


def leaving(cold, state, **options):
    """The budget that leaves `state` bytes. Weights stop counting in a small one, so ask twice."""
    budget = 0
    for _ in range(2):
        with cold(**options, memory=budget) as engine:
            memory = engine.properties["memory"]
        budget = memory["budget"] - memory["state"] + state
    return budget


def test_sixteen_at_once_equal_each_alone(cold):
    bodies = [
        SAMPLING
        | {"prompt": text(i % 3, 45 * (i % 4)) + text(i, 3 + i), "seed": i, "max_tokens": 3 + i}
        for i in range(16)
    ]
    with cold(batch=67, threads=2) as engine:
        replies = engine.ask_together(bodies)
        statistics = engine.statistics()
    assert [outcome(reply) for reply in replies] == alone(cold, bodies)
    assert statistics["generated_tokens"] == sum(len(reply.tokens) for reply in replies)
    assert statistics["steps"] < statistics["generated_tokens"] / 2


def test_a_chat_resumes_from_its_last_unchanged_message(cold):
    system, question, answer = text(1, 300), text(2, 150), text(3, 20)
    edited = {"messages": chat(system, question, answer, "X" + text(5, 20))} | SAMPLING
    fresh = {"messages": chat(system, "Y" + text(6, 20))} | SAMPLING
    with cold() as engine:

        def length(*contents):
            return len(engine.open(messages=chat(*contents), add_generation_prompt=False).tokens)

        engine.ask(messages=chat(system, question, answer, text(4, 200)), **SAMPLING)
        engine.ask(prompt=text(7, 40), **SAMPLING)
        del engine.log[:]
        replies = [engine.ask(**body) for body in (edited, fresh, fresh)]
        header = len("_user\n")
        assert 0 <= replies[0].totals.cached - length(system, question, answer) <= header
        assert 0 <= replies[1].totals.cached - length(system) <= header
        assert replies[2].totals.computed == 1
        assert ["cache miss" in line for line in engine.log] == [True, True]
    assert [outcome(reply) for reply in replies[:2]] == alone(cold, [edited, fresh])
    assert outcome(replies[2]) == outcome(replies[1])


def test_a_reply_is_not_read_again(cold):
    with cold() as engine:
        prompt = list(text(1, 40).encode())
        body = SAMPLING | {"prompt": prompt + engine.ask(prompt=prompt, **SAMPLING).tokens + [65]}
        reply = engine.ask(**body)
    assert reply.totals.computed == 2
    assert [outcome(reply)] == alone(cold, [body])


def test_requests_that_arrive_together_share_their_prompt(cold):
    bodies = [SAMPLING | {"prompt": text(1, 300) + f"{i}?"} for i in range(4)]
    with cold(batch=32) as engine:
        replies = engine.ask_together(bodies)
    assert sum(reply.totals.computed for reply in replies) < 300 + 3 * 34
    assert [outcome(replies[3])] == alone(cold, bodies[3:])


def test_a_cancelled_prompt_is_kept_and_stalls_nobody(cold):
    long = SAMPLING | {"prompt": text(1, 2000)}
    with cold(batch=8) as engine:
        request = engine.open(**long).start()
        short = engine.ask(prompt="Q", **SAMPLING)
        (listed,) = engine.statistics()["requests"]
        request.cancel()
        reply = request.until()
        assert short.finish == "length" and listed["running"]
        assert reply.finish == "cancelled" and 0 < reply.totals.computed < 2000
        again = engine.open(**long).start()
        assert again.until("progress").totals.cached == reply.totals.computed
        again.close()  # While it runs.


def test_short_memory_queues_and_preempts_without_changing_replies(cold):
    # Prompts fit in one page each, but their replies need a second.
    bodies = [SAMPLING | {"prompt": text(i, 116), "max_tokens": 20} for i in range(4)]
    options = {"batch": 64, "context": 256, "repack": False}  # Streamed experts would leave more.
    with cold(**options) as engine:
        engine.ask(prompt="a", max_tokens=0)
        one_page = engine.statistics()["state_bytes"]
    with cold(**options, memory=leaving(cold, int(2.1 * one_page), **options)) as engine:
        replies = engine.ask_together(bodies)
        statistics = engine.statistics()
        assert statistics["preemptions"] > 0
        assert statistics["state_bytes"] <= engine.properties["memory"]["state"] < 2.2 * one_page
    assert [outcome(reply) for reply in replies] == alone(cold, bodies)


def test_the_budget_picks_the_context(cold):
    budget = leaving(cold, 3 << 20, context=0, batch=16)
    with cold(context=0, batch=16, memory=budget) as engine:
        context = engine.properties["context"]
        assert 0 < context < engine.properties["model"]["trained_context"]
        assert f"context {context} tokens" in engine.log[0]
    with pytest.raises(Failure, match="no memory.*lower -c or raise --memory"):
        cold(context=131072, batch=16, memory=budget)


def test_a_mean_embedding_is_the_mean_of_last_ones(cold):
    prompt = text(1, 12)
    with cold(batch=5) as engine:
        lasts = [
            {"prompt": prompt[:n], "pooling": "last", "normalize": False} for n in range(1, 13)
        ]
        mean = {"prompt": prompt, "pooling": "mean"}
        replies = engine.ask_together([SAMPLING | {"prompt": prompt}, mean, *lasts])
    expected = np.mean([reply.embedding for reply in replies[2:]], axis=0)
    assert replies[1].embedding == pytest.approx(expected / np.linalg.norm(expected), abs=1e-6)
    assert [outcome(replies[0])] == alone(cold, [SAMPLING | {"prompt": prompt}])
    with cold() as engine:
        assert engine.ask(**mean).embedding == replies[1].embedding
