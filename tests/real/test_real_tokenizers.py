"""Real vocabularies, against their makers' libraries and llama.cpp."""

import io
import json
import os
import subprocess
import unicodedata
from pathlib import Path

import pytest
import sentencepiece
from huggingface_hub import hf_hub_download
from support.tokenizing import (
    CORPUS,
    SAMPLES,
    TEXT,
    byte_level_tokenizer,
    convert_tokenizer,
    metaspace_tokenizer,
    published_cases,
    tokenize,
)
from tokenizers import Tokenizer, models

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PUBLISHED = (
    "command-r deepseek-llm falcon gemma-4 llama-bpe mpt phi-3 qwen2 qwen35 refact starcoder"
)


def peer_folder(variable, contents):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to the folder of {contents}")
    return Path(os.environ[variable])


def llama_cpp_ids(model, text):
    program = peer_folder("LLAMA_CPP_BIN", "llama-tokenize") / "llama-tokenize"
    command = [program, "-m", model, "--stdin", "--ids", "--no-escape", "--log-disable"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def default_model(cria, tmp_path_factory):
    """Its own tokenizer files, converted, and what `tokenizers` makes of them."""
    names = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
    files = {name: Path(hf_hub_download(DEFAULT_MODEL, name)).read_text("utf-8") for name in names}
    tokenizer = Tokenizer.from_str(files["tokenizer.json"])
    folder = tmp_path_factory.mktemp("default")
    return convert_tokenizer(cria, folder, tokenizer, files), tokenizer


def test_the_default_model_matches_tokenizers(cria, default_model):
    model, tokenizer = default_model
    for text in (f"<|im_start|>user\n{TEXT}<|im_end|>\n", "z" * 200_000, "\n" * 50_000):
        assert tokenize(cria, model, text) == tokenizer.encode(text).ids


@pytest.mark.parametrize("kind", ["default", "llama-bpe", "gemma"])
def test_llama_cpp_agrees_on_a_converted_file(cria, default_model, tmp_path, kind):
    model, tokenizer = default_model
    if kind != "default":
        tokenizer = (metaspace_tokenizer if kind == "gemma" else byte_level_tokenizer)(kind)
        model = convert_tokenizer(cria, tmp_path, tokenizer)
    text = "\n".join(SAMPLES[:3] + SAMPLES[4:8])  # It misreads U+180E and missing bytes.
    assert llama_cpp_ids(model, text) == tokenizer.encode(text).ids


@pytest.mark.parametrize("name", PUBLISHED.split())
def test_published_ids(cria, name):
    model = peer_folder("LLAMA_CPP_MODELS", "ggml-vocab-*.gguf") / f"ggml-vocab-{name}.gguf"
    for text, ids in published_cases(model):
        # These ids were made without the NFC that Qwen's tokenizer applies.
        if name != "qwen35" or unicodedata.is_normalized("NFC", text.decode()):
            assert tokenize(cria, model, text, "--no-bos", "--no-parse-special") == ids, text


def test_scores_come_from_tokenizer_model(cria, tmp_path):
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=trained,
        model_type="bpe",
        vocab_size=1200,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
        num_threads=1,
    )
    (tmp_path / "tokenizer.model").write_bytes(trained.getvalue())
    maker = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())

    # With no merges in tokenizer.json, only the scores can give the right ids.
    tokenizer = metaspace_tokenizer("llama2")
    vocabulary = {maker.id_to_piece(i): i for i in range(len(maker))}
    tokenizer.model = models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True)
    model = convert_tokenizer(cria, tmp_path, tokenizer)
    assert tokenize(cria, model, TEXT) == maker.encode(TEXT, add_bos=True)
