"""Fixtures for checks that need PyTorch, a download or a peer."""

import pytest
from e2e.conftest import cria, intel, openvino, public, tiny  # noqa: F401
from triangle.llama_cpp import LlamaCpp


@pytest.fixture(scope="session")
def llama_cpp(tmp_path_factory):
    return LlamaCpp(tmp_path_factory.mktemp("llama_cpp"))
