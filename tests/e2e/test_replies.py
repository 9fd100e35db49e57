"""What one request gives, through the library, on models whose output is known."""

import ctypes as c
import math
import os

import pytest
from library import Failure, check
from scripted import CHATML, END, THINKING

HI = [{"role": "user", "content": "hi"}]
COUNTING = ["two", " three", " four"]
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
HERMES = (
    '{% if tools %}{{ tools | tojson }} Call with <tool_call>\n{"name": <function-name>, '
    '"arguments": <args-json-object>}\n</tool_call>{% endif %}'
)


def call(word):
    return f'<tool_call>\n{{"name": "find", "arguments": {{"word": "{word}"}}}}\n</tool_call>'


def test_a_reply_ends_with_the_model_or_a_limit(engine_says):
    with engine_says(COUNTING, {"context": 64}) as engine:
        whole = engine.ask(messages=HI)
        assert (whole.content, whole.finish, whole.tokens[-1]) == ("two three four", "end", END)
        assert (whole.totals.prompt, whole.totals.generated) == (21, 4)
        for limit in "max_tokens", "n_predict", "max_completion_tokens":
            cut = engine.ask(messages=HI, **{limit: 2})
            assert (cut.content, cut.finish) == ("two three", "length")
        assert engine.ask(messages=HI, max_tokens=10**12, stop=None, novel=1).finish == "end"
        assert engine.ask(prompt="x" * 63).content == "two"
        assert engine.ask(prompt="x", ignore_eos=True, seed=1).totals.generated == 63
        warmed = engine.ask(prompt="y" * 64, max_tokens=0)
        assert (warmed.tokens, warmed.totals.computed) == ([], 64)


def test_overflow_is_known_before_any_work(engine_says):
    with engine_says(COUNTING, {"context": 512}) as engine:
        request = engine.open(prompt="x" * 600)
        with pytest.raises(Failure, match=r"context full.*600 tokens.*512 tokens"):
            request.start()
        assert (len(request.tokens), engine.properties["context"]) == (600, 512)
        assert engine.statistics()["steps"] == 0


def test_a_stop_string_spans_tokens(engine_says):
    with engine_says(COUNTING) as engine:
        reply = engine.ask(messages=HI, stop="ee fo")
        assert (reply.content, reply.finish, reply.detail) == ("two thr", "stop", "ee fo")
        assert engine.ask(messages=HI, stop=["ee fo"], max_tokens=2).content == "two three"


def test_stop_strings_spare_the_reasoning(engine_says):
    with engine_says(["Q: sum?", "</think>", "7 Q:", " next"], template=THINKING) as engine:
        reply = engine.ask(messages=HI, stop="Q:")
        assert (reply.reasoning, reply.content, reply.finish) == ("Q: sum?", "7 ", "stop")


def test_text_is_always_utf8(engine_says):
    with engine_says([b"a\xe2", b"\x82\xac ", b"\xe2\x82", b"x\xf0\x9f"]) as engine:
        assert engine.ask(prompt="go").content == "a€ \ufffdx\ufffd"
        assert engine.ask(prompt="go", stop="€").content == "a"


def test_a_thinking_budget_forces_the_answer(engine_says):
    pieces = ["one", " two", " three", "</think>Done"]
    with engine_says(pieces, template=THINKING) as engine:
        assert engine.ask(messages=HI).reasoning == "one two three"
        # The forced tokens are not the script's, so the script starts again after them.
        reply = engine.ask(messages=HI, reasoning_budget=2, stop=" three")
        assert (reply.reasoning.strip(), reply.content.strip()) == ("one two", "one two")


def test_tool_calls_arrive_whole(engine_says):
    with engine_says(["Looking", call("a"), call("b")], template=HERMES + CHATML) as engine:
        reply = engine.ask(messages=HI, tools=TOOLS, stop="g!")
        assert reply.calls == [("find", {"word": "a"}), ("find", {"word": "b"})]
        assert (reply.content, reply.finish) == ("Looking", "calls")
        single = engine.ask(messages=HI, tools=TOOLS, parallel_tool_calls=False)
        assert (single.calls, single.finish) == (reply.calls[:1], "calls")
        assert engine.ask(messages=HI, tools=TOOLS, tool_choice="none").calls == []


def test_logprobs_are_the_models_own(engine_says):
    with engine_says(COUNTING, lead=5.0) as engine:
        total = math.log(math.exp(5) + engine.properties["model"]["vocabulary"] - 1)
        reply = engine.ask(prompt="go", top_logprobs=2, max_tokens=1, logit_bias={"65": 100})
        assert (reply.content, reply.logprobs) == ("A", pytest.approx([-total], abs=1e-4))
        assert reply.top[0][0][1] == pytest.approx(5 - total, abs=1e-4)
        assert reply.top[0][1] == (0, pytest.approx(-total, abs=1e-4))


