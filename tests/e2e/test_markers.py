"""What is a marker or a call and what is only text, in every syntax and kind of token."""

import json
import re
from dataclasses import dataclass

import jsonschema
import pytest
from clients import HI
from constrained import BABBLE, babble
from library import Failure
from scripted import CHATML, END, THINKING, Added, Control
from test_constraints import BAR, CALLS, DSML, SYNTAXES, named, tools

PAY = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
PAID = [("pay", {"amount": 3})]
DEEPSEEK = (
    f"{CALLS}begin{BAR}><{BAR}tool▁call▁begin{BAR}>%s<{BAR}tool▁call▁end{BAR}>{CALLS}end{BAR}>"
)
SEPARATOR = f"<{BAR}tool▁sep{BAR}>"


@dataclass
class Syntax:
    call: str  # Of NAME, whose KEY is 3.
    markers: str  # Those that the model's vocabulary has, as a pattern.


WRITTEN = {
    "hermes": Syntax(
        '<tool_call>\n{"name": "NAME", "arguments": {"KEY": 3}}\n</tool_call>', "</?tool_call>"
    ),
    "qwen": Syntax(
        "<tool_call>\n<function=NAME>\n<parameter=KEY>\n3\n</parameter>\n</function>\n</tool_call>",
        "</?tool_call>",
    ),
    "minimax": Syntax(
        '<minimax:tool_call>\n<invoke name="NAME">\n<parameter name="KEY">3</parameter>\n'
        "</invoke>\n</minimax:tool_call>",
        "</?minimax:tool_call>",
    ),
    "harmony": Syntax('<|channel|>commentary to=functions.NAME<|message|>{"KEY": 3}', r"<\|\w+\|>"),
    "gemma": Syntax("<|tool_call>call:NAME{KEY:3}<tool_call|>", r"<\|tool_call>|<tool_call\|>"),
    "dsml": Syntax(
        f'<{DSML}tool_calls>\n<{DSML}invoke name="NAME">\n<{DSML}parameter name="KEY" '
        f'string="false">3</{DSML}parameter>\n</{DSML}invoke>\n</{DSML}tool_calls>',
        DSML,
    ),
    "glm": Syntax(
        "<tool_call>NAME<arg_key>KEY</arg_key><arg_value>3</arg_value></tool_call>", r"</?\w+>"
    ),
    "llama": Syntax('<|python_tag|>{"name": "NAME", "parameters": {"KEY": 3}}', r"<\|\w+\|>"),
    "mistral": Syntax('[TOOL_CALLS]NAME[ARGS]{"KEY": 3}', r"\[\w+\]"),
    "mistral-list": Syntax('[TOOL_CALLS][{"name": "NAME", "arguments": {"KEY": 3}}]', r"\[\w+\]"),
    "kimi": Syntax(
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.NAME:0"
        '<|tool_call_argument_begin|>{"KEY": 3}<|tool_call_end|><|tool_calls_section_end|>',
        r"<\|\w+\|>",
    ),
    "deepseek": Syntax(DEEPSEEK % f'NAME{SEPARATOR}{{"KEY": 3}}', "<.+?>"),
    "deepseek-fenced": Syntax(
        DEEPSEEK % f'function{SEPARATOR}NAME\n```json\n{{"KEY": 3}}\n```', "<.+?>"
    ),
}


def call(syntax, name="pay", key="amount"):
    return WRITTEN[syntax].call.replace("NAME", name).replace("KEY", key)


def pieces_of(text, markers, kind):
    """Markers become tokens of that kind, and the rest is cut after every third character."""
    parts = re.split(f"({markers})", text)
    return [
        piece
        for i, part in enumerate(parts)
        for piece in ([kind(part)] if i % 2 else re.findall("(?s).{1,3}", part))
    ]


def strict(parameters):
    declared = tools(parameters)
    for tool in declared:
        tool["function"]["strict"] = True
    return declared


def allowed(mode, *names):
    listed = {"mode": mode, "tools": [named(name) for name in names]}
    return {"type": "allowed_tools", "allowed_tools": listed}


@pytest.fixture
def reply_to(engine_says):
    """The reply when a model of some syntax, which does not think first, wants to write a text."""

    def ask(syntax, text, kind=Control, markers=None, **body):
        pieces = pieces_of(text, WRITTEN[syntax].markers, kind)
        template = SYNTAXES[syntax][0].replace(THINKING, CHATML)
        with engine_says(pieces, template=template, markers=markers) as engine:
            return engine.ask(**{"messages": HI, "tools": tools({"pay": PAY})} | body)

    return ask


