"""The server as a program: flags, who may call, heartbeats, limits, and how things end."""

import http.client
import json
import math
import os
import re
import resource
import signal
import subprocess
from contextlib import ExitStack, closing

import anthropic
import openai
import pytest
from clients import COUNTING, FIND, HERMES, HI, anthropic_tool
from scripted import write_scripted

# With these fields, the reply is a call whose argument never ends.
OPEN_CALL = ['<tool_call>{"name": "find", "arguments": {"needle": "', "x"]
ENDLESS = {"ignore_eos": True, "logit_bias": {"258": 15}, "temperature": 0, "stream": True}
STREAMS = {
    "/v1/chat/completions": {"messages": HI, "tools": [{"type": "function", "function": FIND}]},
    "/v1/messages": {"messages": HI, "tools": [anthropic_tool(FIND)]},
    "/v1/responses": {"input": "hi", "tools": [{"type": "function"} | FIND]},
}


@pytest.fixture(scope="module")
def counting(says):
    with says(COUNTING, "--allow-origin", "https://chat.example/") as server:
        yield server


@pytest.fixture
def endless(says):
    flags = "--sse-ping-interval", 0.001, "--spec-type", "none", "-c", 1_000_000
    with says(OPEN_CALL, *flags, template=HERMES, markers={"<y>": 1}) as server:
        yield server


def is_idle(server):
    return len(server.call("/slots")) == 1


def test_flags_win_over_llama_servers_variables(says):
    env = {"LLAMA_ARG_CTX_SIZE": "96", "LLAMA_ARG_ALIAS": "env", "LLAMA_ARG_N_PREDICT": "1"}
    env |= {"LLAMA_ARG_N_GPU_LAYERS": "99", "LLAMA_ARG_MLOCK": "1"}
    flags = "-a", "flag", "--temp", 0.25, "-ngl", 99, "--jinja", "--metrics", "-np", 4
    with says(COUNTING, *flags, env=env) as server:
        props = server.call("/props")
        settings = props["default_generation_settings"]
        assert (props["model_alias"], settings["n_ctx"]) == ("flag", 96)
        assert settings["params"]["temperature"] == 0.25
        assert server.call("/completion", {"prompt": "go"})["content"] == "two"
        assert re.findall(r"LLAMA\w+ is ignored", server.log) == ["LLAMA_ARG_MLOCK is ignored"]
        assert "state and cache up to" in server.log and "context 96 tokens" in server.log


def test_a_server_that_cannot_start_says_why(cria, counting, tmp_path):
    model = write_scripted(tmp_path / "model.gguf", COUNTING)
    port = counting.address.split(":")[1]
    assert "choose another --port" in cria("serve", "-m", model, "--port", port, status=1).stderr
    assert "absent" in cria("serve", "-m", tmp_path / "absent.gguf", "--port", 0, status=1).stderr
    assert "empty" in cria("serve", "-m", model, "--port", 0, "--api-key", "", status=2).stderr


