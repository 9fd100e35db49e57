#!/usr/bin/env python3
"""Loads `cria serve` with good and bad clients at once, and prints a Markdown table.

  soak.py TINY.gguf [-- FLAGS FOR THE SERVER]

Each distinct request is first answered alone, with no cache or speculation. Then all clients share
one server, whose memory and disk cache hold only a few conversations. The exit status is 1 if a
reply differs from its solo run, or if memory, descriptors or threads grow after the first round.
The model should have a token for each byte, in order, and a megabyte or so of weights.
"""

import argparse
import http.client
import json
import os
import random
import re
import socket
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from server import SCHEMA, Client, Json, make_parser, serving

CONTEXT = 512
ROUNDS = 5
MOST_GROWTH = 1.1  # Of resident memory, for the allocator keeps some of what was freed.
BEHAVIOURS = {"plain": 12, "slow reader": 2, "disconnect": 3, "bad body": 2, "overflow": 1}
REPLY_KEYS = {"content", "text", "delta", "logprob", "embedding", "finish_reason", "stop_reason"}


class Job(NamedTuple):
    route: str
    body: Json


def make_job(seed: int, padding: str = "") -> Job:
    """Prompts share their beginnings, and half of the replies repeat enough to be drafted."""
    chance = random.Random(seed)

    def text(variants: int, most: int) -> str:
        letters = random.Random(most + chance.randrange(variants))
        return "".join(letters.choices("abcd ", k=letters.randint(most // 4, most)))

    system, turns = text(4, 160) + padding, [text(3, 40), text(2, 20), text(99, 30)]
    roles = zip(["user", "assistant", "user"], turns[: chance.choice([1, 3])], strict=False)
    chat = [{"role": role, "content": content} for role, content in roles]
    whole, prompt = [{"role": "system", "content": system}, *chat], system + "".join(turns)
    length = chance.choice([4, 16, 48])
    common: Json = {"seed": seed, "max_tokens": length, "stream": chance.random() < 0.5}
    if chance.random() < 0.5:
        common |= {"logit_bias": [[token, 50] for token in b"abc"], "temperature": 0.3}
    route, body = chance.choice(
        [
            Job("/v1/chat/completions", {"messages": whole, "logprobs": True}),
            Job("/v1/chat/completions", {"messages": whole, "json_schema": SCHEMA}),
            Job("/v1/messages", {"system": system, "messages": chat}),
            Job("/v1/responses", {"input": whole, "max_output_tokens": length}),
            Job("/v1/completions", {"prompt": prompt, "n": 2, "stop": ["abc"]}),
            Job("/completion", {"prompt": prompt, "n_probs": 2}),
            Job("/v1/embeddings", {"input": [prompt, turns[2]]}),
        ]
    )
    return Job(route, common | body)


def outcome(answer: bytes) -> dict[tuple[int, str], str]:
    """Each choice's text, logprobs and ending, however a stream was cut into events."""
    found: dict[tuple[int, str], str] = defaultdict(str)

    def collect(value: Any, index: int, key: str) -> None:
        if isinstance(value, dict):
            for name, member in value.items():
                collect(member, value.get("index", index), name)
        elif isinstance(value, list):
            for item in value:
                collect(item, index, key)
        elif key in REPLY_KEYS | {"message"} and value:  # The last is an error's.
            found[index, key] += str(value)

    for event in re.findall(rb"^(?:data: )?(\{.*)", answer, re.MULTILINE):
        if b"response.in_progress" not in event:  # A heartbeat, which repeats the text so far.
            collect(json.loads(event), 0, "")
    return found


def connect(client: Client) -> closing[http.client.HTTPConnection]:
    connection = http.client.HTTPConnection(client.address, timeout=300)
    connection.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    return closing(connection)


def visit(client: Client, turn: int, solo: list[dict[tuple[int, str], str]]) -> tuple[str, bool]:
    """One request. Returns how the client behaved, and whether the server did right."""
    chance = random.Random(-turn)
    (behaviour,) = chance.choices(list(BEHAVIOURS), list(BEHAVIOURS.values()))
    seed = chance.randrange(len(solo))
    route, body = make_job(seed, "overflow " * CONTEXT if behaviour == "overflow" else "")
    data = json.dumps(body).encode()
    cut = data[: chance.randrange(len(data))]
    if behaviour == "bad body":
        data = chance.choice(
            [cut, b"[]", b'{"\xff": 1}', json.dumps(body | {"top_k": "x"}).encode()]
        )
    with connect(client) as connection:
        if behaviour == "disconnect":
            moment = chance.choice(["sending", "waiting", "reading"])
            sent = cut if moment == "sending" else data
            connection.request("POST", route, sent, {"Content-Length": str(len(data))})
            if moment == "reading":
                with connection.getresponse() as response:
                    response.read(500)
            time.sleep(chance.uniform(0, 0.2))
            return behaviour, True
        connection.request("POST", route, data)
        response, answer = connection.getresponse(), b""
        while piece := response.read(512):
            answer += piece
            time.sleep(0.02 if behaviour == "slow reader" else 0)
    if behaviour == "overflow":
        right = bool(re.search(rb"exceed_context_size|prompt is too long|length_exceeded", answer))
    elif behaviour == "bad body":
        right = response.status == 400
    else:
        right = response.status == 200 and outcome(answer) == solo[seed]
    if not right:
        print(f"request {turn}, {behaviour}: {route} {data!r}\n{answer!r}", file=sys.stderr)
    return behaviour, right


def metrics(client: Client) -> dict[str, int]:
    """Those that are counts, and not zero."""
    text = client.send("/metrics").read().decode()
    return {name: int(n) for name, n in re.findall(r"^\w+:(\w+) ([1-9]\d*)$", text, re.MULTILINE)}


def holdings(client: Client) -> tuple[float, int, int]:
    """MiB resident, descriptors and threads, once the server has let go of its clients."""
    while len(json.load(client.send("/slots"))) > 1:
        time.sleep(0.1)
    time.sleep(1)
    process = Path(f"/proc/{client.pid}")
    pages = int((process / "statm").read_text().split()[1])
    descriptors, threads = (len(os.listdir(process / kind)) for kind in ("fd", "task"))
    return pages * os.sysconf("SC_PAGESIZE") / 2**20, descriptors, threads


def soak(client: Client, solo: list[dict[tuple[int, str], str]], args: argparse.Namespace) -> bool:
    results: Counter[tuple[str, bool]] = Counter()
    held = []
    with ThreadPoolExecutor(args.clients) as pool:
        for first in range(ROUNDS):
            turns = range(first, args.requests, ROUNDS)
            results.update(pool.map(lambda turn: visit(client, turn, solo), turns))
            held.append(holdings(client))
    print("| Measure | Result |\n|---|---|")
    print(f"| bytes for state | {json.load(client.send('/props'))['memory']['state']} |")
    for behaviour in BEHAVIOURS:
        print(
            f"| {behaviour} | {results[behaviour, True]}, and {results[behaviour, False]} wrong |"
        )
    names = "MiB resident", "descriptors", "threads"
    for name, values in zip(names, zip(*held, strict=True), strict=True):
        print(f"| {name}, after each round | {', '.join(f'{value:.3g}' for value in values)} |")
    for name, value in metrics(client).items():
        print(f"| {name.replace('_', ' ')} | {value} |")
    most = held[0][0] * MOST_GROWTH, *held[0][1:]
    flat = all(now <= limit for now, limit in zip(held[-1], most, strict=True))
    return flat and all(right for _, right in results)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--distinct", type=int, default=500, help="requests among them")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--room", type=int, default=12, help="for the state of so many short chats")
    args = parser.parse_intermixed_args()
    command = [args.cria, "serve", "-m", args.model, "--port", "0", "-t", "1", "-ub", "64"]
    command += ["-c", str(CONTEXT), "--no-repack"]

    with serving([*command, "--no-disk-cache", "--spec-type", "none"]) as client:
        client.complete({"prompt": "a", "n_predict": 0})
        state = args.room * metrics(client)["state_bytes"]
        solo = [
            outcome(client.send(route, body | {"cache_prompt": False}).read())
            for route, body in map(make_job, range(args.distinct))
        ]
        memory = json.load(client.send("/props"))["memory"]
    if not all(reply and (0, "message") not in reply for reply in solo):
        sys.exit("a request failed even alone")
    budget = memory["budget"] - memory["state"] + state
    with tempfile.TemporaryDirectory() as folder:
        command += [
            "--memory",
            f"{budget / 1024}K",
            "--cache-dir",
            folder,
            "--cache-dir-size",
            "64M",
        ]
        with serving([*command, *args.flags]) as client:
            sys.exit(0 if soak(client, solo, args) else 1)


if __name__ == "__main__":
    main()
