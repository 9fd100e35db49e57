"""cria template against Jinja2, on snippets of the language and on published templates."""

import json
import random
from pathlib import Path

import gguf
import pytest
from e2e import template_loops
from e2e.template_conversations import ASK, CONVERSATIONS, body, say
from e2e.template_reference import render

SNIPPETS = Path(__file__).parents[1] / "data" / "jinja_snippets.txt"
VARIABLES = {
    "n": 3,
    "s": "Héllo wörld 🙂",
    "d": {"b": 1, "a": [1, 2], "C": None},
    "words": ["b", "B", "a", "C"],
    "people": [
        {"name": "Cy", "age": 40, "pet": {"kind": "cat"}},
        {"name": "Bo", "age": 25},
        {"name": "al", "age": 40},
    ],
}


@pytest.fixture
def run(cria, tmp_path):
    def run(source, request, status=0):
        template, file = tmp_path / "chat template.jinja", tmp_path / "request.json"
        template.write_bytes(source if isinstance(source, bytes) else source.encode())
        file.write_text(json.dumps(request))
        return cria("template", "--chat-template-file", template, "--request", file, status=status)

    return run


def check(run, source, request, label=""):
    """Returns whether the template accepted the request."""
    expected = render(source, request)
    done = run(source, request, status=None)
    assert done.stdout == (expected or ""), f"{label}: {done.stderr}"
    assert done.returncode == (1 if expected is None else 0), f"{label}: {done.stderr}"
    return expected is not None


def snippets():
    for number, line in enumerate(SNIPPETS.read_text(encoding="utf-8").split("\n"), 1):
        if line and not line.startswith("#"):
            yield pytest.param(line, id=f"line {number}")


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
@pytest.mark.parametrize("line", list(snippets()))
def test_the_language_matches_jinja2(run, line):
    source = line.removeprefix("!").replace("⏎", "\n").replace("␍", "\r")
    assert check(run, source, body(ASK, variables=VARIABLES)) != line.startswith("!")


def test_published_templates_match_jinja2(run, public):
    paths = sorted((public / "templates").glob("*.jinja"))
    assert paths
    for path in paths:
        source = path.read_bytes().decode()
        accepted = [
            check(run, source, request, f"{path.name}, {name}")
            for name, request in CONVERSATIONS.items()
        ]
        assert any(accepted), path.name


def test_loops_that_skip_passes_match_jinja2(run):
    rng = random.Random(1)
    sources = [template_loops.template(rng) for _ in range(200)]
    assert sum(check(run, source, template_loops.history(rng), source) for source in sources) > 180


def test_a_template_saved_on_windows(run):
    source = "{% for m in messages %}\r\n{{ m.content }}\r\n{% endfor %}\r\n"
    for encoding in ("utf-8-sig", "utf-16"):
        assert run(source.encode(encoding), body(say("user", "a\r\nb"))).stdout == "a\r\nb\n"


@pytest.mark.parametrize(("layout", "expected"), [("", "<Hi><So, "), ("|trim", "<Hi><So,")])
def test_the_last_message_can_be_continued(run, layout, expected):
    source = "{% for m in messages %}<{{ m.content" + layout + " }}>{% endfor %}"
    request = body(ASK, say("assistant", "So, "), continue_final_message=True)
    assert run(source, request).stdout == expected