@pytest.mark.parametrize("kind", [Control, Added, str])
@pytest.mark.parametrize("syntax", WRITTEN)
def test_a_quoted_call_is_text(reply_to, syntax, kind):
    written = call(syntax)
    quotations = [
        "So:\n````xml\n%s\n````\nI will not.",
        "~~~\n%s\n~~~",
        "See ````\n%s\n\n```` here",
    ]
    if "`" not in written:
        quotations += ["```\n%s", "Like `%s`, but no.", "``%s``"]
    if "\n" not in written:
        quotations += ["He said:\n> %s\nNo.", "Like this:\n\n    %s\n"]
    for text in (quotation % written for quotation in quotations):
        reply = reply_to(syntax, text, kind)
        assert (reply.content, reply.calls, reply.finish) == (text, [], "end")

    for before in "", "See `x`.", "It`s ~so", "```sh\nls `a`\n```", f"~~~\n{written}\n~~~\nNow:":
        reply = reply_to(syntax, f"{before}\n{written}", kind)
        assert (reply.content, reply.calls, reply.finish) == (before, PAID, "calls")
    assert reply_to(syntax, f"A ` then{written}", kind).calls == PAID


@pytest.mark.parametrize("syntax", [name for name in WRITTEN if name != "harmony"])
def test_calls_that_end_the_reply_also_end_a_quotation(reply_to, syntax):
    written = call(syntax)
    for before in [
        "```py\nprint(1)\n",
        "~~~\nx = 1",
        "```md\n# Use\n```sh\nmake\n```\n```\n",
        "Plan:\n- pay\n    - at once",
        "1. Pay:\n\n    ",
        "Paying:\n    ",
        "> It is due.",
        'It is "due.\n',
        "Since the '90s ",
    ]:
        reply = reply_to(syntax, before + written * 2)
        assert (reply.content, reply.calls) == (before.rstrip(), PAID * 2)

    broken = written[: written.index("3") + 1]
    reply = reply_to(syntax, f"````\nLike\n{broken}\n````\nNow:\n{written}")
    assert reply.calls == PAID and reply.content.endswith("Now:")
    for quotation in [
        "```\nAn example\n%s\n```",
        "```\nAn example\n%s\nNo.",
        "```xml\n%s",
        "```\nAssistant: %s",
        "````md\n````xml\nSo\n````\n%s\n````",
        'It says "%s"',
        "It says 'now run %s', but no.",
        "It says “%s”.",
    ]:
        text = quotation % (written * 2)
        reply = reply_to(syntax, text)
        assert (reply.content, reply.calls) == (text, [])
    for before in 'The 5" disk', "It's \"due\" and 'late'", 'A "b\n\nc':
        assert reply_to(syntax, f"{before} {written}\nDone.").calls == PAID


def test_a_quotation_that_is_cut_short_is_kept(reply_to):
    for text in "Like `<tool_call>\n<function=p", "```\n<tool_call>\n<function=p":
        limit = len(pieces_of(text, "<tool_call>", str))
        assert reply_to("qwen", text, max_tokens=limit).content == text


@pytest.mark.parametrize("syntax", WRITTEN)
def test_where_a_marker_has_a_token_its_spelling_is_text(reply_to, syntax):
    tokens = dict.fromkeys(re.findall(WRITTEN[syntax].markers, call(syntax)), 0)
    text = f"So\n{call(syntax)}"
    for some in tokens, dict([next(iter(tokens.items()))]):
        reply = reply_to(syntax, text, str, some)
        assert (reply.content, reply.calls) == (text, [])


@pytest.mark.parametrize("kind", [Control, Added])
def test_only_the_token_ends_reasoning(engine_says, kind):
    pieces = ["a </th", "ink> b</think>c", kind("</think>"), "\n\n", "7"]
    with engine_says(pieces, template=THINKING) as engine:
        for wanted in {}, {"json_schema": {"type": "integer"}}:
            reply = engine.ask(messages=HI, **wanted)
            assert (reply.reasoning, reply.content) == ("a </think> b</think>c", "7")


