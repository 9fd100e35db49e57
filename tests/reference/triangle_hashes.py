"""Records, for the named cases or all, a hash of the logits that build/cria (or $CRIA) gives.

Every instruction set on every machine must then give those bits. Run this after adding a case, or
after changing the arithmetic on purpose and raising CRIA_ARITHMETIC_VERSION. It refuses a case that
disagrees with transformers, and a hash that changes under the same version: saved state would then
be taken for what this build computes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))
from triangle import CASES  # noqa: E402
from triangle.case import ARITHMETIC  # noqa: E402
from triangle.tiny import HASHED_TYPES, Tiny, digest  # noqa: E402


def cria(*args):
    program = os.environ.get("CRIA", TESTS.parent / "build" / "cria")
    done = subprocess.run([program, *map(str, args)], stderr=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)


def record(tiny, case):
    """Writes the case's hashes, or else returns why not."""
    error = tiny.error(case.name)
    print(f"{case.name}: {error:.1e} from transformers")
    if not error < 1e-3:
        return "it disagrees with transformers"
    hashes = {type: digest(tiny.case_logits(case.name, type=type)) for type in HASHED_TYPES}
    arithmetic, before = case.recorded() if case.data(".hashes").exists() else (0, {})
    if arithmetic > ARITHMETIC:
        return f"CRIA_ARITHMETIC_VERSION has been {arithmetic}, and must not go back"
    if arithmetic == ARITHMETIC and not before.items() <= hashes.items():
        return "its bits have changed; undo that, or raise CRIA_ARITHMETIC_VERSION"
    lines = {"arithmetic": ARITHMETIC} | hashes
    case.data(".hashes").write_text("".join(f"{key} {value}\n" for key, value in lines.items()))
    return None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        tiny = Tiny(cria, Path(folder))
        refusals = [
            f"{name} is not recorded: {reason}"
            for name in sys.argv[1:] or CASES
            if (reason := record(tiny, CASES[name]))
        ]
    sys.exit("\n".join(refusals) or 0)
