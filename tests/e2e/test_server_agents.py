"""What Claude Code and Codex use: Anthropic's messages and OpenAI's responses.

A request is translated rightly if it computes the prompt of the equivalent chat.
"""

import json

import anthropic
import openai
import pytest
from clients import FIND, HI, STRICT, anthropic_tool, tool, xml_call
from turns import said

SCRIPT = ["Hm", "m", "</think>", "On", " it.", xml_call("find", needle="a")]
FOUND = {"id": "1", "type": "function", "function": {"name": "find", "arguments": {"needle": "a"}}}
TURN = {"role": "assistant", "reasoning_content": "Hmm", "content": "On it.", "tool_calls": [FOUND]}
TOOLS = [{"type": "function", "function": FIND}]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


@pytest.fixture(scope="module")
def agent(says):
    with says(SCRIPT, template=STRICT) as server:
        yield server


def test_message_events_come_in_order(agent):
    body = {"messages": [said("user", "order")], "tools": [anthropic_tool(FIND)]}
    start, *events, end, stop = agent.events("/v1/messages?beta=true", body)
    assert [
        (e["index"], (e.get("delta") or e.get("content_block") or e)["type"]) for e in events
    ] == [
        *[(0, t) for t in ("thinking", "thinking_delta", "thinking_delta", "signature_delta")],
        (0, "content_block_stop"),
        *[(1, t) for t in ("text", "text_delta", "text_delta", "content_block_stop")],
        *[(2, t) for t in ("tool_use", "input_json_delta", "content_block_stop")],
    ]
    assert (end["delta"]["stop_reason"], stop["type"]) == ("tool_use", "message_stop")
    count = agent.anthropic.messages.count_tokens(model="", **body).input_tokens
    assert start["message"]["usage"]["input_tokens"] == count
    usage = agent.anthropic.messages.create(model="", max_tokens=9, **body).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (1, count - 1)
    assert usage.output_tokens == end["timings"]["predicted_n"] == 7


def test_a_message_comes_back_whole(agent):
    request = {"model": "claude", "max_tokens": 64000, "metadata": {"user_id": "u"}}
    request["system"] = [{"type": "text", "text": t, "cache_control": None} for t in "AB"]
    request["tools"] = [anthropic_tool(FIND), {"type": "web_search_20250305", "name": "web_search"}]
    with agent.anthropic.messages.stream(messages=HI, **request) as stream:
        blocks = stream.get_final_message().content
    result = {"type": "tool_result", "tool_use_id": blocks[2].id, "is_error": True}
    result["content"] = [{"type": "text", "text": "no file"}]
    turns = [*HI, said("assistant", blocks), said("user", [result])]
    chat = [said("system", "A\nB"), *HI, TURN, said("tool", "Error:\nno file")]
    agent.anthropic.messages.create(messages=turns, **request)
    assert agent.holds(agent.prompt(chat, tools=TOOLS))
    assert not agent.holds(agent.prompt([*chat, *HI], tools=TOOLS) + "x")


def test_a_deferred_tool_is_defined_where_it_was_found(says):
    search, count = tool("search"), tool("count", word="string")
    deferred = [anthropic_tool(t) | {"defer_loading": True} for t in (FIND, count)]
    found = [{"type": "tool_reference", "tool_name": "count"}]
    turns = [*HI, said("user", [{"type": "tool_result", "tool_use_id": "1", "content": found}])]
    with says(["</think>", xml_call("count", word="7")], template=STRICT) as server:
        reply = server.anthropic.messages.create(
            model="", max_tokens=9, messages=turns, tools=[anthropic_tool(search), *deferred]
        )
        assert reply.content[0].input == {"word": "7"}
        listed = [{"type": "function", "function": t} for t in (search, FIND)]
        assert server.holds(server.prompt([*HI, said("tool", json.dumps(count))], tools=listed))


