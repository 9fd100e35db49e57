"""The cases that have draft heads (MTP), and those heads as files of their own."""

import subprocess

import numpy as np
import pytest

from . import CASES, checkpoint
from .gguf_file import File

HEADED = ["step35", "qwen35", "qwen35moe", "qwen4exp", "deepseek3", "deepseek4", "glm-dsa"]
DEPTH, STRIDE = 3, 14  # llama.cpp's guesses are recorded after every 14th token.


def text(name):
    """Long enough for one of the recorded drafts to cross a page."""
    return checkpoint.token_ids(CASES[name])[:150]


def is_head(file, tensor):
    trunk = file.keys["block_count"] - file.keys["nextn_predict_layers"]
    return tensor.startswith("blk.") and int(tensor.split(".")[1]) >= trunk


def trunk_alone(model):
    file = File(model)
    file.tensors = {name: t for name, t in file.tensors.items() if not is_head(file, name)}
    return file


def heads_alone(model, shared=False):
    """With copies of the global tensors, unless they are `shared`. DeepSeek-V4's last mixer then
    has the trunk's names, as in llama.cpp's files."""
    file = File(model)
    file.tensors = {
        name: values
        for name, values in file.tensors.items()
        if is_head(file, name) or not (shared or name.startswith("blk."))
    }
    for part in "fn", "base", "scale":
        if values := file.keys.pop(f"nextn.0.hc_head_{part}", None):
            shape = (4, -1) if part == "fn" else -1
            file.tensors[f"output_hc_{part}.weight"] = np.float32(values).reshape(shape)
    return file


def heads_for_llama_cpp(model):
    """Step gets a third head, as the real model has. GLM's chooses all rows, since llama.cpp does
    not run its indexer."""
    file = heads_alone(model)
    if file.architecture == "glm-dsa":
        file.keys["attention.indexer.top_k"] = 512
    if file.architecture == "step35":
        for name in [name for name in file.tensors if name.startswith("blk.5.")]:
            file.tensors[name.replace("blk.5.", "blk.6.")] = np.roll(file.tensors[name], 1)
        for key, value in file.keys.items():
            if isinstance(value, list) and len(value) == 6:
                file.keys[key] = [*value, value[-1]]
        file.keys |= {"block_count": 7, "nextn_predict_layers": 3}
    return file


def guesses(tiny, model, heads, ids, parts=1):
    """cria's logits: [i][d] is the guess at ids[i + 2 + d], drafted once ids[i] was read."""
    driver, out = tiny.cria.path.parent / "tests" / "unit" / "heads", tiny.root / "heads.f32"
    if not driver.is_file():
        pytest.skip(f"{driver} is absent; `make test` builds it")
    subprocess.run([driver, model, heads, out, *map(str, [DEPTH, parts, *ids])], check=True)
    return np.fromfile(out, np.float32).reshape(len(ids) - DEPTH, DEPTH, -1)
