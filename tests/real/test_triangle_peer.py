"""llama.cpp reads our conversions as transformers reads the checkpoints, and we read files that
our converter did not write as llama.cpp does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from triangle import CASES
from triangle.checkpoint import token_ids
from triangle.gguf_file import File
from triangle.tiny import EXACT_CACHE, relative_rms, sample

MAKE_MODEL = [sys.executable, Path(__file__).resolve().parents[2] / "bench" / "make_model.py"]
SUITE = [
    line.split()[0]
    for line in subprocess.check_output([*MAKE_MODEL, "--list"], text=True).splitlines()
]


@pytest.mark.parametrize("name", CASES)
def test_llama_cpp_agrees_on_our_conversion(llama_cpp, tiny, name):
    case = CASES[name]
    if case.peer_differs:
        pytest.skip(case.peer_differs)
    logits = llama_cpp.logits(tiny(name), token_ids(case))
    error = relative_rms(sample(logits), np.load(case.data(".npy")))
    print(f"{name}: {error:.1e}")
    assert error < case.peer_tolerance


@pytest.mark.parametrize("name", SUITE)
def test_we_agree_with_llama_cpp_on_files_from_another_writer(llama_cpp, tiny, tmp_path, name):
    path, ids = tmp_path / "model.gguf", token_ids(CASES["llama"])
    subprocess.run([*MAKE_MODEL, name, path, "--tiny"], check=True, capture_output=True)
    if name.startswith("gpt-oss"):  # Ask for llama.cpp's rounding of YaRN's ramp.
        file = File(path)
        file.keys["rope.scaling.yarn_truncate"] = True
        path = file.write(tmp_path / "rounded.gguf")
    tolerance = 1e-3
    if name.startswith("gemma"):  # llama.cpp's f16 GELU is coarse enough to flip a router's choice.
        file, tolerance = File(path), 2e-3
        file.keys["expert_used_count"] = file.keys["expert_count"]
        path = file.write(tmp_path / "all-experts.gguf")
    error = relative_rms(tiny.logits(path, ids, *EXACT_CACHE), llama_cpp.logits(path, ids))
    print(f"{name}: {error:.1e}")
    assert error < tolerance
