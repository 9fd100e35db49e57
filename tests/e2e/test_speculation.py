"""No drafter changes a token or a log-probability. The reference is an engine without one."""

import random

import numpy as np
import pytest
from library import Engine, Failure, load
from scripted import write_scripted
from triangle import CASES
from triangle.gguf_file import File
from triangle.heads import HEADED

FORCED = {"draft_min": 5}  # Otherwise lengths depend on timing.


def bodies():
    """Replies that keep to four tokens, so that guesses are often right and often wrong, and that
    cross a page edge."""
    for seed in range(4):
        letters = range(97, 101)
        yield {
            "prompt": random.Random(seed).choices(letters, k=100 + 7 * seed),
            "logit_bias": [[token, 50] for token in letters],
            "temperature": [0, 0, 0.7, 1.5][seed],
            "presence_penalty": 0.5 * (seed % 2),
            "repeat_last_n": 2,
            "seed": seed,
            "max_tokens": 40,
            "logprobs": True,
        }


def outcome(reply):
    return reply.finish, reply.content, reply.tokens, reply.logprobs


def converse(engine):
    """Four requests at once, then each one's next turn, which resumes from the state it left."""
    first = engine.ask_together(bodies())
    turns = zip(bodies(), first, strict=True)
    second = engine.ask_together(
        body | {"prompt": body["prompt"] + reply.tokens + [97], "max_tokens": 8}
        for body, reply in turns
    )
    assert [reply.totals.computed for reply in second] == [2] * 4
    return first + second


@pytest.fixture
def engine(cria):
    return lambda model, **options: Engine(load(cria), model, **{"context": 512} | options)


@pytest.fixture
def compare(engine):
    """Returns how many tokens were drafted and accepted."""

    def run(model, **options):
        with engine(model, spec_type="none") as plain, engine(model, **options) as drafting:
            expected, replies = converse(plain), converse(drafting)
            before, after = plain.statistics(), drafting.statistics()
        assert [outcome(reply) for reply in replies] == [outcome(reply) for reply in expected]
        assert {reply.finish for reply in replies} == {"length"}
        assert before["drafted_tokens"] == 0
        assert after["drafted_tokens"] == sum(reply.totals.drafted for reply in replies)
        assert after["accepted_tokens"] == sum(reply.totals.accepted for reply in replies)
        return after["drafted_tokens"], after["accepted_tokens"]

    return run


@pytest.mark.parametrize("name", CASES)
def test_lookup_changes_nothing(compare, tiny, name):
    drafted, accepted = compare(tiny(name), spec_type="ngram", **FORCED)
    assert 0 < accepted < drafted


@pytest.mark.parametrize("name", HEADED)
def test_heads_change_nothing(compare, tiny, name):
    drafted, accepted = compare(tiny(name), spec_type="draft-mtp", **FORCED)
    assert 0 < accepted < drafted


@pytest.mark.parametrize(
    "name, small", [("qwen35", "qwen3"), ("step35", "qwen35"), ("llama", "gemma3")]
)
def test_a_draft_model_and_lookup_change_nothing(compare, tiny, name, small):
    drafted, accepted = compare(tiny(name), draft_model=str(tiny(small)), **FORCED)
    assert 0 < accepted < drafted


@pytest.mark.parametrize("name", ["llama", "gpt-oss", "qwen35"])
def test_a_model_guesses_its_own_replies(compare, tiny, name):
    """At any temperature, and whether its state rewinds, is windowed or is fixed."""
    options = {"spec_type": "draft-simple", "draft_model": str(tiny(name)), "batch": 64}
    drafted, accepted = compare(tiny(name), **options, **FORCED)
    assert accepted == drafted > 100


def test_drafts_give_way_when_memory_is_short(engine, tiny):
    """In ever smaller budgets, until requests have had to wait for each other."""
    model = tiny("qwen35")
    options = {"spec_type": "draft-mtp", "batch": 32, "context": 256, **FORCED}
    with engine(model, spec_type="none") as plain:
        expected = [outcome(reply) for reply in plain.ask_together(bodies())]
    memory, waited = 8 << 20, False
    while not waited:
        with engine(model, memory=memory, **options) as drafting:
            assert [outcome(reply) for reply in drafting.ask_together(bodies())] == expected
            statistics = drafting.statistics()
            memory -= drafting.properties["memory"]["state"] // 3
        waited = statistics["preemptions"] > 0
    assert statistics["drafted_tokens"] > 0


