"""Constraints in a whole request: with reasoning, tools and drafts, and from the command line."""

import json
import re

import jsonschema
import pytest
from constrained import BABBLE, babble
from library import Engine, Failure, load
from scripted import CHATML, END, THINKING, write_scripted
from triangle.heads import HEADED

HI = [{"role": "user", "content": "hi"}]
ANSWER = {"properties": {"n": {"const": 7}}, "required": ["n"]}
HARMONY = "{{ messages[0].content }}<|start|>assistant"
HERMES = "{# <tool_call> #}"
BAR = "｜"  # noqa: RUF001
DSML = f"{BAR}DSML{BAR}"
CALLS = f"<{BAR}tool▁calls▁"

# A template that shows each syntax, and the markers that end its texts.
SYNTAXES = {
    "hermes": (HERMES + THINKING, ["</think>", "<tool_call>", "</tool_call>"]),
    "qwen": ("{# <tool_call> <parameter= #}" + THINKING, ["</think>", "</parameter>"]),
    "minimax": ("{# <minimax:tool_call> #}" + THINKING, ["</think>", "</parameter>"]),
    "harmony": ("{# <|channel|> <|message|> #}" + HARMONY, ["<|end|>", "<|call|>", "<|return|>"]),
    "gemma": ("{# <|tool_call> <tool_call|> <channel|> #}" + CHATML, ['<|"|>', "<channel|>"]),
    "dsml": (
        f"{{# {DSML} tool_calls> #}}" + CHATML,
        [f"</{DSML}parameter>", f"</{DSML}tool_calls>"],
    ),
    "glm": ("{# <tool_call> <arg_key> </think> #}" + CHATML, ["</think>", "</arg_value>"]),
    "llama": ('{# <|start_header_id|>ipython "parameters" #}' + CHATML, []),
    "mistral": ("{# [TOOL_CALLS] [ARGS] #}" + CHATML, ["[TOOL_CALLS]", "[ARGS]"]),
    "mistral-list": ("{# [TOOL_CALLS] #}" + CHATML, ["[TOOL_CALLS]"]),
    "kimi": (
        "{# <|tool_calls_section_begin|> <|tool_call_argument_begin|> #}" + CHATML,
        ["<|tool_call_end|>", "<|tool_calls_section_end|>"],
    ),
    "deepseek": (
        f"{{# {CALLS}begin{BAR}> <{BAR}tool▁sep{BAR}> #}}" + CHATML,
        [f"{CALLS}end{BAR}>"],
    ),
    "deepseek-fenced": (f"{{# {CALLS}begin{BAR}> ```json #}}" + CHATML, [f"{CALLS}end{BAR}>"]),
}
POINT = {"properties": {"x": {"type": "boolean"}, "a b": {"enum": ["é", 2]}}, "required": ["a b"]}
PARAMETERS = {
    "edit": {
        "type": "object",
        "$defs": {"Point": POINT},
        "properties": {
            "note": {"type": "string"},
            "line": {"type": "integer", "minimum": 1, "maximum": 500},
            "mode": {"anyOf": [{"enum": ["fast", "safe"]}, {"type": "null"}]},
            "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]$"},
            "path": {"type": "array", "items": {"$ref": "#/$defs/Point"}, "maxItems": 2},
            "env": {"type": "object", "additionalProperties": {"type": "string"}},
        },
        "required": ["line", "path"],
        "additionalProperties": False,
    },
    "now": {"type": "object", "properties": {}, "additionalProperties": False},
}


def tools(parameters):
    return [
        {"type": "function", "function": {"name": name, "parameters": schema}}
        for name, schema in parameters.items()
    ]


def named(name):
    return {"type": "function", "function": {"name": name}}


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_forced_call_satisfies_its_schema(engine_says, syntax):
    template, markers = SYNTAXES[syntax]
    biases = BABBLE["logit_bias"] + [[END + 2 + i, 4] for i in range(len(markers))]
    body = {"messages": HI, "tools": tools(PARAMETERS), "logit_bias": biases}
    with engine_says([], template=template, markers=dict.fromkeys(markers, 0), lead=0) as engine:
        required = babble(engine, 16, **body, tool_choice="required")
        chosen = babble(engine, 24, **body, tool_choice=named("edit"))
        assert not any("relaxed" in line for line in engine.log)
    for reply in required + chosen:
        assert (reply.finish, reply.content) == ("calls", "")
        for name, arguments in reply.calls:
            jsonschema.validate(arguments, PARAMETERS[name])
    assert {name for reply in required for name, _ in reply.calls} == set(PARAMETERS)
    assert {tuple(name for name, _ in reply.calls) for reply in chosen} == {("edit",)}
    used = {key for reply in chosen for key in reply.calls[0][1]}
    assert used == set(PARAMETERS["edit"]["properties"])


