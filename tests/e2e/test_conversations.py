"""What a model is shown of awkward conversations, by its maker's template and by a plain one."""

import json
import re
import time
from pathlib import Path

import pytest
from clients import FIND, HI, STRICT, scripted_server
from e2e.template_reference import render
from scripted import CHATML

GEMMA, GPT_OSS, QWEN = "google-gemma-4-31B-it", "openai-gpt-oss-120b", "Qwen3.5-4B"
MISTRAL = "Mistral-Small-3.2-24B-Instruct-2506"
TOOLS = [{"type": "function", "function": FIND}]


@pytest.fixture(scope="module")
def says(cria, tmp_path_factory):
    return scripted_server(cria, tmp_path_factory)


@pytest.fixture
def published(says, public):
    def published(name, *flags, script=("Hi",)):
        source = (public / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
        server = says(script, *flags, template=source)
        server.source = source
        return server

    return published


@pytest.fixture(scope="module")
def strict(says):
    with says(["Hi"], template=STRICT) as server:
        yield server


def said(role, content, **more):
    return {"role": role, "content": content} | more


def calls(*ids, content=None):
    function = lambda i: {"name": "find", "arguments": json.dumps({"needle": i[-1]})}  # noqa: E731
    made = [{"id": i, "type": "function", "function": function(i)} for i in ids]
    return said("assistant", content, tool_calls=made)


def result(call_id, content):
    return said("tool", content, tool_call_id=call_id)


def with_parameters(**parameters):
    return [
        {"type": "function", "function": FIND | {"parameters": {"type": "object"} | parameters}}
    ]


def test_results_follow_the_order_of_their_calls(strict):
    start, a, b = [*HI, calls("a", "b")], result("a", "first"), result("b", "second")
    expected = render(STRICT, {"messages": [*start, a, b]})
    assert strict.prompt([*start, b, a]) == expected
    assert strict.prompt([*HI, calls("a"), calls("b"), b, a]) == expected
    missing = render(STRICT, {"messages": [*start, result("a", "(no result)"), b]})
    assert strict.prompt([*start, b]) == missing
    status, message = strict.refusal("/apply-template", {"messages": [*start, a, result("c", "?")]})
    assert (status, '`tool_call_id` "c"' in message) == (400, True)


def test_other_spellings_of_a_conversation_give_the_same_prompt(strict):
    older = said("model", None, function_call=calls("a")["tool_calls"][0]["function"])
    given = [
        said("Human", [{"type": "input_text", "text": "hi"}]),
        older,
        said("function", {"temp": 21.1}, name="find"),
        said("assistant", [{"type": "refusal", "refusal": "No."}]),
        said("User", "Why?", name="Ann"),
    ]
    meant = [
        *HI,
        calls("a"),
        result("a", '{"temp": 21.1}'),
        said("assistant", "No."),
        said("user", "Ann: Why?"),
    ]
    assert strict.prompt(given, functions=[FIND]) == render(
        STRICT, {"messages": meant, "tools": TOOLS}
    )


@pytest.mark.parametrize(
    ("route", "body", "name"),
    [
        ("chat/completions", {"messages": [said("critic", "x")]}, "critic"),
        (
            "chat/completions",
            {"messages": [said("user", [{"type": "tool_result"}])]},
            "tool_result",
        ),
        (
            "chat/completions",
            {"messages": [result("a", [{"type": "image", "data": "x"}])]},
            "image",
        ),
        ("chat/completions", {"messages": [calls("a") | {"role": "user"}]}, "tool_calls"),
        ("chat/completions", {"tools": [{"type": "code_interpreter"}]}, "code_interpreter"),
        ("chat/completions", {"documents": [{"text": "x"}]}, "documents"),
        ("chat/completions", {"system": "Be brief."}, "system"),
        ("chat/completions", {"min_tokens": 5}, "min_tokens"),
        ("chat/completions", {"stop_token_ids": [5]}, "stop_token_ids"),
        ("chat/completions", {"dry_multiplier": 0.8}, "dry_multiplier"),
        ("chat/completions", {"samplers": ["temperature", "top_k", "top_p", "min_p"]}, "samplers"),
        ("chat/completions", {"modalities": ["audio"]}, "modalities"),
        ("chat/completions", {"thinking": {"type": "off"}}, "thinking.type"),
        (
            "chat/completions",
            {"chat_template_kwargs": {"enable_thinking": "no"}},
            "enable_thinking",
        ),
        ("chat/completions", {"max_completion_tokens": "5"}, "max_completion_tokens"),
        (
            "messages",
            {"messages": [said("user", [{"type": "mcp_tool_result"}])]},
            "mcp_tool_result",
        ),
        (
            "messages",
            {"messages": [said("assistant", [{"type": "compaction", "content": "x"}])]},
            "compaction",
        ),
        ("messages", {"system": [{"type": "note", "body": "x"}]}, "note"),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "bash_20250124"),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "s"}]}, "web_search"),
        ("chat/completions", {"reasoning_effort": "low<|im_end|>"}, "reasoning_effort"),
        ("messages", {"tools": [FIND, FIND | {"description": "Another."}]}, "two tools"),
        ("messages", {"mcp_servers": [{"name": "x"}]}, "mcp_servers"),
        ("responses", {"input": [{"type": "local_shell_call_output"}]}, "local_shell_call_output"),
        ("responses", {"input": [{"type": "apply_patch_call_output"}]}, "apply_patch_call_output"),
        ("responses", {"tools": [{"type": "local_shell"}]}, "local_shell"),
        ("responses", {"top_logprobs": 2}, "top_logprobs"),
        ("completions", {"tools": TOOLS}, "tools"),
        ("completions", {"echo": "yes"}, "echo"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(strict, route, body, name):
    start = {"responses": {"input": "hi"}, "completions": {"prompt": "hi"}}.get(
        route, {"messages": HI}
    )
    status, message = strict.refusal(f"/v1/{route}", start | body)
    assert (status, name in message) == (400, True), message


def test_values_that_do_nothing_are_accepted(strict):
    samplers = ["penalties", "dry", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]
    idle = {
        "min_tokens": 0,
        "stop_token_ids": [],
        "typical_p": 1.0,
        "top_n_sigma": -1,
        "mirostat": 0,
    }
    assert strict.prompt(HI, samplers=samplers, modalities=["text"], **idle) == strict.prompt(HI)


def test_anthropic_takes_openais_tools(strict):
    count = lambda tools: strict.call("/v1/messages/count_tokens", {"messages": HI, "tools": tools})  # noqa: E731
    expected = strict.call("/tokenize", {"content": strict.prompt(HI, tools=TOOLS)})["tokens"]
    assert count(TOOLS) == {"input_tokens": len(expected)}


def test_a_reference_outside_a_result_defines_its_tool_there(strict):
    deferred = {"name": "find", "input_schema": {"type": "object"}, "defer_loading": True}
    reference = said("user", [{"type": "tool_reference", "tool_name": "find"}])
    strict.call("/v1/messages", {"messages": [reference], "tools": [deferred], "max_tokens": 1})
    definition = '{"name": "find", "parameters": {"type": "object"}}'
    assert strict.holds(strict.prompt([said("user", definition)]))


def test_a_template_without_tools_is_taught_them(says):
    call = '<tool_call>\n{"name": "find", "arguments": {"needle": "a"}}\n</tool_call>'
    with says([call]) as server:
        prompt = server.prompt([*HI, calls("a"), result("a", "found")], tools=TOOLS)
        system, _, assistant, user, _ = prompt.split("<|im_start|>")[1:]
        assert json.loads(system.split("\n")[2]) == FIND
        assert json.loads(assistant.split("\n")[2]) == {
            "name": "find",
            "arguments": {"needle": "a"},
        }
        assert user == "user\n<tool_response>\nfound\n</tool_response><|im_end|>\n"
        assert server.agreed(tools=[FIND]).calls == [("find", {"needle": "a"})]
    with says([], lead=0) as server:
        short = FIND | {
            "parameters": {"properties": {"needle": {"enum": ["a"]}}, "required": ["needle"]}
        }
        forced = {"type": "function", "function": {"name": "find"}}
        assert server.ask("chat", False, tools=[short], limit=200, tool_choice=forced).calls == [
            ("find", {"needle": "a"})
        ]


def test_older_functions_and_custom_tools_come_back_as_they_were_declared(says):
    with says(['<tool_call>{"name": "find", "arguments": {"input": "a"}}</tool_call>']) as server:
        create = lambda **body: server.openai.chat.completions.create(model="", messages=HI, **body)  # noqa: E731
        (choice,) = create(functions=[{"name": "find", "parameters": {"type": "object"}}]).choices
        call = choice.message.function_call
        assert (choice.finish_reason, call.name, json.loads(call.arguments)) == (
            "function_call",
            "find",
            {"input": "a"},
        )
        custom = {"type": "custom", "custom": {"name": "find"}}
        allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [custom]}}
        (call,) = create(tools=[custom], tool_choice=allowed).choices[0].message.tool_calls
        assert (call.type, call.custom.name, call.custom.input) == ("custom", "find", "a")
        allowed = {
            "type": "allowed_tools",
            "mode": "auto",
            "tools": [{"type": "function", "name": "find"}],
        }
        body = {
            "input": "hi",
            "tools": [
                {"type": "custom", "name": "other"},
                {"type": "function", "name": "find", "parameters": {"type": "object"}},
            ],
            "tool_choice": allowed,
        }
        events = server.events("/v1/responses", body)
        assert [e["name"] for e in events if e["type"].endswith("arguments.done")] == ["find"]


