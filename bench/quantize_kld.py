#!/usr/bin/env python3
"""Compares each recipe from cria and from llama-quantize, as docs/users/quantizing.md sums up.

llama.cpp makes the importance matrix and judges both sides' files. Every result is kept in the work
folder, so an interrupted run resumes; delete the files of whatever has changed.
"""

import argparse
import json
import re
import resource
import subprocess
from pathlib import Path
from typing import Any

RECIPES = (
    "Q8_0 Q6_K Q5_K_M Q5_K_S Q5_1 Q5_0 Q4_K_M Q4_K_S Q4_1 Q4_0 IQ4_NL IQ4_XS Q3_K_L Q3_K_M Q3_K_S "
    "IQ3_S IQ3_XXS Q2_K IQ2_S IQ2_XS IQ2_XXS"
)
NEEDS_IMPORTANCE = {"IQ2_S", "IQ2_XS", "IQ2_XXS"}  # llama-quantize refuses them otherwise.
Result = dict[str, float]


def run(*command: Any) -> tuple[str, float]:
    """The output, and the processor seconds that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{output[-2000:]}")
    return output, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.importance = options.work / "imatrix.gguf"
        self.base = options.work / "base.kld"

    def peer(self, program: str, model: Path, *flags: Any) -> str:
        common = ("-m", model, "-t", self.options.threads)
        return run(self.options.peer / program, *common, *flags)[0]

    def prepare(self) -> None:
        options, partial = self.options, self.options.work / "partial.gguf"
        options.work.mkdir(parents=True, exist_ok=True)
        if not self.importance.exists():
            text = ("-f", options.calibration, "-c", 512, "--chunks", options.calibration_chunks)
            self.peer("llama-imatrix", options.model, *text, "--no-ppl", "-o", partial)
            partial.rename(self.importance)
        if not self.base.exists():
            text = ("-f", options.text, "-c", options.context, "--chunks", options.chunks)
            self.peer("llama-perplexity", options.model, *text, "--kl-divergence-base", partial)
            partial.rename(self.base)

    def measure(self, side: str, recipe: str, guided: bool) -> Result:
        """`recipe` may also be a number of bytes, for --target-size."""
        options = self.options
        record = options.work / f"{side}-{recipe}{'-imatrix' * guided}.json"
        if not record.exists():
            model = record.with_suffix(".gguf")
            flags = ["--imatrix", self.importance] * guided + [options.model, model]
            if recipe.isdigit():
                flags += ["--target-size", f"{int(recipe) / 1024}K", "-t", options.threads]
            else:
                flags += [recipe, options.threads]
            program = [options.peer / "llama-quantize"]
            _, seconds = run(*([options.cria, "quantize"] if side == "cria" else program), *flags)
            against = ("--kl-divergence-base", self.base, "--kl-divergence")
            report = self.peer("llama-perplexity", model, "-c", options.context, *against)
            found = re.search(r"Mean +KLD: +([\d.]+) ± +([\d.]+)", report)
            if not found:
                raise SystemExit(f"llama-perplexity gave no KLD:\n{report[-2000:]}")
            result = {"kld": float(found[1]), "error": float(found[2]), "seconds": seconds}
            record.write_text(json.dumps(result | {"size": model.stat().st_size}))
            model.unlink()
        return dict(json.loads(record.read_text()))


def print_row(name: str, results: list[Result]) -> None:
    sizes = " / ".join(f"{result['size'] / 2**20:.1f}" for result in results)
    klds = " / ".join(f"{result['kld']:.4f}" for result in results)
    seconds = " / ".join(f"{result['seconds']:.1f}" for result in results)
    ratio = results[0]["kld"] / results[-1]["kld"]
    print(f"| {name} | {sizes} | {klds} | {ratio:.2f} | {seconds} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a 16-bit GGUF file")
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--calibration", type=Path, required=True, help="for the importance matrix")
    parser.add_argument("--text", type=Path, required=True, help="another text, for the KLD")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--cria", type=Path, default=Path("build/cria"))
    parser.add_argument("--recipes", nargs="+", default=RECIPES.split())
    parser.add_argument("--sides", nargs="+", choices=["cria", "llama"], default=["cria", "llama"])
    parser.add_argument(
        "--target-sizes", nargs="*", default=[], help="recipes whose size --target-size is given"
    )
    parser.add_argument("--calibration-chunks", type=int, default=4)
    parser.add_argument("--context", type=int, default=256)
    parser.add_argument("--chunks", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()

    bench = Bench(options)
    bench.prepare()
    for guided in (False, True):
        print(f"\n{'With' if guided else 'Without'} an importance matrix:\n")
        print("| Recipe | MiB | Mean KLD | Ratio | CPU seconds |\n|---|---|---|---|---|")
        for recipe in options.recipes:
            if guided or recipe not in NEEDS_IMPORTANCE:
                print_row(recipe, [bench.measure(side, recipe, guided) for side in options.sides])
        for recipe in options.target_sizes:
            fixed = bench.measure("cria", recipe, guided)
            chosen = bench.measure("cria", str(int(fixed["size"])), guided)
            print_row(f"`--target-size` / {recipe}", [chosen, fixed])


if __name__ == "__main__":
    main()