def test_it_answers_503_while_it_loads(cria, tmp_path):
    template = tmp_path / "pipe"  # Loading waits for a writer.
    os.mkfifo(template)
    flags = "-m", tmp_path / "unread.gguf", "--port", 0, "--chat-template-file", template
    with cria.start("serve", *flags, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = process.stderr.readline().split("http://")[1].strip()
            connection = http.client.HTTPConnection(address)
            connection.request("GET", "/health")
            response = connection.getresponse()
            assert (response.status, response.headers["Retry-After"]) == (503, "1")
        finally:
            process.terminate()
    assert process.returncode == 128 + signal.SIGTERM  # Nothing was there to wind down.


def test_a_key_guards_all_but_health_and_the_page(says, tmp_path):
    keys = tmp_path / "keys.txt"
    keys.write_bytes(b"\xef\xbb\xbf# our keys\r\nsecret-1 \r\n#secret-0\r\nsecret, two")
    env = {"LLAMA_API_KEY": "#secret-3, secret four"}
    with says(COUNTING, "--api-key-file", keys, env=env) as server:
        for key in "#", "our", "# our keys", "#secret-0", "secret", "two", "four":
            assert server.refusal("/props", headers={"x-api-key": key})[0] == 401
        for key in "secret-1", "secret, two", "#secret-3", "secret four":
            assert server.client(openai, key).models.list().data
            assert server.client(anthropic, key).messages.count_tokens(model="", messages=HI)
        with pytest.raises(openai.AuthenticationError):
            server.client(openai, "secret-").chat.completions.create(model="", messages=HI)
        with pytest.raises(anthropic.AuthenticationError):
            server.client(anthropic, "secret-11").messages.count_tokens(model="", messages=HI)
        for route in "/props", "/slots", "/metrics", "/v1/models":
            assert server.refusal(route)[0] == 401
        assert [server.open(route).status for route in ("/v1/health", "/icon.svg")] == [200, 200]
        assert "401" in server.log and "secret" not in server.log


def test_other_sites_are_refused_unless_listed(counting):
    def answer(method="POST", **headers):
        with counting.open("/tokenize", {"content": ""}, headers, method) as response:
            return response.status, response.headers["Access-Control-Allow-Origin"]

    assert answer(Origin=counting.url) == answer(Host="localhost:1") == (200, None)
    for origin in "https://other.example", "null", "https://chat.exam", "http://127.0.0.1:1":
        assert answer(Origin=origin) == answer("OPTIONS", Origin=origin) == (403, None)
    for host in "other.example", "127.0.0.1.other.example", "localhost.other.example:80":
        assert answer(Host=host) == answer(Host=host, Origin=f"http://{host}") == (403, None)
    assert answer(Origin="https://chat.example") == (200, "https://chat.example")
    assert answer("OPTIONS", Origin="https://chat.example") == (204, "https://chat.example")


def test_bad_http_gets_a_clear_answer(counting):
    def refused(status, words, *request, **options):
        got, message = counting.refusal(*request, **options)
        assert got == status and words in message

    refused(400, "line 1", "/v1/chat/completions", b'{"messages": [')
    refused(400, "the body", "/v1/messages", b'{"system": "\xff"}')
    refused(400, "the body", "/completion", b"")
    refused(400, "`tools` must be a list", "/v1/messages", {"messages": HI, "tools": FIND})
    refused(400, "JSON object", "/completion", b"[]")
    refused(400, "the body", "/completion", b"[" * 100_000)
    refused(400, "the limit is 4194304", "/completion", b'["\\"",' + b"0," * 2**22 + b"0]")
    assert counting.call("/tokenize", {"content": "a", "unused": '"' + "," * 2**22})["tokens"]
    refused(404, "no route", "/a%0Acria:%1B%FF")
    refused(405, "takes POST", "/v1/responses")
    refused(413, "the limit is", "/completion", b"", headers={"Content-Length": str(1 << 30)})
    with counting.open("/completion", b'\xef\xbb\xbf{"prompt": "\\ud83d"}\r\n') as response:
        assert json.load(response)["tokens_evaluated"] == len("\ufffd".encode())


def mistyped(value):
    """Copies of a JSON value, each with one part replaced by something of another type."""
    yield from (other for other in (None, 7, "x", [], [7], {}) if type(other) is not type(value))
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: other} for other in mistyped(value[key]))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], other, *value[i + 1 :]] for other in mistyped(item))


def test_a_field_of_the_wrong_type_is_never_a_5xx(says):
    text, named = {"type": "text", "text": "a"}, {"name": "f", "namespace": "n"}
    found = {"type": "tool_reference", "tool_name": "f"}
    blocks = [
        {"type": "thinking", "thinking": "a"},
        {"type": "tool_use", "id": "1", "name": "f", "input": {}},
        {"type": "tool_result", "tool_use_id": "1", "content": [text, found]},
    ]
    items = [
        {"role": "user", "content": [text]},
        {"type": "reasoning", "summary": [text]},
        {"type": "custom_tool_call", "call_id": "1", "input": "a"} | named,
        {"type": "function_call_output", "call_id": "1", "output": "a"},
    ]
    custom = {"type": "custom", "name": "f", "format": {"syntax": "regex", "definition": "a"}}
    bodies = {
        "/v1/chat/completions": {"messages": [{"role": "user", "content": [text]}], "n": 2},
        "/v1/messages": {
            "system": [text],
            "messages": [
                *HI,
                {"role": "assistant", "content": blocks[:2]},
                {"role": "user", "content": blocks[2:]},
            ],
            "tools": [{"name": "f", "input_schema": {}, "defer_loading": True}],
            "tool_choice": {"type": "auto"},
            "thinking": {"type": "enabled", "budget_tokens": 1},
        },
        "/v1/responses": {
            "input": items,
            "tools": [{"type": "namespace", "name": "n", "tools": [custom]}],
            "text": {"format": {"type": "text"}},
        },
        "/v1/completions": {"prompt": [["a", 97]], "logprobs": 1, "suffix": ""},
        "/v1/embeddings": {"input": ["a"], "dimensions": 1, "encoding_format": "float"},
        "/infill": {"input_prefix": "", "input_suffix": "", "input_extra": [text], "n_probs": 1},
    }
    markers = {f"<|fim_{name}|>": 0 for name in ("prefix", "suffix", "middle")}
    with says(COUNTING, template=HERMES, markers=markers) as server:
        for route, body in bodies.items():
            with server.open(route, body) as response:
                assert response.status == 200, response.read()
            for wrong in mistyped(body):
                with server.open(route, json.dumps(wrong).encode()) as response:
                    answer = json.load(response)
                    assert response.status in (200, 400), (wrong, answer)


