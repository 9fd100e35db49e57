"""Runs tests/faults, which fails one operation after another."""

import json
import os
import subprocess

import pytest

WHICH = os.environ.get("CRIA_TEST_FAULTS", "distinct")  # Or "every".
KINDS = ["memory", "files"]
ENGINE = {"threads": 1, "batch": 64, "context": 1024, "memory": 64 << 20}
RAW = {"prompt": [97, 98, 99], "max_tokens": 2, "seed": 1, "logprobs": True}


def sweeper(cria, folder):
    program = cria.path.parent / "tests" / "faults" / "faults"
    if not program.is_file():
        pytest.skip(f"{program} is absent; `make test` builds it")

    def run(job, kind, source, options, *bodies):
        if isinstance(options, dict):
            options = json.dumps(ENGINE | options)
        bodies = [json.dumps(body) if isinstance(body, dict) else body for body in bodies]
        command = [program, job, kind, WHICH, source, options, *bodies]
        done = subprocess.run(
            command, cwd=folder, env=cria.env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        once, _, for_good, _ = map(int, done.stdout.split())
        assert once > 0 and for_good > 0

    return run
