"""Thinking and sampling follow the request, then the flags, then the file."""

import pytest
from clients import HI, STRICT
from scripted import CHATML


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


def test_pooling_comes_from_the_request_the_flag_and_then_the_file(says):
    def embed(server, **body):
        """A token's hidden values are one-hot here, and the marker's differ from a letter's."""
        (result,) = server.call("/v1/embeddings", {"input": "<m>a"} | body)["data"]
        return result["embedding"][:2]

    mean, last = pytest.approx([0.5**0.5] * 2), pytest.approx([1, 0])
    model = {"markers": {"<m>": 1}, "keys": {"llama.pooling_type": 1}}
    with says(["A", "B"], **model) as server:
        assert (embed(server), embed(server, pooling="last")) == (mean, last)
    with says(["A", "B"], "--pooling", "last", **model) as server:
        assert (embed(server), embed(server, pooling="mean")) == (last, mean)
