"""Every architecture's state survives whatever is done to a sequence."""

import os
import subprocess

import gguf
import pytest
from triangle import CASES


@pytest.fixture(scope="module")
def interleave(cria):
    path = cria.path.parent / "tests" / "unit" / "interleave"
    if not path.is_file():
        pytest.skip(f"{path} is absent; `make test` builds it")
    return lambda *args: subprocess.run(
        [path, *args], capture_output=True, text=True, timeout=300, check=False
    )


def test_every_architecture_has_a_case(interleave, tiny):
    registered = set(interleave("--architectures").stdout.split())
    tested = {
        gguf.GGUFReader(tiny(name)).fields["general.architecture"].contents() for name in CASES
    }
    assert registered == tested


@pytest.mark.parametrize("name", CASES)
def test_interleavings_equal_a_fresh_run(interleave, tiny, name):
    done = interleave(tiny(name), os.environ.get("CRIA_TEST_SEED", "1"))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", CASES)
def test_ops_strewn_over_three_back_ends_equal_one(interleave, tiny, name):
    done = interleave(tiny(name), os.environ.get("CRIA_TEST_SEED", "1"), "scatter")
    assert done.returncode == 0, done.stdout + done.stderr
