"""Every dialect becomes one conversation, or is refused by name."""

import json

import pytest
from clients import FIND, HI, STRICT
from e2e.template_reference import render
from turns import TOOLS, calls, result, said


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
