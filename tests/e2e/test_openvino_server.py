"""The server on OpenVINO. Log-probabilities are compared, bit for bit, with those of a lone, cold
request on the same device."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.error import HTTPError

import numpy as np
import pytest
from clients import Served
from e2e.openvino_checks import is_sound, is_whole
from e2e.openvino_runtime import CPU, NPU, WithIntel
from serving import Server
from test_disk_cache import cached, ids, text, wait_for
from triangle.tiny import relative_rms

SMALL = "-c", 1024, "-ub", 67
FOUR_LETTERS = [[token, 50] for token in range(97, 101)]  # So that guesses are often right.


def ask(server, prompt, count=4, **extra):
    """Returns the tokens with their log-probabilities, and the timings."""
    body = {"prompt": prompt, "seed": 5, "n_predict": count, "ignore_eos": True, "n_probs": 1}
    reply = server.call("/completion", body | extra)
    tokens = [(token["id"], token["logprob"]) for token in reply["completion_probabilities"]]
    assert len(tokens) == count and is_sound(server.log)
    return tokens, reply["timings"]


class Setup:
    """A model on a device, with a server that nothing disturbs and one for tests to share."""

    def __init__(self, program, model, stack):
        self.program, self.model = program, model
        self.flags = "-m", model, *SMALL, "-dev", program.device
        self.cold = stack.enter_context(Served(program, None, *self.flags, "--spec-type", "none"))
        self.server = stack.enter_context(Served(program, None, *self.flags))
        assert is_whole(self.cold.log) and "one token at a time" not in self.cold.log

    def check(self, server, prompt, count=4, **extra):
        """Returns the prompt with its reply, and the timings."""
        tokens, timings = ask(server, prompt, count, **extra)
        assert tokens == self.alone(prompt, count, **extra)
        return prompt + [token for token, _ in tokens], timings

    def alone(self, prompt, count=4, **extra):
        tokens, timings = ask(self.cold, prompt, count, cache_prompt=False, **extra)
        assert timings["prompt_n"] == len(prompt)
        return tokens


@pytest.fixture(
    scope="module",
    params=[("qwen35moe", CPU), ("gemma4-unified", CPU), ("gpt-oss", NPU)],
    ids="-".join,
)
def on(request, cria, openvino, tiny, tmp_path_factory):
    name, device = request.param
    program = openvino if device == CPU else WithIntel(cria, tmp_path_factory.mktemp("intel"))
    with ExitStack() as stack:
        yield Setup(program, tiny(name, "q8_0"), stack)


def test_twelve_at_once_equal_each_alone(on):
    prompts = [ids(0, 130 * (i % 6 == 0)) + ids(i, 1 + 7 * i) for i in range(12)]
    before = on.server.metric("llamacpp:n_decode_total")
    with ThreadPoolExecutor(12) as pool:
        together = [tokens for tokens, _ in pool.map(ask, [on.server] * 12, prompts, [12] * 12)]
    assert on.server.metric("llamacpp:n_decode_total") - before < 12 * 12
    assert together == [on.alone(prompt, 12) for prompt in prompts]


def test_a_prefix_is_reused(on):
    talk, _ = on.check(on.server, ids(20, 150))
    on.check(on.server, ids(21, 20))
    talk, timings = on.check(on.server, talk + ids(22, 40))
    assert timings["prompt_n"] == 41
    assert on.check(on.server, ids(20, 150))[1]["prompt_n"] < 150
    on.check(on.server, talk[:170] + ids(23, 9))  # It branches inside a tile.


def test_a_second_conversation_follows_a_long_first_one(on):
    """Each leaves its keys where the next one's are shown from, so the servers' orders differ."""
    second, third = ids(31, 50), ids(33, 50)
    want = [on.alone(prompt, 20) for prompt in (third, second)]
    first, _ = on.check(on.server, ids(30, 700))
    assert [ask(on.server, prompt, 20)[0] for prompt in (second, third)] == want[::-1]
    assert on.check(on.server, first + ids(32, 3))[1]["prompt_n"] == 4


def test_a_cancelled_request_leaves_nothing_wrong(on):
    prompt = ids(40, 600)
    for lines in 0, 9:  # In its prompt, and in its reply.
        body = {"prompt": prompt, "n_predict": 400, "ignore_eos": True, "stream": True, "seed": 5}
        with on.server.open("/completion", body) as response:
            for _ in range(lines):
                response.readline()
        wait_for(lambda: on.server.metric("llamacpp:requests_processing") == 0)
    assert on.check(on.server, prompt, 20)[1]["prompt_n"] < len(prompt)


def test_drafts_change_nothing(on, tiny):
    sources = {
        "qwen35moe": ("--spec-type", "draft-mtp"),
        "gemma4-unified": ("--spec-type", "draft-simple", "-md", tiny("qwen35")),
        "gpt-oss": ("--spec-type", "ngram"),
    }
    flags = *sources[on.model.name.split(".")[0]], "--spec-draft-n-min", 5
    prompt = [97 + token % 4 for token in ids(50, 110)]
    with Served(on.program, None, *on.flags, *flags) as server:
        talk, timings = on.check(server, prompt, 40, logit_bias=FOUR_LETTERS, temperature=1.5)
        assert 0 < timings["draft_n_accepted"] < timings["draft_n"]
        assert on.check(server, [*talk, 97])[1]["prompt_n"] == 2


def test_state_comes_back_from_disk(on, tmp_path):
    flags = *on.flags, "--cache-dir", tmp_path
    with Server(on.program, *flags) as server:
        talk, _ = on.check(server, ids(60, 270))
    with Server(on.program, *flags, "-ub", 5) as server:
        assert on.check(server, talk + ids(61, 5))[1]["prompt_n"] == 6


def test_embeddings_are_the_cpu_s(cria, openvino, tiny):
    def embed(program, *flags):
        texts = [ids(1, 70), ids(2, 3), ids(3, 33)]
        with Served(program, tiny("qwen3"), *SMALL, "--pooling", "mean", *flags) as server:
            replies = [
                server.call("/v1/embeddings", {"input": some}) for some in (texts, texts[2:])
            ]
        return np.array([item["embedding"] for reply in replies for item in reply["data"]])

    got = embed(openvino, "-dev", CPU)
    assert 0 < relative_rms(got, embed(cria)) < 1e-3
    assert (got[2] == got[3]).all()


def test_state_of_other_arithmetic_is_never_used(intel, tiny, tmp_path):
    """Each way to compute finds its own state on disk, and no other's."""
    program = intel()
    run = "run", "-m", tiny("qwen3", "q8_0"), "-no-cnv", "-p", text(1, 200), "-n", 1, "-t", 1
    run += "-c", 512, "--cache-dir", tmp_path / "state"
    ways = [("-dev", "none"), ("-dev", CPU), ("-dev", NPU), ("-dev", CPU, "-ngl", 2)]
    ways += [("-dev", CPU, "--openvino-weights", "4bit"), ("-dev", NPU, "-c", 1024)]
    assert [cached(program(*run, *way)) for way in ways] == [0] * len(ways)
    assert cached(intel(NPU_NPU_DRIVER_VERSION=2)(*run, "-dev", NPU)) == 0
    assert cached(program(*run, "-dev", CPU)) > 0


