"""What passes between a client and the server, and what stays out of the log and others' sight."""

import json
import math
import socket
from urllib.parse import quote

import pytest
from clients import COUNTING, FIND, HERMES, HI, Served, anthropic_tool
from serving import Server

ROUTES = {
    "/v1/chat/completions": {"messages": HI},
    "/v1/messages": {"messages": HI},
    "/v1/responses": {"input": "hi"},
    "/v1/completions": {"prompt": "hi"},
    "/completion": {"prompt": "hi"},
}
ENDLESS = {"prompt": "a", "ignore_eos": True, "temperature": 0}
LINE_ENDS = "a\x85b\u2028c\u2029\u2027\u00c5\u2705"


@pytest.fixture(scope="module")
def counting(says):
    with says(COUNTING, "-c", 1_000_000, "--spec-type", "none") as server:
        yield server


def test_every_answer_names_its_charset_and_has_no_line_end_in_a_string(says):
    def check(route, body, status=200):
        with server.open(route, body) as response:
            assert response.status == status
            assert response.headers.get_content_charset() == "utf-8"
            lines = response.read().decode().splitlines()
        values = [json.loads(line.removeprefix("data: ")) for line in lines if "{" in line]
        assert LINE_ENDS in json.dumps(values, ensure_ascii=False), route

    call = f'<tool_call>{{"name": "find", "arguments": {{"needle": "{LINE_ENDS}"}}}}</tool_call>'
    with says([call], template=HERMES) as server:
        for stream in False, True:
            for route, body in ROUTES.items():
                check(route, body | {"stream": stream})
            tools = [anthropic_tool(FIND)]
            check("/v1/messages", {"messages": HI, "tools": tools, "stream": stream})
        check("/detokenize", {"tokens": list(LINE_ENDS.encode())})
        check("/apply-template", {"messages": [{"role": "user", "content": LINE_ENDS}]})
        check("/" + quote(LINE_ENDS), None, 404)


@pytest.mark.parametrize(
    "wrong",
    [
        {"stream": "true"},
        {"stream": 1},
        {"stream_options": "include_usage"},
        {"stream_options": {"include_usage": "true"}},
        {"n": "2"},
        {"n": 0},
        {"n_cmpl": 1.5},
        {"n": 1, "n_cmpl": 2},
    ],
    ids=json.dumps,
)
def test_a_wrong_transport_field_is_refused_by_name(counting, wrong):
    *_, (name, value) = wrong.items()
    name = "include_usage" if isinstance(value, dict) else name
    for route, body in (ROUTES | {"/v1/embeddings": {"input": "hi"}}).items():
        status, message = counting.refusal(route, body | wrong)
        assert status == 400 and f"`{name}`" in message, route


@pytest.mark.parametrize(
    ("route", "name", "value"),
    [
        ("/v1/messages", "n", 2),
        ("/v1/responses", "n_cmpl", 2),
        ("/v1/embeddings", "n", 2),
        ("/v1/embeddings", "stream", True),
        ("/v1/embeddings", "dimensions", "8"),
        ("/v1/embeddings", "normalize", "false"),
        ("/v1/embeddings", "pooling", 1),
        ("/v1/embeddings", "encoding_format", ["float"]),
        ("/v1/embeddings", "embd_normalize", 1),
        ("/v1/embeddings", "truncate_prompt_tokens", 1),
        ("/v1/embeddings", "add_special_tokens", False),
        ("/v1/embeddings", "output_dimension", 8),
    ],
)
def test_what_a_route_cannot_do_is_refused_by_name(counting, route, name, value):
    status, message = counting.refusal(route, ROUTES.get(route, {"input": "hi"}) | {name: value})
    assert status == 400 and f"`{name}`" in message


def test_an_embedding_that_is_not_normalized_keeps_its_length(counting):
    def embed(**fields):
        return counting.call("/v1/embeddings", {"input": [0]} | fields)["data"][0]["embedding"]

    assert math.hypot(*embed(embd_normalize=2, add_special_tokens=True)) == pytest.approx(1)
    # A row of 64 whose root mean square is 1.
    for fields in {"normalize": False}, {"embd_normalize": -1}:
        assert embed(**fields, dimensions=2) == pytest.approx([8, 0])


def half_close(server, route, body):
    host, port = server.address.split(":")
    data = json.dumps(body).encode()
    client = socket.create_connection((host, port), timeout=120)
    client.sendall(f"POST {route} HTTP/1.1\r\nHost: {host}\r\n".encode())
    client.sendall(f"Content-Length: {len(data)}\r\n\r\n".encode() + data)
    client.shutdown(socket.SHUT_WR)
    return client