@pytest.mark.parametrize(
    ("route", "beat"),
    [
        ("/v1/chat/completions", b": keep-alive"),
        ("/v1/messages", b"event: ping"),
        ("/v1/responses", b"event: response.in_progress"),
    ],
)
def test_a_withheld_call_has_heartbeats_and_a_disconnect_ends_it(endless, route, beat):
    with endless.open(route, STREAMS[route] | ENDLESS) as response:
        beats = 0
        while beats < 3 or endless.call("/slots")[0]["next_token"][0]["n_decoded"] < 9:
            line = response.readline()
            assert line and b'needle":"' not in line and b"tool_call>" not in line
            beats += line.strip() == beat
    endless.wait_until(lambda: is_idle(endless))


def test_a_disconnect_ends_an_unstreamed_reply(endless):
    connection = http.client.HTTPConnection(endless.address)
    connection.request(
        "POST", "/completion", json.dumps(ENDLESS | {"prompt": "a", "stream": False})
    )
    endless.wait_until(lambda: not is_idle(endless))
    connection.close()
    endless.wait_until(lambda: is_idle(endless))


def test_disconnects_leave_nothing_open(endless):
    def held():
        return [len(os.listdir(f"/proc/{endless.process.pid}/{kind}")) for kind in ("fd", "task")]

    before = held()
    for route, body in [*STREAMS.items()] * 20:
        endless.open(route, body | ENDLESS).close()
    endless.wait_until(lambda: is_idle(endless))
    endless.wait_until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def test_a_full_queue_is_a_503_and_spares_the_status_routes(says):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 2048:
        pytest.skip("too few files may be open")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with says(COUNTING, "-ub", 1, "-c", 1_000_000) as server:
        with ExitStack() as streams:
            for _ in range(1024):
                client = streams.enter_context(closing(http.client.HTTPConnection(server.address)))
                client.request("POST", "/completion", json.dumps(ENDLESS | {"prompt": "a"}))
            server.wait_until(lambda: server.metric("cria:requests_total") == 1024)
            with server.open("/v1/messages", {"messages": HI}) as response:
                assert (response.status, response.headers["Retry-After"]) == (503, "1")
                assert json.load(response)["error"]["type"] == "overloaded_error"
            assert server.metric("llamacpp:requests_deferred") >= 1023
            assert server.call("/health") == {"status": "ok"}
        server.wait_until(lambda: is_idle(server))
        assert server.call("/completion", {"prompt": "a"})["stop"]


def test_sigterm_tells_each_stream_and_exits_cleanly(endless):
    responses = [endless.open(route, body | ENDLESS) for route, body in STREAMS.items()]
    endless.process.send_signal(signal.SIGTERM)
    chat, message, response = [json.loads(r.read().split(b"data: ")[-1]) for r in responses]
    for error in chat["error"], message["error"], response["response"]["error"]:
        assert error["message"] == "the server is shutting down"
    assert endless.process.wait(60) == 0


def test_a_damaged_model_fails_the_request_alone(says):
    with says(COUNTING, lead=math.nan) as server:
        for api, failure in ("chat", openai.APIError), ("messages", anthropic.APIStatusError):
            for stream in False, True:
                with pytest.raises(failure, match="not a number"):
                    server.ask(api, stream)
        assert server.call("/health") == {"status": "ok"}
