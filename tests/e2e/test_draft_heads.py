"""Draft heads (MTP). A miswired one still gives the right text, so its logits are checked here."""

import numpy as np
import pytest
from library import Engine, Failure, load
from triangle import CASES, checkpoint
from triangle.gguf_file import File
from triangle.heads import (
    DEPTH,
    HEADED,
    STRIDE,
    guesses,
    heads_alone,
    heads_for_llama_cpp,
    text,
    trunk_alone,
)
from triangle.tiny import relative_rms, sample

LETTERS = [97, 98, 99]
AMONG_LETTERS = {
    "logit_bias": [[token, 30] for token in LETTERS],
    "temperature": 0,
    "max_tokens": 30,
}


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe", "qwen4exp"])
def test_the_head_is_kept(tiny, name):
    file, source = File(tiny(name)), checkpoint.make(CASES[name])[0]
    assert (file.keys["block_count"], file.keys["nextn_predict_layers"]) == (3, 1)

    projections = ["fc_embedding", "fc_hidden"] if name == "qwen4exp" else ["fc"]
    expected = {
        "nextn.eh_proj": np.hstack([source[f"mtp.{part}.weight"] for part in projections]),
        "nextn.enorm": source["mtp.pre_fc_norm_embedding.weight"] + 1,
        "nextn.hnorm": source["mtp.pre_fc_norm_hidden.weight"] + 1,
        "attn_q": source["mtp.layers.0.self_attn.q_proj.weight"],
    }
    for tensor, values in expected.items():
        assert np.array_equal(file.tensors[f"blk.2.{tensor}.weight"], values), tensor


@pytest.mark.parametrize("name", HEADED)
def test_logits_match_llama_cpp(tiny, tmp_path, name):
    heads = heads_for_llama_cpp(tiny(name)).write(tmp_path / "heads.gguf")
    logits = guesses(tiny, tiny(name), heads, text(name))[::STRIDE]
    recorded = np.load(CASES[name].data(".heads.npy"))
    assert relative_rms(sample(logits.reshape(len(recorded), -1)), recorded) < 1e-3


@pytest.mark.parametrize("name", HEADED)
def test_every_packaging_and_placement_gives_the_same_bits(tiny, tmp_path, name):
    model, ids = tiny(name), text(name)[:40]
    expected = guesses(tiny, model, model, ids)
    assert np.array_equal(guesses(tiny, model, model, ids, parts=3), expected)
    trunk = trunk_alone(model).write(tmp_path / "trunk.gguf")
    for shared in False, True:
        heads = heads_alone(model, shared).write(tmp_path / "heads.gguf")
        assert np.array_equal(guesses(tiny, trunk, heads, ids), expected)


def test_early_names_of_qwen4exp(tiny, tmp_path):
    model, ids = tiny("qwen4exp"), text("qwen4exp")[:9]
    file = heads_alone(model, shared=True)
    names = {"norm": "blk.2.nextn.shared_head_norm", "down": "output_hc_down", "up": "output_hc_up"}
    for part, early in names.items():
        file.tensors[f"{early}.weight"] = file.tensors.pop(f"blk.2.nextn.hc_head_{part}.weight")
    heads = file.write(tmp_path / "early.gguf")
    assert np.array_equal(guesses(tiny, model, heads, ids), guesses(tiny, model, model, ids))


def test_glm_reads_the_rows_that_its_indexer_chooses(tiny, tmp_path):
    model, ids = tiny("glm-dsa"), text("glm-dsa")[:40]
    dense = heads_for_llama_cpp(model).write(tmp_path / "dense.gguf")
    same = (guesses(tiny, model, model, ids) == guesses(tiny, model, dense, ids))[:, 0].all(axis=1)
    assert same.tolist() == [rows <= 24 for rows in range(2, 39)]


def expected_counts(tiny, model, prompt, reply, depth):
    """What drafts of `depth` tokens come to, by the logits that were checked above."""
    tokens = prompt + reply
    logits = guesses(tiny, model, model, tokens + [0] * DEPTH)
    guessed = np.take(LETTERS, logits[:, :, LETTERS].argmax(axis=2))
    count, drafted, accepted = len(prompt) + 1, 0, 0
    while count < len(tokens):
        length, right = min(depth, len(tokens) - count - 1), 0
        while right < length and guessed[count - 2, right] == tokens[count + right]:
            right += 1
        count, drafted, accepted = count + right + 1, drafted + length, accepted + right
    return drafted, accepted


