"""Chat completions, completions and models, through OpenAI's client."""

import json
import math

import openai
import pytest
from clients import COUNTING, FIND, HERMES, HI, STRICT, xml_call

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # Plain completions.


@pytest.fixture(scope="module")
def counting(says):
    with says(COUNTING, "-c", 512, "--alias", "org/count") as server:
        yield server


def test_a_chat_has_usage_and_timings(counting):
    messages = [{"role": "user", "content": [{"type": "text", "text": "usage"}]}]
    for cached in 0, 23:
        reply = counting.openai.chat.completions.create(
            model="gpt", messages=messages, max_tokens=32000, store=False, extra_body={"novel": 1}
        )
        usage, timings = reply.usage, reply.timings
        assert (reply.model, reply.choices[0].message.content) == ("org/count", "two three four")
        assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (24, 4, 28)
        assert usage.prompt_tokens_details.cached_tokens == timings["cache_n"] == cached
        assert (timings["prompt_n"], timings["predicted_n"]) == (24 - cached, 4)
        assert timings["predicted_per_second"] == pytest.approx(3e3 / timings["predicted_ms"])
    assert "24 prompt tokens, 23 from the cache" in counting.log


def test_a_chat_stream_is_framed_as_clients_expect(counting):
    body = {"messages": HI, "stream": True, "stream_options": {"include_usage": True}}
    with counting.open("/v1/chat/completions", body) as response:
        assert response.headers["Content-Type"] == "text/event-stream; charset=utf-8"
        *events, done, rest = response.read().decode().split("\n\n")
    *chunks, usage = [json.loads(event.removeprefix("data: ")) for event in events]
    assert (done, rest, usage["choices"]) == ("data: [DONE]", "", [])
    assert usage["usage"]["completion_tokens"] == usage["timings"]["predicted_n"] == 4
    assert [c["choices"][0]["delta"] for c in chunks] == [
        {"role": "assistant", "content": None},
        *[{"content": piece} for piece in COUNTING],
        {},
    ]
    assert [c["choices"][0]["finish_reason"] for c in chunks] == [None] * 4 + ["stop"]


def test_a_trailing_reply_is_continued(counting):
    messages = [*HI, {"role": "assistant", "content": "one"}]
    assert counting.prompt(messages).endswith("<|im_start|>assistant\none")


def test_calls_go_out_and_come_back(says):
    script = [
        "Hm",
        "</think>",
        "On it.",
        xml_call("find", needle="a"),
        xml_call("find", needle="b"),
    ]
    tools = [{"type": "function", "function": FIND}]
    with says(script, template=STRICT) as server:
        chunks = server.events("/v1/chat/completions", {"messages": HI, "tools": tools})
        deltas = [call for c in chunks for call in c["choices"][0]["delta"].get("tool_calls", [])]
        assert [(d["index"], d["function"]["name"]) for d in deltas] == [(0, "find"), (1, "find")]
        assert deltas[0]["id"] != deltas[1]["id"]

        reply = server.openai.chat.completions.create(model="", messages=HI, tools=tools)
        message = reply.choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "none"}
        prompt = server.prompt([*HI, message.model_dump(), result], tools=tools)
        assert "Hm\n</think>\n\nOn it." + script[3] + script[4] + "<|im_end|>" in prompt


def test_arguments_are_the_models_own_bytes(says):
    arguments = '{ "x" : 0.12345678901234567890, "n": 123456789012345678901234567890 }'
    script = [f'<tool_call>{{"name": "find", "arguments": {arguments}}}</tool_call>']
    bodies = {
        "/v1/chat/completions": {"messages": HI, "tools": [{"type": "function", "function": FIND}]},
        "/v1/responses": {"input": "hi", "tools": [{"type": "function"} | FIND]},
        "/v1/messages": {"messages": HI, "tools": [{"name": "find", "input_schema": {}}]},
    }
    with says(script, template=HERMES) as server:
        for route, body in bodies.items():
            for stream in False, True:
                with server.open(route, body | {"stream": stream}) as response:
                    assert arguments in response.read().decode().replace('\\"', '"')


def test_logprobs_are_the_models_own(says):
    total = math.log(math.exp(5) + 262 - 1)  # One logit is 5, and the other 261 are 0.
    with says(COUNTING, "--temp", 0, lead=5.0) as server:
        request = {"model": "", "messages": HI, "logprobs": True, "top_logprobs": 2}
        whole = server.openai.chat.completions.create(**request).choices[0].logprobs.content
        with server.openai.chat.completions.stream(**request) as stream:
            assert stream.get_final_completion().choices[0].logprobs.content == whole
        plain = server.openai.completions.create(model="", prompt="go", logprobs=1, max_tokens=3)
    assert [t.token for t in whole] == [*COUNTING, "<|im_end|>"]
    assert bytes(whole[1].bytes) == b" three"
    assert [t.logprob for t in whole[0].top_logprobs] == pytest.approx([5 - total, -total], 1e-5)
    lists = plain.choices[0].logprobs
    assert (lists.tokens, lists.text_offset) == (COUNTING, [0, 3, 9])
    assert lists.token_logprobs == [t.logprob for t in whole[:3]]
    assert lists.top_logprobs[0] == {"two": whole[0].logprob}


