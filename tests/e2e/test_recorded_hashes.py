"""A recorded hash changes only together with CRIA_ARITHMETIC_VERSION."""

import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from triangle import CASES, case
from triangle.case import ARITHMETIC

SCRIPT = Path(__file__).resolve().parents[1] / "reference" / "triangle_hashes.py"
LLAMA = CASES["llama"]


@pytest.fixture
def hashes(tmp_path, monkeypatch):
    """One case's file, in a copy of the recorded data."""
    for file in case.DATA.glob("llama.*"):
        shutil.copy(file, tmp_path)
    monkeypatch.setattr(case, "DATA", tmp_path)
    return LLAMA.data(".hashes")


@pytest.fixture
def record(cria, monkeypatch):
    """Runs the script on that case, and returns its complaint, or 0."""
    monkeypatch.setenv("CRIA", os.fspath(cria.path))
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), "llama"])

    def run():
        with pytest.raises(SystemExit) as end:
            runpy.run_path(str(SCRIPT), run_name="__main__")
        return end.value.code

    return run


def with_other_bits(arithmetic):
    return f"arithmetic {arithmetic}\nf32 {LLAMA.hashes()['f32']}\nq8_0 {'0' * 32}\n"


@pytest.mark.parametrize(
    ("arithmetic", "reason"),
    [(ARITHMETIC, "raise CRIA_ARITHMETIC_VERSION"), (ARITHMETIC + 1, "must not go back")],
)
def test_a_changed_hash_is_refused(hashes, record, arithmetic, reason):
    before = with_other_bits(arithmetic)
    hashes.write_text(before)
    assert reason in record()
    assert hashes.read_text() == before


@pytest.mark.parametrize("why", ["a new case", "a new type", "a raised version"])
def test_other_hashes_are_recorded(hashes, record, why):
    right = hashes.read_text()
    if why == "a new case":
        hashes.unlink()
    elif why == "a new type":
        hashes.write_text(right[: right.index("q8_0")])
    else:
        hashes.write_text(with_other_bits(ARITHMETIC - 1))
    assert record() == 0
    assert hashes.read_text() == right


def test_hashes_of_another_version_fail_whatever_reads_them(hashes):
    hashes.write_text(with_other_bits(ARITHMETIC - 1))
    with pytest.raises(AssertionError, match="triangle_hashes.py"):
        LLAMA.hashes()