def test_effort_none_turns_thinking_off(run):
    source = "{{ enable_thinking }} {{ reasoning_effort }}"
    assert run(source, body(ASK, reasoning_effort="none")).stdout == "False none"
    assert run(source, body(ASK, reasoning_effort="low")).stdout == " low"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a\n{{ raise_exception('Roles must alternate') }}", "line 2: Roles must alternate"),
        ("\n\n{% extends 'base' %}", "line 3: the tag 'extends'"),
        ("{{ 1 | wordwrap }}", "the filter 'wordwrap'"),
        ("{% if 1 %}\n", "expected endif"),
        ("{{ messages[0].missing.deeper }}", "'missing' is undefined"),
        ("{% for m in messages %}{{ messages.pop() }}{% endfor %}", "changes the list"),
        ("", "is empty"),
        (b"caf\xe9", "UTF-8"),
        ("{{ 2 ** 64 }}", "64 bits"),
        ("{{ " + "(" * 9999 + "1" + ")" * 9999 + " }}", "limit of 256"),
        ("{% if 1 %}" * 9999, "limit of 256"),
        ("{{ 1" + " + 1" * 99999 + " }}", "deeper than the limit"),
        ("{% set n = namespace() %}{% set n.n = n %}{{ n }}", "deeper than the limit"),
        ("{{ 'x' * 10 ** 12 }}", "limit of 1024 MiB"),
        (
            "{% set s = 'x' * 10 ** 6 %}{% for i in range(99999) %}{{ 'y' in s }}{% endfor %}",
            "limit of 100000000 steps",
        ),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_an_error_names_its_cause(run, source, message):
    done = run(source, body(ASK), status=1)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    "expression",
    [
        "range(5)[1:3]",
        "words|select",
        "d.items",
        "n.real",
        "s.istitle is defined",
        "d.keys() == d.keys()",
        "(-8) ** 0.5",
        "9007199254740993 / 3",
        "('%s'|safe) % '<'",
        "('{}'|safe).format('<')",
        "(','|safe).join(['<'])",
        "'%.3d' % 5",
        "'{:.3}'.format(1.0)",
        "'{:010,}'.format(1234)",
        "'0x1f'|int(base=0)",
        "'wordwrap' is filter",
        "strftime_now('%f')",
        "[chosen|map('upper'), chosen|list][1]",
    ],
)
def test_what_would_differ_from_jinja2_is_refused(run, expression):
    source, request = (
        "{% set chosen = words|select %}{{ " + expression + " }}",
        body(ASK, variables=VARIABLES),
    )
    assert render(source, request) is not None
    assert "line 1: " in run(source, request, status=1).stderr


@pytest.mark.parametrize(
    ("request_body", "message"),
    [
        ([], "`messages`"),
        ({"messages": []}, "`messages`"),
        ({"messages": [ASK, "hi"]}, "`messages[1]`"),
        ({"messages": [{"content": "hi"}]}, "messages[0]: `role`"),
        ({"messages": [say("user", 7)]}, "messages[0]: `content`"),
        ({"messages": [ASK], "tools": {}}, "`tools`"),
        ({"messages": [ASK], "chat_template_kwargs": "x"}, "`chat_template_kwargs`"),
    ],
)
def test_a_bad_request_names_its_field(run, request_body, message):
    assert message in run("x", request_body, status=1).stderr


def test_a_request_is_needed(cria):
    assert "--request" in cria("template", status=2).stderr


def test_growing_a_string_takes_linear_memory(run):
    """Copying at each step would need 20 GB, far beyond the limit."""
    source = (
        "{% set ns = namespace(s='') %}{% for i in range(20000) %}"
        "{% set ns.s = ns.s + 'x' * 100 %}{% endfor %}{{ ns.s | length }}"
    )
    assert run(source, body(ASK)).stdout == "2000000"


def write_model(path, templates):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_scores([0.0] * 259)
    writer.add_token_types([2, 3, 3] + [6] * 256)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    if templates:
        writer.add_chat_template([{"name": k, "template": v} for k, v in templates.items()])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def test_a_model_gives_its_templates_and_tokens(cria, tmp_path):
    model, request = tmp_path / "model.gguf", tmp_path / "request.json"
    write_model(model, {"default": "{{ bos_token }}plain{{ eos_token }}", "tool_use": "tools"})
    request.write_text(json.dumps({"messages": [ASK]}))
    assert cria("template", "-m", model, "--request", request).stdout == "<s>plain</s>"
    request.write_text(json.dumps(CONVERSATIONS["tools"]))
    assert cria("template", "-m", model, "--request", request).stdout == "tools"

    write_model(model, {})
    done = cria("template", "-m", model, "--request", request, status=1)
    assert "--chat-template-file" in done.stderr
