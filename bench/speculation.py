#!/usr/bin/env python3
"""Times `cria run` with and without speculation, in mirrored order (A B B A).

  speculation.py [--only rewrite] [--rounds 2] [-- -m MODEL.gguf -md DRAFT.gguf]

What follows -- goes to every run. Prints a Markdown table of median speeds, and fails if
speculation changes a reply. Run it on an otherwise idle machine.
"""

import argparse
import queue
import random
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TOTALS = re.compile(
    r"\[prompt: (\d+) tokens, ([\d.]+) tokens/s; reply: (\d+) tokens, ([\d.]+) tokens/s"
    r"(?:; (\d+) of (\d+) drafted)?"
)


def workloads() -> dict[str, list[str]]:
    """One that lookup suits, one with little to copy, and one whose many matches mislead."""
    source = "".join(Path(queue.__file__).read_text().splitlines(keepends=True)[:200])
    request = (
        f"```python\n{source}```\n\nRewrite this whole file exactly as it is, with all its "
        "comments and docstrings, but change the default of maxsize from 0 to 100."
    )
    digits = "".join(random.Random(1).choices("0123456789", k=200))
    evenly = ["--temp", "100", "--top-k", "4", "--top-p", "1", "--min-p", "0"]
    endless = ["--ignore-eos", "-n", "200", "--seed", "1"]
    return {
        "rewrite": ["-p", request, "--temp", "0", "-n", "2500", "--stop", "\n```\n"],
        "story": ["-p", "Write a long story about a lighthouse.", "--temp", "0.8", *endless],
        "digits": ["-no-cnv", "-p", digits, *evenly, *endless],
    }


@dataclass
class Run:
    text: bytes
    tokens: int
    speed: float  # Of the reply, in tokens/s.
    seconds: float  # With the prompt.
    accepted: str


def measure(command: list[str]) -> Run:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    log = done.stderr.decode(errors="replace")
    totals = TOTALS.search(log)
    if done.returncode or not totals:
        sys.exit(f"{command[0]} failed:\n{log[-2000:]}")
    prompt, reading, tokens, speed = map(float, totals.groups()[:4])
    seconds = prompt / reading + (tokens - 1) / speed
    return Run(done.stdout, int(tokens), speed, seconds, f"{totals[5] or 0} of {totals[6] or 0}")


def compare(name: str, command: list[str], rounds: int) -> str:
    plain: list[Run] = []
    drafting: list[Run] = []
    for turn in range(2 * rounds):
        if turn % 4 in (0, 3):
            plain.append(measure([*command, "--spec-type", "none"]))
        else:
            drafting.append(measure(command))
    if len({run.text for run in plain + drafting}) > 1:
        sys.exit(f"{name}: the replies differ")
    before, after = (statistics.median(run.speed for run in runs) for runs in (plain, drafting))
    slow, fast = (statistics.median(run.seconds for run in runs) for runs in (plain, drafting))
    last = drafting[-1]
    size = f"{last.tokens} tokens, {len(last.text.splitlines())} lines"
    speeds = f"{before:.1f} | {after:.1f} | {after / before:.2f} | {slow / fast:.2f}"
    return f"| {name} | {size} | {last.accepted} | {speeds} |"


def main() -> None:
    every = workloads()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--cria", default=str(Path(__file__).resolve().parents[1] / "build" / "cria")
    )
    parser.add_argument("--only", action="append", choices=every, help="a workload; repeatable")
    parser.add_argument("--rounds", type=int, default=4, help="runs of each kind (default: 4)")
    parser.add_argument("flags", nargs="*", help="for cria run")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds takes 1 or more")
    print("| Text | Reply | Accepted | Tokens/s without | With | Ratio | Ratio with the prompt |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name in args.only or every:
        print(compare(name, [args.cria, "run", *every[name], *args.flags], args.rounds), flush=True)


if __name__ == "__main__":
    main()
