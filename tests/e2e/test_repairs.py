"""What a model is shown of awkward conversations, by its maker's template and by a plain one."""

import json
import re
import time
from pathlib import Path

import pytest
from clients import FIND, HI, STRICT
from e2e.template_reference import render
from scripted import CHATML
from turns import TOOLS, calls, result, said, with_parameters

GEMMA, GPT_OSS, QWEN = "google-gemma-4-31B-it", "openai-gpt-oss-120b", "Qwen3.5-4B"
MISTRAL = "Mistral-Small-3.2-24B-Instruct-2506"


@pytest.fixture
def published(says, public):
    def published(name, *flags, script=("Hi",)):
        source = (public / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
        server = says(script, *flags, template=source)
        server.source = source
        return server

    return published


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
