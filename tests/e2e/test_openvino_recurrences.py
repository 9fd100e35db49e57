"""Convolutions and delta nets in OpenVINO's graphs. The CPU, which goes a token at a time, is the
reference for their closed form over a tile."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from e2e.openvino_runtime import CPU, NPU
from serving import Server
from triangle.heads import trunk_alone
from triangle.tiny import EXACT_CACHE, relative_rms


def among_letters(seed, count):
    return random.Random(seed).choices([97, 98, 99], k=count)


@pytest.fixture(scope="module")
def harsh(tiny, tmp_path_factory):
    """Its heads range from never forgetting to forgetting at once. Two get a slow decay from a
    large scale and a tiny softplus, as some of Qwen3.5's do. Strengths are near 0 or 1."""
    file = trunk_alone(tiny("qwen35"))
    file.tensors["blk.0.ssm_a"][:] = -1e-7, -0.01, -80, -80, -1e5, -1
    file.tensors["blk.0.ssm_dt.bias"][:] = 0, 0, -10, -8, 5, 20
    file.tensors["blk.0.ssm_beta.weight"] *= 6
    return file.write(tmp_path_factory.mktemp("recurrences") / "harsh.gguf")


@pytest.mark.parametrize(("device", "tolerance"), [(CPU, 1e-4), (NPU, 1e-2)])
def test_repeated_tokens_and_extreme_decays_stay_near_the_cpu(
    intel, tiny, harsh, device, tolerance
):
    """A run of one token gives a tile equal keys. No error may build up over 60 tiles."""
    random_ids = random.Random(1).choices(range(200), k=1000)
    ids = [5] * 300 + [7, 8] * 150 + random_ids + [i for i in range(8) for _ in range(50)]
    runtime, flags = intel(device=device, halves="all"), ("-c", 2048, *EXACT_CACHE)
    got, want = runtime.logits(tiny, harsh, ids, *flags), tiny.logits(harsh, ids, *flags)
    assert "has no op" not in runtime.log and "one token at a time" not in runtime.log
    worst = max(map(relative_rms, np.split(got, 20), np.split(want, 20)))
    assert worst < tolerance


@pytest.mark.parametrize(
    ("device", "name", "controls"),
    [(CPU, "qwen4exp", {}), (NPU, "qwen35", {}), (CPU, "qwen35", {"errs_by": "row"})],
)
def test_drafts_snapshots_forks_and_imports_change_no_bit(intel, tiny, device, name, controls):
    """Qwen3.8 has a dilated convolution. With "row", a draft takes a step for each token."""
    intel(device=device, **controls).drive("interleave", tiny(name), 1, device)


def ask(server, prompt, **more):
    body = {"prompt": prompt, "n_predict": 70, "temperature": 0, "n_probs": 1}
    body["logit_bias"] = [[token, 30] for token in (97, 98, 99)]
    reply = server.call("/completion", body | more)
    return [(t["id"], t["logprob"]) for t in reply["completion_probabilities"]], reply["timings"]


def test_the_server_drafts_and_resumes_as_if_it_did_neither(intel, tiny):
    runtime, prompts = intel(), [among_letters(i, 25 + 30 * i) for i in range(3)]
    flags = "-m", tiny("qwen35"), "-c", 512, "-dev", NPU, "--draft-min", 3, "--spec-type"
    with Server(runtime, *flags, "ngram") as server, ThreadPoolExecutor() as pool:
        first = list(pool.map(ask, [server] * 3, prompts))
        prompts.append(prompts[2] + [token for token, _ in first[2][0]] + [97, 98])
        resumed = ask(server, prompts[3])
    assert resumed[1]["prompt_n"] < 5
    assert all(0 < t["draft_n_accepted"] for _, t in first)
    assert any(t["draft_n_accepted"] < t["draft_n"] for _, t in first)
    with Server(runtime, *flags, "none") as server:
        for prompt, (tokens, _) in zip(prompts, [*first, resumed], strict=True):
            assert ask(server, prompt, cache_prompt=False)[0] == tokens


def test_a_decay_for_each_channel_is_left_to_the_cpu(openvino, tiny):
    model, ids = tiny("ling3"), list(range(70))
    got = openvino.logits(tiny, model, ids, *EXACT_CACHE)
    assert "a delta net whose channels decay apart" in openvino.log
    assert relative_rms(got, tiny.logits(model, ids, *EXACT_CACHE)) < 1e-4