def read_all(client):
    with client, client.makefile("rb") as file:
        head, _, body = file.read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), body
    return body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_client_that_half_closes_gets_its_reply(counting, route, stream):
    body = read_all(half_close(counting, route, ROUTES[route] | {"stream": stream}))
    assert b" four" in body and b'"error":{' not in body


def test_so_does_one_that_has_to_wait(says):
    with says(COUNTING, "--sse-ping-interval", 1e-6) as server:
        body = read_all(half_close(server, "/completion", ENDLESS | {"n_predict": 500}))
    assert body.startswith(b" ") and json.loads(body)["tokens_predicted"] == 500


@pytest.mark.parametrize("stream", [False, True])
def test_closing_after_a_half_close_ends_the_reply(counting, stream):
    silent = {"logit_bias": {"257": 100}, "stream": stream}
    with half_close(counting, "/completion", ENDLESS | silent) as client:
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
        assert len(counting.call("/slots")) == 2
    counting.wait_until(lambda: len(counting.call("/slots")) == 1)


def test_nothing_that_a_client_sent_reaches_the_log(says):
    pin = "PIN4711"
    raising = "{% if messages[0].content != 'hi' %}{{ raise_exception(messages[0].content) }}"
    relaxed = {"name": pin, "parameters": {"properties": {pin: {"pattern": f"(?<={pin})"}}}}
    tools = [{"type": "function", "function": relaxed}]
    chat = "/v1/chat/completions"
    requests = [
        (chat, f'{{"messages": "{pin}\n"}}'.encode()),
        (chat, {"messages": [{"role": "user", "content": pin}]}),
        (chat, {"messages": [{"role": "user", "content": [{"type": f"image{pin}"}]}]}),
        (chat, {"messages": HI, "tools": tools, "tool_choice": "required", "max_tokens": 1}),
        ("/completion", {"prompt": "a", "grammar": f"root ::= {pin}", "stream": True}),
        ("/completion", {"prompt": "a", "json_schema": {"$ref": f"#/{pin}"}}),
        (f"/{pin}", None),
        (f"/models/{pin}", {}),
        ("/props", None, {"Origin": f"https://{pin}.example"}),
        ("/props", None, {"Host": pin}),
    ]
    with says(COUNTING, template=raising + "{% endif %}" + HERMES) as server:
        for request in requests:
            with server.open(*request) as response:
                answer = response.read().decode()
            assert response.status == 200 or str(response.status) in server.log.splitlines()[-1]
        assert pin in answer and pin not in server.log


class Client:
    def __init__(self, server, key):
        self.address, self.headers = server.url.removeprefix("http://"), {"x-api-key": key}

    def open(self, route, body=None):
        return Served.open(self, route, body, self.headers)

    def call(self, route, body=None):
        with self.open(route, body) as response:
            return json.load(response)

    def cached(self, **fields):
        body = {"prompt": "my PIN is 4711. " * 20, "n_predict": 1} | fields
        return self.call("/completion", body)["timings"]["cache_n"]


def test_keys_share_no_cached_prompt(says):
    with says(COUNTING, "--api-key", "a,a:b,b") as server:
        a, longer, b = (Client(server, key) for key in ("a", "a:b", "b"))
        assert [a.cached(), a.cached(), b.cached(), b.cached()] == [0, 319, 0, 319]
        assert [a.cached(cache_salt="b:"), a.cached(cache_salt="b:")] == [0, 319]
        assert [longer.cached(), b.cached(cache_salt="b:"), b.cached(cache_salt="a")] == [0, 0, 0]
        assert (
            "`cache_salt`" in a.call("/completion", ENDLESS | {"cache_salt": 1})["error"]["message"]
        )


def test_a_stored_prompt_stays_with_its_key_across_a_restart(cria, tiny, tmp_path):
    def cached(*keys):
        flags = "--api-key", ",".join(keys), "--cache-dir", tmp_path
        with Server(cria, "-m", tiny("qwen3"), *flags) as server:
            return Client(server, keys[0]).cached() > 0

    assert [cached("a", "b"), cached("b", "a"), cached("c"), cached("a")] == [False] * 3 + [True]


def test_slots_show_a_client_its_own_requests(says):
    with says(COUNTING, "--api-key", "a,b,c", "-c", 1_000_000) as server:
        a, b, c = (Client(server, key) for key in "abc")
        body = ENDLESS | {"stream": True, "group": 3}
        with b.open("/completion", body), c.open("/completion", body | {"prompt": "aa", "n": 2}):
            slots = [client.call("/slots") for client in (a, b, c)]
        assert [[slot["n_prompt_tokens"] for slot in own] for own in slots] == [
            [0],
            [1, 0],
            [2, 2, 0],
        ]
