#!/usr/bin/env python3
"""Writes the benchmark models: real architectures, widths and quant mixes, random weights.

  make_model.py --list
  make_model.py NAME OUT.gguf --ggml PATH/libggml-base.so   a model to time
  make_model.py NAME OUT.gguf --tiny [--seed N]             the same architecture, a few MB, F32
  make_model.py NAME OUT.gguf --holes                       the model to time, but only its shapes
  make_model.py NAME OUT.gguf --full                        every layer; the matrices are holes

Speed depends on shapes and types, not on what the weights mean, so these stand in for files of
10 to 130 GB. Big models keep their real width and expert count; layers and vocabulary are cut by
the same factor, which keeps the output head's share of the work. Needs numpy.
"""

import argparse
from collections.abc import Callable

from models.hybrid import qwen4exp, qwen35moe
from models.sparse import deepseek4
from models.spec import Model
from models.transformer import gemma4, gpt_oss, llama2_7b, minimax_m2, qwen3, step35
from models.writer import TYPES, write

UNQUANTIZED = ("F32", "I32")
ROUTER_SKEW = 0.5  # Of 256 experts, 8 to a token, the busiest tenth then get about half the work.
SUITE: dict[str, Callable[[bool], Model]] = {
    "qwen3-1.7b-q8_0": lambda tiny: qwen3(tiny, "Q8_0", "Q8_0"),
    "qwen3-1.7b-q4_k_m": lambda tiny: qwen3(tiny, "Q4_K", "Q6_K"),
    "qwen3.6-35b-a3b-q3_k_xl": qwen35moe,
    "qwen3.8-flash-next-q3_k_xl": qwen4exp,
    "gpt-oss-20b-mxfp4": gpt_oss,
    "gemma-4-26b-a4b-q4_0": gemma4,
    "step3.5-flash-q4_k_s": step35,
    "minimax-m2-q4_k_m": minimax_m2,
    "deepseek-v4-flash-mxfp4": deepseek4,
}
FULL: dict[str, Callable[[], Model]] = {
    "llama-2-7b-q4_0": llama2_7b,
    "step3.5-flash-q4_k_s": lambda: step35(tiny=False, full=True),
    "minimax-m2-q4_k_m": lambda: minimax_m2(tiny=False, full=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", nargs="?", choices=SUITE | FULL, metavar="NAME")
    parser.add_argument("out", nargs="?")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--holes", action="store_true")
    parser.add_argument("--full", action="store_true", help="for " + ", ".join(FULL))
    parser.add_argument(
        "--type",
        choices=[t for t in TYPES if t != "I32"],
        help="one type for every matrix that can take it",
    )
    parser.add_argument(
        "--skew", action="store_true", help="route unevenly: most tokens go to a few experts"
    )
    parser.add_argument("--ggml", help="any build of libggml-base.so, used to quantize")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.list:
        print("\n".join(SUITE))
        return
    if not args.out:
        parser.error("give a model's name and an output file")
    if args.name not in (FULL if args.full else SUITE):
        parser.error(f"{args.name} is written only {'without' if args.full else 'with'} --full")
    model = FULL[args.name]() if args.full else SUITE[args.name](args.tiny)
    forced = args.type or ("F32" if args.tiny else None)
    for t in model.tensors:
        if forced and t.type not in UNQUANTIZED:
            t.type = forced if t.shape[0] % TYPES[forced][1] == 0 else "Q8_0"
        if args.skew and t.name.endswith("ffn_gate_inp.weight"):
            t.skew = ROUTER_SKEW
        t.hole |= (args.full or args.holes) and t.type != "I32" and len(t.shape) > 1
    if not args.ggml and any(t.type not in UNQUANTIZED and not t.hole for t in model.tensors):
        parser.error("quantized models need --ggml")
    write(model, args.name, args.out, args.ggml, args.seed)


if __name__ == "__main__":
    main()