def test_a_full_context_has_anthropics_own_reason(says):
    with says([], "-c", 64, "--ignore-eos", lead=0) as server:
        for limit, reason in (999, "model_context_window_exceeded"), (2, "max_tokens"):
            body = {"messages": HI, "max_tokens": limit}
            assert server.call("/v1/messages", body)["stop_reason"] == reason


def test_a_templates_name_selects_its_format(says, cria, tiny):
    chat = [said("system", "S"), *HI, said("assistant", "A"), said("user", "U")]
    with says(["Hi"], template="mistral-v7-tekken") as server:
        assert (
            server.prompt(chat)
            == "[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]hi[/INST]A</s>[INST]U[/INST]"
        )
    with says(["Hi"], "--chat-template", "phi3") as server:
        assert server.prompt(HI) == "<|user|>\nhi<|end|>\n<|assistant|>\n"
    for template, words in (
        ("vicuna-orca", "no format that cria knows"),
        ("Hello {{ 1 }}", "leaves out messages[0]"),
    ):
        with says(["Hi"], template=template) as server:
            status, message = server.refusal("/apply-template", {"messages": HI})
            assert (status, words in message) == (400, True), message


OFF = [
    {"reasoning_effort": "none"},
    {"reasoning": {"effort": "none"}},
    {"thinking": {"type": "disabled"}},
    {"enable_thinking": False},
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"reasoning_budget": 0},
]
ON = [
    {"reasoning_effort": "low"},
    {"thinking": {"type": "enabled"}},
    {"chat_template_kwargs": {"thinking": True}},
]


