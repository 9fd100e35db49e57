"""State that 0.1.0 stored is used by this build. The reference is a cold engine, and
log-probabilities are compared bit for bit.

Its keys cover the model's inode and change time, which no checkout keeps. So the files are first
shown to have the documented keys, and then given those of today's copy of the model."""

import json
import os
import shutil

import pytest
from library import Engine, Failure, load
from stored_state import PROMPT, STORED, block_keys, file_facts, identity

BODY = {"prompt": PROMPT, "seed": 5, "max_tokens": 4, "ignore_eos": True, "logprobs": True}
KINDS = "attention", "recurrent"


@pytest.fixture(params=KINDS)
def folder(request, tmp_path):
    folder = shutil.copytree(STORED / request.param, tmp_path / request.param)
    model, saved = folder / "model.gguf", (folder / "prompt.bin").read_bytes()
    then, now = (
        identity(model, facts, layout=saved[64:72])
        for facts in (json.loads((folder / "model.json").read_text()), file_facts(model))
    )
    assert saved[8:48] == b"\1\0\0\0\0\0\0\0" + then
    (folder / "prompt.bin").write_bytes(saved[:16] + now + saved[48:])
    keys = dict(zip(block_keys(then, PROMPT), block_keys(now, PROMPT), strict=True))
    for path in list(folder.glob("blocks/*")):
        data = path.read_bytes()
        assert path.stem == data[32:64].hex()
        key = keys[data[32:64]]
        path.rename(path.with_stem(key.hex())).write_bytes(data[:32] + key + data[64:])
    return folder


@pytest.fixture
def engine(cria, folder):
    def start(model=folder / "model.gguf", **options):
        return Engine(load(cria), model, **{"context": 256} | options)

    return start


def assert_cached(engine, **body):
    warm, cold = engine.ask(**BODY, **body), engine.ask(**BODY, cache_prompt=False)
    assert (warm.totals.computed, cold.totals.cached, cold.finish) == (1, 0, "length")
    assert (warm.tokens, warm.logprobs) == (cold.tokens, cold.logprobs)


def restore(engine, path):
    """Returns how many tokens that computed."""
    engine.restore(path)
    return engine.statistics()["computed_tokens"]


def test_a_disk_cache_is_hit(engine, folder):
    with engine(cache_dir=str(folder)) as running:
        assert_cached(running)


def test_a_saved_prompt_and_its_export_are_restored(engine, folder):
    with engine() as running:
        assert restore(running, folder / "prompt.bin") == 0
        assert_cached(running)


def test_a_saved_prompt_of_other_bits_is_computed_again(engine, folder):
    with engine(cache_type_k="f32", defaults={"n_predict": 9, "cache_prompt": False}) as running:
        assert restore(running, folder / "prompt.bin") == len(PROMPT) - 1
        assert running.statistics()["generated_tokens"] == 0
        assert_cached(running, cache_prompt=True)
    with engine(cache_type_k="f32", context=100) as short:
        with pytest.raises(Failure, match="context full: .*prompt.bin: .*149 tokens"):
            short.restore(folder / "prompt.bin")


def test_a_saved_prompt_opens_as_it_was_committed(engine, folder):
    with engine() as running:
        assert restore(running, STORED / folder.name / "prompt.bin") == len(PROMPT) - 1
        assert_cached(running)


def test_a_saved_prompt_follows_its_model_to_another_file(engine, folder):
    with engine() as first:
        request = first.open(**BODY, cache_salt="pepper").start()
        request.until()
        request.save(folder / "prompt.bin")
    os.link(folder / "model.gguf", folder / "link.gguf")
    for model in folder / "link.gguf", shutil.copy(folder / "model.gguf", folder / "copy.gguf"):
        with engine(model) as second:
            second.restore(folder / "prompt.bin")
            assert second.ask(**BODY).totals.cached == 0
            assert_cached(second, cache_salt="pepper")


def test_a_saved_prompt_of_other_weights_is_refused(engine, folder):
    other = next(kind for kind in KINDS if kind != folder.name)
    with engine(STORED / other / "model.gguf") as running:
        with pytest.raises(Failure, match="bad input: .* is for another model file"):
            running.restore(folder / "prompt.bin")
