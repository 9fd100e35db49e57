"""Runs clang-tidy on all of our C that this machine compiles.

usage: tidy.py BUILD_FOLDER JOBS
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


def is_clean(database: str, source: Path) -> bool:
    command = ["clang-tidy", "--quiet", "-p", database, str(source)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main(build: Path, jobs: int) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    folders = [REPOSITORY / name for name in ("app", "bench", "examples", "src", "tests")]
    # A kernel file is compiled once per level. Its last entry, the widest level's, stands for all.
    compiled = {Path(entry["file"]).resolve(): entry for entry in entries}
    sources = sorted(path for path in compiled if any(map(path.is_relative_to, folders)))
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(compiled.values())))
        clean = sum(pool.map(lambda source: is_clean(database, source), sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return 0 if sources and clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
