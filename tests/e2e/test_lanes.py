"""The scheduler on a back end that acts as a pipeline, and works as late as it may."""

import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from clients import Served
from e2e.gpus import PORTABLE, WithStandIn
from test_cuda_server import SMALL, ask
from test_cuda_server import alone as served_alone

CANCELLED, ERROR = 4, 5
SEED = int(os.environ.get("CRIA_TEST_SEED", "1"))


@pytest.fixture
def play(cria, tmp_path):
    path = cria.path.parent / "tests" / "unit" / "lanes"
    if not path.is_file():
        pytest.skip(f"{path} is absent; `make test` builds it")

    def run(model, rounds, options=None, **scene):
        options = {"threads": 1, "batch": 64, "context": 1024, "device": "none"} | (options or {})
        file = tmp_path / "scene.json"
        file.write_text(json.dumps({"options": options, "rounds": rounds} | scene))
        done = subprocess.run([path, model, file], capture_output=True, timeout=300, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    return run


def text(seed, length):
    """Few different tokens, so that lookup finds drafts."""
    return random.Random(seed).choices(range(10, 18), k=length)


def reply(prompt, tokens, **more):
    return {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True, "seed": 1} | more


def crowd(count):
    """Requests of every kind, many of which begin alike."""
    dice = random.Random(SEED)
    for i in range(count):
        prompt = text(i % 3, 300)[: dice.randrange(300)] + text(10 + i, dice.randrange(1, 40))
        if i % 6 == 5:
            body = {"prompt": prompt, "pooling": dice.choice(["mean", "last"])}
        else:
            marks = dice.sample(range(1, 300), 4)
            body = reply(prompt, dice.choice([0, 1, 12, 30]), marks=marks, logprobs=i % 4 > 0)
        if i % 5 == 4:
            body["cancel_after"] = dice.randrange(1, 6)
        yield body | {"after": int(i % 7 == 6)} | {"group": 1 + (i > count * 2 // 3)}


def alone(play, model, bodies):
    rounds = [[body | {"cache_prompt": False, "after": 0, "cancel_after": 0}] for body in bodies]
    return [only["outputs"] for (only,) in play(model, rounds, {"spec_type": "none"})["rounds"]]


def check(replies, expected, may_end=(CANCELLED,)):
    for got, outputs in zip(replies, expected, strict=True):
        assert got["finish"] != ERROR or ERROR in may_end
        whole = len(got["outputs"]) if got["finish"] in may_end else None
        assert got["outputs"] == outputs[:whole]


@pytest.mark.parametrize("name", ["llama", "gemma3", "qwen35moe", "step35"])
def test_a_crowd_gets_what_each_would_alone(play, tiny, tmp_path, name):
    model, bodies = tiny(name), list(crowd(24))
    expected = alone(play, model, bodies)
    drafts = {"draft_min": 2}
    scenes = [
        {"stages": 1, "options": drafts},
        {"stages": 3, "options": drafts},
        {"stages": 2, "options": drafts | {"draft_model": str(model)}, "best_tokens": 48},
        {"stages": 4, "options": drafts | {"cache_dir": str(tmp_path / "disk")}},
    ]
    for scene in scenes:
        told = play(model, [bodies, bodies], **scene)
        for replies in told["rounds"]:
            check(replies, expected)
        assert max(batch["beside"] for batch in told["batches"]) == max(scene["stages"] - 1, 1)
        assert told["statistics"]["drafted_tokens"] > 0 < told["statistics"]["cached_tokens"]
    (again,) = play(model, [bodies], **scenes[-1])["rounds"]
    check(again, expected)
    assert any(got["cached"] for got in again[:3])


def test_replies_that_outgrow_the_memory_take_turns(play, tiny):
    model = tiny("qwen35moe")
    bodies = [reply(text(i, 100), 200, logprobs=True) for i in range(4)]
    told = play(model, [bodies], {"draft_min": 2}, stages=3, budget=1024)
    check(told["rounds"][0], alone(play, model, bodies), may_end=())
    assert told["statistics"]["preemptions"] > 0


def test_a_group_gives_way_while_its_steps_are_under_way(play, tiny):
    model = tiny("llama")
    bodies = [reply(text(i, 20), 1000, group=1, logprobs=True) for i in range(4)]
    bodies += [reply(text(i, 20), 20, group=i, after=10) for i in range(4, 6)]
    told = play(model, [bodies], {"batch": 4}, stages=3)
    check(told["rounds"][0], alone(play, model, bodies), may_end=())
    assert told["statistics"]["preemptions"] > 0


@pytest.mark.parametrize(("stages", "share"), [(1, 9), (3, 3), (4, 3)])
def test_replies_are_spread_over_the_stages(play, tiny, stages, share):
    bodies = [reply([10 + i], 200) for i in range(9)]
    batches = play(tiny("llama"), [bodies], {"spec_type": "none"}, stages=stages)["batches"]
    steady = batches[len(batches) // 2 :][:20]
    assert max(batch["spans"] for batch in steady) == share
    assert {batch["beside"] for batch in steady} == {stages - 1}


def test_one_reply_keeps_its_heads(play, tiny):
    model, bodies = tiny("step35"), [reply(text(1, 30), 40, logprobs=True)]
    options = {"spec_type": "draft-mtp", "draft_min": 2}
    told = play(model, [bodies], options, stages=4)
    check(told["rounds"][0], alone(play, model, bodies))
    assert told["statistics"]["drafted_tokens"] >= 40


def test_a_dense_model_s_few_replies_keep_their_heads(play, tiny):
    model, bodies = tiny("qwen35"), [reply(text(i, 30), 40, logprobs=True) for i in range(3)]
    told = play(model, [bodies], {"spec_type": "draft-mtp", "draft_min": 2}, stages=3)
    check(told["rounds"][0], alone(play, model, bodies))
    assert told["statistics"]["drafted_tokens"] >= 3 * 40


def test_a_pipeline_that_never_rests_saves_all_the_same(play, tiny, tmp_path):
    bodies = [reply([10 + i], 400) for i in range(3)] + [reply(text(1, 300), 1)]
    options = {"cache_dir": str(tmp_path / "disk"), "spec_type": "none"}
    batches = play(tiny("llama"), [bodies], options, stages=3)["batches"]
    assert batches[len(batches) // 2]["exports"] > 0


def test_no_prompt_is_queued_before_another_s_first_token_is_out(play, tiny):
    bodies = [reply(text(i, 300), 1) for i in range(3)]
    batches = play(tiny("llama"), [bodies], stages=1)["batches"]
    assert {after["beside"] for batch, after in pairwise(batches) if batch["outputs"]} == {0}
    assert any(batch["beside"] for batch in batches)


@pytest.mark.parametrize("stages", [1, 2])
def test_replies_get_as_long_as_the_embeddings_beside_them(play, tiny, stages):
    """A step of 200 tokens takes far longer than a reply's, of one."""
    texts = [{"prompt": text(i, 1000), "pooling": "last"} for i in range(3)]
    options = {"batch": 200, "spec_type": "none"}
    bodies = [reply([10], 1000), *texts]
    batches = play(tiny("llama"), [bodies], options, stages=stages, best_tokens=200)["batches"]
    large = [i for i, batch in enumerate(batches) if batch["tokens"] > 1]
    assert large[-1] - large[0] > 3 * len(large)


def test_a_loss_after_its_wait_spoils_nothing_else(play, tiny, tmp_path):
    model = tiny("qwen35moe")
    bodies = [reply(text(1, 600), 0, marks=[300, 400, 500]), reply(text(1, 600), 5, logprobs=True)]
    options = {"cache_dir": str(tmp_path / "disk")}
    told = play(model, [bodies[:1], bodies[1:]], options, stages=3, loses_at=2)
    assert [only["finish"] for (only,) in told["rounds"]] == [ERROR, ERROR]
    assert told["statistics"]["failing"]
    check(play(model, [bodies[1:]], options)["rounds"][0], alone(play, model, bodies[1:]))


def test_a_prompt_goes_in_few_even_batches(play, tiny):
    model = tiny("qwen35moe")
    chat = reply(text(1, 900), 1, marks=[*range(50, 850, 50), 895], logprobs=True)
    turn = reply(text(1, 895) + text(2, 20), 1, logprobs=True)
    told = play(model, [[chat], [turn]], {"batch": 400}, stages=1, best_tokens=200)
    assert [batch["tokens"] for batch in told["batches"]] == [300, 300, 295, 5, 20]
    check([only for (only,) in told["rounds"]], alone(play, model, [chat, turn]))


def test_whole_batches_and_replies_take_turns(play, tiny):
    bodies = [reply([10], 1000), reply(text(1, 1000), 1)]
    options = {"batch": 400, "spec_type": "none"}
    told = play(tiny("llama"), [bodies], options, stages=1, best_tokens=200)
    large = [i for i, batch in enumerate(told["batches"]) if batch["tokens"] > 1]
    assert all(told["batches"][i]["tokens"] >= 200 for i in large)
    assert large[2] - large[1] > 1


@pytest.mark.parametrize(
    ("family", "name", "cards"), [("sm_80", "qwen35moe", 2), ("gfx1100", "step35", 3)]
)
def test_a_server_on_a_pipeline_of_cards(cria, tiny, tmp_path, family, name, cards):
    gpu, model = WithStandIn(cria, family, devices=cards), tiny(name, "q8_0")
    devices = ",".join(f"{gpu.first[:-1]}{i}" for i in range(cards))
    flags = *SMALL, *PORTABLE, "-dev", devices, "--cache-dir", tmp_path, "--spec-draft-n-min", 2
    prompts = [text(0, 150 * (i % 5 == 0)) + text(i, 1 + i) for i in range(10)]
    with Served(gpu, model, *flags) as server, ThreadPoolExecutor(10) as pool:
        together = [tokens for tokens, _ in pool.map(ask, [server] * 10, prompts)]
        assert gpu.first[:-1] + str(cards - 1) in server.log
    assert together == served_alone(cria, model, prompts)
