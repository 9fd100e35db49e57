"""llama.cpp's logits, from a build that the environment names."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

DRIVER = Path(__file__).resolve().parents[1] / "real" / "llama_logits.c"


class LlamaCpp:
    def __init__(self, root):
        include, lib = os.environ.get("LLAMA_CPP_INCLUDE"), os.environ.get("LLAMA_CPP_LIB")
        if not include or not lib:
            pytest.skip(
                "set LLAMA_CPP_INCLUDE to the folders of llama.h and ggml.h (joined by a colon), "
                "and LLAMA_CPP_LIB to the folder of libllama.so"
            )
        self.program, self.out = root / "llama_logits", root / "logits.f32"
        folders = [f"-I{folder}" for folder in include.split(":")]
        link = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lllama"]
        flags = ["-Wno-deprecated-declarations", *folders]  # The older calls work in every version.
        subprocess.run(["cc", *flags, DRIVER, "-o", self.program, *link], check=True)

    def logits(self, model, ids):
        done = subprocess.run([self.program, model, self.out, *map(str, ids)], capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
        return np.fromfile(self.out, np.float32).reshape(len(ids), -1)
