"""Each allocation and each file operation fails in turn; tests/faults/sweep.c has the rules."""

import random
from pathlib import Path

import pytest
from clients import FIND, HERMES
from random_conversations import Conversation
from scripted import write_scripted
from support.sweeping import KINDS, RAW, sweeper
from test_streaming import model as streamed  # noqa: F401

LONG = RAW | {"prompt": [97 + i % 23 for i in range(140)]}  # More than a page of the cache.
CHAT = {
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "the café <|im_end|>"}]},
        {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": "{}"}}]},
        {"role": "tool", "content": "none"},
    ],
    "tools": [{"type": "function", "function": FIND}],
    "stop": ["never"],
    "logit_bias": {"x": False},
    "top_logprobs": 2,
    "reasoning_effort": "low",
    "seed": 1,
}


@pytest.fixture
def sweep(cria, tmp_path):
    return sweeper(cria, tmp_path)


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    call = '<tool_call>\n{"name": "find", "arguments": {"needle": "a"}}\n</tool_call>'
    path = tmp_path_factory.mktemp("faults") / "caller.gguf"
    return write_scripted(path, ["Looking", call], template=HERMES)


@pytest.mark.parametrize("kind", KINDS)
def test_load(sweep, caller, kind):
    sweep("load", kind, caller, {"threads": 2}, CHAT)


@pytest.mark.parametrize("kind", KINDS)
def test_load_a_hybrid_with_draft_heads(sweep, tiny, kind):
    sweep("load", kind, tiny("qwen35moe", "q8_0"), {}, RAW)


def test_chat_with_tools(sweep, caller):
    sweep("generate", "memory", caller, {}, CHAT)


@pytest.mark.parametrize("name", ["lossy", "picky"])
def test_chat_that_needs_repairs(sweep, tmp_path, name):
    template = (Path(__file__).parents[1] / "data" / "templates" / f"{name}.jinja").read_text()
    model = write_scripted(tmp_path / "script.gguf", ["Hi"], template=template)
    chat = Conversation(random.Random(37)).chat() | {"max_tokens": 1}
    assert chat["tools"] and any("tool_calls" in message for message in chat["messages"])
    sweep("generate", "memory", model, {"context": 4096}, chat)


def test_constraints(sweep, caller):
    word = {"type": "string", "pattern": "^[ab]{2}$"}
    fields = {"a": word, "b": {"$ref": "#/$defs/small"}, "c": {"enum": ["x", [1]]}}
    schema = {"properties": fields, "required": [*fields], "additionalProperties": False}
    schema |= {"type": "object", "$defs": {"small": {"type": "integer", "maximum": 9}}}
    short = RAW | {"max_tokens": 12}
    bodies = [short | {"json_schema": schema}, short | {"grammar": 'root ::= ("a" | [b-d]){2,3}'}]
    sweep("generate", "memory", caller, {}, *bodies, CHAT | {"tool_choice": "required"})


@pytest.mark.parametrize("name", ["gemma3-text", "qwen35moe"])
def test_generate_and_embed(sweep, tiny, name):
    repeats = RAW | {"prompt": [97, 98] * 4, "max_tokens": 6, "logit_bias": [[97, 50], [98, 50]]}
    options = {"draft_min": 2}
    bodies = RAW, repeats, RAW | {"pooling": "mean"}
    sweep("generate", "memory", tiny(name, "q8_0"), options, *bodies)


def test_experts_that_stream_from_disk(sweep, streamed):  # noqa: F811
    sweep("generate", "files", streamed, {"context": 256, "memory": 30 << 20}, RAW)


@pytest.mark.parametrize("kind", KINDS)
def test_disk_cache(sweep, caller, kind):
    sweep("restart", kind, caller, {"cache_dir": "cache", "chat_template": "-"}, LONG)


@pytest.mark.parametrize("kind", KINDS)
def test_saved_prompt(sweep, tiny, kind):
    sweep("save", kind, tiny("qwen35", "q8_0"), {}, RAW)


@pytest.mark.parametrize("kind", KINDS)
def test_convert(sweep, tiny, kind):
    sweep("convert", kind, tiny.folder("mixtral"), "q8_0")


@pytest.mark.parametrize("kind", KINDS)
def test_quantize(sweep, cria, tiny, tmp_path, kind):
    model, text, importance = tiny("llama"), tmp_path / "text.txt", tmp_path / "importance.gguf"
    text.write_text("the quick brown fox " * 4)
    cria("imatrix", "-m", model, "-f", text, "-o", importance, "-c", 32, "-t", 1)
    sweep("quantize", kind, model, "Q8_0", importance)
