"""Each of cria's allocations and file operations fails in turn, on OpenVINO. The rules are those of
tests/e2e/test_faults.py, but every attempt here loads graphs, which takes long."""

import pytest
from e2e.openvino_runtime import CPU
from support.sweeping import KINDS, RAW, sweeper


@pytest.fixture
def sweep(cria, tmp_path):
    return sweeper(cria, tmp_path)


@pytest.fixture
def options(openvino, tmp_path):
    return {"device": CPU, "openvino_dir": str(openvino.folder), "kernel_dir": str(tmp_path)}


@pytest.mark.parametrize("kind", KINDS)
def test_load(sweep, options, tiny, kind):
    sweep("load", kind, tiny("qwen35moe", "q8_0"), options, RAW)


def test_a_first_start(sweep, options, tiny):
    """The sweep empties its own folder before each attempt."""
    sweep("load", "files", tiny("llama", "q8_0"), options | {"kernel_dir": "kernels"}, RAW)


def test_generate_and_embed(sweep, options, tiny):
    sweep("generate", "memory", tiny("qwen35", "q8_0"), options, RAW, RAW | {"pooling": "mean"})
