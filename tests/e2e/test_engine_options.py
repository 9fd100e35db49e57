"""The table of engine options, as the manual, the library and the program each show it."""

import json
import re

import pytest
from conftest import REPOSITORY
from library import Engine, Failure, load

SOURCE = (REPOSITORY / "src" / "engine" / "options.c").read_text()
ROWS = re.findall(r'^ +\{"(\w+)", (?:"(\S+)"|NULL), CRIA_OPTION_(\w+),', SOURCE, re.M)
FLAGS = [(flag, kind) for _, flag, kind in ROWS if flag]
# For each kind, values that no row of it takes.
BAD_JSON = {
    "WHOLE": [-1, 1.5, "1", True],
    "NUMBER": [-1, "0"],
    "BYTES": [-1, 1e30, "1G"],
    "NEGATED": [0, "false"],
    "EITHER": [True, "cpu"],
    "SPLIT": [1, "rows"],
    "STRING": [1, []],
    "FOLDER": [1, ""],
    "TYPE": [1, "f17"],
    "TEMPLATE": [1, {}],
    "FIELDS": ["{}", []],
}
BAD_TEXT = {
    "WHOLE": ["-3", "1.5", "", "4294967297"],
    "NUMBER": ["-1", "nan", "1x"],
    "BYTES": ["12", "0G"],
    "EITHER": ["cpu"],
    "FOLDER": [""],
    "TYPE": ["f17"],
}


def test_the_manual_lists_exactly_the_rows():
    page = (REPOSITORY / "docs" / "users" / "library.md").read_text()
    table = next(part for part in page.split("\n\n") if "| `cache_type_k`" in part)
    first_cells = " ".join(line.split("|")[1] for line in table.splitlines() if line[0] == "|")
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(key for key, _, _ in ROWS)
    assert len(ROWS) == len(re.findall(r'^ +\{"', SOURCE, re.M))


@pytest.mark.parametrize("command", ["run", "serve"])
def test_every_flag_has_its_help(cria, command):
    listed = re.findall(r"(?:^  |, )(-[\w-]+)", cria(command, "--help").stdout, re.M)
    opposites = [f"--no-{flag[2:]}" for flag, kind in FLAGS if kind == "NEGATED"]
    assert {flag for flag, _ in FLAGS} | {*opposites} <= {*listed}


@pytest.mark.parametrize(("key", "kind"), [(key, kind) for key, _, kind in ROWS])
def test_the_library_names_the_key_of_a_bad_value(cria, tiny, key, kind):
    for value in BAD_JSON[kind]:
        with pytest.raises(Failure, match=f"`{key}` must be"):
            Engine(load(cria), tiny("llama"), **{key: value})


@pytest.mark.parametrize(("flag", "kind"), [row for row in FLAGS if row[1] in BAD_TEXT])
def test_the_program_names_the_flag_of_a_bad_value(cria, flag, kind):
    for text in BAD_TEXT[kind]:
        assert f"{flag} takes" in cria("serve", "-m", "absent", flag, text, status=2).stderr


def test_null_is_the_default_and_an_unknown_key_is_refused(cria, tiny):
    with Engine(load(cria), tiny("llama"), **{key: None for key, _, _ in ROWS}) as engine:
        assert engine.properties["context"] == 4096
    with pytest.raises(Failure, match="no option `thread`"):
        Engine(load(cria), tiny("llama"), thread=None)


def test_flags_take_llama_cpps_words(cria, tiny):
    def record(*flags):
        bench = ("bench", "-m", tiny("llama"), "-p", 1, "-n", 0, "-r", 1, "-o", "jsonl")
        return json.loads(cria(*bench, *flags).stdout)

    default = record()
    told = record("-t", -1, "-ngl", "auto", "-dev", "auto")
    for field in "n_threads", "n_gpu_layers", "devices":
        assert told[field] == default[field]
    assert record("-ub", 64, "-b", 48)["n_ubatch"] == 48
    for flag, text in ("-ub", 0), ("-mg", 16):
        assert f"{flag} takes" in cria("serve", "-m", "absent", flag, text, status=2).stderr
