"""Installs the build, moves the prefix, and builds the examples against it as a user would."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from scripted import CHATML, write_scripted

EXAMPLE = Path(__file__).parents[2] / "examples" / "ask.c"


def run(*command, **variables):
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_reaches_the_library(program):
    done = subprocess.run([program, "absent.gguf"], capture_output=True, check=False)
    assert done.returncode == 1 and b"absent.gguf: no such file" in done.stderr


@pytest.fixture(scope="module")
def prefix(cria, tmp_path_factory):
    build, root = cria.path.parent, tmp_path_factory.mktemp("install")
    if not (build / "cmake_install.cmake").exists():
        pytest.skip(f"{cria.path} is not in a build folder")
    run("cmake", "--install", build, "--prefix", root / "first")
    return (root / "first").rename(root / "moved here")


def test_program_runs_and_nothing_points_back(prefix, cria):
    assert run(prefix / "bin/cria", "--version") == cria("--version").stdout
    assert "libcria" not in run("ldd", prefix / "bin/cria")
    for path in [*prefix.rglob("*.pc"), *prefix.rglob("*.cmake")]:
        assert str(cria.path.parent.parent) not in path.read_text()


def test_shared_library_exports_the_header_and_no_more(prefix):
    [library] = prefix.rglob("libcria.so")
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    header = (prefix / "include/cria.h").read_text()
    assert set(exported) == set(re.findall(r"^CRIA_API[^(]*\b(cria_\w+)\(", header, re.M))


def test_a_chat_built_with_pkg_config_alone(prefix, tmp_path):
    """No other package's .pc file can be found, as on a machine that has only installed cria."""
    [description] = prefix.rglob("cria.pc")
    only = {"PKG_CONFIG_LIBDIR": str(description.parent), "PKG_CONFIG_PATH": ""}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "cria", **only))
    flags.append(f"-Wl,-rpath,{description.parents[1]}")
    source, chat = EXAMPLE.with_name("chat.c"), tmp_path / "chat"
    run("cc", "-std=c11", "-pedantic-errors", source, "-o", chat, *flags)
    assert "libcurl" not in run("ldd", chat)

    # The template refuses the third message, and quotes the conversation.
    template = CHATML + (
        "{% if messages | length > 4 %}"
        "{{ raise_exception(messages | map(attribute='content') | join('|')) }}{% endif %}"
    )
    model = write_scripted(tmp_path / "says.gguf", ['"A', "\\\né"], template=template)
    done = subprocess.run(
        [chat, model, '{"threads": 1, "device": "none"}'],
        input='hi\nsay "sí"\r\n\\\n',
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1 and done.stdout == '"A\\\né\n' * 2
    assert re.findall(r"\[(\d+) of", done.stderr) == ["0", "21"]
    assert 'hi|"A\\\né|say "sí"|"A\\\né|\\' in done.stderr


def test_cmake_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_package(cria 0.1 REQUIRED)
        foreach(library cria static)
            add_executable(with_${{library}} "{EXAMPLE}")
            target_link_libraries(with_${{library}} PRIVATE cria::${{library}})
        endforeach()
    """)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert_reaches_the_library(tmp_path / "build/with_cria")
    assert_reaches_the_library(tmp_path / "build/with_static")
