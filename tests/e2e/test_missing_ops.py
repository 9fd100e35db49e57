"""An op that a device lacks goes to the CPU by itself."""

import subprocess

import pytest
from triangle import CASES
from triangle.heads import HEADED


@pytest.mark.parametrize("name", CASES)
def test_a_missing_op_moves_alone_and_changes_no_bit(cria, tiny, name):
    driver = cria.path.parent / "tests" / "unit" / "missing_ops"
    if not driver.is_file():
        pytest.skip(f"{driver} is absent; `make test` builds it")
    done = subprocess.run([driver, tiny(name)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert name not in HEADED or "draft heads: 0" not in done.stdout
