"""The reference for prompts: Jinja2, set up and fed as transformers' apply_chat_template does.

tests/real/test_chat_templates.py checks this module against transformers itself.
"""

import copy
import json
from datetime import datetime
from functools import cache

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment


class Generation(Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("passed_on"), [], [], body)

    def passed_on(self, caller):
        return caller()


class Sandbox(ImmutableSandboxedEnvironment):
    """Unlike transformers', it lets a list append and pop."""

    def is_safe_attribute(self, obj, attr, value):
        changes_a_list = isinstance(obj, list) and attr in ("append", "pop")
        return changes_a_list or super().is_safe_attribute(obj, attr, value)


def refuse(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    style = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **style)


@cache
def compile_template(source):
    jinja = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
    jinja.filters["tojson"] = to_json
    jinja.globals["raise_exception"] = refuse
    jinja.globals["strftime_now"] = lambda layout: datetime.now().strftime(layout)
    return jinja.from_string(source)


def with_parsed_arguments(messages):
    messages = copy.deepcopy(messages)
    for message in messages:
        for call in message.get("tool_calls") or []:
            if isinstance(call["function"]["arguments"], str):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


def variables_of(body):
    """Everything but the messages."""
    variables = {"tools": body.get("tools"), "documents": body.get("documents")}
    variables["add_generation_prompt"] = body.get("add_generation_prompt", True)
    if "reasoning_effort" in body:
        variables["reasoning_effort"] = body["reasoning_effort"]
    return copy.deepcopy(variables | body.get("chat_template_kwargs", {}))


def render(source, body):
    """The prompt, or None if the template fails."""
    messages = []
    for given in with_parsed_arguments(body["messages"]):
        message = {key: value for key, value in given.items() if value is not None}
        if "reasoning_content" in message:
            message.setdefault("thinking", message["reasoning_content"])
        messages.append(message)
    try:
        return compile_template(source).render(messages=messages, **variables_of(body))
    except Exception:  # A template can raise anything that Python can.
        return None
