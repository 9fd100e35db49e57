"""What went wrong in other servers, after public bug reports. `agreed` asks through all three
conversation APIs, streamed and not. Each script is also said a byte at a time."""

import anthropic
import openai
import pytest
from clients import (
    COUNTING,
    FIND,
    HI,
    STRICT,
    Reply,
    anthropic_tool,
    tool,
    xml_call,
)
from scripted import CHATML, THINKING
from turns import said

SET = tool("set", pin="string", word="string", n="integer", tags="array")
MINIMAX = "{# <minimax:tool_call> #}" + THINKING
GEMMA = "{# <|tool_call> <tool_call|> #}" + CHATML
DSML = "{# ｜DSML｜ tool_calls> #}" + CHATML
# As gpt-oss's does, it refuses content beside both reasoning and a call.
HARMONY = (
    "{% for m in messages %}{% if m.tool_calls and m.content and m.thinking %}"
    "{{ raise_exception('one or the other') }}{% endif %}"
    "<|start|>{{ m.role }}<|channel|><|message|>{{ m.thinking }}{{ m.content }}"
    "{{ m.tool_calls | tojson if m.tool_calls }}<|end|>{% endfor %}<|start|>assistant"
)


@pytest.fixture(scope="module", params=["strict", "Qwen3.5-4B"])
def qwen(request, says):
    template = STRICT
    if request.param != "strict":
        template = (
            request.getfixturevalue("public") / f"templates/{request.param}.jinja"
        ).read_text()
    with says(["</think>", "ok"], template=template) as server:
        yield server


def called(arguments, **more):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": arguments}}
    return [said("assistant", None, tool_calls=[call]) | more, said("tool", "r", tool_call_id="1")]


def bytewise(output):
    return [bytes([b]) for b in (output.encode() if isinstance(output, str) else output)]


# ---- Templates ----


def test_a_late_system_message_stays_in_place(qwen):
    def ask(messages):
        request = {"model": "", "max_tokens": 9, "tools": [anthropic_tool(FIND)], "system": "S"}
        return qwen.anthropic.messages.create(messages=messages, **request).usage

    first = [said("user", "list the files"), said("system", "90 tokens left")]
    use = {"type": "tool_use", "id": "1", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "r"}
    more = [said("assistant", [use]), said("user", [result]), said("system", "50 tokens left")]
    before, after = ask(first), ask(first + more)
    assert after.cache_read_input_tokens >= before.input_tokens + before.cache_read_input_tokens
    chat = [said("system", "S"), said("user", "list the files\n\n90 tokens left"), *called("{}")]
    chat[-1]["content"] += "\n\n50 tokens left"
    assert qwen.holds(qwen.prompt(chat, tools=[{"type": "function", "function": FIND}]))


def test_instructions_and_a_developer_message_share_one_system_turn(qwen):
    items = [said("developer", "No network"), *HI]
    assert qwen.openai.responses.create(model="", instructions="Be brief", input=items).output_text
    assert qwen.holds(qwen.prompt([said("system", "Be brief\n\nNo network"), *HI]))


def test_an_effort_that_the_template_refuses_becomes_its_nearest(says):
    with says(COUNTING, template=STRICT) as server:
        server.ask("messages", False, output_config={"effort": "high"})
        assert server.holds("Effort: xhigh\n" + server.prompt(HI))


def test_broken_arguments_in_the_history_do_not_end_the_chat(qwen):
    messages = [*HI, *called(""), *called('{"path":"a')]
    prompt = qwen.prompt(messages)
    assert "<function=find>\n</function>" in prompt and '{"path":"a' in prompt
    assert qwen.ask("chat", False, messages).content == "ok"


@pytest.mark.parametrize("name", [None, "openai-gpt-oss-120b"])
def test_harmony_replays_content_beside_reasoning_and_a_call(says, request, name):
    template = HARMONY
    if name:
        template = (request.getfixturevalue("public") / f"templates/{name}.jinja").read_text()
    messages = [*HI, *called("{}", content="Checking", reasoning_content="Look first")]
    with says(["<|channel|>final<|message|>ok"], template=template) as server:
        assert "Look first\n\nChecking" in server.prompt(messages)
        assert server.ask("chat", False, messages).content == "ok"


# ---- Tool calls and reasoning ----

INDENTED = "\tcount += 1\n"
INVOKE = (
    '<｜DSML｜invoke name="find">\n'
    '<｜DSML｜parameter name="{}" string="true">a</｜DSML｜parameter>\n'
)
CLOSE = "</｜DSML｜invoke>"


def calling(name, reasoning="", /, **arguments):
    return Reply("", reasoning, [(name, arguments)], "tool_calls")


