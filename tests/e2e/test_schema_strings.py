"""The strings of JSON schemas. The references are `re`, and `jsonschema` with its format checks."""

import base64
import ipaddress
import itertools
import json
import os
import random
import re
import uuid

import pytest
from constrained import BABBLE, babble
from jsonschema import Draft202012Validator
from library import Engine, load
from scripted import END, write_scripted
from test_constraints import HI, SYNTAXES, tools

pytest_plugins = ["constrained"]


@pytest.mark.parametrize(
    "pattern",
    [
        r"^(a|1-)*?é?$", r"a\d", r"^\w{2,3}$|^-", r"^[^a\n]+$", r"^[\w-]\W$", r"^(?:.a){1,}",
        r"^[\"-a]{2}$", r"^\x61\u00e9|\n\S", r"^(?P<x>a|)(1|\D)\-$", r"^[^\s\d]\"", "a{", "",
        r"^(?!-)(?!.*--).+$", r"^(?=.*\d)(?=.*a).{2,3}$", r"(^|-)a(-|$)", r"^((?!a1).)*$",
        r"^(?!^[-1]*$)-?1*a?$", r"^(?=.{1,70}-?$)a", r"^(a|(?=1)){3}1",
    ],
)  # fmt: skip
def test_patterns_match_what_re_finds(matcher, pattern):
    strings = ["".join(t) for n in range(4) for t in itertools.product('a1-é"\n', repeat=n)]
    texts = {json.dumps(string, ensure_ascii=False): string for string in strings}
    # Python's $ also matches before a last line end.
    found = re.compile(pattern.replace("$", r"\Z"), re.ASCII).search
    expected = [text for text, string in texts.items() if found(string)]
    assert matcher.accepted(list(texts), schema={"pattern": pattern}) == expected


def random_pattern(rng, depth):
    def item():
        if not depth or rng.random() < 0.5:
            atom = rng.choice(["a", "b", "[ab]", "[^a]", r"[\s\S]"])
        elif rng.random() < 0.4:
            return f"(?{rng.choice('=!')}{random_pattern(rng, depth - 1)})"
        else:
            atom = f"({random_pattern(rng, depth - 1)})"
        return atom + rng.choice(["", "", "", "?", "*", "+", "{2}", "{2,3}"])

    def branch():
        return "".join(item() for _ in range(rng.randint(1, 2))) + rng.choice(["", "", "", "$"])

    return "|".join(branch() for _ in range(rng.choice([1, 1, 2])))


def test_patterns_and_lengths_hold_together_and_leave_no_dead_end(matcher):
    strings = ["".join(t) for n in range(5) for t in itertools.product("abc", repeat=n)]
    checked = 0
    for number in range(int(os.environ.get("CRIA_TEST_PATTERNS", "40"))):
        rng = random.Random(number)
        patterns = [rng.choice(["", "^"]) + random_pattern(rng, depth) for depth in (2, 1)]
        schema = {"allOf": [{"pattern": pattern} for pattern in patterns]}
        schema |= {"minLength": rng.choice([0, 0, 2]), "maxLength": rng.choice([3, 4])}
        valid = [s for s in strings if Draft202012Validator(schema).is_valid(s)]
        if not valid:
            continue
        masks = matcher.allowed(['"' + s for s in strings], schema=schema)
        for string, mask in zip(strings, masks, strict=True):
            assert (mask is not None) == any(s.startswith(string) for s in valid), (schema, string)
            assert (ord('"') in (mask or ())) == (string in valid), (schema, string)
        checked += 1
    assert checked > 15


def test_many_unanchored_patterns_match_to_the_end(matcher):
    schema = {"anyOf": [{"pattern": f"a{i}b", "maxLength": 20 + i} for i in range(300)]}
    texts = ['"ab a12 a299b"', '"ab a300b"']
    assert matcher.accepted(texts, schema=schema) == texts[:1]


def test_a_large_length_is_exact_beside_a_pattern(matcher):
    texts = [json.dumps(" " * n + "x") for n in (0, 2998, 2999, 3000)] + ['"  "']
    assert matcher.accepted(texts, schema={"pattern": r"\S", "maxLength": 3000}) == texts[:3]


