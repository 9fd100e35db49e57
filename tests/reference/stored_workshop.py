"""Writes tests/data/stored/workshop with the cria that is given.

The files there were written by 0.1.0 (edab099) and must stay as they are; a new format gets new
files. The model is a random mixture of one layer, whose experts have rows that fit a K quant.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))
from triangle import CASES, checkpoint  # noqa: E402

STORED = TESTS / "data" / "stored" / "workshop"
CONFIG = {"hidden_size": 32, "moe_intermediate_size": 256, "tie_word_embeddings": True}
CONFIG |= {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1}
CONFIG |= {"num_experts": 2, "num_experts_per_tok": 1}
LINES = [
    "convert {} -o converted.gguf",
    "imatrix -m converted.gguf -f text.txt -c 16 -o imatrix.gguf",
    "perplexity -m converted.gguf -f text.txt -c 16 --kl-divergence-base predictions.bin",
    "quantize --imatrix imatrix.gguf converted.gguf quantized.gguf Q4_K_M",
    "split --split-max-tensors 8 quantized.gguf part",
    "logits -m converted.gguf --tokens ids.txt -o converted.npy",
    "logits -m quantized.gguf --tokens ids.txt -o quantized.npy",
]


def narrowed(name, shape):
    if ".experts." in name:
        return [32, 256] if "down" in name else [256, 32]
    return [{12: 2, 64: 32, 128: 32}.get(size, size) for size in shape]


def main():
    cria, case = Path(sys.argv[1]).resolve(), CASES["qwen3moe"]
    absent = ("lm_head.", "layers.1.", *(f"experts.{expert}." for expert in range(2, 12)))
    tensors = {
        name: checkpoint.make_tensor(case, name, narrowed(name, shape))
        for name, shape in json.loads(case.data(".json").read_text()).items()
        if not any(part in name for part in absent)
    }
    STORED.mkdir(parents=True)
    (STORED / "text.txt").write_text("A young llama is called a cria, as is a young alpaca.\n")
    (STORED / "ids.txt").write_text("99 114 105 97\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "mixture")
        checkpoint.write_folder(folder, tensors, case.config | CONFIG, case.dtype)
        for line in LINES:
            subprocess.run([cria, *line.format(folder).split()], cwd=STORED, check=True)


if __name__ == "__main__":
    main()