@pytest.mark.parametrize(
    ("flags", "default"),
    [
        ([], True),
        (["--reasoning", "on"], True),
        (["--reasoning", "off"], False),
        (["--reasoning-budget", 0], False),
        (["--reasoning-effort", "none"], False),
        (["--chat-template-kwargs", '{"reasoning_effort": "xhigh"}'], True),
    ],
)
def test_the_request_decides_whether_to_think_and_then_the_flags(says, flags, default):
    template = STRICT.replace("enable_thinking is false", "not enable_thinking")
    with says(["Hm", "</think>", "Hi"], *flags, template=template) as server:
        thinks = lambda **body: server.prompt(HI, **body).endswith("<think>\n")  # noqa: E731
        assert thinks() == default
        assert [thinks(**body) for body in OFF + ON] == [False] * len(OFF) + [True] * len(ON)
        assert server.prompt(HI, reasoning_effort="low").startswith("Effort: low\n")
        assert server.ask("chat", False, reasoning_effort="low").reasoning == "Hm"


def test_a_templates_own_kind_of_effort_reaches_it(says):
    template = "{{ reasoning_effort }} {{ messages[0].content }}"
    with says(["Hi"], "--reasoning-effort", "high", template=template) as server:
        assert server.prompt(HI, chat_template_kwargs={"reasoning_effort": 0.5}) == "0.5 hi"


