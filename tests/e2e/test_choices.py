"""Copies of a request, and the server's `n`: each is what a request of its own would be."""

import pytest
from clients import Served
from library import Engine, Failure, load

HOT = {"temperature": 5, "top_k": 0, "min_p": 0, "max_tokens": 12, "logit_bias": {"97": 2}}
BODIES = {
    "raw": {"prompt": "Once", "stop": ["e", "zz"], "top_logprobs": 2},
    "grammar": {"prompt": "Once", "grammar": "root ::= [a-f]{9}"},
    "chat": {"messages": [{"role": "user", "content": "hi"}], "json_schema": {"type": "integer"}},
}
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


@pytest.fixture
def engine(cria, tiny):
    with Engine(load(cria), tiny("qwen3"), chat_template=TEMPLATE, context=256) as opened:
        yield opened


@pytest.fixture(scope="module")
def server(cria, tiny):
    with Served(cria, tiny("qwen3")) as served:
        yield served


def said(reply):
    return reply.tokens, reply.content, reply.top, reply.finish


@pytest.mark.parametrize("name", BODIES)
def test_a_copy_is_a_request_with_a_later_seed_and_outlives_the_first(engine, name):
    body = HOT | BODIES[name]
    first = engine.open(**body, seed=7)
    copies = [first.copy(step) for step in range(3)]
    assert all((copy.prompt, copy.tokens) == (first.prompt, first.tokens) for copy in copies)
    first.close()
    got = [said(copy.start().until()) for copy in copies]
    assert got == [said(engine.ask(**body, seed=seed)) for seed in (7, 8, 9)]
    assert got[0] != got[1] != got[2]


@pytest.mark.parametrize("prompt", ["Twice", ["a", 98]])
def test_a_copy_takes_another_raw_prompt(engine, prompt):
    body = HOT | BODIES["grammar"] | {"seed": 7, "top_logprobs": 2}
    copy = engine.open(**body).copy(0, prompt)
    assert said(copy.start().until()) == said(engine.ask(**body | {"prompt": prompt}))


def test_what_cannot_be_copied(engine):
    with pytest.raises(Failure, match="bad input.*has started"):
        engine.open(prompt="a", max_tokens=1).start().copy(1)
    with pytest.raises(Failure, match="bad input.*`messages`"):
        engine.open(**BODIES["chat"]).copy(0, "a")
    with pytest.raises(Failure, match="bad input.*`prompt`"):
        engine.open(prompt="a").copy(0, {})


def texts(server, **body):
    return [choice["text"] for choice in server.call("/v1/completions", HOT | body)["choices"]]


@pytest.mark.parametrize("field", ["n", "n_cmpl"])
def test_each_prompts_choices_count_up_from_the_seed(server, field):
    alone = [texts(server, prompt=p, seed=seed)[0] for p in ("a", "b") for seed in (7, 8)]
    assert texts(server, prompt=["a", "b"], seed=7, **{field: 2}) == alone


@pytest.mark.parametrize("seed", [None, -1, 2**32 - 1])
def test_without_a_seed_equal_prompts_get_different_replies(server, seed):
    assert len(set(texts(server, prompt=["a"] * 3, n=2, seed=seed, ignore_eos=True))) == 6


def test_copies_outgrow_the_states_that_they_share(engine):
    """Each letter of each reply leads to new states, until they are too many to keep."""
    letters = "abcdefghijklmnop"
    nested = " | ".join(f'"{letter}" root "{letter}"' for letter in letters)
    body = HOT | {"prompt": "a", "grammar": f"root ::= {nested} | [~]", "max_tokens": 150}
    body["logit_bias"] = [["~", False]]
    first = engine.open(**body, seed=0)
    copies = [first.copy(step).start() for step in range(4)]
    alone = [said(engine.ask(**body, seed=seed)) for seed in range(4)]
    assert [said(copy.until()) for copy in copies] == alone
    assert {len(tokens) for tokens, *_ in alone} == {150}