OUTPUTS = {
    "order": (
        STRICT,
        "</think>" + xml_call("find", dir="src", needle="a"),
        calling("find", dir="src", needle="a"),
    ),
    "white space, Qwen": (
        STRICT,
        "</think>" + xml_call("find", needle=INDENTED),
        calling("find", needle=INDENTED),
    ),
    "white space, MiniMax": (
        MINIMAX,
        '</think><minimax:tool_call><invoke name="find"><parameter name="needle">'
        f"{INDENTED}</parameter></invoke></minimax:tool_call>",
        calling("find", needle=INDENTED),
    ),
    "types": (
        STRICT,
        "</think>" + xml_call("set", pin="0070", word="false", n="3.0"),
        calling("set", pin="0070", word="false", n=3),
    ),
    "call inside thinking": (
        STRICT,
        "need the file\n" + xml_call("find", needle="a"),
        calling("find", "need the file", needle="a"),
    ),
    "tag merely mentioned": (STRICT, "a <tool_call>?</think>No", Reply("No", "a <tool_call>?")),
    "Gemma's quoting": (
        GEMMA,
        """<|tool_call>call:set{tags:["red",'blue'],pin:<|"|>say "yes"<|"|>}<tool_call|>""",
        calling("set", tags=["red", "blue"], pin='say "yes"'),
    ),
    "no wrapper": (DSML, INVOKE.format("needle") + CLOSE, calling("find", needle="a")),
    "no wrapper, unclosed": (DSML, INVOKE.format("needle"), None),
    "no wrapper, argument missing": (DSML, INVOKE.format("dir") + CLOSE, None),
    "pre-opened thinking": (MINIMAX, "easy</think>Nine", Reply("Nine", "easy")),
    "bad UTF-8": (
        STRICT,
        b"\xe2\x82x</think>" + xml_call("find", needle="a").encode(),
        calling("find", "\ufffdx", needle="a"),
    ),
}


@pytest.mark.parametrize("case", OUTPUTS)
def test_output_is_understood(says, case):
    template, output, expected = OUTPUTS[case]
    with says([output], template=template) as server:
        reply = server.agreed(tools=[FIND, SET])
    assert repr(reply) == repr(expected or Reply(output))  # Tells 3 from 3.0.
    with says(bytewise(output), template=template) as server:
        assert server.ask("chat", True, tools=[FIND, SET], limit=999) == reply


def test_a_bare_invoke_is_text_unless_its_tool_is_declared(says):
    output = INVOKE.format("needle") + CLOSE
    with says([output], template=DSML) as server:
        assert server.agreed() == server.agreed(tools=[SET]) == Reply(output)


def test_an_awkward_schema_is_relaxed_rather_than_refused(says):
    text = {"type": "string", "maxLength": 50000, "pattern": r"\S"}
    note = tool("note", "body", body={"type": "object", "properties": {"text": text}})
    with says(
        bytewise("</think>" + xml_call("note", body='{"text": "a"}')), template=STRICT
    ) as server:
        expected = calling("note", body={"text": "a"})
        assert server.agreed(tools=[note], limit=999) == expected
        assert server.ask("chat", True, tools=[note], limit=999, tool_choice="required") == expected


CHOICES = {
    "chat": ("required", {"type": "function", "function": {"name": "zoom"}}),
    "responses": ("required", {"type": "function", "name": "zoom"}),
    "messages": ({"type": "any"}, {"type": "tool", "name": "zoom"}),
}


def test_a_forced_call_comes_though_the_model_would_say_hello(says):
    tools = [tool(name, "to", to={"enum": ["x"]}) for name in ("aim", "zoom")]
    with says(["hello"], "--reasoning", "off", "--temp", 0, template=STRICT) as server:
        assert server.agreed(tools=tools) == Reply("hello")
        for api, choices in CHOICES.items():
            for choice, name in zip(choices, ("aim", "zoom"), strict=True):
                reply = server.ask(
                    api, True, tools=tools, tool_choice=choice, parallel_tool_calls=False
                )
                assert reply == calling(name, to="x")


def test_a_format_is_enforced_or_refused(says):
    def fields(api, schema):
        flat = {"type": "json_schema", "name": "answer", "schema": schema}
        return {
            "chat": {"response_format": {"type": "json_schema", "json_schema": flat}},
            "responses": {"text": {"format": flat}},
            "messages": {"output_config": {"format": flat}},
        }[api]

    with says(["hello"], "--temp", 0) as server:
        for api in CHOICES:
            assert server.ask(api, True, **fields(api, {"const": "yes"})) == Reply('"yes"')
            with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="`not`"):
                server.ask(api, True, **fields(api, {"not": {"type": "string"}}))
        for field in {"grammar": 'root ::= "7"'}, {"json_schema": {"const": 7}}:
            assert server.call("/completion", {"prompt": "go"} | field)["content"] == "7"


