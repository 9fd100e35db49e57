"""JSON schemas. The reference is `jsonschema`."""

import json
import os
import random
import re
from fractions import Fraction

import pytest
from constrained import BABBLE, babble
from jsonschema import Draft4Validator, Draft202012Validator
from jsonschema.validators import validator_for
from library import Failure

pytest_plugins = ["constrained"]

INTEGER, STRING, NULL = ({"type": name} for name in ("integer", "string", "null"))


def record(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": list(required)}


def is_valid(schema, text):
    validator = validator_for(schema, Draft202012Validator)
    return validator(schema, format_checker=validator.FORMAT_CHECKER).is_valid(json.loads(text))


# Each schema, with values that it must allow.
CASES = {
    "anything": ({}, [None, -1.5e-7, 'a"\\\n\0😀', [[], {}], {"a": {"": [True]}}]),
    "types": ({"type": ["boolean", "null", "integer"]}, [False, None, -12]),
    "lengths": (STRING | {"minLength": 2, "maxLength": 3}, ["é😀", "\n\t\x01"]),
    "huge bounds": (
        {"items": STRING | {"maxLength": 2**63}, "maxItems": 10**30},
        [["abc"] * 3],
    ),
    "optional": (
        record("c", a=INTEGER, b=NULL, c=STRING, d=NULL) | {"additionalProperties": False},
        [{"c": ""}, {"b": None, "c": ""}, {"a": 1, "c": "", "d": None}],
    ),
    "all optional": (record("", a=NULL, b=NULL) | {"minProperties": 1}, [{"b": None}]),
    "odd names": (record(**{'"\n': NULL, "é\\": NULL}), [{'"\n': None, "é\\": None}]),
    "others": (
        record("", a=NULL, ab=NULL, **{"": NULL}) | {"additionalProperties": INTEGER},
        [{"a": None, "b": 1, "abc": 2, "aa": 3}, {}],
    ),
    "map": (
        {"additionalProperties": INTEGER, "propertyNames": {"pattern": "^[ab]$"}}
        | {"minProperties": 1, "maxProperties": 2},
        [{"a": 1}, {"b": 1, "a": 2}],
    ),
    "undeclared": ({"required": ["x"], "additionalProperties": NULL}, [{"x": None}]),
    "forbidden": (record("", a=False, b={"not": {}}, c=True), [{"c": 1}, {}]),
    "tuple": (
        {"prefixItems": [INTEGER, NULL], "items": {"const": "x"}, "minItems": 1, "maxItems": 4},
        [[1], [1, None], [1, None, "x", "x"]],
    ),
    "old tuple": (
        {"$schema": "http://json-schema.org/draft-07/schema#", "minItems": 3}
        | {"items": [INTEGER, NULL], "additionalItems": STRING},
        [[1, None, "a"]],
    ),
    "enum": ({"enum": [0.1, None, 'é"', [1, {"a": 2}], {}]}, [0.1, None, [1, {"a": 2}], {}]),
    "narrowed enum": (
        {"enum": [1, 2.0, 2.5, 9, "a", "abc"], "type": ["integer", "string"]}
        | {"exclusiveMinimum": 1, "maximum": 8, "maxLength": 2},
        [2.0, "a"],
    ),
    "tree": (
        record("v", v=INTEGER, kids={"items": {"$ref": "#"}, "maxItems": 2}),
        [{"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}]}],
    ),
    "references": (
        {"$defs": {"a/b c": INTEGER, "list": {"anyOf": [NULL]}}}
        | record(x={"$ref": "#/$defs/a~1b%20c", "maximum": 3}, y={"$ref": "#/$defs/list/anyOf/0"}),
        [{"x": 3, "y": None}],
    ),
    "allOf": (
        {"allOf": [record(a=INTEGER | {"minimum": 5}), record(a={"maximum": 6}, b=NULL)]},
        [{"a": 6, "b": None}],
    ),
    "anyOf with siblings": (
        record("", a=NULL, b=NULL) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": None}, {"b": None}, {"a": None, "b": None}],
    ),
    "oneOf": (
        {
            "oneOf": [
                record(kind={"const": "cat"}, lives=INTEGER),
                record(kind={"enum": ["dog", "fox"]}, lives=INTEGER),
                record(other=NULL),
                {"anyOf": [STRING, NULL]},
            ]
        },
        [{"kind": "fox", "lives": 1}, {"other": None}, "a"],
    ),
    "multiples": (INTEGER | {"multipleOf": 15, "minimum": -31, "maximum": 59}, [-30, 0, 45]),
    "fractions": ({"exclusiveMinimum": 0, "exclusiveMaximum": 1}, [0.001, 0.9999]),
    "pattern and length": (
        {"pattern": "^id-[a-c]+$", "minLength": 5, "maxLength": 6},
        ["id-ab", "id-abc"],
    ),
    "enum and pattern": (
        {"enum": ["a@b.co", "c@d.org", "nobody.org", 1], "pattern": "org$", "format": "email"},
        ["c@d.org", 1],
    ),
    "named keys": (
        record("a", a=NULL, b=NULL)
        | {"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": NULL},
        [{"a": None}, {"a": None, "b": None}],
    ),
    "unanchored": ({"pattern": '["\\\\]'}, ['a"b', "\\"]),
    "annotations": (STRING | {"title": "t", "format": "colour", "x-any": 1, "minimum": 1}, ["a"]),
}


@pytest.mark.parametrize("name", CASES)
def test_every_reply_is_valid_and_the_examples_are_allowed(babbler, matcher, name):
    schema, examples = CASES[name]
    for reply in babble(babbler, 24, json_schema=schema):
        assert is_valid(schema, reply.content), reply.content
    layouts = [{}, {"separators": (",", ":")}, {"indent": 4}]
    texts = [json.dumps(e, ensure_ascii=False, **layout) for e in examples for layout in layouts]
    assert all(is_valid(schema, text) for text in texts)
    assert matcher.accepted(texts, schema=schema) == texts


def test_no_schema_allows_anothers_examples_wrongly(matcher):
    values = [value for _, examples in CASES.values() for value in examples]
    values += [{"a": 1}, {"ab": 1}, {"": 1}, {"a": 1, "b": 1, "c": 1}, [], "id-a", "id-abca", 60]
    texts = [json.dumps(value) for value in values] + ['{"\\u0061": 1}', '"\\ud83d\\ude00"']
    for name, (schema, _) in CASES.items():
        for text in matcher.accepted(texts, schema=schema):
            assert is_valid(schema, text), (name, text)


def random_schema(rng, depth):
    def inner():
        return random_schema(rng, depth - 1)

    def some(items):
        return rng.sample(items, rng.randint(1, 2))

    names, values = ["a", "b", "ab"], [0, 1, 2.5, "", "a", "ab", None, True, [], {"a": 1}]
    types = ["string", "integer", "number", "null", "boolean", "array", "object", "object"]
    choices = [
        lambda: {"type": rng.choice(types)},
        lambda: {"type": sorted(set(some(types)))},
        lambda: {"enum": some(values) + some(values)},
        lambda: {"const": rng.choice(values)},
        lambda: {rng.choice(["minimum", "exclusiveMaximum"]): rng.choice([0, 1, 2.5])},
        lambda: {rng.choice(["min", "max"]) + rng.choice(["Length", "Items", "Properties"]): 1},
        lambda: {"required": some(names)},
    ]
    nested = [
        lambda: {"properties": {name: inner() for name in some(names)}},
        lambda: record(**{name: inner() for name in some(names)}),
        lambda: {"additionalProperties": rng.choice([False, inner()])},
        lambda: {rng.choice(["items", "propertyNames"]): inner()},
        lambda: {"prefixItems": [inner()]},
        lambda: {rng.choice(["allOf", "anyOf", "oneOf", "oneOf"]): [inner(), inner()]},
    ]
    makers = some(choices + nested * 2 if depth else choices)
    return {key: value for make in makers for key, value in make().items()}


def test_a_random_schema_is_enforced_or_refused(babbler):
    checked = 0
    for number in range(int(os.environ.get("CRIA_TEST_SCHEMAS", "150"))):
        schema = random_schema(random.Random(number), 2)
        body = BABBLE | {"prompt": "go", "json_schema": schema, "max_tokens": 150}
        try:
            replies = babbler.ask_together(body | {"seed": seed} for seed in range(4))
        except Failure as refusal:
            assert re.search("cannot be enforced|no text can satisfy", str(refusal)), schema
            continue
        for reply in replies:
            assert reply.finish == "length" or is_valid(schema, reply.content), (schema, reply)
            checked += reply.finish == "end"
    assert checked > 300


def test_long_lists_of_values_and_properties(babbler):
    words = {"enum": [f"word {i}" for i in range(20000)]}
    wide = record("", **{f"key {i}": NULL for i in range(2000)})
    titled = {"oneOf": [{"const": f"c{i}", "title": "t"} for i in range(5000)] + [NULL]}
    tagged = {"oneOf": [record(v={"const": 1}, kind={"const": i}) for i in range(1500)]}
    for schema in words, wide, titled, tagged:
        assert is_valid(schema, babble(babbler, 1, json_schema=schema)[0].content)


def test_thousands_of_optional_properties_match_to_the_end(matcher):
    schema = record("", **{f"a{i}": STRING for i in range(6000)})
    texts = ['{\n  "a12": "",\n  "a5999": "ab"\n}', '{"a6000": ""}']
    assert matcher.accepted(texts, schema=schema) == texts[:1]


def test_unset_keywords_change_nothing(matcher):
    unset = dict.fromkeys(["patternProperties", "propertyNames", "maxProperties", "not", "enum"])
    schema = record("", a={"items": None}) | unset | {"additionalProperties": False}
    texts = ['{"a": [1]}', '{"b": 1}']
    assert matcher.accepted(texts, schema=schema) == texts[:1]


def test_numbers_are_held_to_their_bounds_exactly(matcher):
    rng = random.Random(1)
    edges = [0, 1, -1, 9, 10, 99, 100, -100, 1234, 0.3, -0.25, 0.001, 19.99, 2.5, 1e15]
    for _ in range(80):
        low, high = sorted(rng.sample(edges, 2))
        schema = {"type": rng.choice(["integer", "number"])}
        bounds = [(rng.choice(["minimum", "exclusiveMinimum"]), low)]
        bounds += [(rng.choice(["maximum", "exclusiveMaximum"]), high + 2)]
        schema |= rng.sample(bounds, rng.choice([1, 2, 2]))
        near = [edge + step for edge in (low, high + 2, 0) for step in (-10, -1, 0, 1, 7)]
        texts = [str(round(value)) for value in near]
        if schema["type"] == "number":
            near += [edge + step for edge in (low, high + 2) for step in (-1e-4, 1e-4, 0.5)]
            texts += [f"{value:.4f}" for value in near if abs(value) > 1e-5]
        expected = [text for text in texts if is_valid(schema, text)]
        assert matcher.accepted([*texts, "01", "1.", "-"], schema=schema) == expected, schema


@pytest.mark.parametrize("step", [0.01, 0.25, 1.5, 1, 2, 7, 64, 97, 1000])
def test_multiples_are_exact(matcher, step):
    rng, exact = random.Random(step), Fraction(str(step))
    places = len(str(step).partition(".")[2])
    for kind, low, high in ("number", None, None), ("integer", 0, None), ("number", -30.1, 98765.4):
        schema = {"type": kind, "multipleOf": step, "minimum": low, "maximum": high}
        near = [rng.randint(-(10**size), 10**size) * step for size in [0, 1, 2, 4, 9] * 6]
        near += [edge + i * step for edge in (-30, 98765) for i in range(-3, 4)]
        near += [value + offset for value in near for offset in (1, 10**-places)]
        shown = range(places + 1 if kind == "number" else 1)
        texts = [f"{value:.{n}f}" for value in near for n in shown if not -1 < value < 0]
        expected = [
            text
            for text in texts
            if Fraction(text) % exact == 0
            and (low is None or float(text) >= low)
            and (high is None or float(text) <= high)
        ]
        assert expected and matcher.accepted(texts, schema=schema) == expected, schema


def test_the_ends_of_what_numbers_can_hold(matcher):
    texts = [str(n) for n in (2**63 - 2, 2**63 - 1, 2**63)]
    assert matcher.accepted(texts, schema=INTEGER | {"minimum": 2**63 - 1}) == texts[1:2]
    texts = ["0.9999999999999999", "0.99999999999999999", "1", "0.5"]
    schema = {"maximum": 1, "exclusiveMaximum": True}
    expected = [text for text in texts if Draft4Validator(schema).is_valid(json.loads(text))]
    assert matcher.accepted(texts, schema=schema) == expected == texts[::3]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (record(zip={"pattern": "(?<=a)"}), '`pattern` of the property "zip" .* looks behind'),
        ({"pattern": r"(a)\1"}, "back-reference"),
        ({"pattern": "(a"}, "not closed"),
        ({"pattern": "[a"}, "ends too soon"),
        ({"pattern": "(" * 9999}, "nest too deeply"),
        ({"pattern": "a?^b"}, "after a character"),
        ({"pattern": "a.{30}b", "maxLength": 99}, "`pattern`.*too many states"),
        ({"format": "email", "pattern": "^[a-z]+$"}, "`format`.*rule it out"),
        ({"format": "uuid", "maxLength": 35}, "`format`.*rule it out"),
        ({"pattern": "^(ab)+$", "minLength": 3, "maxLength": 3}, "no text can satisfy"),
        ({"minLength": -1}, "`minLength`.*whole number"),
        ({"maxItems": 2.5}, "`maxItems`.*whole number"),
        ({"maxProperties": "2"}, "`maxProperties`.*whole number"),
        ({"enum": [1], "multipleOf": 0}, "`multipleOf`.*above 0"),
        (STRING | {"nullable": "yes"}, "`nullable`.*wrong type"),
        (INTEGER | {"divisibleBy": 2}, "`divisibleBy`"),
        (record(a=None), "must be an object or a boolean"),
        (record(ab=NULL) | {"propertyNames": {"maxLength": 1}}, "`propertyNames`"),
        (
            {"$defs": {"n": NULL}}
            | record(a={"$id": "a", "$defs": {"n": STRING}, "$ref": "#/$defs/n"}),
            r"`\$id`",
        ),
        ({"oneOf": [{"const": i} for i in [*range(30), 7.0]]}, "`oneOf`"),
        ({"oneOf": [INTEGER, *({"const": i} for i in range(30))]}, "`oneOf`"),
        ({"oneOf": [record(kind={"const": i % 29}) for i in range(30)]}, "`oneOf`"),
        ({"oneOf": [record("", kind={"const": i}) for i in range(30)]}, "`oneOf`"),
        (record(tags={"items": {"not": NULL}}), '`not` of the property "tags"'),
        ({"uniqueItems": True}, "`uniqueItems`"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "`oneOf`.*two branches"),
        ({"oneOf": [record(a=NULL), record("", a=NULL)]}, "`oneOf`"),
        ({"multipleOf": 1e-30}, "`multipleOf`"),
        ({"multipleOf": 3607}, "needs bounds"),
        ({"minProperties": 2}, "`minProperties`"),
        ({"enum": [[1]], "maxItems": 0}, "`maxItems`.*beside `enum`"),
        ({"$ref": "other.json"}, r"`\$ref`.*path in this schema"),
        ({"$ref": "#"}, "circle"),
        ({"type": "str"}, "no such type"),
        ({"required": "a"}, "`required`.*wrong type"),
        (record(a=5), "must be an object or a boolean"),
        (record(a={"minimum": 2, "maximum": 1}), "no text can satisfy"),
        (record(a={"$ref": "#"}), "no text can satisfy"),
        ([], "must be a JSON object"),
        ({"allOf": [{"anyOf": [{"minimum": i} for i in range(9)]}] * 15}, "over .* simplify it"),
    ],
)
def test_what_cannot_be_enforced_is_refused(babbler, schema, message):
    with pytest.raises(Failure, match=f"bad input: `json_schema`: .*{message}"):
        babbler.open(prompt="go", json_schema=schema)