@pytest.mark.parametrize(
    ("text", "reasoning", "content"),
    [
        ("Saving.<channel|>", "", "Saving."),
        ("one <channel|>two<tool_call|> three", "", "one two three"),
        ("<|channel>thought\na<channel|><channel|>b<|tool_call>", "a", "b"),
        ("b<|tool_call><tool_call|>", "", "b"),
        ("b<|channel>thought\na<channel|>c", "a", "b\nc"),
        ("It ends in `<channel|>`.", "", "It ends in `<channel|>`."),
        ("<|tool_call>oops<tool_call|>", "", "<|tool_call>oops<tool_call|>"),
    ],
)
def test_stray_tokens_are_dropped(engine_says, text, reasoning, content):
    pieces = pieces_of(text, r"<\|\w+>|<\w+\|>", Control)
    with engine_says(pieces, template=SYNTAXES["gemma"][0]) as engine:
        reply = engine.ask(messages=HI, tools=tools({"pay": PAY}))
    assert (reply.reasoning, reply.content, reply.calls) == (reasoning, content, [])


def test_content_in_a_format_keeps_what_looks_like_markers(reply_to):
    value = '</think><tool_call>{"name":"pay"}</tool_call>'.replace('"', "'")
    reply = reply_to("hermes", json.dumps(value), Added, json_schema={"type": "string"})
    assert (json.loads(reply.content), reply.calls) == (value, [])
    answer = '{"name": "pay", "amount": 3}'
    assert reply_to("hermes", answer, json_schema={"type": "object"}).content == answer


@pytest.mark.parametrize("syntax", [name for name in WRITTEN if name != "llama"])
def test_a_forced_call_is_written_with_the_tokens(reply_to, syntax):
    markers = re.findall(WRITTEN[syntax].markers, call(syntax))
    tokens = dict.fromkeys(markers, 0)
    seven = {"properties": {"amount": {"const": 7}}, "required": ["amount"]}
    body = {"tools": tools({"pay": seven}), "tool_choice": named("pay"), "temperature": 0}
    body["logit_bias"] = [[byte, -1] for byte in b"\n 0123456789<a"]
    reply = reply_to(syntax, call(syntax), str, tokens, max_tokens=300, **body)
    assert reply.calls == [("pay", {"amount": 7})]
    assert {END + 2 + i for i in range(len(tokens))} <= set(reply.tokens)


@pytest.mark.parametrize("kind", [Control, str])
@pytest.mark.parametrize("syntax", WRITTEN)
def test_strict_and_allowed_tools_bind_calls_and_nothing_else(reply_to, syntax, kind):
    if syntax == "dsml":
        kind = str  # A script cannot repeat a token.
    both = {"pay": PAY, "other": PAY}
    for body, wrong in [
        ({"tools": strict({"pay": PAY})}, call(syntax, key="sum")),
        ({"tools": tools(both), "tool_choice": allowed("auto", "pay")}, call(syntax, "other")),
    ]:
        reply = reply_to(syntax, f"On it.\n{call(syntax)}", kind, **body)
        assert (reply.content, reply.calls) == ("On it.", PAID)
        opener = re.match(r"<.*?>|\[.*?]", wrong)[0] if syntax != "harmony" else "No"
        for text in "No call, as 1 < 2.", f"Not\n~~~\n{wrong}\n~~~\nthis.", f"A {opener} tag.":
            assert reply_to(syntax, text, kind, **body).content == text
        closing = [[byte, 2] for byte in b"}]<"]
        reply = reply_to(syntax, wrong, kind, **body, seed=1, max_tokens=200, logit_bias=closing)
        assert reply.calls
        for name, arguments in reply.calls:
            assert name == "pay"
            jsonschema.validate(arguments, PAY)


@pytest.mark.parametrize("syntax", WRITTEN)
def test_a_tool_beside_a_strict_one_stays_free(reply_to, syntax):
    declared = tools({"pay": PAY}) + strict({"pay_now": PAY})
    kind = str if syntax == "dsml" else Control
    free, paid = call(syntax, key="sum"), [("pay", {"sum": 3})]
    assert reply_to(syntax, free, kind, tools=declared).calls == paid

    body = {"tools": declared, "seed": 1, "max_tokens": 200, "logit_bias": [[b, 2] for b in b"}]<"]}
    wrong = call(syntax, "pay_now", "sum")
    calls = reply_to(syntax, wrong, kind, **body).calls
    assert calls[0][0] == "pay_now" and list(calls[0][1]) == ["amount"]
    if syntax != "harmony":
        calls = reply_to(syntax, f"{free}\n.\n{wrong}", str, **body).calls
        assert calls[:1] == paid and list(calls[1][1]) == ["amount"]


