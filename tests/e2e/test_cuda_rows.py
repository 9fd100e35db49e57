"""CUDA's row jobs on wild values, and the shortlists that stand in for whole rows of logits."""

import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from gpus import PORTABLE, WithStandIn, read_trace
from serving import Server

TOKENS = 6
LISTED = [
    {},
    {"temperature": 0},
    {"ignore_eos": False, "top_k": 128, "temperature": 3, "min_p": 0, "top_p": 1},
    {"repeat_penalty": 1.5, "presence_penalty": 1, "repeat_last_n": 16},
]
WHOLE = [
    {"top_k": 0},
    {"n_probs": 2},
    {"logit_bias": [[97, 30]]},
    {"presence_penalty": -20},
    {"grammar": "root ::= [a-c]+"},
]


def reply(server, settings):
    body = {"prompt": [97, 98, 99], "n_predict": TOKENS, "seed": 5, "ignore_eos": True}
    answer = server.call("/completion", body | {"return_tokens": True} | settings)
    assert answer["tokens"]
    return answer["tokens"], answer.get("completion_probabilities")


def count_shortlists(trace):
    return sum(event.name == "shortlist" for event in read_trace(trace))


@pytest.mark.parametrize("driver", ["wild_rows", "shortlists"])
def test_driver(cria, driver):
    path = cria.path.parent / "tests" / "unit" / driver
    gpu = WithStandIn(cria, "sm_90")
    done = subprocess.run([path, gpu.first], env=gpu.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("devices", ["CUDA0", "CUDA0,CUDA1"])
def test_replies_are_those_of_whole_rows(cria, tiny, tmp_path, devices):
    """The CPU makes no shortlists. A step that ends in one has no other way back to the host."""
    trace = tmp_path / "trace"
    gpu = WithStandIn(cria, trace=trace)
    flags = ("-m", tiny("llama"), "-c", 256, "--spec-type", "none")
    with Server(cria, *flags) as cpu, Server(gpu, *flags, "-dev", devices, *PORTABLE) as card:
        reply(card, WHOLE[0])  # The first copies between cards are read back, to be checked.
        for settings in LISTED + WHOLE:
            before = len(read_trace(trace))
            tokens, _ = got = reply(card, settings)
            assert got == reply(cpu, settings), settings
            events = read_trace(trace)[before:]
            names = [event.name for event in events if event.kind in ("launch", "replay", "wait")]
            endings = [name for name, after in itertools.pairwise(names) if after == ""]
            assert endings.count("shortlist") == (len(tokens) if settings in LISTED else 0)
            assert "down" not in {event.name for event in events}
        with ThreadPoolExecutor(9) as pool:
            together = list(pool.map(lambda settings: reply(card, settings), LISTED + WHOLE))
        assert together == [reply(cpu, settings) for settings in LISTED + WHOLE]


@pytest.mark.parametrize("drafter", ["draft-mtp", "draft-simple"])
def test_drafts_guess_from_shortlists_as_from_whole_rows(cria, tiny, tmp_path, drafter):
    trace = tmp_path / "trace"
    gpu, model = WithStandIn(cria, trace=trace), tiny("qwen35")
    flags = ("-m", model, "-c", 256, "--spec-type", drafter)
    flags += ("--spec-draft-n-min", 2, "--spec-draft-n-max", 2)
    flags += ("-md", model) if drafter == "draft-simple" else ()
    body = {"prompt": [97, 98, 99], "n_predict": TOKENS, "seed": 5, "ignore_eos": True}
    with Server(cria, *flags) as cpu, Server(gpu, *flags, "-dev", gpu.first, *PORTABLE) as card:
        before = count_shortlists(trace)
        got, want = (
            server.call("/completion", body | {"return_tokens": True}) for server in (card, cpu)
        )
    drafted, accepted = (got["timings"][key] for key in ("draft_n", "draft_n_accepted"))
    assert got["tokens"] == want["tokens"]
    assert (drafted, accepted) == (want["timings"]["draft_n"], want["timings"]["draft_n_accepted"])
    assert drafted > 0 and count_shortlists(trace) - before == TOKENS - accepted + drafted
