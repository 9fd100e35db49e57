"""A reply that goes on from the request's last message."""

import pytest
from clients import HERMES, HI
from scripted import CHATML, Control
from test_constraints import named, tools
from test_markers import PAY, strict

OK = {"properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
OPENED = '<tool_call>\n{"name": "pay", "arguments": {"amount":'


def after(text):
    return [*HI, {"role": "assistant", "content": text}]


def choices(server, text, **body):
    answer = server.call("/v1/chat/completions", {"messages": after(text), "n": 2} | body)
    return [choice["message"] for choice in answer["choices"]]


@pytest.mark.parametrize("kind", [Control, str])
def test_it_may_begin_inside_the_reasoning(says, kind):
    pieces = [" up.\n", kind("</think>"), "\n\n", "4"]
    markers = {"<think>": 0} if kind is Control else {}
    with says(pieces, template="{# </think> #}" + CHATML, markers=markers) as server:
        for api in "chat", "messages":
            for stream in False, True:
                reply = server.ask(api, stream, after("<think>\nI add them"))
                assert (reply.reasoning, reply.content) == (" up.", "4")
        for message in choices(server, "<think>\nI add them", json_schema={"type": "integer"}):
            assert (message["reasoning_content"], message["content"]) == (" up.", "4")


def test_a_format_goes_on_from_the_text_or_refuses_it(says):
    with says(['{"ok":', "true}"]) as server:
        body = {"json_schema": OK, "logit_bias": [[ord("t"), 9], [ord("}"), 9]], "temperature": 0}
        assert [m["content"] for m in choices(server, '{"ok":', **body)] == ["true}"] * 2
        assert choices(server, '{"ok":false}', **body)[0]["content"] == ""
        assert choices(server, '\n\n{"ok":', **body)[0]["content"] == "true}"
        assert choices(server, "ye", grammar='root ::= "yes"')[0]["content"] == "s"
        for text in "Sure: {", '{"no":', '{"ok":true}}':
            status, message = server.refusal(
                "/v1/chat/completions", body | {"messages": after(text)}
            )
            assert status == 400 and "cannot be continued" in message


@pytest.mark.parametrize("markers", [{}, {"<tool_call>": 0}])
def test_it_may_begin_inside_a_call(says, markers):
    declared = {"pay": PAY}
    with says([" 3", "}}", "\n</tool_call>"], template=HERMES, markers=markers) as server:
        for body, text in [
            ({"tools": tools(declared)}, "So.\n" + OPENED),
            ({"tools": strict(declared)}, "So.\n" + OPENED),
            ({"tools": tools(declared), "tool_choice": named("pay")}, OPENED),
        ]:
            for message in choices(server, text, **body):
                (call,) = message["tool_calls"]
                assert call["function"] == {"name": "pay", "arguments": '{"amount": 3}'}
                assert not message["content"]
        body = {"tools": strict(declared), "messages": after(OPENED.replace("amount", "sum"))}
        assert server.refusal("/v1/chat/completions", body)[0] == 400