def test_a_strict_call_in_an_unusual_place_must_conform_too(engine_says, reply_to):
    bare = call("qwen").removeprefix("<tool_call>\n")
    body = {"tools": strict({"pay": PAY})}
    for text in bare, f"So\n{call('qwen')}":
        for value, calls in ("3", PAID), ("lots", []):
            pieces = pieces_of(text.replace("3", value), WRITTEN["qwen"].markers, Control)
            with engine_says(pieces, template=SYNTAXES["qwen"][0]) as engine:
                reply = engine.ask(messages=HI, **body)
            assert reply.calls == calls and (calls or value in reply.content)
    two = strict({"pay": {"properties": {"to": {"type": "string"}} | PAY["properties"]}})
    late = bare.replace("</function>", "<parameter=to>\nme\n</parameter>\n</function>")
    assert reply_to("qwen", late, tools=two).calls == [("pay", {"amount": 3, "to": "me"})]
    body = {"tools": tools({"pay": PAY, "b": PAY}), "tool_choice": allowed("auto", "b")}
    assert reply_to("qwen", bare, **body).calls == []


def test_required_allowed_tools_force_one_of_them(engine_says):
    declared = tools({"a": {}, "b": {}, "c": {}})
    with engine_says([], template=SYNTAXES["mistral"][0], lead=0) as engine:
        body = {"messages": HI, "tools": declared, "tool_choice": allowed("required", "a", "c")}
        replies = babble(engine, 12, **body)
    assert all(reply.calls for reply in replies)
    assert {name for reply in replies for name, _ in reply.calls} == {"a", "c"}


def branch(mode, kind):
    properties = {"mode": {"const": mode}, "amount": {"type": kind}}
    return {"properties": properties, "required": ["mode", "amount"]}


ROOTS = [
    {"oneOf": [branch("n", "integer"), branch("s", "string")]},
    {"anyOf": [{"$ref": "#/$defs/N"}, {"allOf": [branch("s", "string")]}, {"type": "null"}]},
    {"$ref": "#/$defs/S", "properties": {"amount": {"type": ["string", "integer"]}}},
    {"allOf": [{"required": ["mode"]}, {"$ref": "#/$defs/S"}], "type": "object"},
]
DEFINITIONS = {"$defs": {"N": branch("n", "integer"), "S": branch("s", "string")}}


@pytest.mark.parametrize("root", ROOTS)
def test_the_top_of_a_schema_is_followed_for_types(reply_to, root):
    text = call("qwen").replace("</function>", "<parameter=mode>\ns\n</parameter>\n</function>")
    reply = reply_to("qwen", text, tools=tools({"pay": root | DEFINITIONS}))
    assert reply.calls == [("pay", {"amount": "3", "mode": "s"})]


def test_a_branch_is_known_by_its_names(reply_to):
    kinds = {"zip": "string", "id": "integer"}
    root = {"oneOf": [{"properties": {key: {"type": kind}}} for key, kind in kinds.items()]}
    for key, value in ("zip", "3"), ("id", 3):
        reply = reply_to("glm", call("glm", key=key), tools=tools({"pay": root}))
        assert reply.calls == [("pay", {key: value})]


@pytest.mark.parametrize("syntax", ["qwen", "minimax", "dsml", "glm", "gemma"])
def test_the_top_of_a_schema_is_followed_when_forced(engine_says, syntax):
    template, markers = SYNTAXES[syntax]
    biases = BABBLE["logit_bias"] + [[END + 2 + i, 5] for i in range(len(markers))]
    with engine_says([], template=template, markers=dict.fromkeys(markers, 0), lead=0) as engine:
        for root in ROOTS:
            schema = root | DEFINITIONS
            body = {"tools": strict({"pay": schema}), "tool_choice": named("pay")}
            replies = babble(engine, 10, messages=HI, logit_bias=biases, **body)
            for reply in replies:
                jsonschema.validate(reply.calls[0][1], schema)
            assert len({reply.calls[0][1]["mode"] for reply in replies}) == 1 + (root in ROOTS[:2])
        overlapping = strict({"pay": {"oneOf": [PAY, PAY]}})
        with pytest.raises(Failure, match='strict tool "pay": `oneOf`'):
            engine.open(messages=HI, tools=overlapping)


