"""Fixtures for tests that run the program."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
from triangle.tiny import Tiny

REPOSITORY = Path(__file__).resolve().parents[2]
PUBLIC = REPOSITORY.parent / "shared" / "public"

# Hides real cards from the program and from the library in this process, but not the stand-in's.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = "-1"


class Cria:
    """The program under test, with a cache of its own and no way to the real hub."""

    def __init__(self, path, home):
        self.path = path
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "XDG_")) and not name.lower().endswith("_proxy")
        }
        self.env |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
        self.env["HF_HUB_OFFLINE"] = "1"
        self.env["VK_DRIVER_FILES"] = self.env["VK_ICD_FILENAMES"] = os.devnull  # Hides the GPUs.

    def __call__(self, *args, status=0, input=None, env=None, text=True, timeout=120, **options):
        """Runs to the end and checks the exit status, unless that is None. `env` adds variables.

        Returns the CompletedProcess, whose output is bytes if `text` is false, and otherwise str
        with its line ends untouched.
        """
        done = subprocess.run(
            [self.path, *map(str, args)],
            input=input.encode() if isinstance(input, str) else input or b"",
            env=self.env | (env or {}),
            capture_output=True,
            timeout=timeout,
            check=False,
            **options,
        )
        log = done.stderr.decode(errors="replace")
        assert status in (None, done.returncode), f"exit {done.returncode}, not {status}:\n{log}"
        if text:
            done.stdout, done.stderr = done.stdout.decode(errors="replace"), log
        return done

    def start(self, *args, env=None, **options):
        """Returns a Popen, which the caller must end."""
        return subprocess.Popen([self.path, *map(str, args)], env=self.env | (env or {}), **options)


@pytest.fixture(scope="session")
def cria(tmp_path_factory):
    path = Path(os.environ.get("CRIA", REPOSITORY / "build" / "cria")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist; run make, or set CRIA")
    return Cria(path, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def public():
    """Vocabularies and templates that others publish, kept beside the repository."""
    if not PUBLIC.is_dir():
        pytest.skip(f"{PUBLIC} is absent")
    return PUBLIC


@pytest.fixture(scope="session")
def tiny(cria, tmp_path_factory):
    """`tiny("qwen3")` or `tiny("qwen3", "q8_0")` is a tiny GGUF file; see tests/triangle."""
    return Tiny(cria, tmp_path_factory.mktemp("tiny"))


# The rest import what they need themselves: other folders share this file, but not its neighbours.


@pytest.fixture(scope="session")
def says(cria, tmp_path_factory):
    """`says(pieces, *flags)` serves a scripted model."""
    from clients import Served
    from scripted import write_scripted

    def serve(pieces, *flags, env=None, **model):
        path = write_scripted(tmp_path_factory.mktemp("script") / "script.gguf", pieces, **model)
        return Served(cria, path, *flags, env=env)

    return serve


@pytest.fixture
def engine_says(cria, tmp_path):
    """`engine_says(pieces, options)` opens the library's engine on a scripted model."""
    from library import Engine, load
    from scripted import write_scripted

    def open_engine(pieces, options=None, **model):
        path = write_scripted(tmp_path / "script.gguf", pieces, **model)
        return Engine(load(cria), path, **(options or {}))

    return open_engine


@pytest.fixture(scope="module")
def strict(says):
    """A server that says "Hi", with a template that refuses much."""
    from clients import STRICT

    with says(["Hi"], template=STRICT) as server:
        yield server


@pytest.fixture(scope="session")
def openvino(cria):
    """The program with OpenVINO's own runtime, whose `logits` are those of its CPU plug-in."""
    from e2e.openvino_runtime import WithOpenVino

    return WithOpenVino(cria)


@pytest.fixture
def intel(cria, tmp_path):
    """`intel()` or `intel(GPU, fail_infer=9)` is the program behind the stand-in for OpenVINO."""
    from e2e.openvino_runtime import WithIntel

    return functools.partial(WithIntel, cria, tmp_path / "intel")


@pytest.fixture
def hub():
    from fake_hub import FakeHub

    with FakeHub() as hub:
        yield hub
