"""What every shader stands on: the CPU's rounding, and groups that hand over to the last."""

import subprocess

import pytest
from e2e.gpus import SYSTEM, WithDrivers, manifest


def run_driver(cria, root, name, *args):
    gpu = WithDrivers(cria, manifest("lvp", root))
    path = cria.path.parent / "tests" / "unit" / name
    done = subprocess.run([path, *args], env=gpu.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("recent", [False, True])
def test_arithmetic_is_rounded_as_on_the_cpu(cria, recent):
    root = cria.path.parent / "tools/lavapipe/share/vulkan" if recent else SYSTEM
    assert run_driver(cria, root, "arithmetic", "262144") == "262144 cases, 0 wrong\n"


def test_shortlists_are_the_start_of_sorted_rows(cria):
    run_driver(cria, SYSTEM, "shortlists", "Vulkan0")
