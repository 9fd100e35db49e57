"""Every released symbol, flag and route is still there. See tests/reference/interfaces.py."""

import subprocess
import urllib.error
from collections import defaultdict
from pathlib import Path

import pytest
from e2e.serving import Server

LIST = Path(__file__).parents[1] / "data" / "interfaces.txt"


def released(kind):
    rows = [line.split()[1:] for line in LIST.read_text().splitlines() if line.startswith(kind)]
    assert rows
    return {name: users for name, *users in rows}


def test_the_library_exports_each_symbol(cria):
    library = cria.path.with_name("libcria.so")
    if not library.exists():
        pytest.skip(f"{library} is absent")
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", library]
    exported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not released("symbol").keys() - set(exported)


def test_each_command_accepts_its_flags(cria):
    words = defaultdict(list)
    for flag, commands in released("flag").items():
        for command in commands:
            words[command] += [flag, "0"]  # Its value, or an operand that nothing looks at.
    for command, flags in words.items():
        assert cria(command, *flags, "--help").stdout.startswith(f"usage: cria {command}")
    cria("run", "--never-released", "0", "--help", status=2)


def test_the_server_answers_each_route(cria, tiny):
    def is_routed(method, path):
        try:
            server.call(path.replace("*", "name"), {} if method == "POST" else None)
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code != 405 and b"no route" not in refusal.read()
        except ValueError:
            pass  # An answer that is not JSON.
        return True

    with Server(cria, "-m", tiny("qwen3"), "-a", "name", "-n", 1) as server:
        assert not is_routed("GET", "/never-released") and not is_routed("GET", "/tokenize")
        for path, methods in released("route").items():
            for method in methods:
                assert is_routed(method, path), path
                assert is_routed(method, "/v1" + path.removeprefix("/v1")), path
