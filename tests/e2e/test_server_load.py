"""Large requests: they stay within --memory, are refused early, and leave others their turn."""

import http.client
import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from clients import COUNTING, HI
from library import Engine, Failure, load
from scripted import END, write_scripted

MIB = 1 << 20
SMALL = "--memory", "64M"  # Requests may hold 32 MiB, and one of them 28.
ENDLESS = {"prompt": "a", "ignore_eos": True, "temperature": 0, "stream": True}


@pytest.fixture(scope="module")
def small(says):
    with says(COUNTING, *SMALL, "-c", 20_000) as server:
        yield server


def peak(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


TOO_MUCH = {
    "bytes": lambda: ("/tokenize", {"content": "a", "unused": "x" * 40 * MIB}),
    "values": lambda: ("/v1/messages", {"messages": HI, "unused": [{}] * 10**6}),
    "tokens": lambda: ("/tokenize", {"content": "a " * MIB, "with_pieces": True}),
    "one word": lambda: ("/v1/messages/count_tokens", {"messages": chat(" " * 2 * MIB)}),
    "choices": lambda: ("/completion", {"prompt": ["a" * 19_000] * 16, "n": 128}),
    "logprobs": lambda: ("/completion", ENDLESS | {"stream": False, "n_probs": 250}),
}


def chat(text):
    return [{"role": "user", "content": text}]


def test_what_cannot_fit_in_memory_is_refused_before_it_takes_it(cria, says):
    with says(COUNTING, *SMALL, "-c", 20_000) as server:
        before = peak(server)
        for name, make in TOO_MUCH.items():
            status, message = server.refusal(*make())
            assert status == 413 and "28 MiB" in message and "--memory" in message, name
            assert server.call("/completion", {"prompt": "a"})["content"] == "two three four"
        if b"san_init" not in cria.path.read_bytes():
            assert peak(server) - before < 64 * MIB


def test_a_stream_that_outgrows_its_memory_ends_with_the_reason(small):
    """The tokens of a reply that has no text are never sent, and so pile up."""
    body = ENDLESS | {"logit_bias": {"257": 100}, "n_probs": 250}
    error = small.events("/completion", body)[-1]["error"]
    assert error["code"] == 413 and "--memory" in error["message"]


def test_requests_share_their_memory_and_a_refused_one_holds_nothing(says):
    large = {"content": "a", "unused": [{}] * 75_000}  # Some 20 MiB, once parsed.
    with says(COUNTING, *SMALL) as server, closing(connect(server)) as unfinished:
        with closing(connect(server)) as holder:
            holder.request("POST", "/tokenize", bytes(12 * MIB), {"Content-Length": 13 * MIB})
            server.wait_until(lambda: server.open("/tokenize", large).status == 503)
            assert server.refusal("/tokenize", bytes(20 * MIB))[0] == 413  # No retry would help.
            assert server.call("/completion", {"prompt": "a"})["content"] == "two three four"
        server.wait_until(lambda: server.open("/tokenize", large).status == 200)
        chunk = b"%x\r\n" % (41 * MIB) + bytes(40 * MIB)
        unfinished.request("POST", "/detokenize", chunk, {"Transfer-Encoding": "chunked"})
        server.wait_until(lambda: "/detokenize: 413" in server.log)
        assert server.call("/tokenize", large)["tokens"]


def connect(server):
    return http.client.HTTPConnection(server.address)


def test_choices_share_one_schema(small):
    values = [f"value number {i}" for i in range(5000)]
    body = {"messages": HI, "json_schema": {"enum": values}, "n": 120}
    choices = small.call("/v1/chat/completions", body)["choices"]
    assert len(choices) == 120
    assert all(json.loads(choice["message"]["content"]) in values for choice in choices)


@pytest.mark.parametrize("unit", [" ", "th", "a b ", "<|im_end|>"])
def test_a_far_overflow_is_refused_without_all_of_its_tokens(small, unit):
    text = unit * (600_000 // len(unit))
    for route, body in {
        "/v1/chat/completions": {"messages": chat(text)},
        "/v1/completions": {"prompt": ["short", text], "n": 2},
        "/v1/embeddings": {"input": text},
    }.items():
        with small.open(route, body) as response:
            error = json.load(response)["error"]
        assert (error["code"], error["type"]) == (400, "exceed_context_size_error"), route
        assert 20_000 < error["n_prompt_tokens"] < 300_000
        assert "or more" in error["message"] and "shorten" in error["message"]


def test_a_near_overflow_and_a_count_are_exact(small):
    assert "(30000 tokens)" in small.refusal("/completion", {"prompt": "a" * 30_000})[1]
    count = small.call("/v1/messages/count_tokens", {"messages": chat("a b " * 100_000)})
    assert count["input_tokens"] == 400_000 + len("<user\n>\n<assistant\n")


def test_a_long_word_that_fits_keeps_its_tokens(cria, tmp_path):
    model = write_scripted(tmp_path / "model.gguf", COUNTING)
    with Engine(load(cria), model, context=150_000) as engine:
        request = engine.open(prompt="th" * 149_000, count_overflow=False)
        assert request.tokens == [END + 2] * 149_000
        assert len(engine.open(prompt="a" * 700_000).tokens) == 700_000
        with pytest.raises(Failure, match="context full.*or more"):
            engine.open(prompt="a" * 700_000, count_overflow=False).start()


def test_a_chat_does_not_wait_for_a_batch_of_embeddings(says):
    inputs = [f"{i} " + "a" * 2000 for i in range(2048)]
    with says(COUNTING) as server, closing(connect(server)) as batch:
        batch.request("POST", "/v1/embeddings", json.dumps({"input": inputs}))
        server.wait_until(lambda: server.metric("cria:requests_total") == 2048)
        assert server.ask("chat", False).content == "two three four"
        assert server.metric("llamacpp:requests_deferred") > 1024


def test_a_chat_does_not_wait_for_anothers_choices(says):
    with says(COUNTING) as server, server.open("/completion", ENDLESS | {"n": 128}):
        assert server.ask("chat", False).content == "two three four"
        assert len(server.call("/slots")) == 128 + 1