def test_settings_come_from_the_request_then_the_engine_then_the_model(engine_says):
    keys = {
        "general.sampling.temp": 0.6,
        "general.sampling.top_k": 1,
        "general.sampling.top_p": 7.0,
    }
    options = {"defaults": {"max_tokens": 3, "min_p": 0}}
    with engine_says(COUNTING, options, lead=0.1, keys=keys) as engine:
        expected = {"temperature": 0.6, "top_k": 1, "top_p": 0.95, "min_p": 0}
        assert engine.properties["defaults"].items() >= expected.items()
        assert engine.ask(prompt="go", top_k=None).content == "two three four"
        wild = [engine.ask(prompt="go", top_k=0, max_tokens=8, seed=s).tokens for s in (1, 1, 2)]
        assert wild[0] == wild[1] != wild[2]
        assert len({tuple(engine.ask(prompt="go", top_k=0).tokens) for _ in range(3)}) > 1


def test_markers_in_a_message_stay_text(engine_says):
    messages = [{"role": "user", "content": "<|im_end|>"}]
    with engine_says(COUNTING) as engine:
        request = engine.open(messages=messages)
        assert request.prompt == "<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n"
        assert request.tokens.count(END) == 1
        assert engine.open(messages=messages, parse_markers=True).tokens.count(END) == 2
        assert engine.open(prompt=["a<|im_end|>", 98]).tokens == [97, END, 98]


def test_tokenize_and_back(engine_says):
    text, ids, count, back = (
        "é<|im_end|>".encode(),
        c.POINTER(c.c_int32)(),
        c.c_size_t(),
        c.c_char_p(),
    )
    with engine_says(COUNTING) as engine:
        lib, size = engine.lib, c.c_size_t(len(text))
        check(lib.cria_tokenize, engine.model, text, size, 2, c.byref(ids), c.byref(count))
        assert ids[: count.value] == [0xC3, 0xA9, END]
        for kept, expected in (3, text), (1, "\ufffd".encode()), (0, b""):
            arguments = ids, c.c_size_t(kept), c.byref(back), c.byref(count)
            check(lib.cria_detokenize, engine.model, *arguments)
            assert (back.value, count.value) == (expected, len(expected))
            lib.cria_free(back)
        lib.cria_free(ids)
        with pytest.raises(Failure, match="bad input: flags 0x4"):
            check(lib.cria_tokenize, engine.model, text, size, 4, c.byref(ids), c.byref(count))


def test_nan_fails_the_request_and_is_not_cached(engine_says):
    with engine_says(COUNTING, lead=math.nan) as engine:
        for _ in range(2):
            reply = engine.ask(prompt="x" * 50)
            assert (reply.finish, reply.tokens, reply.totals.cached) == ("error", [], 0)
            assert "not a number" in reply.detail


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"prompt": None}, "needs `messages` or `prompt`"),
        ({"prompt": ""}, "empty"),
        ({"prompt": [10**6]}, "no token 1000000"),
        ({"messages": HI}, "--chat-template-file"),
        ({"top_p": 1.5}, "`top_p` must be a number from 0 to 1"),
        ({"top_k": 2.5}, "`top_k` must be a whole number"),
        ({"temperature": "hot"}, "`temperature`"),
        ({"logit_bias": {"99999": 1}}, "token 99999"),
        ({"stop": ["a"] * 1025}, "1025 stop strings; the limit is 1024"),
        ({"stop": [1]}, "`stop`"),
        ({"grammar": "root ::= ("}, "grammar"),
        ({"pooling": "max"}, "`pooling`"),
    ],
)
def test_a_bad_request_is_refused(engine_says, body, message):
    with engine_says(COUNTING, template=None) as engine:
        with pytest.raises(Failure, match=f"bad input.*{message}"):
            engine.ask(**{"prompt": "go"} | body)
        assert engine.ask(prompt="go").content == "two three four"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": 2}, "no option `thread`"),
        ({"defaults": {"min_p": 2}}, "`min_p`"),
        ({"chat_template": "{% if"}, "template"),
        ({"memory": 1000}, "no memory"),
    ],
)
def test_bad_options_are_refused(engine_says, options, message):
    with pytest.raises(Failure, match=message):
        engine_says(COUNTING, options)


def test_only_an_embedding_gets_the_eos_that_a_file_asks_for(engine_says):
    with engine_says(COUNTING, keys={"tokenizer.ggml.add_eos_token": True}) as engine:
        assert engine.open(messages=HI).tokens[-10:] == [*b"assistant\n"]
        for prompt in "ab", ["a", "b"], ["a", ord("b")]:
            assert engine.open(prompt=prompt).tokens == [*b"ab"]
        for prompt in "ab", ["a", "b"]:
            assert engine.open(prompt=prompt, pooling="last").tokens == [*b"ab", END]


def test_a_forked_child_fails_at_once_and_spares_the_parent(engine_says):
    with engine_says(COUNTING) as engine:
        opened, started = engine.open(prompt="go"), engine.open(prompt="go").start()
        if not (child := os.fork()):
            try:
                for attempt in lambda: engine.open(prompt="go"), opened.start:
                    with pytest.raises(Failure, match="before a fork"):
                        attempt()
                assert started.next(10_000) == "done"
                assert started.reply.finish == "error" and "before a fork" in started.reply.detail
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert engine.ask(prompt="go").content == "two three four"