def test_a_saved_prompt_is_computed_again_on_another_device(openvino, tiny, tmp_path):
    def run(device, *flags):
        sampling = "-no-cnv", "-n", 30, "--ignore-eos", "-s", 1, "-t", 1, "-c", 512
        return openvino("run", "-m", model, "-p", text(1, 200), *sampling, "-dev", device, *flags)

    model, saving = tiny("qwen35", "q8_0"), ("--prompt-cache", tmp_path / "prompt.bin")
    run("none", *saving)
    from_cpu, cold = (tmp_path / "prompt.bin").read_bytes(), run(CPU)
    first = run(CPU, *saving)
    assert (tmp_path / "prompt.bin").read_bytes() != from_cpu
    second = run(CPU, *saving)
    assert cached(second) > 190 and cold.stdout == first.stdout == second.stdout


def test_a_failed_step_is_an_error_and_nothing_wrong_is_kept(intel, tiny, tmp_path):
    broken, prompt = tmp_path / "broken", ids(1, 200)
    flags = "-m", tiny("qwen35", "q8_0"), *SMALL, "-dev", CPU, "--cache-dir", tmp_path / "state"
    with Server(intel(fail_while=broken), *flags) as server:
        want, _ = ask(server, prompt, cache_prompt=False)
        ask(server, prompt[:100])
        broken.touch()
        with pytest.raises(HTTPError, match="500") as refusal:
            ask(server, prompt)
        assert re.search(f"{CPU}.* told to fail", json.load(refusal.value)["error"]["message"])
        broken.unlink()
        assert ask(server, prompt)[0] == want
