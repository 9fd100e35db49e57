"""llama.cpp's logits, from a build that the environment names."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

DRIVERS = Path(__file__).resolve().parents[1] / "real"


class LlamaCpp:
    def __init__(self, root, driver="llama_logits"):
        include, lib = os.environ.get("LLAMA_CPP_INCLUDE"), os.environ.get("LLAMA_CPP_LIB")
        if not include or not lib:
            pytest.skip(
                "set LLAMA_CPP_INCLUDE to the folders of llama.h and ggml.h (joined by a colon), "
                "and LLAMA_CPP_LIB to the folder of libllama.so"
            )
        self.program, self.out = root / driver, root / "logits.f32"
        folders = [f"-I{folder}" for folder in include.split(":")]
        link = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lllama"]
        flags = ["-Wno-deprecated-declarations", *folders]  # The older calls work in every version.
        subprocess.run(
            ["cc", *flags, DRIVERS / f"{driver}.c", "-o", self.program, *link], check=True
        )

    def run(self, *args):
        done = subprocess.run([self.program, *map(str, args)], capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
        return np.fromfile(self.out, np.float32)

    def logits(self, model, ids):
        return self.run(model, self.out, *ids).reshape(len(ids), -1)
