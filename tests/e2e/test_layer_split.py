"""-sm layer on stand-in cards, each with a thread, gives one device's bits."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from gpus import PORTABLE, WithStandIn, read_trace
from serving import Server
from triangle.tiny import Tiny

THREE = "-dev", "CUDA0,CUDA1,CUDA2"


@pytest.mark.parametrize(
    ("name", "count", "controls"),
    [
        ("step35", 2, {}),
        ("qwen35moe", 3, {"order": 1}),
        ("gemma3n-small", 3, {"order": 2, "peers": 0}),
    ],
)
def test_cards_give_the_bits_of_one(cria, tiny, tmp_path, name, count, controls):
    model, ids = tiny(name, "q8_0"), range(3, 17)
    want = WithStandIn(cria).logits(tiny, model, ids)
    gpus = WithStandIn(cria, devices=count, trace=tmp_path / "trace", **controls)
    cards = ",".join(f"CUDA{i}" for i in range(count))
    assert (
        Tiny(gpus, tiny.root).logits(model, ids, "-dev", cards, "-ub", 5).tobytes()
        == want.tobytes()
    )
    handed = [e for e in read_trace(tmp_path / "trace") if e.name in ("peer", "relayed")]
    assert {event.device for event in handed} == set(range(1, count))


def test_requests_in_several_stages_get_the_cpu_s_replies(cria, tiny):
    """Their prompts are more batches than the ports have slots."""

    def replies(server):
        def complete(seed):
            body = {"prompt": [(seed + 7 * i) % 200 for i in range(12 + seed)], "n_predict": 3}
            body |= {"seed": seed, "ignore_eos": True, "return_tokens": True, "n_probs": seed % 2}
            reply = server.call("/completion", body)
            return reply["tokens"], reply.get("completion_probabilities")

        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(complete, (1, 2, 4)))

    flags = "-m", tiny("qwen35", "q8_0"), "-c", 64, "-ub", 4, "--spec-type", "none"
    with Server(cria, *flags) as alone:
        want = replies(alone)
    gpus = WithStandIn(cria, devices=3, order=3)
    with Server(gpus, *flags, *THREE, *PORTABLE) as server:
        assert replies(server) == want
        gpus.check_log(server.log)


@pytest.mark.parametrize("mode", ["layer", "tensor"])
def test_draft_heads_guess_as_on_the_cpu(cria, tiny, mode):
    def run(program, *flags):
        done = program(
            *("run", "-m", tiny("qwen35", "q8_0"), "-no-cnv", "-p", "abc", "-n", 7, "--temp", 0),
            *("--spec-type", "draft-mtp", "--spec-draft-n-min", 2, "--spec-draft-n-max", 2, *flags),
        )
        return done.stdout, re.search(r"\d+ of [1-9]\d* drafted", done.stderr)[0]

    flags = "-dev", "CUDA0,CUDA1", "-sm", mode, *PORTABLE
    assert run(WithStandIn(cria), *flags) == run(cria)


@pytest.mark.parametrize(
    "command",
    [
        ("run", "-no-cnv", "-p", "abc", "-n", 2),
        ("run", "-no-cnv", "-p", "abc", "-n", 2, "-ot", r"blk\.0\.=CUDA1"),
        ("bench", "-p", 3, "-n", 0, "-r", 1),
    ],
)
def test_the_user_hears_once_of_copies_that_arrive_wrong(cria, tiny, command):
    for peers in 1, 2:
        done = WithStandIn(cria, peers=peers)(
            *command, "-m", tiny("qwen3", "q8_0"), "-dev", "CUDA0,CUDA1"
        )
        assert done.stderr.count("arrived wrong") == peers - 1, done.stderr


@pytest.mark.parametrize("order", ["late", "eager"])
def test_a_lost_card_ends_the_run_with_its_name(cria, tiny, tmp_path, order):
    run = "run", "-m", tiny("qwen3", "q8_0"), "-no-cnv", "-p", "a" * 9, "-n", 2, "-ub", 4, *THREE
    run += "--spec-type", "none"
    for _ in "the check", "the count":
        (tmp_path / "trace").unlink(missing_ok=True)
        WithStandIn(cria, devices=3, trace=tmp_path / "trace")(*run)
    kernels = sum(e.kind in ("launch", "replay") for e in read_trace(tmp_path / "trace"))
    for launch in kernels // 3, kernels // 2, kernels - 1:
        done = WithStandIn(cria, devices=3, order=order, lose_at=launch)(
            *run, status=1, timeout=120
        )
        assert re.search(r"CUDA\d was lost", done.stderr), done.stderr
