"""Chat-completions bodies that between them reach most branches of real templates."""

import json

ODD = " \u00a0Tab\t\"quotes\" 'single' back\\slash <b>&amp; {{ x }} é ß 日本語 🙂\r\n\x07\u2028 "


def tool(name, description, required, **properties):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def field(kind, description="A field.", **more):
    return {"type": kind, "description": description, **more}


WEATHER = tool(
    "get_weather",
    "Gets the weather, in °C or °F.",
    ["city"],
    city=field("string", "A name such as \"Köln\" <or> 'Paris'."),
    unit=field("string", enum=["celsius", "fahrenheit"], default="celsius"),
    days=field("integer", minimum=1, maximum=14),
)
EDIT = tool(
    "edit",
    "Changes a file.\nUse with care.",
    ["path", "edits"],
    path=field("string"),
    edits=field(
        "array",
        items={"type": "object", "properties": {"old": field("string")}, "required": ["old"]},
    ),
    tags=field("array", items={"type": "string"}),
    options=field("object", properties={"Dry": field("boolean", default=False)}),
    scale=field("number", default=1e-05, nullable=True),
)
UNIONS = tool(
    "search",
    "Searches.",
    [],
    query=field(["string", "null"]),
    limit={"oneOf": [{"type": "integer"}, {"type": "string", "description": "All."}]},
    items={"anyOf": [{"type": "array"}, {"type": "null"}], "default": None},
)
BARE = {"type": "function", "function": {"name": "ping"}}
TOOLS = [WEATHER, EDIT, tool("now", "The time.", [])]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, content):
    return say("tool", content, tool_call_id=f"call0000{number}", name="get_weather")


def step(*numbers):
    calls = [call(number, "get_weather", city=f"Town {number}") for number in numbers]
    results = [result(number, f"{number} degrees.") for number in numbers]
    return [say("assistant", "", tool_calls=calls, reasoning_content="Look."), *results]


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def body(*messages, variables=None, **more):
    variables = {"bos_token": "<s>", "eos_token": "</s>"} | (variables or {})
    return {"messages": list(messages), "chat_template_kwargs": variables, **more}


SYSTEM, ASK, AGAIN = say("system", "Be brief. "), say("user", "Hi"), say("user", "\nMore?\n")
THOUGHT = say("assistant", "Hello.", reasoning_content="\nA greeting.\n")
LOOK = call(1, "get_weather", city="Köln", days=2)
CHANGE = call(
    2,
    "edit",
    path=ODD,
    edits=[{"old": "\tx = 1\n"}],
    options={"Dry": True, "after": None},
    scale=1e22,
    tags=[],
    ratio=2.0,
    force=False,
)

CONVERSATIONS = {
    "one turn": body(ASK),
    "system": body(SYSTEM, ASK, say("assistant", " Hello "), AGAIN),
    "odd text": body(say("system", ODD), say("user", ODD), say("assistant", ODD), say("user", "")),
    "finished": body(SYSTEM, ASK, THOUGHT, add_generation_prompt=False),
    "thinking on": body(
        ASK, THOUGHT, AGAIN, variables={"enable_thinking": True}, reasoning_effort="high"
    ),
    "thinking off": body(
        SYSTEM,
        ASK,
        say("assistant", "<think>\nHm.\n</think>\n\nHello."),
        AGAIN,
        variables={"enable_thinking": False},
    ),
    "parts": body(say("user", parts("One ", "two")), say("assistant", parts("Three")), AGAIN),
    "late system": body(say("developer", "No network."), ASK, SYSTEM, AGAIN),
    "tools": body(SYSTEM, ASK, tools=TOOLS),
    "odd tools": body(ASK, tools=[UNIONS]),
    "bare tool": body(ASK, tools=[BARE]),
    "no tools": body(ASK, tools=[], documents=[{"title": "Moon", "text": "It is far."}]),
    "call": body(
        ASK,
        say("assistant", None, tool_calls=[LOOK], reasoning_content="Look it up."),
        result(1, '{"sky": "grey"}'),
        tools=TOOLS,
    ),
    "nested call": body(
        SYSTEM,
        ASK,
        say("assistant", "", tool_calls=[CHANGE]),
        result(2, ODD),
        say("assistant", "Done."),
        AGAIN,
        tools=TOOLS,
    ),
    "parallel calls": body(
        ASK,
        say("assistant", "Checking.", tool_calls=[LOOK, call(2, "now")]),
        result(1, "Grey."),
        result(2, "Noon."),
        tools=TOOLS,
        variables={"enable_thinking": True},
    ),
    "long history": body(
        ASK, *step(1), *step(2), THOUGHT, AGAIN, *step(3, 4), *step(5), tools=TOOLS
    ),
}
