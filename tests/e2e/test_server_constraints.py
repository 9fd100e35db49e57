"""Constraints through the server, in each API's own words."""

import json

import pydantic
import pytest
from clients import APIS, COUNTING, FIND, HI, STRICT, tool

PICK = tool("pick", "n", n={"type": "integer", "minimum": 7, "maximum": 7})
SCHEMA = PICK["parameters"]
GREEDY = {"temperature": 0}  # Off the script, each token is the lowest id that is allowed.
FORMATS = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    "responses": {"text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}}},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
}
CHOICES = {
    "chat": ("required", {"type": "function", "function": {"name": "pick"}}),
    "responses": ("required", {"type": "function", "name": "pick"}),
    "messages": ({"type": "any"}, {"type": "tool", "name": "pick"}),
}


@pytest.fixture(scope="module")
def thinker(says):
    """It would think, and then say hello. The biases end a list of calls, and spare it space."""
    flags = ["-l", "256+5", "-l", "10-1", "-l", "32-1"]
    with says(["Hm", "</think>", "Hello"], *flags, template=STRICT) as server:
        yield server


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_format_holds_after_reasoning(thinker, api, stream):
    reply = thinker.ask(api, stream, **GREEDY, **FORMATS[api])
    assert (reply.reasoning, json.loads(reply.content), reply.finish) == ("Hm", {"n": 7}, "stop")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_call_is_forced_with_thinking_on_or_off(thinker, api, stream):
    required, named = CHOICES[api]
    off = {"thinking": {"type": "disabled"}, "reasoning": {"effort": "none"}}
    off = {"reasoning_effort": "none"} if api == "chat" else off
    for extra, reasoning in ({}, "Hm"), (off, ""):
        for tools, choice in ([PICK], required), ([FIND, PICK], named):
            reply = thinker.ask(api, stream, tools=tools, tool_choice=choice, **GREEDY, **extra)
            assert (reply.reasoning, reply.content) == (reasoning, "")
            assert (reply.calls, reply.finish) == ([("pick", {"n": 7})], "tool_calls")


def test_the_clients_own_parsing(thinker):
    class Pick(pydantic.BaseModel):
        n: int = pydantic.Field(ge=7, lt=8)

    completion = thinker.openai.chat.completions.parse(
        model="any", messages=HI, response_format=Pick, **GREEDY
    )
    assert completion.choices[0].message.parsed == Pick(n=7)


def test_an_awkward_schema_is_relaxed_for_a_tool_and_refused_as_a_format(thinker):
    text = {"type": "string", "pattern": r"(\S)\1"}
    note = tool("note", "n", n=SCHEMA["properties"]["n"], body={"properties": {"text": text}})
    assert thinker.ask("chat", False, tools=[note]).content == "Hello"
    forced = {"tool_choice": "required", "logit_bias": [[256, 5], [ord("/"), 1]]}
    assert thinker.ask("chat", False, tools=[note], **forced, **GREEDY).calls == [
        ("note", {"n": 7})
    ]
    assert "tools that are relaxed: 1;" in thinker.log and '"note"' not in thinker.log

    wanted = {"type": "json_schema", "json_schema": {"schema": note["parameters"]}}
    for stream in False, True:
        body = {"messages": HI, "response_format": wanted, "stream": stream}
        status, message = thinker.refusal("/v1/chat/completions", body)
        assert status == 400 and '`pattern` of the property "text"' in message


def test_completions_take_grammars_and_the_server_a_default(says):
    with says(COUNTING, "--grammar", 'root ::= "one"') as server:
        body = {"prompt": "go"}
        assert server.call("/completion", body)["content"] == "one"
        assert server.call("/completion", body | {"json_schema": {"const": 3}})["content"] == "3"
        answer = server.call("/v1/completions", body | {"grammar": 'root ::= "tw" [a-z]'})
        assert answer["choices"][0]["text"] == "two"
        status, message = server.refusal("/completion", body | {"grammar": "root ::= root"})
        assert status == 400 and "left-recursive" in message
