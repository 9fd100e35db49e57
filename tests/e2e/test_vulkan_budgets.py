"""Static budgets, on what RADV makes of the kernels that models of real widths need on RDNA 3.

A loop's count has all that is in it, even what runs only in some rounds, and each inner loop once.
llama.cpp's shaders were counted so too: those in llama-cpp-python 0.3.38, with the constants that
it takes for Strix Halo, by Mesa 25.0.7.
"""

import pytest
from e2e.radeon import Radeon

TYPES = {"q4_0": 2, "q8_0": 8, "mxfp4": 39, "q4_k": 12, "q5_k": 13, "q6_k": 14}

# For each product of 16 by 16 by 16: our budgets of matrix and vector instructions, and the vector
# and shared instructions of llama.cpp's mul_mmq_cm1, which has one matrix instruction.
TILES = {
    "q4_0": (1, 9.5, 15.4, 4.3),
    "q8_0": (1, 8.5, 16.2, 4.4),
    "mxfp4": (1, 11, 17.9, 5.3),
    "q4_k": (1.5, 21.7, 21.8, 4.6),
    "q5_k": (1.5, 23, 23.1, 4.6),
    "q6_k": (1, 25, 31.0, 7.6),
}

# For 32 weights and one token: our budget of vector instructions, and the vector and memory
# instructions of llama.cpp's mul_mat_vec or mul_mat_vecq. Only ours include quantizing the input.
FEW = {
    "q4_0": (145, 116, 24),
    "q8_0": (120, 183, 28),
    "mxfp4": (200, 203, 32),
    "q4_k": (135, 130, 8),
    "q5_k": (155, 158, 10),
    "q6_k": (160, 196, 20),
}

# The fewest subgroups that a SIMD must hold at once.
WAVES = {"attention_matrices": 4, "few": 12, "rows": 8, "tiles_matrices": 6}


@pytest.fixture(scope="module")
def radeon(cria, tmp_path_factory):
    return Radeon(cria, tmp_path_factory.mktemp("listings"))


@pytest.fixture(scope="module")
def measured(radeon):
    if not radeon.version.startswith("25.0."):
        pytest.skip(f"the budgets are for RADV 25.0, not {radeon.version}; see scripts/radv")
    return radeon


def kernel_for(radeon, type, name, constants):
    kernels = radeon.compile("qwen3-1.7b-q8_0", "--type", type.upper())
    (found,) = (k for k in kernels if k.name == name and k.constants[:4] == constants)
    return found


@pytest.mark.parametrize("type", TILES)
def test_many_tokens_take_fewer_instructions_than_in_llama_cpp(measured, type):
    """Each of 8 subgroups has 8 tiles of the 128 by 128, and a round is 64 deep."""
    kernel = kernel_for(measured, type, "tiles_matrices", [256, 128, 128, TYPES[type]])
    each = {kind: count / 32 for kind, count in kernel.main_loop("matrix").items()}
    matrix, vector, their_vector, their_shared = TILES[type]
    print(type, each)
    assert 1 <= each["matrix"] <= matrix
    assert each["vector"] <= vector < their_vector and each["shared"] < their_shared


@pytest.mark.parametrize("type", FEW)
def test_one_token_takes_fewer_loads_than_in_llama_cpp(measured, type):
    """A thread has 128 weights in a round."""
    kernel = kernel_for(
        measured, type, "few", [1 << TYPES[type] >> 32 * i & 0xFFFFFFFF for i in range(4)]
    )
    loop = max(kernel.loops(), key=lambda loop: loop.total())
    vector, memory = (loop["vector"] + loop["dot"]) / 4, loop["memory"] / 4
    print(type, vector, memory)
    assert 32 <= loop["dot"] <= 40 and vector <= FEW[type][0] and memory < FEW[type][2]


def test_no_kernel_spills(radeon):
    """tests/real/test_vulkan_spills.py has every type and model."""
    kernels = radeon.compile("gpt-oss-20b-mxfp4")
    assert {"few", "rows", "embed"} < {kernel.name for kernel in kernels}
    assert [kernel for kernel in kernels if kernel.spills] == []


def test_enough_subgroups_run_at_once(measured):
    kernels = measured.compile("gpt-oss-20b-mxfp4")
    for name, least in WAVES.items():
        assert min(kernel.waves for kernel in kernels if kernel.name == name) >= least, name


def test_attention_s_scores_take_few_instructions(measured):
    """For each matrix instruction, in a prompt. Constant 5 says that a kernel is for decoding."""
    measured.compile("qwen3-1.7b-q8_0", "--type", "Q8_0")
    kernels = measured.compile("gpt-oss-20b-mxfp4")
    kernels = [k for k in kernels if k.name == "attention_matrices" and not k.constants[5]]
    assert {64, 128} <= {kernel.constants[1] for kernel in kernels}
    for kernel in kernels:
        scores = next(loop for loop in kernel.loops() if loop["matrix"])
        assert scores["vector"] <= 6 * scores["matrix"] and scores["shared"] <= 4 * scores["matrix"]
