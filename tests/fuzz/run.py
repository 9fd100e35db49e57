"""Seeds and runs the fuzzers.

usage: python -m fuzz.run BUILD SECONDS [NAME...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from triangle.tiny import Tiny

from . import seeds

NAMES = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))


def sow(build, name, corpus):
    def cria(*words):
        subprocess.run([build / "cria", *words], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        inputs = list(getattr(seeds, name)(Tiny(cria, Path(folder))))
    corpus.mkdir(parents=True)
    for number, seed in enumerate(inputs):
        (corpus / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)


def survives(build, name, seconds):
    folder = build / "fuzz"
    corpus, log = folder / "corpus" / name, folder / f"{name}.log"
    if not corpus.exists():
        sow(build, name, corpus)
    command = [folder / "tests" / "fuzz" / f"fuzz_{name}", corpus, f"-max_total_time={seconds}"]
    command += [f"-artifact_prefix={folder}/{name}-", "-timeout=120", "-rss_limit_mb=4096"]
    with log.open("w") as output:
        failed = subprocess.run(command, stderr=output, check=False).returncode
    last = log.read_text(errors="replace").splitlines()[-1]
    print(f"{name}: FAILED; see {log}" if failed else f"{name}: {last}", flush=True)
    return not failed


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(NAMES):
        sys.exit(f"{__doc__}\nThe names are {', '.join(NAMES)}.")
    results = [survives(Path(sys.argv[1]), name, sys.argv[2]) for name in sys.argv[3:] or NAMES]
    sys.exit(not all(results))