def test_the_nearest_effort_that_a_template_takes_is_used(strict):
    for asked, used in ("high", "xhigh"), ("max", "xhigh"), ("minimal", "low"):
        assert strict.prompt(HI, reasoning_effort=asked).startswith(f"Effort: {used}\n")


def test_a_template_without_a_switch_does_not_think_either(says):
    template = "{% for m in messages %}{{ m.content }}{% endfor %}"
    with says(["Hi"], template=template + "<think>\n") as server:
        assert server.agreed(thinking={"type": "disabled"}).content == "Hi"
    script = ["<think>", "Hm", "m", "</think>", "Hi"]
    with says(script, template=template + "{# </think> #}", markers={"</think>": 4}) as server:
        assert server.ask("chat", False, reasoning_effort="none").reasoning == ""


def test_a_reply_goes_on_inside_its_reasoning(says):
    with says([" up.", "\n</think>\n\n", "Four."], template=STRICT) as server:
        for last in (
            said("assistant", "<think>\nI add them"),
            said("assistant", "", reasoning_content="I add them"),
        ):
            assert server.prompt([*HI, last]).endswith("assistant\n<think>\nI add them")
            reply = server.ask("chat", False, [*HI, last])
            assert (reply.reasoning, reply.content) == (" up.", "Four.")


def test_reasoning_that_a_reply_begins_with_is_kept(says):
    template = CHATML.replace("m.content", "m.content.split('</think>')[-1]")
    assert template != CHATML
    with says(["ur."], template=template, markers={"</think>": 4}) as server:
        for text in "<think>\n\n</think>\n\n", "<think>\nI add them\n</think>\n\nFo":
            chat = [*HI, said("assistant", text)]
            assert server.prompt(chat) == server.prompt(HI) + text
            reply = server.ask("chat", False, chat)
            assert (reply.reasoning, reply.content) == ("", "ur.")


def test_to_continue_an_empty_reply_is_to_begin_one(strict):
    for content in "", None, []:
        assert strict.prompt([*HI, said("assistant", content)]) == strict.prompt(HI)
    assert strict.prompt([said("assistant", "")]).endswith("assistant\n<think>\n")


# As Gemma 4 and DeepSeek do, it lets a reply run on through its calls and their results.
ONE_TURN = """{{ tools | tojson if tools }}{% for m in messages %}
{%- if m.role == 'user' %}<user>{{ m.content }}</user><assistant>
{%- elif m.role == 'system' %}<system>{{ m.content }}</system>
{%- elif m.role == 'tool' %}<result>{{ m.content }}</result>
{%- elif m.role == 'assistant' %}{{ m.content }}
{%- for c in m.tool_calls %}<call>{{ c.function.name }} {{ c.function.arguments | tojson }}</call>
{%- else %}<over>{% endfor %}
{%- endif %}{% endfor %}"""


def test_no_text_stands_outside_a_turn(says):
    one, call = said("assistant", "one"), '<call>find {"needle": "a"}</call>'
    again = "<over><user>hi</user><assistant>"
    with says(["Hi"], template=ONE_TURN) as server:
        for history, expected in (
            ([one, one, *HI], "one\n\none" + again),
            ([one], "one<over><user></user><assistant>"),
            ([calls("a"), result("a", "found"), *HI], call + "<result>found</result>" + again),
            ([calls("a"), *HI], call + "<result>(no result)</result>" + again),
            ([calls("a"), result("a", "A"), said("system", "S")], call + "<result>A\n\nS</result>"),
            ([calls("a")], call + "<result>(no result)</result>"),
        ):
            prompt = server.prompt([*HI, *history], add_generation_prompt=True)
            assert prompt == "<user>hi</user><assistant>" + expected
        start = "<system>S</system><user></user><assistant>"
        assert server.prompt([said("system", "S")]) == start
        assert server.prompt([said("system", "S"), one, *HI]) == start + "one" + again


