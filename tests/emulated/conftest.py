"""The fixtures of the end-to-end tests, which make the tiny models."""

from e2e.conftest import cria, tiny  # noqa: F401
