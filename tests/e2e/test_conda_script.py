"""scripts/conda, with a stand-in for its client and for the system's glslc."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "conda"
CLIENT = """echo "$*" >>"$0.log"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2"
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in "cat", "mkdir", "rm":
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return tmp_path / "bin"


def add_program(path, name, text):
    (path / name).write_text(f"#!/bin/sh\n{text}\n")
    (path / name).chmod(0o755)


def get_glslc(path):
    command = [SCRIPT, path.parent / "my build", "glslc"]
    return subprocess.run(command, env={"PATH": str(path)}, capture_output=True, text=True)


def test_a_recent_glslc_needs_no_client_and_an_old_one_names_them(path):
    add_program(path, "glslc", "exit 0")
    assert get_glslc(path).returncode == 0
    add_program(path, "glslc", "exit 1")
    done = get_glslc(path)
    assert done.returncode == 1 and "needs micromamba, mamba or conda" in done.stderr


def test_it_installs_until_it_has_succeeded_once(path):
    add_program(path, "conda", CLIENT + "exit 1")
    assert get_glslc(path).returncode == 1
    add_program(path, "conda", CLIENT)
    assert [get_glslc(path).returncode for _ in range(2)] == [0, 0]
    calls = (path / "conda.log").read_text().splitlines()
    assert len(calls) == 2 and f"{path.parent}/my build/tools/glslc shaderc" in calls[1]