def test_a_result_without_its_call_keeps_turns_alternating(says):
    picky = Path(__file__).parents[1] / "data" / "templates" / "picky.jinja"
    with says(["Hi"], template=picky.read_text()) as server:
        start = [*HI, said("assistant", "one")]
        meant = said("user", "<tool_response>\nfound\n</tool_response>\n\nhi")
        assert server.prompt([*start, result("a", "found"), *HI]) == server.prompt([*start, meant])


@pytest.mark.parametrize(
    "template",
    [ONE_TURN, "{% for t in tools %}{{ t | tojson }}{% endfor %}" + ONE_TURN],
    ids=["unknown syntax", "needs a list"],
)
def test_any_template_can_be_made_to_call(says, template):
    needle = {"properties": {"needle": {"enum": ["a"]}}, "required": ["needle"]}
    with says([], template=template, lead=0) as server:
        forced = {"tool_choice": "required", "parallel_tool_calls": False}
        reply = server.ask(
            "chat", False, tools=[FIND | {"parameters": needle}], limit=200, **forced
        )
        assert reply.calls == [("find", {"needle": "a"})]
        assert "find" not in server.prompt(HI, tools=[TOOLS[0] | {"unlisted": True}])


def test_a_model_is_taught_the_syntax_that_is_read(says):
    # Like R1's, it shows no tools, and writes calls without all of their markers.
    template = ONE_TURN.replace("tools | tojson if tools", "''")
    template = template.replace(
        "<call>", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜><｜tool▁sep｜>"
    )
    call = '<tool_call>\n{"name": "find", "arguments": {"needle": "a"}}\n</tool_call>'
    with says([call], template=template) as server:
        assert "<tool_call>" in server.prompt(HI, tools=TOOLS)
        assert server.ask("chat", False, tools=[FIND]).calls == [("find", {"needle": "a"})]


@pytest.mark.parametrize(
    "start",
    [
        "{% set level = reasoning_effort | default('no_think') %}"
        "{{ raise_exception('no') if level not in ['no_think', 'low', 'high'] }}"
        "{{ 'Off' if level == 'no_think' else 'On' }}",
        "{{ 'Off' if reasoning_effort in ['minimal', 'low'] else 'On' }}",
    ],
)
def test_a_templates_own_level_turns_thinking_off(says, start):
    with says(["Hi"], template=start + CHATML) as server:
        assert {server.prompt(HI, **body)[:3] for body in OFF} == {"Off"}
        for effort in None, "high", "auto":
            assert server.prompt(HI, reasoning_effort=effort).startswith("On")


def test_only_the_listed_samplers_run(says):
    with says([], "--top-k", 1, "--ignore-eos", "-n", 20, lead=0) as server:

        def write(**body):
            return server.call("/completion", {"prompt": "x", "seed": 1} | body)["content"]

        likeliest, free = write(), write(top_k=0, top_p=1, min_p=0, temperature=1)
        assert likeliest != free
        assert write(samplers=["top_k", "temperature"]) == likeliest
        assert write(samplers=["dry"]) == free
        assert write(samplers=["top_p", "infill"]) == likeliest


def test_sampling_comes_from_the_flags_and_then_the_file(says):
    advice = {"temp": 0.5, "top_k": 7, "penalty_present": 1.5, "mirostat": 2}
    keys = {f"general.sampling.{key}": value for key, value in advice.items()}
    with says(["A", "B", "C"], "--top-k", 3, "-n", 1, keys=keys) as server:
        defaults = server.call("/props")["default_generation_settings"]["params"]
        fields = "temperature", "top_k", "presence_penalty", "top_p"
        assert [defaults[field] for field in fields] == [0.5, 3, 1.5, 0.95]
        assert "general.sampling.mirostat" in server.log
        for name in "n_predict", "max_new_tokens", "max_completion_tokens":
            assert server.call("/completion", {"prompt": "x", name: 2})["content"] == "AB"