# Each format, with strings that it must allow and strings that it must not.
FORMATS = {
    "date": (["2000-02-29"], ["1900-02-29", "2001-04-31", ""]),
    "time": (["23:59:01.25+02:00"], ["12:00:00", "24:00:00Z"]),
    "date-time": (["1999-12-31T00:00:00Z"], ["1999-12-31T00:00Z"]),
    "duration": (["P1Y2MT30M"], ["P", "PT"]),
    "uuid": (["123e4567-e89b-12d3-a456-426614174000"], ["123e4567"]),
    "ipv4": (["192.0.2.255"], ["192.0.2.256", "01.2.3.4"]),
    "ipv6": (["::1", "2001:db8::8a2e:370:7334", "::ffff:192.0.2.1"], ["1::2::3", "1:2:3"]),
    "hostname": (["my-host.example.com", "a" * 63], ["", "-a", "a" * 64, "a." * 127 + "a"]),
    "idn-hostname": (["example.com"], ["ab--c.com"]),
    "email": (["o'neil.b+c@mail.example.com"], ["a..b@c.de", "a@b", "a" * 65 + "@b.co"]),
    "idn-email": (["zoë@example.com"], ["zoë"]),
    "uri": (
        ["https://u:p@example.com:8080/a%20b/?q=1&r=/#top", "urn:isbn:0451450523", "file:///a"],
        ["", "example.com", "http://", "http://a b", "http://a/%zz", "http://a:65536", "http://é"],
    ),
    "iri": (["https://example.com/wiki/Köln"], ["Köln"]),
    "uri-reference": (["../a?b#c", "/", "", "//example.com/a", "http://[::1]/"], ["a b", ":"]),
    "iri-reference": (["/wiki/東京"], ["a b"]),
    "uri-template": (["http://example.com/{a}{?b,c*}"], ["{a", "{}"]),
    "json-pointer": (["", "/a~1b/0"], ["a", "/~2"]),
    "relative-json-pointer": (["0#", "12/a"], ["/a", "01"]),
    "regex": ([r"^(?:[a-z0-9_]+\.){1,3}(com|org)$"], ["(a", "*", "[z-a]"]),
    "byte": (["", "YQ==", "YWI=", "YWJj"], ["YQ", "Y==="]),
    "ipvanyaddress": (["192.0.2.1", "::"], ["a"]),
    "uuid4": (["123e4567-e89b-42d3-a456-426614174000"], ["123e4567-e89b-12d3-a456-426614174000"]),
}
CHECKS = {
    "byte": lambda text: base64.b64encode(base64.b64decode(text)).decode() == text,
    "ipvanyaddress": ipaddress.ip_address,
    "uuid4": lambda text: uuid.UUID(text).version == 4,
}


def conforms(text, name):
    checker = Draft202012Validator.FORMAT_CHECKER
    if name in CHECKS:
        return CHECKS[name](text)
    if name not in checker.checkers:
        pytest.skip(f"`jsonschema` lacks the package that checks {name}")
    return checker.conforms(text, name)


@pytest.mark.parametrize("name", FORMATS)
def test_formats(babbler, matcher, name):
    good, bad = ([json.dumps(s, ensure_ascii=False) for s in each] for each in FORMATS[name])
    schema = {"type": "string", "format": name}
    assert matcher.accepted(good + bad, schema=schema) == good
    for reply in babble(babbler, 12, json_schema=schema | {"maxLength": 60}):
        text = json.loads(reply.content)
        assert len(text) <= 60 and conforms(text, name), text


LABEL = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"


@pytest.mark.parametrize(
    ("name", "patterns", "example"),
    [
        (
            "email",
            [r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-z0-9][a-z0-9-]*\.)+[a-z]{2,}$"],
            "a.b@c.de",
        ),
        ("email", [r"^[^\s@]{1,64}@[^\s@]{1,255}$"], "a@b.co"),
        ("email", [r"@corp\.com$", "^[^A-Z]*$"], "sales@corp.com"),
        ("hostname", [rf"^(?=.{{1,253}}\.?$){LABEL}(?:\.{LABEL})*\.?$"], "example.com"),
        ("duration", [r"^P(?!.*W)(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?(\d+S)?)?$"], "P1DT2H"),
        ("date", [r"^2024-\d\d-3\d$"], "2024-12-31"),
        ("uri", ["^https://", r"\.png$"], "https://example.com/a.png"),
    ],
)
def test_a_format_and_patterns_hold_together(babbler, matcher, name, patterns, example):
    schema = {"format": name, "allOf": [{"pattern": pattern} for pattern in patterns]}
    assert matcher.accepted([json.dumps(example)], schema=schema)
    for reply in babble(babbler, 8, json_schema=schema | {"maxLength": 80}):
        text = json.loads(reply.content)
        assert all(re.search(pattern, text) for pattern in patterns) and conforms(text, name), text


def test_a_pattern_may_ask_for_a_local_time(matcher):
    schema = {"format": "time", "pattern": r"^\d\d:\d\d$"}
    assert matcher.accepted(['"23:59"', '"25:00"', '"23:59:00Z"'], schema=schema) == ['"23:59"']


@pytest.mark.parametrize("syntax", ["qwen", "minimax", "dsml", "glm", "gemma"])
def test_strings_without_escapes_keep_to_their_keywords(cria, tmp_path, syntax):
    template, markers = SYNTAXES[syntax]
    strings = {"a": {"minLength": 2, "maxLength": 4}, "b": {"pattern": "^<.*>$", "maxLength": 5}}
    schema = {"properties": {k: v | {"type": "string"} for k, v in strings.items()}}
    schema["required"] = list(strings)
    strict = tools({"f": schema})
    strict[0]["function"]["strict"] = True
    biases = [[END + 2 + i, 4] for i in range(len(markers))] + [[ord(c), 4] for c in " \n"]
    body = {"messages": HI, "tools": strict, "logit_bias": BABBLE["logit_bias"] + biases}
    markers = dict.fromkeys(markers, 0)
    path = write_scripted(tmp_path / "a.gguf", [], template=template, markers=markers, lead=0)
    with Engine(load(cria), path) as engine:
        for reply in babble(engine, 16, **body, tool_choice="required", parallel_tool_calls=False):
            Draft202012Validator(schema).validate(reply.calls[0][1])