def resized(model, path, extra):
    """The model with more tokens at the end of its vocabulary."""
    file = File(model)
    file.keys["tokenizer.ggml.tokens"] += [f"<extra{i}>" for i in range(extra)]
    file.keys["tokenizer.ggml.token_type"] += [1] * extra
    for name in "token_embd.weight", "output.weight":
        file.tensors[name] = np.resize(file.tensors[name], (288 + extra, 64))
    return file.write(path)


def test_vocabularies_may_differ_at_their_ends(compare, engine, tiny, tmp_path):
    model, wider = tiny("llama"), resized(tiny("llama"), tmp_path / "wider.gguf", 40)
    options = {"spec_type": "draft-simple", **FORCED}
    assert compare(model, draft_model=str(wider), **options)[1] > 100
    assert compare(wider, draft_model=str(model), **options)[1] > 100
    with engine(wider, draft_model=str(model), **options) as opened:
        reply = opened.ask(prompt=[97, 300], max_tokens=5, ignore_eos=True)
    assert (len(reply.tokens), reply.totals.drafted) == (5, 0)


def test_unfit_draft_models_are_refused(engine, tiny, tmp_path):
    model, file = tiny("llama"), File(tiny("llama"))
    pieces = file.keys["tokenizer.ggml.tokens"]
    pieces[65:91] = pieces[90:64:-1]
    for complaint, options in {
        "spells 26 tokens differently": {"draft_model": file.write(tmp_path / "other.gguf")},
        "has 888 tokens": {"draft_model": resized(model, tmp_path / "wide.gguf", 600)},
        "absent.gguf": {"draft_model": tmp_path / "absent.gguf"},
        "needs a draft model": {"spec_type": "draft-simple"},
        "choose one": {"spec_type": "draft-simple,draft-mtp", "draft_model": model},
    }.items():
        with pytest.raises(Failure, match=complaint):
            engine(model, **{key: str(value) for key, value in options.items()})


def test_a_small_batch_bounds_drafts(compare, tiny):
    small = {"spec_type": "draft-simple", "draft_model": str(tiny("qwen35"))}
    assert compare(tiny("qwen35"), **small, batch=7, draft_min=31)[1] > 0
    assert compare(tiny("qwen35"), spec_type="draft-mtp", batch=7, draft_min=31)[1] > 0
    assert compare(tiny("qwen35"), spec_type="ngram", batch=7, draft_min=31)[1] > 0


@pytest.fixture
def counting(tmp_path):
    """A model that counts to 40, and a prompt that has the count already."""
    model = write_scripted(tmp_path / "count.gguf", [f"{i}," for i in range(41)])
    return model, [*range(259, 300), 65]


def test_a_copy_takes_few_steps(engine, counting):
    model, prompt = counting
    with engine(model, draft_min=9, draft_max=9) as drafting:
        drafting.ask(prompt=prompt, max_tokens=0)  # However many slices the prompt takes.
        before = drafting.statistics()["steps"]
        reply = drafting.ask(prompt=prompt)
        steps = drafting.statistics()["steps"] - before
    assert (reply.finish, reply.content) == ("end", "".join(f"{i}," for i in range(41)))
    assert (steps, reply.totals.accepted) == (6, 36)


@pytest.mark.parametrize("limit", [{"stop": "5,6"}, {"max_tokens": 7}, {"context": 50}])
def test_a_reply_ends_inside_a_draft(engine, counting, limit):
    model, prompt = counting
    context = limit.get("context", 512)
    replies = []
    for options in {"spec_type": "none"}, {"draft_min": 31}:
        with engine(model, context=context, **options) as opened:
            replies.append(opened.ask(prompt=prompt, **limit))
    assert outcome(replies[0]) == outcome(replies[1])
    assert len(replies[1].tokens) < 9 and replies[1].totals.accepted > 3


def test_flags(cria, engine, counting):
    model, _ = counting
    run = ("run", "-m", model, "-no-cnv", "-p", "aaaa", "-l", "97+99", "-n", 12, "-t", 1)
    fixed = ("--spec-draft-n-min", 3, "--spec-draft-n-max", 3)
    assert "8 of 8 drafted" in cria(*run, *fixed).stderr
    assert "8 of 8 drafted" in cria(*run, *fixed, "--spec-type", "ngram-mod").stderr
    assert "drafted" not in cria(*run, *fixed, "--spec-type", "none").stderr
    assert "drafted" not in cria(*run, *fixed, "--spec-draft-p-min", 1).stderr
    with pytest.raises(Failure, match='bad input.*"draft-eagle3"; use none'):
        engine(model, spec_type="ngram,draft-eagle3")