@pytest.mark.parametrize(
    ("wanted", "content"),
    [
        ({"guided_choice": ["yes"]}, "yes"),
        ({"guided_json": {"const": 7}}, "7"),
        ({"guided_json": '{"const": 7}', "guided_regex": None}, "7"),
        ({"guided_grammar": 'root ::= "g"'}, "g"),
        ({"structured_outputs": {"choice": ["yes"], "regex": None}}, "yes"),
        ({"structured_outputs": {"json": {"const": 7}}}, "7"),
        ({"structured_outputs": {"grammar": 'root ::= "g"'}}, "g"),
        ({"structured_outputs": {}, "grammar_lazy": False, "grammar_triggers": []}, "free"),
    ],
)
def test_other_servers_formats_are_enforced(engine_says, wanted, content):
    with engine_says(["free"]) as engine:
        assert engine.ask(messages=HI, **wanted).content == content


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"guided_regex": "a+"}, "`guided_regex` cannot be enforced"),
        ({"structured_outputs": {"regex": "a+"}}, "`structured_outputs.regex` cannot"),
        ({"structured_outputs": {"structural_tag": "{}"}}, "`structured_outputs.structural_tag`"),
        ({"structured_outputs": "json"}, "`structured_outputs` must be"),
        ({"structured_outputs": {"json": {}, "choice": ["a"]}}, "give one"),
        ({"guided_choice": []}, "`guided_choice` must list"),
        ({"guided_choice": ["a", 1]}, "`guided_choice` must list"),
        ({"guided_json": 3}, "`guided_json`: a schema must be"),
        ({"guided_grammar": 'start: "a"'}, "`guided_grammar`: line 1"),
        ({"grammar": 'root ::= "a"', "grammar_lazy": True}, "`grammar_lazy`"),
        ({"response_format": {"type": "grammar", "grammar": "x"}}, "`response_format` needs"),
        ({"response_format": {"type": "text", "schema": {}}}, "`response_format` needs"),
        ({"tool_choice": named("pay") | {"type": "mcp"}}, "`tool_choice`"),
        ({"tool_choice": allowed("always", "pay")}, "`tool_choice.allowed_tools` needs"),
        ({"tool_choice": allowed("auto", "steal")}, '"steal", which is not among'),
    ],
)
def test_what_cannot_be_enforced_is_refused(reply_to, wanted, message):
    with pytest.raises(Failure, match=f"bad input.*{message}"):
        reply_to("hermes", "free", **wanted)


@pytest.mark.parametrize("kind", [Control, Added])
def test_a_stop_string_may_hold_a_marker(engine_says, kind):
    shown = "<|sep|>" if kind is Added else ""
    with engine_says(["one", kind("<|sep|>"), "two"]) as engine:
        for body in {"prompt": "go"}, {"messages": HI}:
            for stop, content in ("<|sep|>", "one"), ("ne<|sep|>t", "o"), ("o<|im_end|>", None):
                reply = engine.ask(**body, stop=["zzz", stop])
                whole = f"one{shown if 'prompt' in body else '<|sep|>'}tw"
                assert (reply.content, reply.detail) == (content or whole, stop)
        for stop, limit in ("e<|sep|>x", 9), ("<|sep|>two!", 3), ("<|im_end|>", 9):
            reply = engine.ask(prompt="go", stop=stop, max_tokens=limit)
            assert (reply.content, reply.detail) == (f"one{shown}two", "")


def test_a_stop_string_may_be_a_marker_that_the_parser_reads(engine_says, reply_to):
    with engine_says(["a</think>b", Control("</think>"), "c"], template=THINKING) as engine:
        reply = engine.ask(messages=HI, stop="</think>")
        assert (reply.reasoning, reply.content, reply.finish) == ("a</think>b", "", "stop")
    text = "So" + call("glm") * 2
    assert reply_to("glm", text, stop="<tool_call>").content == "So"
    reply = reply_to("glm", text, stop="</tool_call>")
    assert (reply.calls, reply.finish) == (PAID, "calls")


def test_every_route_stops_at_a_control_token(says):
    with says(["one", Control("<|sep|>"), "two"]) as server:
        body = {"prompt": "go", "stop": ["<|sep|>"]}
        assert server.call("/v1/completions", body)["choices"][0]["text"] == "one"
        assert server.call("/completion", body)["content"] == "one"
        assert "".join(e["content"] for e in server.events("/completion", body)) == "one"
        assert server.ask("chat", True, stop="<|sep|>").content == "one"
        assert server.ask("messages", True, stop_sequences=["<|sep|>"]).content == "one"