def test_stop_strings_of_both_spellings_apply(says):
    with says(["A", "B", "C"]) as server:
        for stops in {"stop": "B", "stop_sequences": ["C"]}, {"stop": ["C"], "stop_sequences": "B"}:
            assert server.agreed(**stops).content == "A"


def test_suppressed_tokens_are_never_written(says):
    with says(["A", "B"], keys={"tokenizer.ggml.suppress_tokens": [259]}) as server:
        body = {"prompt": "x", "n_predict": 1, "temperature": 0, "return_tokens": True}
        assert server.call("/detokenize", {"tokens": [259]})["content"] == "A"
        assert server.call("/completion", body)["tokens"] != [259]


# ---- The makers' own templates ----


def test_gemma_stays_in_its_turn_after_a_result(published):
    with published(GEMMA) as server:
        prompt = server.prompt(
            [*HI, calls("a", content="Looking."), result("a", "found")], tools=TOOLS
        )
        assert "<|think|>" in prompt
        assert "<|turn>model\nLooking.<|tool_call>call:find{" in prompt
        assert prompt.endswith("<tool_response|>")
        assert "<tool_response|><turn|>\n<|turn>user" in server.prompt([*HI, calls("a"), *HI])


@pytest.mark.parametrize(
    ("name", "shown"), [(GEMMA, "owner:{properties:{city:{"), (GPT_OSS, "owner?: {\ncity")]
)
def test_references_are_shown_in_the_templates_notation(published, name, shown):
    owner = {"$defs": {"Owner": {"type": "object", "properties": {"city": {"type": "string"}}}}}
    reference = {"$ref": "#/$defs/Owner"}
    with published(name) as server:
        for schema in reference, {"anyOf": [reference, {"type": "null"}]}:
            prompt = server.prompt(HI, tools=with_parameters(properties={"owner": schema}, **owner))
            assert shown in prompt.replace("nullable:true,", "")
        plain = {"messages": HI, "tools": TOOLS, "chat_template_kwargs": {"enable_thinking": True}}
        assert server.prompt(HI, tools=TOOLS) == render(server.source, plain)
        endless = with_parameters(properties={"next": {"$ref": "#"}})
        assert '"$ref": "#"' in server.prompt(HI, tools=endless)


def test_parameters_that_a_template_hides_or_fails_on_are_shown(published):
    with published(GEMMA) as server:
        tools = with_parameters(properties={"description": {"type": "string"}})
        assert 'properties:{description:{type:<|"|>STRING' in server.prompt(HI, tools=tools)
    with published(GPT_OSS) as server:
        tools = with_parameters(properties={"level": {"enum": [1, 2], "default": 1}})
        assert '{"enum": [1, 2], "default": 1}' in server.prompt(HI, tools=tools)
        quoted = "Write <|channel|>final<|message|> first."
        assert quoted in server.prompt([*HI, said("assistant", quoted), *HI])


def test_a_history_without_a_user_is_rendered(published):
    with published(QWEN) as server:
        chat = [said("system", "S"), calls("a"), result("a", "found")]
        meant = [chat[0], said("user", ""), *chat[1:]]
        assert server.prompt(chat) == render(server.source, {"messages": meant})


def test_ids_take_the_form_that_a_model_knows(published):
    chat = [*HI, calls("call_0123456789ab"), result("call_0123456789ab", "found"), *HI]
    with published(MISTRAL) as server:
        first, second = re.findall(
            r"\[(?:CALL_ID|TOOL_RESULTS)](\w+)", server.prompt(chat, tools=TOOLS)
        )
        assert (len(first), first.isalnum(), second) == (9, True, first)
    with published("moonshotai-Kimi-K2") as server:
        assert server.prompt(chat + chat[1:], tools=TOOLS).count("functions.find:0") == 4


def test_llama_is_told_todays_date(published):
    with published("meta-llama-Llama-3.1-8B-Instruct") as server:
        before, prompt = time.strftime("%d %b %Y"), server.prompt(HI)
        assert re.search("Today Date: (.*)", prompt)[1] in (before, time.strftime("%d %b %Y"))
