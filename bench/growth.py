#!/usr/bin/env python3
"""Sends `cria serve` large requests, and each again at ten times the size. Prints a Markdown table
of the server's processor time and of the growth of its peak memory.

  growth.py MODEL.gguf [--only WORD] [--templates FOLDER] [-- FLAGS FOR THE SERVER]

With --templates, only the conversations are sent, once for each .jinja file in the folder.
Nothing is computed, except in the `context` case, for which a tiny model does.
"""

import json
import random
import re
import time
from collections.abc import Callable
from pathlib import Path

from server import Client, Json, make_parser, serving

PROSE = Path(random.__file__).read_text()
HI = [{"role": "user", "content": "Hi"}]
RENDER, COUNT = "/apply-template", "/v1/messages/count_tokens"


def text(size: int) -> str:
    return (PROSE * (size // len(PROSE) + 1))[:size]


def turns(count: int, *roles: str) -> list[Json]:
    return [{"role": roles[i % len(roles)], "content": text(500)} for i in range(count + 1)]


def call(number: int) -> list[Json]:
    label, function = f"c{number:08}", {"name": "t0", "arguments": '{"p0": "x"}'}
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": label, "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": label, "content": text(500)},
    ]


def calls(count: int) -> Json:
    fields = {"p0": {"type": "string", "description": "A field."}}
    parameters = {"type": "object", "properties": fields, "required": ["p0"]}
    function = {"name": "t0", "description": "A tool.", "parameters": parameters}
    messages = HI + [message for number in range(count) for message in call(number)]
    return {"messages": messages, "tools": [{"type": "function", "function": function}]}


def record(count: int) -> Json:
    fields = {f"p{i}": {"type": "string", "maxLength": 100 + i} for i in range(count)}
    return {"type": "object", "properties": fields}


def tools(count: int) -> Json:
    functions = [{"name": f"t{i}", "parameters": record(8)} for i in range(count)]
    return {"messages": HI, "tools": [{"type": "function", "function": f} for f in functions]}


def blocks(count: int) -> list[Json]:
    return [{"role": "user", "content": [{"type": "text", "text": text(500)}] * count}]


# What is sent, its usual size, where to, and the body for a size.
CASES: list[tuple[str, int, str, Callable[[int], Json]]] = [
    ("bytes of text", 200_000, "/tokenize", lambda n: {"content": text(n)}),
    ("bytes of one letter", 200_000, "/tokenize", lambda n: {"content": "a" * n}),
    ("spaces", 200_000, "/tokenize", lambda n: {"content": " " * n}),
    ("messages", 400, RENDER, lambda n: {"messages": turns(n, "user", "assistant")}),
    ("user messages in a row", 400, RENDER, lambda n: {"messages": turns(n, "user")}),
    ("calls and results", 200, RENDER, calls),
    ("blocks in one message", 400, COUNT, lambda n: {"messages": blocks(n)}),
    ("tools, one forced", 100, RENDER, lambda n: tools(n) | {"tool_choice": "required"}),
    ("schema properties", 500, RENDER, lambda n: {"messages": HI, "json_schema": record(n)}),
    (
        "enum values",
        5000,
        RENDER,
        lambda n: {"messages": HI, "json_schema": {"enum": [f"v{i}" for i in range(n)]}},
    ),
    (
        "tokens of cached context",
        1000,
        "/completion",
        lambda n: {"prompt": [97 + i % 23 for i in range(n)], "n_predict": 8, "ignore_eos": True},
    ),
]


def cost(client: Client, route: str, body: Json) -> tuple[float, float]:
    """Milliseconds and MiB, of the best of three."""
    process = Path("/proc", str(client.pid))
    clock = ~client.pid << 3 | 2  # What clock_getcpuclockid gives.

    def mib(name: str) -> float:
        return int(re.findall(rf"{name}:\s*(\d+)", (process / "status").read_text())[0]) / 1024

    (process / "clear_refs").write_text("5")  # Resets the peak.
    resident, times = mib("VmRSS"), []
    for _ in range(3):
        began = time.clock_gettime(clock)
        json.load(client.send(route, body))
        times.append(time.clock_gettime(clock) - began)
    return min(times) * 1000, mib("VmHWM") - resident


def compare(command: list[str], size: int, route: str, body: Callable[[int], Json]) -> str:
    with serving(command) as client:
        (ms, mib), (more_ms, more_mib) = (cost(client, route, body(size * n)) for n in (1, 10))
    return f"{ms:.1f} | {more_ms:.0f} | {more_ms / ms:.1f} | {mib:.0f} | {more_mib:.0f}"


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    parser.add_argument("--templates", type=Path)
    args = parser.parse_intermixed_args()
    command = [args.cria, "serve", "-m", args.model, "--port", "0", "--no-disk-cache", "-t", "1"]
    command += ["--no-repack", *args.flags]
    print("| Request | ms | Ten times | Ratio | MiB | Ten times |\n|---|---|---|---|---|---|")
    for name, size, route, body in CASES:
        if not re.search(args.only, name):
            continue
        if not args.templates:
            print(f"| {size:,} {name} | {compare(command, size, route, body)} |", flush=True)
        elif name in ("messages", "calls and results"):
            for path in sorted(args.templates.glob("*.jinja")):
                figures = compare([*command, "--chat-template-file", str(path)], size, route, body)
                print(f"| {size:,} {name}, {path.stem} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
