"""Messages and tools in the form of chat completions."""

import json

from clients import FIND

TOOLS = [{"type": "function", "function": FIND}]


def said(role, content, **more):
    return {"role": role, "content": content} | more


def calls(*ids, content=None):
    function = lambda i: {"name": "find", "arguments": json.dumps({"needle": i[-1]})}  # noqa: E731
    made = [{"id": i, "type": "function", "function": function(i)} for i in ids]
    return said("assistant", content, tool_calls=made)


def result(call_id, content):
    return said("tool", content, tool_call_id=call_id)


def with_parameters(**parameters):
    return [
        {"type": "function", "function": FIND | {"parameters": {"type": "object"} | parameters}}
    ]
