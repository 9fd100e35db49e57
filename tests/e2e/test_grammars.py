"""GBNF. The references are Python's `re` and `json`."""

import itertools
import json
import random
import re

import pytest
from constrained import FIRST_PIECE, SPELLINGS, babble
from library import Failure
from scripted import END

pytest_plugins = ["constrained"]


def texts(letters, longest):
    return ["".join(t) for n in range(longest + 1) for t in itertools.product(letters, repeat=n)]


def expression(rng, depth, repeats):
    """The same random expression as GBNF and as a pattern, and a bound on a finite one's length."""
    kind = rng.randrange(4) if depth else 0
    if kind == 0:
        leaves = [('"a"', "a"), ('"ab"', "ab"), ("[bé]", "[bé]"), ('""', ""), ('"\\u00e9"', "é")]
        gbnf, pattern = rng.choice(leaves)
        return gbnf, pattern, 1 + (pattern == "ab")
    left, first, m = expression(rng, depth - 1, repeats)
    right, second, n = expression(rng, depth - 1, repeats)
    if kind == 1:
        return f"{left} {right}", first + second, m + n
    if kind == 2:
        return f"({left} | {right})", f"(?:{first}|{second})", max(m, n)
    bounds = rng.choice(repeats)
    return f"({left}){bounds} {right}", f"(?:{first}){bounds}{second}", 2 * m + n


def test_random_grammars_match_what_their_patterns_match(matcher):
    candidates, matches = texts("abé", 4), 0
    for seed in range(60):
        gbnf, pattern, _ = expression(
            random.Random(seed), 3, ["*", "+", "?", "{2}", "{1,3}", "{2,}"]
        )
        expected = [text for text in candidates if re.fullmatch(pattern, text)]
        assert matcher.accepted(candidates, grammar=f"root ::= {gbnf}") == expected, gbnf
        matches += len(expected)
    assert matches > 200


def test_a_mask_holds_exactly_the_tokens_that_lead_to_a_match(matcher):
    candidates, tried = texts("abé", 7), 0
    for seed in range(60):
        gbnf, pattern, longest = expression(random.Random(seed), 2, ["?", "{2}", "{0,2}"])
        if longest > 7:
            continue
        language = {text.encode() for text in candidates if re.fullmatch(pattern, text)}
        beginnings = {text[:n] for text in language for n in range(len(text) + 1)}
        starts = sorted(beginnings)
        masks = matcher.allowed(starts, grammar=f"root ::= {gbnf}")
        for start, mask in zip(starts, masks, strict=True):
            expected = {token for token, piece in SPELLINGS.items() if start + piece in beginnings}
            assert mask == expected | ({END} if start in language else set()), (gbnf, start)
        tried += len(starts)
    assert tried > 200


def test_rules_recurse(matcher):
    def balanced(text):
        return not text or ("()" in text and balanced(text.replace("()", "")))

    candidates = [*texts("()", 8), "(" * 5000 + ")" * 5000, "(" * 5000 + ")" * 4999]
    expected = [text for text in candidates[:-2] if balanced(text)] + [candidates[-2]]
    assert matcher.accepted(candidates, grammar='root ::= ("(" root ")")*') == expected


