"""The man page and the shells' completions offer what `--help` does."""

import re
import shutil
import subprocess

import pytest


@pytest.fixture(scope="module")
def folder(cria):
    if not (cria.path.parent / "manual").is_dir():
        pytest.skip(f"{cria.path} is not in a build folder")
    return cria.path.parent / "manual"


@pytest.fixture(scope="module")
def flags(cria):
    """Each command's, from its help."""

    def of(command):
        rows = re.findall(r"^  ((?:-[\w-]+(?:, )?)+)", cria(command, "--help").stdout, re.MULTILINE)
        return {flag for row in rows for flag in row.split(", ")}

    commands = re.findall(r"^  (\w+)", cria("--help").stdout, re.MULTILINE)
    assert {"run", "serve"} <= set(commands)
    return {command: of(command) for command in commands}


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def test_the_man_page_has_each_commands_flags(folder, flags):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", folder / "cria.1")
    _, *sections = re.split(r"^   cria (\w+).*\n", page, flags=re.MULTILINE)
    found = {
        command: set(", ".join(re.findall(r"^ {7}((?:-[\w-]+(?:, )?)+)", text, re.M)).split(", "))
        for command, text in zip(sections[::2], sections[1::2], strict=True)
    }
    assert found == flags
    assert r"leave \n, \t, \xNN" in page


def test_bash_completes_commands_flags_and_values(folder, flags):
    def complete(line):
        script = """source "$0"; compopt() { echo "$2"; }
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _cria cria "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
        return set(run("bash", "-c", script, folder / "cria.bash", *line.split(" ")).split())

    assert complete("cria ") == flags.keys()
    for command, wanted in flags.items():
        assert complete(f"cria {command} -") == wanted | {"--help"}
    assert complete("cria run --reasoning o") == {"on", "off"}
    assert complete("cria run -m ") == complete("cria split ") == {"default"}
    assert complete("cria run --cache-dir ") == {"dirnames"}
    assert complete("cria run --seed ") == set()


def test_fish_completes_flags_and_values(folder, flags):
    def complete(line):
        script = "source $argv[1]; complete -C $argv[2]"
        lines = run("fish", "--no-config", "-c", script, folder / "cria.fish", line).splitlines()
        return {line.split("\t")[0] for line in lines}

    assert complete("cria ") == flags.keys()
    assert complete("cria run -") == flags["run"]
    assert complete("cria run --reasoning o") == {"on", "off"}


def test_zsh_is_told_each_commands_flags(folder, flags):
    script = '_arguments() { print -rl -- "$@" }; words=(cria $1 -); CURRENT=3; source $0'
    for command, wanted in flags.items():
        specifications = run("zsh", "-fc", script, folder / "_cria", command)
        assert set(re.findall(r"^\*(-[\w-]+)\[", specifications, re.MULTILINE)) == wanted
