"""Levels that this processor may lack equal the scalar one, and give the recorded logits."""

import subprocess

import numpy as np
import pytest
from triangle import CASES, checkpoint
from triangle.tiny import HASHED_TYPES, digest

# What each build offers, on a processor with everything.
LEVELS = {"arm64": ["neon", "dotprod", "i8mm"], "simde": ["avxvnni", "avx512"]}


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"exit {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture(scope="session")
def program(cria):
    """The command that runs one of the programs which `make test-emulated` builds."""

    def command(build, name, cpu="max"):
        if build == "simde":
            return [cria.path.parent / "tests/emulated" / name]
        return ["qemu-aarch64", "-cpu", cpu, cria.path.parent / "arm64/tests/emulated" / name]

    return command


@pytest.mark.parametrize(
    ("cpu", "levels"),
    [("cortex-a72", "neon"), ("neoverse-n1", "neon dotprod"), ("max", "neon dotprod i8mm")],
)
def test_an_arm_processor_is_offered_what_it_has(program, cpu, levels):
    assert run(*program("arm64", "logits", cpu)).split() == ["scalar", *levels.split()]


@pytest.mark.parametrize(("cpu", "levels"), [("Nehalem", "scalar"), ("Haswell", "scalar, avx2")])
def test_an_x86_processor_is_offered_what_it_has(cria, tiny, tmp_path, cpu, levels):
    ids, out = tmp_path / "ids.txt", tmp_path / "logits.npy"
    ids.write_text(" ".join(map(str, checkpoint.token_ids(CASES["qwen3"]))))
    command = ["qemu-x86_64", "-cpu", cpu, cria.path, "logits", "-m", tiny("qwen3", "q8_0")]
    command += ["--tokens", ids, "-o", out]
    run(*command)
    assert digest(np.load(out)) == CASES["qwen3"].hashes()["q8_0"]
    refused = subprocess.run([*command, "--isa", "avx512"], capture_output=True, check=False)
    assert f"choose one of: {levels}\n" in refused.stderr.decode()


@pytest.mark.parametrize("name", ["test_kernels", "test_products", "test_recurrences"])
@pytest.mark.parametrize("build", LEVELS)
def test_kernels_equal_the_scalar_ones(program, build, name):
    assert set(LEVELS[build]) <= set(run(*program(build, "logits")).split())
    run(*program(build, name))


# Each ARM level runs on a processor that has no more than it needs. The three share their float
# kernels, which QEMU runs slowly, so only the first is given the f32 models.
@pytest.mark.parametrize(
    ("build", "level", "cpu"),
    [
        ("arm64", "neon", "cortex-a72"),
        ("arm64", "dotprod", "neoverse-n1"),
        ("arm64", "i8mm", "max"),
        ("simde", "avxvnni", None),
        ("simde", "avx512", None),
    ],
)
def test_logits_have_the_recorded_bits(program, tiny, tmp_path, build, level, cpu):
    jobs, recorded = {}, {}
    for name, case in CASES.items():
        ids = tmp_path / f"{name}.ids"
        np.array(checkpoint.token_ids(case), "<i4").tofile(ids)
        for type in ["q8_0"] if level in ("dotprod", "i8mm") else HASHED_TYPES:
            jobs[name, type] = (tiny(name, type), ids, tmp_path / f"{name}.{type}")
            recorded[name, type] = case.hashes()[type]

    run(*program(build, "logits", cpu), level, *(path for job in jobs.values() for path in job))
    assert {key: digest(np.fromfile(job[2], "<f4")) for key, job in jobs.items()} == recorded
