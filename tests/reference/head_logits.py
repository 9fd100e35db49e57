"""Records llama.cpp's logits for the draft heads of the named cases, or of all that have any.

It needs the variables that tests/triangle/llama_cpp.py names, and a llama.cpp that runs MTP heads.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from triangle_hashes import cria

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from triangle import CASES
from triangle.case import VOCABULARY
from triangle.heads import DEPTH, HEADED, STRIDE, heads_for_llama_cpp, text
from triangle.llama_cpp import LlamaCpp
from triangle.tiny import Tiny, sample

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        tiny, peer = Tiny(cria, Path(folder)), LlamaCpp(Path(folder), "llama_heads")
        for name in sys.argv[1:] or HEADED:
            heads = heads_for_llama_cpp(tiny(name)).write(Path(folder) / "heads.gguf")
            logits = peer.run(tiny(name), heads, peer.out, DEPTH, STRIDE, *text(name))
            np.save(CASES[name].data(".heads.npy"), sample(logits.reshape(-1, VOCABULARY)))
