"""run.py BUILD [PYTEST_ARGUMENT...]: runs the tests that address.txt and thread.txt list, side by
side, on the programs in BUILD/address and BUILD/thread."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}
# A report must not pass for an expected failure, whose status is 1.
# Up to GCC 13, the runtime misreads an opened library's thread-local block if it lies 16 bytes into
# a page, and the leak check then crashes. Unintercepted, such blocks are still searched.
OPTIONS = {
    "ASAN_OPTIONS": "exitcode=86:allocator_may_return_null=1:intercept_tls_get_addr=0",
    "LSAN_OPTIONS": f"suppressions={HERE / 'leaks.txt'}:print_suppressions=0",
    "UBSAN_OPTIONS": "exitcode=86:print_stacktrace=1",
    "TSAN_OPTIONS": "exitcode=86:halt_on_error=1",
    "OPENBLAS_NUM_THREADS": "1",
    "TBB_ENABLE_SANITIZERS": "1",  # Or OpenVINO loads a library in a way that ASan refuses.
}
# Python loads libcria.so, and so needs the runtime first. What it starts has its own, and unlike
# Python is checked for leaks.
PYTEST = f"""import os, sys, pytest
del os.environ["LD_PRELOAD"]
os.environ.update({OPTIONS})
sys.exit(pytest.main())"""


def start(build, name, arguments):
    ask = [os.environ.get("CC", "cc"), f"-print-file-name={RUNTIMES[name]}"]
    env = os.environ | OPTIONS | {"CRIA": str(build / name / "cria")}
    env["CRIA_STAND_IN_FOLDER"] = str((build / "stand-in").resolve())
    env["LD_PRELOAD"] = subprocess.check_output(ask, text=True).strip()
    env["ASAN_OPTIONS"] += ":detect_leaks=0"
    lines = (HERE / f"{name}.txt").read_text().splitlines()
    tests = [str(HERE.parent / "e2e" / line) for line in lines if line and line[0] != "#"]
    command = [sys.executable, "-c", PYTEST, "-q", "--capture=sys", *tests, *arguments]
    with (build / name / "tests.log").open("w") as log:
        return subprocess.Popen(command, env=env, stdout=log, stderr=subprocess.STDOUT)


def main(build, *arguments):
    runs = {name: start(Path(build), name, arguments) for name in RUNTIMES}
    for name, run in runs.items():
        run.wait()
        print(f"== {name}", Path(build, name, "tests.log").read_text(errors="replace"), sep="\n")
    return any(run.returncode for run in runs.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
