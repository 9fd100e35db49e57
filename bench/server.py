#!/usr/bin/env python3
"""Times `cria serve` as its clients see it, and prints a Markdown table.

  server.py MODEL.gguf [--only streams,prefill,schema] [-- FLAGS FOR THE SERVER]

streams: the tokens/s of eight streams together, against one alone.
prefill: while a long prompt is read, a running stream's longest pause, the wait of a request that
         arrives when nothing else runs, and the slowest answer from /health.
schema:  the tokens/s under a JSON schema, against the same request without one.

Speculation and the disk cache are off. Run it on an otherwise idle machine.
"""

import argparse
import http.client
import json
import random
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

Json = dict[str, Any]
Rows = Iterator[tuple[str, str]]

# A list too long to end within the benchmark, so that the reply meets each kind of value.
RECORD = {
    "name": {"type": "string", "maxLength": 40},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "role": {"enum": ["reader", "writer"]},
}
SCHEMA = {
    "type": "array",
    "minItems": 1000,
    "items": {
        "type": "object",
        "properties": RECORD,
        "required": list(RECORD),
        "additionalProperties": False,
    },
}


class Client:
    def __init__(self, address: str, pid: int) -> None:
        self.address, self.pid = address, pid
        self.random = random.Random(1)

    def send(self, route: str, body: Json | None = None) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection(self.address)
        data = json.dumps(body) if body else None
        connection.request("POST" if body else "GET", route, data, {"Connection": "close"})
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"{route}: {response.read().decode()}")
        return response

    def body(self, prompt: int, reply: int) -> Json:
        """A prompt of that many tokens, which shares no prefix with another."""
        ids = self.random.choices(range(300, 3000), k=prompt)
        return {"prompt": ids, "n_predict": reply, "ignore_eos": True, "seed": ids[0]}

    def arrivals(self, body: Json, stop: threading.Event | None = None) -> Iterator[float]:
        """When each piece of a stream came."""
        with self.send("/completion", body | {"stream": True}) as response:
            for line in response:
                if line.startswith(b"data:"):
                    yield time.perf_counter()
                if stop and stop.is_set():
                    return

    def complete(self, body: Json) -> Json:
        return json.load(self.send("/completion", body))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def streams(client: Client, args: argparse.Namespace) -> Rows:
    def speed(count: int) -> float:
        bodies = [client.body(4, args.tokens) for _ in range(count)]
        with ThreadPoolExecutor(count) as pool:
            taken = seconds(lambda: list(pool.map(lambda b: list(client.arrivals(b)), bodies)))
        return count * args.tokens / taken

    speeds = [speed(count) for count in (1, 8, 8, 1)]
    one, eight = statistics.mean(speeds[::3]), statistics.mean(speeds[1:3])
    yield "one stream", f"{one:.1f} tokens/s"
    yield "eight streams together", f"{eight:.1f} tokens/s, {eight / one:.2f} times one"


def prefill(client: Client, args: argparse.Namespace) -> Rows:
    waits, health, stop = [], [], threading.Event()
    with ThreadPoolExecutor(2) as pool:
        long = pool.submit(client.complete, client.body(args.prompt, 1))

        def watch_until(done: int) -> None:
            while not long.done():
                health.append(seconds(lambda: client.send("/health").read()))
                if json.load(client.send("/slots"))[0]["n_prompt_tokens_processed"] >= done:
                    return
                time.sleep(0.05)

        # Each newcomer arrives just after a step has begun, which is the worst moment.
        for eighth in 1, 2, 3:
            watch_until(args.prompt * eighth // 8)
            waits.append(seconds(lambda: client.complete(client.body(4, 1))))
        watch_until(args.prompt // 2)
        stream = pool.submit(list, client.arrivals(client.body(4, -1), stop))
        watch_until(args.prompt)
        timings = long.result()["timings"]
        stop.set()
    pause = max(after - before for before, after in pairwise(stream.result()))
    yield f"a prompt of {args.prompt} tokens", f"{timings['prompt_ms'] / 1e3:.1f} s"
    yield "meanwhile, a stream's longest pause", f"{pause:.2f} s"
    yield "a new request's longest wait for its first token", f"{max(waits):.2f} s"
    marks = statistics.median(health), statistics.quantiles(health, n=100)[-1], max(health)
    times = ", ".join(f"{1e3 * mark:.1f}" for mark in marks)
    yield f"{len(health)} answers from /health: median, 99th percentile, slowest", f"{times} ms"


def schema(client: Client, args: argparse.Namespace) -> Rows:
    def speed(body: Json) -> float:
        return client.complete(body)["timings"]["predicted_per_second"]

    pairs = []
    for turn in range(args.pairs):
        free = client.body(4, args.tokens)
        held = free | {"json_schema": SCHEMA}
        pairs.append((speed(free), speed(held)) if turn % 2 else (speed(held), speed(free))[::-1])
    cost = 1 - statistics.median(held / free for free, held in pairs)
    yield "without a schema", f"{statistics.median(p[0] for p in pairs):.1f} tokens/s"
    yield "with one", f"{statistics.median(p[1] for p in pairs):.1f} tokens/s"
    yield f"its median cost in {args.pairs} pairs", f"{cost:.1%}"


BENCHMARKS = {"streams": streams, "prefill": prefill, "schema": schema}


@contextmanager
def serving(command: list[str]) -> Iterator[Client]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            log = ""
            while "ready at" not in (line := server.stderr.readline()):
                log += line
                if not line:
                    sys.exit(log)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield Client(line.split("http://")[1].strip(), server.pid)
        finally:
            server.terminate()
            server.wait()


def make_parser(description: str | None) -> argparse.ArgumentParser:
    """With the arguments of every script that starts a server."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--cria", default="build/cria")
    return parser


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--only", default=",".join(BENCHMARKS))
    parser.add_argument("--tokens", type=int, default=64, help="in each reply")
    parser.add_argument("--prompt", type=int, default=4000, help="tokens in the long prompt")
    parser.add_argument(
        "--pairs", type=int, default=6, help="of replies, with a schema and without"
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.only.split(",")) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}")
    command = [args.cria, "serve", "-m", args.model, "--port", "0", "--no-disk-cache"]
    with serving([*command, "--spec-type", "none", *args.flags]) as client:
        client.complete(client.body(4, 4))
        print("| Measure | Result |\n|---|---|")
        for name in args.only.split(","):
            for measure, result in BENCHMARKS[name](client, args):
                print(f"| {measure} | {result} |", flush=True)


if __name__ == "__main__":
    main()
