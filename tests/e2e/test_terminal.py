"""No text from a file can command a terminal."""

import json
import os
import subprocess
import unicodedata

import pytest
from scripted import write_scripted
from triangle.gguf_file import File

# ESC, DEL, the C1 controls CSI and OSC, and a right-to-left override.
COMMANDS = "\x1b\x7f\x9b\x9d\u202e"
TEXT = f"a{COMMANDS}z"


def assert_plain(output):
    assert "a" in output and not {c for c in output if unicodedata.category(c)[0] == "C"} - {
        *"\r\n"
    }


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("terminal")
    for name, keys in {
        "named": {"general.name": TEXT, f"general.{TEXT}": TEXT},
        "foreign": {"general.architecture": TEXT},
    }.items():
        file = File(tiny("qwen3"))
        file.keys |= keys
        file.write(folder / name)
    file = File(tiny("qwen3"))
    file.tensors[TEXT] = file.tensors["token_embd.weight"]
    file.write(folder / "extra")
    write_scripted(folder / "says", [TEXT], template=TEXT + "{{ messages[0].content }}")
    (folder / "request").write_text(json.dumps({"messages": [{"role": "user", "content": TEXT}]}))
    return folder


@pytest.mark.parametrize(
    "line",
    [
        "inspect named --metadata",
        "inspect foreign",
        "inspect extra --tensors",
        "quantize extra Q8_0 --dry-run",
        "run -m foreign -p hi",
        "run -m extra -p hi",
    ],
)
def test_names_are_sanitized_wherever_they_go(cria, folder, line):
    done = cria(*line.split(), cwd=folder, status=None)
    assert "a?????z" in done.stdout + done.stderr
    assert_plain(done.stdout + done.stderr)


def test_json_escapes_them(cria, folder):
    output = cria("inspect", folder / "named", "--json").stdout
    assert_plain(output)
    assert json.loads(output)["name"] == TEXT


@pytest.mark.parametrize(
    "line",
    ["template -m says --request request", "run -m says -p hi", f"tokenize -m says -p {TEXT}"],
)
def test_a_result_is_whole_in_a_pipe_and_harmless_on_a_terminal(cria, folder, line):
    words = line.split(" ")
    assert "\x1b" in cria(*words, cwd=folder).stdout
    screen, device = os.openpty()
    assert cria.start(*words, cwd=folder, stdin=subprocess.DEVNULL, stdout=device).wait(20) == 0
    os.close(device)
    with open(screen, "rb", buffering=0) as shown:
        output = shown.read(65536).decode()
    assert "^[" in output
    assert_plain(output)