def test_only_a_tools_keywords_are_relaxed_and_the_log_counts_them(engine_says):
    schema = {"properties": {"a\nb": {"if": {}}}}
    with engine_says([], template=HERMES + CHATML, lead=0) as engine:
        assert babble(engine, 1, messages=HI, tools=tools({"f": schema}), tool_choice="required")
        assert sum("tools that are relaxed: 1;" in line for line in engine.log) == 1
        strict = tools({"f": schema})
        strict[0]["function"]["strict"] = True
        with pytest.raises(Failure, match='strict tool "f": `if` of the property "a.b"'):
            engine.open(messages=HI, tools=strict)
        with pytest.raises(Failure, match="`if`"):
            engine.open(messages=HI, json_schema=schema)


def test_many_large_tools(engine_says):
    text = {"type": "string", "maxLength": 65536}
    wide = {"properties": {f"field_{i}": {"items": text, "maxItems": 65536} for i in range(20)}}
    declared = [t | {"unlisted": True} for t in tools({f"tool_{i}": wide for i in range(500)})]
    with engine_says([], template=HERMES + CHATML, lead=0) as engine:
        for reply in babble(engine, 1, messages=HI, tools=declared, tool_choice="required"):
            jsonschema.validate(reply.calls[0][1], wide)


def test_many_tools_share_the_rules_of_their_strings(engine_says):
    fields = {f"field_{i}": {"type": "string", "maxLength": 5 + i} for i in range(8)}
    fields["mail"] = {"type": "string", "format": "email", "maxLength": 12}
    schema = {"properties": fields, "required": [*fields]}
    declared = [t | {"unlisted": True} for t in tools({f"tool_{i}": schema for i in range(1000)})]
    with engine_says([], template="{# <tool_call> <parameter= #}" + CHATML, lead=0) as engine:
        for reply in babble(engine, 1, messages=HI, tools=declared, tool_choice="required"):
            jsonschema.validate(
                reply.calls[0][1], schema, format_checker=jsonschema.FormatChecker()
            )


def test_reasoning_is_free_and_the_answer_is_not(engine_says):
    script = ["Let me", " think.", "</think>", "\n\n", "Seven"]
    formats = [
        {"json_schema": ANSWER},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": ANSWER}}},
        {"response_format": {"type": "json_object", "schema": ANSWER}},
        {"grammar": r'root ::= "{\"n\": 7}"'},
    ]
    with engine_says(script, template=THINKING) as engine:
        for wanted in formats:
            reply = engine.ask(messages=HI, temperature=0, **wanted)
            assert (reply.reasoning, json.loads(reply.content)) == ("Let me think.", {"n": 7})
            cut = engine.ask(messages=HI, temperature=0, reasoning_budget=1, **wanted)
            assert (cut.reasoning, json.loads(cut.content)) == ("Let me", {"n": 7})
        assert engine.ask(messages=HI, response_format={"type": "text"}).content == "Seven"
    with engine_says(["<think>", *script], template="{# </think> #}" + CHATML) as engine:
        reply = engine.ask(messages=HI, temperature=0, json_schema=ANSWER)
        assert (reply.reasoning, json.loads(reply.content)) == ("Let me think.", {"n": 7})


@pytest.mark.parametrize("syntax", ["hermes", "harmony", "gemma"])
def test_a_budget_may_run_out_inside_a_character(engine_says, syntax):
    biases = [[0xE2, 4], [ord("<"), 3], [ord("a"), 3]]
    with engine_says([], template=SYNTAXES[syntax][0], lead=0) as engine:
        body = {"messages": HI, "json_schema": ANSWER, "logit_bias": biases}
        replies = babble(engine, 24, **body, reasoning_budget=5)
    assert all(json.loads(reply.content) == {"n": 7} for reply in replies)
    assert len(replies) == 24 and max(reply.totals.reasoning for reply in replies) > 5


def test_with_tools_and_a_format_the_model_chooses(engine_says):
    body = {"messages": HI, "tools": tools({"now": {}}), "json_schema": ANSWER}
    with engine_says([], template=HERMES + CHATML, lead=0) as engine:
        replies = babble(engine, 16, **body, parallel_tool_calls=False)
        assert {r.finish for r in babble(engine, 8, **body, tool_choice="none")} == {"end"}
    outcomes = {json.dumps(reply.calls or json.loads(reply.content)) for reply in replies}
    assert outcomes == {'[["now", {}]]', '{"n": 7}'}


