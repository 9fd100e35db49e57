"""Records, for the named cases or all, a hash of the logits that build/cria (or $CRIA) gives.

Every instruction set on every machine must then give those bits. Run this after adding a case, or
after changing the arithmetic on purpose; for the latter, also raise CRIA_ARITHMETIC_VERSION.
It refuses a case that disagrees with transformers.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))
from triangle import CASES  # noqa: E402
from triangle.tiny import HASHED_TYPES, Tiny, digest  # noqa: E402


def cria(*args):
    program = os.environ.get("CRIA", TESTS.parent / "build" / "cria")
    done = subprocess.run([program, *map(str, args)], stderr=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        tiny, wrong = Tiny(cria, Path(folder)), []
        for name in sys.argv[1:] or CASES:
            error = tiny.error(name)
            print(f"{name}: {error:.1e} from transformers")
            if not error < 1e-3:
                wrong.append(name)
                continue
            lines = [f"{t} {digest(tiny.case_logits(name, type=t))}\n" for t in HASHED_TYPES]
            CASES[name].data(".hashes").write_text("".join(lines))
    sys.exit(f"not recorded: {', '.join(wrong)}" if wrong else 0)
