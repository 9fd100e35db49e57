"""A converted folder tokenizes as `tokenizers` does, and records what its files say."""

import json

import gguf
import pytest
from support.tokenizing import (
    ROWS,
    TEXT,
    byte_level_tokenizer,
    convert_tokenizer,
    metaspace_tokenizer,
    tokenize,
)
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers, processors

MARKED = "<s>a<think> b</s>c  d" + TEXT


def keys_of(model):
    fields = gguf.GGUFReader(model).fields
    return lambda name: fields[f"tokenizer.{name}"].contents()


@pytest.mark.parametrize("row", [row for row in ROWS if row != "joyai-llm"])
def test_the_pre_tokenizer_is_recognised_by_its_patterns(cria, tmp_path, row):
    tokenizer = byte_level_tokenizer(row)
    if "bos" in ROWS[row][1]:
        frame = processors.TemplateProcessing("<|begin|> $A", special_tokens=[("<|begin|>", 0)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    model = convert_tokenizer(cria, tmp_path, tokenizer)
    name = row.encode()
    assert b"tokenizer.ggml.pre\x08\0\0\0" + len(name).to_bytes(8, "little") + name in (
        model.read_bytes()
    )
    assert tokenize(cria, model, TEXT) == tokenizer.encode(TEXT).ids


def test_settings_that_differ_from_the_row_are_kept(cria, tmp_path):
    tokenizer = byte_level_tokenizer("qwen35")
    tokenizer.normalizer = normalizers.Sequence([])
    tokenizer.model.ignore_merges = True
    tokenizer.add_tokens(["<think>", "   ", "world"])
    model = convert_tokenizer(cria, tmp_path, tokenizer)
    assert tokenize(cria, model, MARKED) == tokenizer.encode(MARKED).ids


@pytest.mark.parametrize("style", ["bytes", "llama2", "first", "always"])
def test_a_token_may_swallow_the_white_space_beside_it(cria, tmp_path, style):
    tokenizer = byte_level_tokenizer("qwen2") if style == "bytes" else metaspace_tokenizer(style)
    sides = {"<l>": (True, False), "<r>": (False, True), "<b>": (True, True)}
    tokenizer.add_special_tokens(
        [AddedToken(name, lstrip=left, rstrip=right) for name, (left, right) in sides.items()]
    )
    model = convert_tokenizer(cria, tmp_path, tokenizer)
    gaps = "", " ", "\n\t\r", "\u3000\xa0 \x85\u2028", "\x1c", " é\u200b ", " 😀 "
    text = "".join(f"{gap}{a}{gap}{b}{gap}x" for gap in gaps for a in sides for b in sides)
    for whole in text, f" <l>{text}<r> ":
        assert tokenize(cria, model, whole) == tokenizer.encode(whole).ids


@pytest.mark.parametrize("style", ["llama2", "first", "always", "gemma"])
def test_sentencepiece_styles(cria, tmp_path, style):
    tokenizer = metaspace_tokenizer(style)
    model = convert_tokenizer(cria, tmp_path, tokenizer)
    for text in (MARKED.removeprefix("<s>"), " leading ▁space", "b</s> c</s>d"):
        assert tokenize(cria, model, text) == tokenizer.encode(text).ids


def test_ids_padding_and_templates(cria, tmp_path):
    tokenizer = metaspace_tokenizer("gemma")
    size = tokenizer.get_vocab_size()
    named = [{"name": "default", "template": "old"}, {"name": "tool_use", "template": "tools"}]
    files = {
        "tokenizer_config.json": json.dumps(
            {
                "chat_template": named,
                "added_tokens_decoder": {
                    size: {"content": "<late>", "special": True},
                    size + 99: {"content": "<image>", "special": True},
                },
            }
        ),
        "special_tokens_map.json": json.dumps({"eos_token": {"content": "</s>"}}),
        "generation_config.json": json.dumps({"eos_token_id": [2, size]}),
        "chat_template.jinja": "\ufeff{{ new }}",
    }
    key = keys_of(convert_tokenizer(cria, tmp_path, tokenizer, files))
    assert key("ggml.tokens")[size - 1 :] == ["<think>", "<late>", f"[PAD{size + 1}]"]
    assert key("ggml.token_type")[size - 1 :] == [4, 3, 5]
    assert key("ggml.token_type")[:4] == [3, 3, 3, 6]
    assert (key("ggml.bos_token_id"), key("ggml.eos_token_id")) == (1, 2)
    assert (key("ggml.eos_token_ids"), key("ggml.eot_token_id")) == ([2, size], size)
    assert (key("chat_template"), key("chat_template.tool_use")) == ("{{ new }}", "tools")
    assert key("chat_templates") == ["tool_use"]


@pytest.mark.parametrize(
    ("part", "step", "cause"),
    [
        ("normalizer", normalizers.Lowercase(), "Lowercase"),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True), "ByteLevel"),
        (
            "pre_tokenizer",
            pre_tokenizers.Sequence(
                [
                    pre_tokenizers.Split(Regex("novel+"), "isolated"),
                    pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
                ]
            ),
            "novel+",
        ),
    ],
)
def test_a_step_that_cannot_be_reproduced_is_refused(cria, tmp_path, part, step, cause):
    tokenizer = byte_level_tokenizer("gpt-2")
    setattr(tokenizer, part, step)
    with pytest.raises(AssertionError, match="exit 1") as failure:
        convert_tokenizer(cria, tmp_path, tokenizer)
    assert cause in str(failure.value)
    assert not (tmp_path / "model.gguf").exists()
