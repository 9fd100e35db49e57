#!/usr/bin/env python3
"""Replays cria's schedules for full-depth Step-3.5-Flash and MiniMax-M2 on the stand-in's clock,
and prints a Markdown table of simulated tokens per second against their targets.

  simulate.py [--only WORDS] [--model NAME] [--verbose]

A prompt is the first after loading, unless its row says otherwise. All the rows take some minutes.
It needs the program bench_simulation, which `make test` builds. tests/stand_in/clock/machines.c
has the rates, and routing.c beside it the routers' choices. A card marked * has been given enough
memory for its share of the model.
"""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from make_model import FULL

HERE = Path(__file__).parent
CARDS = {"4090": "RTX 4090", "xtx": "7900 XTX", "h100": "H100"}
AMPLE = 200  # GiB
REQUESTS = 8  # For each card of a pipeline.


@dataclass(frozen=True)
class Run:
    """The settings of bench_simulation, and then the engine's options."""

    machine: str
    cards: int = 1
    memory: int = 0
    link: int = 0
    routing: str = "even"
    prompt: int = 2048
    requests: int = 1
    reply: int = 0
    earlier: int = 0
    without: str = ""
    split_mode: str | None = None
    batch: int | None = None


@dataclass(frozen=True)
class Row:
    test: str
    run: Run
    against: str
    baseline: Run | float | str  # The last names a bound.
    target: float | None = None


def calibration() -> Iterator[Row]:
    """The published figures that the cards' rates come from."""
    for machine, prompt, reply in ("4090", 11993, 186), ("xtx", 3552, 167), ("h100", 9918, 268):
        run = Run(machine, prompt=512, earlier=512)
        yield Row("prompt of 512, after another", run, "llama.cpp on a real card", prompt)
        yield Row("reply", replace(run, prompt=8, reply=128), "llama.cpp on a real card", reply)


def one_card_and_ram() -> Iterator[Row]:
    for routing in "even", "skewed":
        run = Run("4090", routing=routing, prompt=16384)
        test = f"experts in RAM, {routing}: prompt of 16,384"
        yield Row(test, run, "the bound of link and compute", "bound", 0.9)
        yield Row(test, run, "that, with the card full of experts", "full card")
        yield Row(test, run, "that, with a CPU that waits for each layer's choices", "waiting CPU")
        yield Row(test, run, "the CPU alone, -ub 4096", replace(run, cards=0, batch=4096), 5)
        if routing == "skewed":
            later = replace(run, earlier=4096)
            yield Row(
                f"{test}, after another", later, "the bound of link and compute", "bound", 0.9
            )
        run = Run("4090", routing=routing, reply=128)
        test = f"experts in RAM, {routing}: reply"
        yield Row(test, run, "all experts on the CPU", replace(run, without="sharing"))
    for test, run in (
        ("prompt of 16,384", Run("xtx", 2, routing="skewed", prompt=16384)),
        ("reply", Run("xtx", 2, routing="skewed", reply=128)),
    ):
        yield Row(f"experts in RAM, skewed: {test}", run, "one card", replace(run, cards=1))


def several_cards() -> Iterator[Row]:
    for machine, cards in ("xtx", 2), ("h100", 2), ("h100", 4), ("h100", 8):
        one = Run(machine, memory=AMPLE, routing="skewed")
        many = replace(one, cards=cards, memory=AMPLE // 2 if machine == "xtx" else 0)

        run, alone = replace(many, prompt=32768), replace(one, prompt=32768)
        test, batch = "layer: prompt of 32,768", 4096 // cards  # The pipeline's default.
        yield Row(test, run, f"one card*, -ub {batch}", replace(alone, batch=batch), 0.85 * cards)
        if cards > 2:
            yield Row(test, run, "one card*", alone)
        alone = replace(one, prompt=512, requests=REQUESTS, reply=32)
        run = replace(many, prompt=512, requests=REQUESTS * cards, reply=32)
        test = f"layer: {run.requests} replies"
        yield Row(test, run, f"{REQUESTS} on one card*", alone, 0.85 * cards)
        yield Row(test, run, "as many on one card*", replace(alone, requests=run.requests))

        run, alone = replace(many, split_mode="tensor", reply=32), replace(one, reply=32)
        yield Row("tensor: reply", run, "one card*", alone, 1.5 if cards == 2 else None)
        if machine == "xtx":
            yield Row("tensor, 16 lanes each: reply", replace(run, link=28), "one card*", alone)
        run, alone = replace(run, prompt=8192, reply=0), replace(one, prompt=8192)
        yield Row("tensor: prompt of 8,192", run, "one card*", alone)
        run = replace(run, without="collectives")
        yield Row("tensor, by peer copies: prompt of 8,192", run, "one card*", alone)


@functools.cache
def simulate(program: Path, model: Path, run: Run, verbose: bool) -> dict[str, float]:
    settings = dict(vars(run))
    options = {key: value for key in ("split_mode", "batch") if (value := settings.pop(key))}
    settings["options"] = json.dumps(options | {"spec_type": "none"})
    command = [program, model, settings.pop("machine"), *(f"{k}={v}" for k, v in settings.items())]
    done = subprocess.run(command, capture_output=True, text=True)
    if verbose or done.returncode:
        print(*command, "\n" + done.stderr, file=sys.stderr)
    done.check_returncode()
    return json.loads(done.stdout)


def cards_of(run: Run) -> str:
    return f"{run.cards} x {CARDS[run.machine]}{'*' if run.memory else ''}"


def measure(row: Row, model: Path, args: argparse.Namespace) -> list[str]:
    figure = "reply" if row.run.reply else "prompt"
    own = simulate(args.program, model, row.run, args.verbose)
    if isinstance(row.baseline, Run):
        other = simulate(args.program, model, row.baseline, args.verbose)[figure]
    else:
        other = own[row.baseline] if isinstance(row.baseline, str) else row.baseline
    ratio = own[figure] / other
    target = f"{row.target:.2f}{'' if ratio >= row.target else ', missed'}" if row.target else ""
    cells = [f"{own[figure]:.1f}", row.against, f"{other:.1f}", f"{ratio:.2f}", target]
    return [model.stem, cards_of(row.run), row.test, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--program", type=Path, default=HERE.parent / "build/bench_simulation")
    parser.add_argument("--model", choices=FULL)
    parser.add_argument("--only", default="", help="rows whose cards and test have all these words")
    parser.add_argument("--verbose", action="store_true", help="say where each run's time went")
    args = parser.parse_args()
    print("| Model | Cards | Test | Tokens/s | Against | Tokens/s | Ratio | Target |")
    print("|---|---|---|--:|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in [args.model] if args.model else FULL:
            model = Path(folder, f"{name}.gguf")
            subprocess.run(
                [sys.executable, HERE / "make_model.py", name, model, "--full"], check=True
            )
            for row in (
                calibration() if "llama" in name else [*one_card_and_ram(), *several_cards()]
            ):
                if all(word in f"{cards_of(row.run)} {row.test}" for word in args.only.split()):
                    print("|", " | ".join(measure(row, model, args)), "|", flush=True)


if __name__ == "__main__":
    main()