def test_choices_take_consecutive_seeds_and_share_their_prompt(says):
    messages = [{"role": "user", "content": "x" * 200}]
    request = {"model": "", "messages": messages, "max_tokens": 8}
    with says(COUNTING, "--top-k", 0, "--ignore-eos", lead=0.1) as server:
        create = server.openai.chat.completions.create
        together = create(**request, n=3, seed=7)
        assert server.metric("llamacpp:prompt_tokens_total") < 219 + 2 * 34
        alone = [create(**request, seed=seed).choices[0].message.content for seed in (7, 8, 9)]
        with server.openai.chat.completions.stream(**request, n=3, seed=7) as stream:
            streamed = stream.until_done().current_completion_snapshot
    assert len(set(alone)) == 3
    for reply in together, streamed:
        assert [choice.message.content for choice in reply.choices] == alone
    assert (together.usage.prompt_tokens, together.usage.completion_tokens) == (219, 24)


def test_completions_take_texts_ids_and_lists(counting):
    def texts(**request):
        whole = counting.openai.completions.create(model="", **request)
        parts = [""] * len(whole.choices)
        for chunk in counting.events("/v1/completions", request):
            parts[chunk["choices"][0]["index"]] += chunk["choices"][0]["text"]
        assert parts == [choice.text for choice in whole.choices]
        return [(choice.text, choice.finish_reason) for choice in whole.choices]

    assert texts(prompt="one", max_tokens=2) == [("two three", "length")]
    assert texts(prompt=[104, 105], echo=True, stop=" f") == [("hitwo three", "stop")]
    assert (
        texts(prompt=["a", [259]], n=2)
        == [("two three four", "stop")] * 2 + [(" three four", "stop")] * 2
    )


def test_models_give_the_served_context(counting):
    (model,) = counting.openai.models.list()
    assert model == counting.openai.models.retrieve("org/count")
    assert (model.id, model.meta["n_ctx"], model.meta["n_ctx_train"]) == ("org/count", 512, 32768)
    (model,) = counting.anthropic.models.list()
    assert (model.id, model.max_input_tokens) == ("org/count", 512)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"messages": []}, "`messages`"),
        ({"n": 129}, "`n` must be a whole number from 1 to 128"),
        ({"top_p": 2}, "`top_p`"),
        ({"grammar": "root ::= ("}, "grammar"),
        ({"response_format": {"type": "yaml"}}, "response_format"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "cannot read images",
        ),
    ],
)
def test_a_bad_chat_is_a_400_before_any_stream(counting, extra, words):
    with pytest.raises(openai.BadRequestError, match=words):
        counting.openai.chat.completions.create(
            model="", messages=HI, stream=True, extra_body=extra
        )


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"prompt": None}, "`prompt`"),
        ({"echo": True, "logprobs": 0}, "`echo`"),
        ({"best_of": 2}, "`best_of`"),
        ({"suffix": "b"}, "no fill-in-the-middle tokens"),
    ],
)
def test_a_completion_that_cannot_be_honoured_is_a_400(counting, extra, words):
    with pytest.raises(openai.BadRequestError, match=words):
        counting.openai.completions.create(model="", prompt="a", extra_body=extra)


def test_embeddings_are_pooled_hidden_values(says):
    # A byte's hidden value lies along axis 0, and that of the script's piece i along axis i + 1.
    def embed(server, **request):
        # Its schema has no place for the base64 that the client asks for.
        reply = server.client(openai, strict=False).embeddings.create(model="", **request)
        return [item.embedding[:3] for item in reply.data], reply

    with says(COUNTING) as server:
        for form in {}, {"encoding_format": "float"}:
            vectors, reply = embed(server, input=[[97, 259], [260, 97]], **form)
            assert (vectors, reply.usage.prompt_tokens) == ([[0, 1, 0], [1, 0, 0]], 4)
            assert len(reply.data[0].embedding) == 64
        with pytest.raises(openai.BadRequestError, match="from 1 to 64"):
            embed(server, input="a", dimensions=65)
    with says(COUNTING, "--pooling", "mean") as server:
        tokens = [97] * 3 + [259] * 4 + [260] * 12
        assert embed(server, input=tokens)[0] == [pytest.approx([3 / 13, 4 / 13, 12 / 13])]
        assert embed(server, input=tokens, dimensions=2)[0] == [pytest.approx([0.6, 0.8])]