def test_a_request_replaces_the_default_constraint(engine_says):
    with engine_says(["two"], {"defaults": {"grammar": 'root ::= "one"'}}) as engine:
        assert engine.ask(prompt="go").content == "one"
        assert engine.ask(prompt="go", json_schema={"const": 3}).content == "3"
        reply = engine.ask(prompt="go", ignore_eos=True, logprobs=True)
        assert (reply.content, reply.finish) == ("one", "end")
        assert reply.logprobs[0] == pytest.approx(-30, abs=1e-3)  # The model's own.
        for reply in babble(engine, 4, response_format={"type": "json_object"}):
            assert isinstance(json.loads(reply.content), dict)
        stuck = engine.ask(prompt="go", logit_bias=[[ord("n"), False]])
        assert stuck.finish == "error" and "no token is allowed" in stuck.detail


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"grammar": 'root ::= "a"', "json_schema": {}}, "give one"),
        ({"response_format": {"type": "json_schema"}}, "`response_format` needs"),
        ({"response_format": "json"}, "`response_format` needs"),
        ({"tool_choice": "any"}, "`tool_choice` must be"),
        ({"tool_choice": "required"}, "there are no `tools`"),
        ({"tool_choice": named("other"), "tools": tools(PARAMETERS)}, "not among"),
        ({"tool_choice": "required", "tools": tools(PARAMETERS), "grammar": "("}, "`grammar`"),
    ],
)
def test_a_constraint_is_never_dropped(engine_says, body, message):
    with engine_says([], template=HERMES + CHATML) as engine:
        with pytest.raises(Failure, match=f"bad input.*{message}"):
            engine.open(messages=HI, **body)


@pytest.mark.parametrize(
    ("name", "drafter"),
    [("qwen3", "ngram"), ("qwen35", "ngram"), ("qwen35", "draft-simple"), (HEADED[0], "draft-mtp")],
)
def test_drafts_change_no_token(cria, tiny, name, drafter):
    drafting = {"spec_type": drafter, "draft_min": 5}
    if drafter == "draft-simple":
        drafting["draft_model"] = str(tiny(name))
    schema = {"items": {"enum": ["ab", "abc", 12]}, "minItems": 8, "maxItems": 12}
    constraints = [{"json_schema": schema}, {"grammar": 'root ::= ([ab]{3} ","){12}'}]
    few = [[token, 50] for token in b"abcd"]  # Among these, even a random head is often right.
    constraints += [{"grammar": "root ::= ([a-d] [a-c]){30}", "logit_bias": few}]
    bodies = [
        {"prompt": "aba,abb,", "seed": 5, "temperature": temperature, "logprobs": True} | wanted
        for wanted in constraints
        for temperature in (0, 1)
    ]
    outcomes = []
    for options in {"spec_type": "none"}, drafting:
        with Engine(load(cria), tiny(name), context=512, **options) as engine:
            replies, counts = engine.ask_together(bodies), engine.statistics()
        outcomes.append([(reply.tokens, reply.logprobs, reply.finish) for reply in replies])
    assert outcomes[0] == outcomes[1]
    assert 0 < counts["accepted_tokens"] < counts["drafted_tokens"]
    jsonschema.validate(json.loads(replies[1].content), schema)
    assert re.fullmatch("([ab]{3},){12}", replies[3].content)


def test_the_command_line(cria, tmp_path):
    run = ["run", "-m", write_scripted(tmp_path / "m.gguf", ["no"]), "-p", "hi"]
    assert cria(*run, "--grammar", 'root ::= "sí"').stdout.strip() == "sí"
    assert cria(*run, "--json-schema", '{"const": "sí"}').stdout.strip() == '"sí"'


def test_the_command_line_refuses_bad_constraints(cria, tmp_path):
    run = ["run", "-m", write_scripted(tmp_path / "m.gguf", ["no"]), "-p", "hi"]
    (tmp_path / "empty").touch()
    for flags, status, message in [
        (["--grammar", "root ::= x"], 1, "`x` is not defined"),
        (["--grammar-file", tmp_path / "empty"], 1, "is empty"),
        (["-jf", tmp_path / "absent"], 1, "absent"),
        (["-j", "null"], 1, "the schema is null"),
        (["-j", "{"], 2, "not valid JSON"),
        (["-j", "{}", "--grammar", "x"], 2, "give one of"),
    ]:
        done = cria(*run, *flags, status=status)
        assert message in done.stderr and not done.stdout