def test_messages_control_thinking_and_stops(agent):
    def ask(**request):
        return agent.anthropic.messages.create(model="", messages=HI, max_tokens=50, **request)

    assert ask(thinking={"type": "adaptive"}).content[0].thinking == "Hmm"
    assert ask(thinking={"type": "enabled", "budget_tokens": 1}).content[0].thinking == "Hm"
    ask(thinking={"type": "disabled"})
    assert agent.holds(agent.prompt(HI, chat_template_kwargs={"enable_thinking": False}))
    stopped = ask(stop_sequences=[" it"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", " it")
    assert stopped.content[1].text == "On"
    assert ask(tools=[anthropic_tool(FIND)], tool_choice={"type": "none"}).stop_reason == "end_turn"


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (said("user", [IMAGE]), r"messages\[0\]: cria cannot read images"),
        (said("user", [{"type": "tool_result", "content": [IMAGE]}]), "cannot read images"),
        (said("user", [{"type": "search_result", "content": []}]), "cannot read search results"),
        (said("robot", "hi"), "`role`"),
        (said("user", 7), "`content`"),
    ],
)
def test_bad_messages_are_refused_in_anthropics_form(agent, message, words):
    with pytest.raises(anthropic.BadRequestError, match=words) as refusal:
        agent.anthropic.messages.create(model="", messages=[message], max_tokens=1)
    assert refusal.value.body["type"] == "error"
    assert refusal.value.body["error"]["type"] == "invalid_request_error"


def test_response_events_come_in_order(agent):
    request = {"model": "", "input": "hi", "tools": [{"type": "function"} | FIND]}
    events = list(agent.openai.responses.create(**request, stream=True))

    def item(*inner):
        return ["output_item.added", *inner, "output_item.done"]

    def text(kind):
        deltas = [f"{kind}.delta"] * 2
        return item("content_part.added", *deltas, f"{kind}.done", "content_part.done")

    assert [event.type.removeprefix("response.") for event in events] == [
        *["created", "in_progress", *text("reasoning_text"), *text("output_text")],
        *item("function_call_arguments.delta", "function_call_arguments.done"),
        "completed",
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    response = events[-1].response
    assert [e.item for e in events if e.type == "response.output_item.done"] == response.output
    assert (
        response.usage.output_tokens,
        response.usage.output_tokens_details.reasoning_tokens,
    ) == (7, 3)


def test_a_response_comes_back_whole(agent):
    tools = [{"type": "function"} | FIND, {"type": "web_search"}]
    request = {"model": "", "instructions": "C", "tools": tools, "reasoning": {"effort": "low"}}
    request |= {"store": False, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k"}
    with agent.openai.responses.stream(input="hi", **request) as stream:
        items = stream.get_final_response().output
    result = {"type": "function_call_output", "call_id": items[2].call_id}
    result["output"] = [{"type": "input_text", "text": "here"}]
    agent.openai.responses.create(
        input=[said("user", "?"), items[0], *HI, *items, result], **request
    )
    chat = [said("system", "C"), said("user", "?"), *HI, TURN, said("tool", "here")]
    assert agent.holds(agent.prompt(chat, tools=TOOLS, reasoning_effort="low"))


def test_a_custom_tool_takes_free_text(says):
    patch = '*** Begin Patch\n+\t"a"\n*** End Patch'
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    tools = [{"type": "custom", "name": "patch", "description": "Does patch.", "format": grammar}]
    with says(["</think>", xml_call("patch", input=patch)], template=STRICT) as server:
        events = list(
            server.openai.responses.create(model="", input="hi", tools=tools, stream=True)
        )
        (call,) = events[-1].response.output
        assert (call.type, call.name, call.input) == ("custom_tool_call", "patch", patch)
        assert [e.delta for e in events if e.type.endswith("call_input.delta")] == [patch]

        result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "done"}
        server.openai.responses.create(model="", input=[*HI, call, result], tools=tools)
        about = "The tool's raw input, in this lark grammar:\nstart: /.+/"
        shown = tool("patch", "input", input={"type": "string", "description": about})
        function = {"name": "patch", "arguments": {"input": patch}}
        chat = [*HI, {"role": "assistant", "tool_calls": [{"function": function}]}]
        chat.append(said("tool", "done"))
        assert server.holds(server.prompt(chat, tools=[{"type": "function", "function": shown}]))
        assert server.log.count("not enforced") == 1


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"previous_response_id": "resp_1"}, "leave out `previous_response_id`"),
        ({"input": [{"type": "item_reference", "id": "1"}]}, "send the item itself"),
        ({"input": [said("user", [{"type": "input_image"}])]}, "cannot read images"),
        ({"input": [{"content": "hi"}]}, r"input\[0\]: a message needs a `role`"),
        ({"input": None}, "`input`"),
        ({"instructions": HI}, "`instructions` must be text"),
        ({"prompt": {"id": "pmpt_1"}}, "leave out `prompt`"),
        ({"tools": FIND}, "`tools` must be a list"),
        ({"tools": TOOLS}, "a tool needs a `name`"),
    ],
)
def test_bad_responses_are_refused(agent, extra, words):
    with pytest.raises(openai.BadRequestError, match=words):
        agent.openai.responses.create(model="", input="hi", stream=True, extra_body=extra)