def test_only_utf8_matches(matcher):
    good = [chr(point).encode() for point in (0, 0x7F, 0x80, 0x7FF, 0xD7FF, 0xE000, 0x10FFFF)]
    bad = [b"\xc0\x80", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\x80", b"\xc3"]
    assert matcher.accepted(good + bad, grammar="root ::= .") == good
    points = [chr(point) for point in (0x7FE, 0x7FF, 0x800, 0xFFFF, 0x10401, 0x10402)]
    assert matcher.accepted(points, grammar=r"root ::= [\u07ff-\U00010401]") == points[1:-1]
    assert matcher.accepted(points, grammar=r"root ::= [^\u07ff-\U00010401]") == points[::5]


def test_bounds_are_counted(matcher):
    candidates = ["a" * n for n in (8999, 9000, 9003, 9004)]
    assert matcher.accepted(candidates, grammar='root ::= "a"{9000,9003}') == candidates[1:3]
    nested = 'root ::= ((("a"{0,2000000000}){0,2000000000} "b"){2000000000})?'
    assert matcher.allowed(["aab"], grammar=nested)[0] >= {ord("a"), ord("b")}


def test_masks_near_a_bound_refuse_long_tokens(matcher):
    lengths = range(41)
    masks = matcher.allowed(["a" * n for n in lengths], grammar='root ::= "a"{20,40} "b"?')
    for length, mask in zip(lengths, masks, strict=True):
        expected = {
            token
            for token, piece in SPELLINGS.items()
            if re.fullmatch(rb"a{0,40}|a{20,40}b", b"a" * length + piece)
        }
        assert mask - {END} == expected and (END in mask) == (length >= 20), length


def test_tokens_are_named_by_text_or_id(matcher):
    start = END + 1
    grammar = f'root ::= <|im_start|> !<[{FIRST_PIECE}]>* <[{FIRST_PIECE}]> ("x" <|im_end|>)?'
    paths = [[], [start, 200], [start, FIRST_PIECE], [start, FIRST_PIECE, ord("x")], [ord("<")]]
    everything = {start, *SPELLINGS}
    expected = [{start}, everything, {ord("x"), END}, {END}, None]
    assert matcher.allowed(paths, grammar=grammar) == expected
    assert matcher.allowed([""], grammar='root ::= "<|im_start|>"') == [{ord("<")}]


def test_the_notation(matcher):
    grammar = (
        '\ufeff# A comment\r\n\r\nroot ::=\r\n  a-b_1 ( "#" # More\r\n  | "\\"\\x41" ) |\r\n'
        '  [\\]\\-x-] "z" { 1 , 2 }\r\na-b_1 ::= | "q"'
    )
    good = ["#", 'q"A', "]z", "-zz", "xz"]
    assert matcher.accepted([*good, "q", "yz", "xzzz"], grammar=grammar) == good


def test_published_grammars_load_and_hold(babbler, public):
    for path in (public / "grammars").glob("*.gbnf"):
        ask = {"prompt": "go", "grammar": path.read_text(), "max_tokens": 50}
        replies = [babbler.ask(**ask, seed=seed) for seed in range(8)]
        assert {reply.finish for reply in replies} <= {"end", "length"}, path
        assert any(reply.content for reply in replies), path  # Some allow the empty text.
    for reply in babble(babbler, 20, grammar=(public / "grammars" / "json.gbnf").read_text()):
        assert isinstance(json.loads(reply.content), dict)


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ("root ::= (", "line 1: expected [)]"),
        ('\n\nroot ::= "a', "line 3: a quote or . is not closed"),
        ("root ::= word", "`word` is not defined"),
        ('start ::= "a"', "no rule `root`"),
        ('root ::= sum\nsum ::= "-"? sum "+" | "1"', "line 2: the rule `sum` is left-recursive"),
        ('root ::= "a" root', "no text can satisfy it"),
        ('root ::= "a"{3,2}', "lower bound exceeds"),
        ('root ::= "a"{99999999999}', "must be below"),
        ('root ::= "\\q"', "unknown escape, at `q"),
        ("root ::= <nothing>", "no such token"),
        pytest.param("root ::= " + "(" * 10**5, "nest too deeply", id="deep"),
        pytest.param("#" * (2**24 + 1), "the limit is 16777216", id="long"),
        (5, "must be a string"),
    ],
)
def test_a_bad_grammar_is_refused(babbler, grammar, message):
    with pytest.raises(Failure, match=f"bad input: `grammar`.*{message}"):
        babbler.open(prompt="go", grammar=grammar)


def test_readings_do_not_multiply_with_nesting(matcher):
    grammar = 'root ::= "(" root "a" | "(" root "b" | "((" root "c" | "."'
    rng = random.Random(1)
    endings = ["".join(rng.choices("abc", k=45)) for _ in range(20)]
    texts = ["(" * 60 + "." + ending for ending in endings]
    expected = [text for text in texts if text.count("c") == 15]
    assert expected and matcher.accepted(texts, grammar=grammar) == expected


@pytest.mark.parametrize(("depth", "tokens"), [(24, 100), (4, 26)])
def test_endless_ambiguity_fails_that_request_alone(babbler, depth, tokens):
    """No one token of the shallower grammar passes the limit."""
    wild = "root ::= " + "(" * depth + '"a"' + "){1,99}" * depth + '"."'
    body = {"prompt": "go", "logit_bias": [[ord("."), False]], "max_tokens": tokens, "seed": 1}
    bad, good = babbler.ask_together(
        [body | {"grammar": wild}, body | {"grammar": 'root ::= "ok"'}]
    )
    assert bad.finish == "error" and "too many ways" in bad.detail
    assert (good.content, good.finish) == ("ok", "end")


def test_a_budget_limits_the_steps_of_recursive_rules(matcher):
    grammar = 'root ::= s{=40} "."\ns ::= "" | ("a" s){-1} | ("b" t){-2}\nt ::= ("c" s){-1}'
    texts = ["a" * n + "bc" * k + "." for n in (0, 1, 38, 39, 40, 41) for k in (0, 1, 20)]
    assert matcher.accepted(texts, grammar=grammar) == [text for text in texts if len(text) <= 41]
    assert matcher.allowed(["a" * 39], grammar=grammar) == [{ord("a"), ord(".")}]


def test_a_budget_that_runs_out_is_an_error(babbler):
    grammar = 'root ::= s{=2}\ns ::= ("a" s){-1} | "b"{-9}'
    assert babbler.ask_together([{"prompt": "go", "grammar": grammar}])[0].finish == "error"
