"""Writes tests/data/stored/state with the cria that is given, and the libcria.so beside it.

The files there were written by 0.1.0 (edab099) and must stay as they are; a new format gets new
files. Each model has a disk cache, and a saved prompt, which holds an exported sequence.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "e2e")]
from library import Engine, load  # noqa: E402
from stored_state import PROMPT, STORED, file_facts  # noqa: E402
from triangle import CASES, checkpoint  # noqa: E402

# One head of each kind, to keep the files small.
NARROW = {"hidden_size": 32, "intermediate_size": 32, "tie_word_embeddings": True}
NARROW |= {f"num_{kind}_heads": 1 for kind in ("attention", "key_value")}
WIDTHS = {6: 1, 64: 32, 96: 32, 128: 32, 192: 32, 256: 64, 320: 96}
MODELS = {
    "attention": ("qwen3", {"num_hidden_layers": 1}, ("model.layers.1.",)),
    "recurrent": (
        "qwen35",
        {"linear_num_key_heads": 1, "linear_num_value_heads": 1},
        ("mtp.", "lm_head."),
    ),
}


def write_model(program, path, name, changes, left_out):
    case = CASES[name]
    tensors = {
        tensor: checkpoint.make_tensor(case, tensor, [WIDTHS.get(size, size) for size in shape])
        for tensor, shape in json.loads(case.data(".json").read_text()).items()
        if not tensor.startswith(left_out)
    }
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / name
        checkpoint.write_folder(source, tensors, case.config | NARROW | changes)
        subprocess.run([program, "convert", source, "-o", path, "--type", "q8_0"], check=True)


if __name__ == "__main__":
    cria = SimpleNamespace(path=Path(sys.argv[1]))
    for kind, recipe in MODELS.items():
        folder = STORED / kind
        folder.mkdir(parents=True)
        write_model(cria.path, folder / "model.gguf", *recipe)
        (folder / "model.json").write_text(f"{file_facts(folder / 'model.gguf')}\n")
        with Engine(
            load(cria), folder / "model.gguf", context=256, cache_dir=str(folder)
        ) as engine:
            engine.ask(prompt=PROMPT[:-1], max_tokens=0)
            engine.open(prompt=PROMPT).save(folder / "prompt.bin")