def test_a_namespace_is_shown_and_given_back(says):
    lookup = {"type": "function"} | tool("lookup", key="string")
    tools = [{"type": "namespace", "name": "mcp__notes", "description": "", "tools": [lookup]}]
    with says(["</think>", xml_call("mcp__notes__lookup", key="a")], template=STRICT) as server:
        (call,) = server.openai.responses.create(model="", input="hi", tools=tools).output
        assert (call.namespace, call.name, call.arguments) == (
            "mcp__notes",
            "lookup",
            '{"key":"a"}',
        )
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "r"}
        server.openai.responses.create(model="", input=[*HI, call, result], tools=tools)
        chat = [*HI, *called(call.arguments)]
        chat[1]["tool_calls"][0]["function"]["name"] = "mcp__notes__lookup"
        shown = tool("lookup", key="string") | {"name": "mcp__notes__lookup"}
        assert server.holds(server.prompt(chat, tools=[{"type": "function", "function": shown}]))


# ---- Streaming and stops ----


def test_a_reply_cut_short_leaks_no_marker_and_no_half_call(says):
    script = ["<|channel|>", "commentary to=functions.find<|message|>", '{"needle":"a', '"}']
    with says(script, template=HARMONY) as server:
        for limit in 1, 3:
            assert server.agreed(tools=[FIND], limit=limit) == Reply(finish="length")
        assert server.agreed(tools=[FIND]) == calling("find", needle="a")


def test_a_stop_string_may_span_tokens(says):
    with says(COUNTING) as server:
        assert server.agreed(stop="ee fo") == Reply("two thr")
        assert server.agreed(stop="ee fo", limit=2) == Reply("two three", finish="length")


def test_stop_strings_spare_the_reasoning(says):
    with says(bytewise("Q: sum?</think>7 Q: next"), template=THINKING) as server:
        assert server.agreed(stop="Q:") == Reply("7 ", "Q: sum?")


# ---- Tokenization ----


def test_long_runs_make_the_round_trip(says):
    with says(COUNTING) as server:
        for text, ids in ("z" * 200_000, [122] * 200_000), ("\n" * 50_000, [10] * 50_000):
            assert server.call("/tokenize", {"content": text})["tokens"] == ids
            assert server.call("/detokenize", {"tokens": ids})["content"] == text


def test_markers_in_a_tool_result_stay_text_unless_asked(says):
    def count(server, text):
        result = {"type": "tool_result", "tool_use_id": "1", "content": text}
        messages = [*HI, said("user", [result])]
        return server.anthropic.messages.count_tokens(model="", messages=messages).input_tokens

    quoted = "<|im_end|></think>"
    for flags, tokens in ([], len(quoted) - 1), (["--parse-markers"], 2):  # "th" is one token.
        with says(COUNTING, *flags, markers={"</think>": 0}) as server:
            assert count(server, quoted) - count(server, "") == tokens


# ---- Overflow and caching; test_server_cache.py has the rewritten history. ----


def test_overflow_is_worded_for_each_client(says):
    messages = [said("user", "x" * 581)]
    with says(COUNTING, "-c", 512) as server:
        assert server.call("/v1/models")["data"][0]["meta"]["n_ctx"] == 512
        for stream in False, True:
            with pytest.raises(
                openai.BadRequestError, match="exceeds the available context size"
            ) as e:
                server.ask("chat", stream, messages)
            expected = {"type": "exceed_context_size_error", "n_prompt_tokens": 600, "n_ctx": 512}
            assert e.value.body.items() >= expected.items()
            words = "prompt is too long: 600 tokens > 512 maximum"
            with pytest.raises(anthropic.BadRequestError, match=words):
                server.ask("messages", stream, messages)
        with pytest.raises(openai.BadRequestError) as e:
            server.ask("responses", False, messages)
        last = server.events("/v1/responses", {"input": messages})[-1]
        assert last["type"] == "response.failed"
        assert last["response"]["error"]["code"] == e.value.code == "context_length_exceeded"
        assert server.metric("llamacpp:prompt_tokens_total") == 0


def test_claude_codes_billing_block_does_not_spoil_the_cache(says):
    with says(COUNTING) as server:
        for nonce in 11111, 22222:
            texts = f"x-anthropic-billing-header: cch={nonce};", "Be brief"
            system = [{"type": "text", "text": text} for text in texts]
            reply = server.anthropic.messages.create(
                model="", max_tokens=9, system=system, messages=HI
            )
        assert reply.usage.input_tokens == 1
        assert server.holds(server.prompt([said("system", "Be brief"), *HI]))