@pytest.mark.parametrize("name", HEADED)
def test_the_engine_drafts_what_the_heads_guess(cria, tiny, name):
    """With three requests at once, and again when they resume from the prefix tree."""
    model, depth = tiny(name), 2 if name == "step35" else DEPTH
    options = {"spec_type": "draft-mtp", "draft_min": DEPTH, "draft_max": DEPTH, "batch": 48}
    prompts = [text(name)[start:end] for start, end in [(0, 110), (5, 9), (20, 80)]]
    with Engine(load(cria), model, cache_type_k="f32", cache_type_v="f32", **options) as engine:
        for turn in range(2):
            replies = engine.ask_together(AMONG_LETTERS | {"prompt": prompt} for prompt in prompts)
            for prompt, reply in zip(prompts, replies, strict=True):
                expected = expected_counts(tiny, model, prompt, reply.tokens, depth)
                assert (reply.totals.drafted, reply.totals.accepted) == expected
                assert turn == 0 or reply.totals.computed == 2
                prompt += [*reply.tokens, 97]
        assert engine.statistics()["accepted_tokens"] > 0


def test_the_disk_cache_restores_the_heads_rows(cria, tiny, tmp_path):
    model, prompt = tiny("step35"), text("step35")
    options = {
        "cache_dir": str(tmp_path),
        "cache_type_k": "f32",
        "cache_type_v": "f32",
        "draft_min": 2,
    }
    replies = []
    for types in "draft-mtp", "draft-mtp", "none":
        with Engine(load(cria), model, spec_type=types, **options) as engine:
            replies.append(engine.ask(prompt=prompt, **AMONG_LETTERS))
    assert [reply.totals.computed for reply in replies] == [150, 1, 150]
    assert [reply.tokens for reply in replies] == [replies[0].tokens] * 3
    counts = replies[1].totals.drafted, replies[1].totals.accepted
    assert counts == expected_counts(tiny, model, prompt, replies[1].tokens, 2)


def test_heads_are_found_and_can_be_turned_off(cria, tiny, tmp_path):
    model = tiny("step35")
    trunk = trunk_alone(model).write(tmp_path / "trunk.gguf")
    heads = heads_alone(model).write(tmp_path / "mtp é.gguf")
    run = ("run", "-no-cnv", "-p", "a", "-n", 3, "-t", 1, "--temp", 0, "--spec-draft-n-min", 1)
    assert "of 1 drafted" in cria(*run, "-m", model).stderr
    assert "of 1 drafted" in cria(*run, "-m", trunk, "-md", heads).stderr
    assert "drafted" not in cria(*run, "-m", trunk).stderr
    assert "drafted" not in cria(*run, "-m", model, "--spec-type", "ngram").stderr
    assert "drafted" not in cria(*run, "-m", model, "--spec-draft-p-min", 0.9).stderr
    assert "is not used" in cria(*run, "-m", trunk, "-md", heads, "--spec-type", "none").stderr
    assert "this one with -md" in cria(*run, "-m", heads, status=1).stderr


def test_faulty_heads(cria, tiny, tmp_path):
    lib, model = load(cria), tiny("qwen35")
    foreign = heads_alone(tiny("qwen35moe")).write(tmp_path / "foreign.gguf")
    with pytest.raises(Failure, match="foreign.gguf: its architecture is qwen35moe"):
        Engine(lib, model, draft_model=str(foreign))
    with pytest.raises(Failure, match="has no draft head"):
        Engine(lib, tiny("qwen3"), spec_type="draft-mtp")

    file = File(model)
    del file.tensors["blk.2.nextn.enorm.weight"]
    lacking = file.write(tmp_path / "lacking.gguf")
    with pytest.raises(Failure, match="blk.2.nextn.enorm is missing"):
        Engine(lib, lacking, spec_type="draft-mtp")
    file = File(model)
    file.tensors["blk.2.nextn.eh_proj.weight"][:] = np.nan
    replies, warned = [], []
    for path in model, lacking, file.write(tmp_path / "nan.gguf"):
        with Engine(lib, path, draft_min=2) as engine:
            replies.append(engine.ask(prompt=[97], max_tokens=8, temperature=0).tokens)
            warned.append(any("draft head is not used" in line for line in engine.log))
    assert len(replies[0]) == 8 and replies == [replies[0]] * 3
    assert warned == [False, True, False]
