"""A server with the official clients pointed at it. They hold answers to their schemas."""

import http.client
import json
import ssl
import time
from dataclasses import dataclass, field
from functools import cached_property

import anthropic
import openai
from scripted import CHATML
from serving import Server

HI = [{"role": "user", "content": "hi"}]
COUNTING = ["two", " three", " four"]
APIS = ["chat", "responses", "messages"]

# Like Qwen's latest: XML calls, pre-opened thinking, old reasoning dropped, and many refusals.
STRICT = """\
{% if reasoning_effort is defined and enable_thinking is not false %}
{% if reasoning_effort not in ['low', 'medium', 'xhigh'] %}{{ raise_exception('no') }}{% endif %}
Effort: {{ reasoning_effort }}
{% endif %}
{% for tool in tools or [] %}
Tool: {{ tool | tojson }}
{% endfor %}
{% set last = namespace(question=0) %}
{% for m in messages %}
{% if m.role == 'user' %}{% set last.question = loop.index %}{% endif %}
{% endfor %}
{% for m in messages %}
{% if m.role == 'developer' or m.role == 'system' and not loop.first %}
{{ raise_exception('one system message comes first') }}
{% endif %}
<|im_start|>{{ m.role }}
{% if loop.index > last.question and m.role == 'assistant' %}
<think>
{{ m.reasoning_content }}
</think>

{% endif %}
{{ m.content }}{% for call in m.tool_calls %}<tool_call>
<function={{ call.function.name }}>
{% for key, value in call.function.arguments.items() %}
<parameter={{ key }}>
{{ value }}
</parameter>
{% endfor %}
</function>
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
<think>
{% if enable_thinking is false %}

</think>

{% endif %}
{% endif %}
"""
# cria picks a reply's syntax by the markers that a template mentions.
HERMES = "{# <tool_call> #}" + CHATML

_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Saves reading the system's certificates.


def xml_call(name, /, **arguments):
    inner = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
    return f"<tool_call>\n<function={name}>\n{inner}</function>\n</tool_call>"


def tool(name, *required, **properties):
    """In no API's wrapping. A property is its schema, or just its type."""
    schemas = {k: {"type": v} if isinstance(v, str) else v for k, v in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": list(required)}
    return {"name": name, "description": f"Does {name}.", "parameters": parameters}


FIND = tool("find", "needle", needle="string", dir="string")


@dataclass
class Reply:
    """What all three conversation APIs can say. `finish` is in the words of chat completions."""

    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str = "stop"


class Served(Server):
    def __init__(self, cria, model, *flags, env=None):
        named = ("-m", model) if model else ()
        super().__init__(cria, *named, "--no-disk-cache", *flags, env=env)
        self.address = self.url.removeprefix("http://")

    def client(self, library, key="none", strict=True):
        kind, path = (openai.OpenAI, "/v1") if library is openai else (anthropic.Anthropic, "")
        return kind(
            base_url=self.url + path,
            api_key=key,
            max_retries=0,
            timeout=300,
            http_client=library.DefaultHttpxClient(trust_env=False, verify=_NO_TLS),
            _strict_response_validation=strict,
        )

    @cached_property
    def openai(self):
        return self.client(openai)

    @cached_property
    def anthropic(self):
        return self.client(anthropic)

    def open(self, route, body=None, headers=None, method=None):
        """An HTTP response that is not yet read. Closing it disconnects."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection(self.address, timeout=120)
        headers = {"Connection": "close"} | (headers or {})
        connection.request(method or ("GET" if data is None else "POST"), route, data, headers)
        return connection.getresponse()

    def refusal(self, route, body=None, **options):
        with self.open(route, body, **options) as response:
            return response.status, json.load(response)["error"]["message"]

    def events(self, route, body):
        with self.open(route, body | {"stream": True}) as response:
            assert response.status == 200, response.read()
            return [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]

    def metric(self, name):
        with self.open("/metrics") as response:
            lines = response.read().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(name + " "))

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.log
            time.sleep(0.005)

    def prompt(self, messages, **body):
        return self.call("/apply-template", {"messages": messages} | body)["prompt"]

    def holds(self, prompt):
        """Whether an earlier request computed this very prompt: all but one token are cached."""
        return (
            self.call("/completion", {"prompt": prompt, "n_predict": 0})["timings"]["prompt_n"] == 1
        )

    def ask(self, api, stream, messages=HI, tools=(), limit=100, **extra):
        """Plain messages through one of APIS. Streams go through the client's own helper."""
        return getattr(self, "_" + api)(stream, messages, tools, limit, extra)

    def agreed(self, **request):
        """The reply that every API gives, streamed or not."""
        first, *others = [self.ask(api, s, **request) for api in APIS for s in (False, True)]
        assert others == [first] * 5
        return first

    def _chat(self, stream, messages, tools, limit, extra):
        request = {"model": "any", "messages": messages, "max_tokens": limit, "extra_body": extra}
        request["tools"] = [{"type": "function", "function": t} for t in tools]
        if stream:
            with self.openai.chat.completions.stream(**request) as events:
                (choice,) = events.until_done().current_completion_snapshot.choices
        else:
            (choice,) = self.openai.chat.completions.create(**request).choices
        message = choice.message
        functions = [call.function for call in message.tool_calls or []]
        calls = [(f.name, json.loads(f.arguments)) for f in functions]
        reasoning = getattr(message, "reasoning_content", "")
        return Reply(message.content or "", reasoning, calls, choice.finish_reason)

    def _responses(self, stream, messages, tools, limit, extra):
        request = {"model": "any", "input": messages, "max_output_tokens": limit}
        request |= {"tools": [{"type": "function"} | t for t in tools], "extra_body": extra}
        if stream:
            with self.openai.responses.stream(**request) as events:
                response = list(events)[-1].response
        else:
            response = self.openai.responses.create(**request)
        items = response.output
        calls = [(i.name, json.loads(i.arguments)) for i in items if i.type == "function_call"]
        reasoning = "".join(i.content[0].text for i in items if i.type == "reasoning")
        finish = {"completed": "tool_calls" if calls else "stop", "incomplete": "length"}
        return Reply(response.output_text, reasoning, calls, finish[response.status])

    def _messages(self, stream, messages, tools, limit, extra):
        request = {"model": "any", "messages": messages, "max_tokens": limit, "extra_body": extra}
        request["tools"] = [anthropic_tool(t) for t in tools]
        if stream:
            with self.anthropic.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = self.anthropic.messages.create(**request)
        finish = {"tool_use": "tool_calls", "max_tokens": "length"}
        return Reply(
            "".join(block.text for block in message.content if block.type == "text"),
            "".join(block.thinking for block in message.content if block.type == "thinking"),
            [(block.name, block.input) for block in message.content if block.type == "tool_use"],
            finish.get(message.stop_reason, "stop"),
        )


def anthropic_tool(t):
    return {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
