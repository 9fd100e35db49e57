"""Every text that cria reads, saved in each of the ways that people's tools save it."""

import json
import shutil

import pytest
from clients import Served
from scripted import write_scripted

WAYS = {
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "marked big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "bare utf-16": lambda text: text.encode("utf-16-le"),
    "bare big-endian": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}
WORD = "sí 🦙"
REQUEST = json.dumps(
    {"messages": [{"role": "user", "content": WORD}]}, indent=1, ensure_ascii=False
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("Mes modèles") / "-a b%s.gguf", ["no"])


@pytest.fixture(params=WAYS)
def save(request, tmp_path):
    def write(name, text):
        path = tmp_path / f"mon {name} été"
        path.write_bytes(WAYS[request.param](text + "\n"))
        return path

    return write


def test_templates_and_requests(cria, save):
    template = save("template", "{% for m in messages %}\né{{ m.content }}\n{% endfor %}")
    done = cria("template", "--chat-template-file", template, "--request", save("body", REQUEST))
    assert done.stdout == f"é{WORD}\n"


def test_prompts(cria, save, model, tmp_path):
    """The template reports what it was given."""
    template = tmp_path / "reports.jinja"
    template.write_text(
        "{% set all = messages | map(attribute='content') | join('|') %}"
        "{{ raise_exception('<' ~ all ~ '>') if 'Say' in all else all }}"
    )
    files = ["-sysf", save("system", f"Be {WORD}"), "-f", save("prompt", f"Say {WORD}")]
    done = cria("run", "-m", model, "--chat-template-file", template, *files, status=1)
    assert f"<Be {WORD}|Say {WORD}>" in done.stderr


def test_grammars_and_schemas(cria, save, model):
    run = ["run", "-m", model, "-p", "hi"]
    grammar = save("grammar", f'root ::= word # A comment\nword ::= "{WORD}"')
    assert cria(*run, "--grammar-file", grammar).stdout.strip() == WORD
    schema = save("schema", f'{{\n"const": "{WORD}"}}')
    assert json.loads(cria(*run, "--json-schema-file", schema).stdout) == WORD


def test_token_lists(cria, save, tiny, tmp_path):
    out = tmp_path / "résultat final.npy"
    cria("logits", "-m", tiny("qwen3"), "--tokens", save("ids", "1 22\n3"), "-o", out, "-t", 1)
    tiny.logits(tiny("qwen3"), [1, 22, 3])
    assert out.read_bytes() == (tiny.root / "logits.npy").read_bytes()


def test_tokenize_keeps_the_bytes_and_says_so(cria, model):
    done = cria("tokenize", "-m", model, "--stdin", "--ids", input="\ufeffa".encode("utf-16-le"))
    assert done.stdout == "[255, 254, 97, 0]\n" and "looks like UTF-16" in done.stderr


def test_checkpoints(cria, save, tiny, tmp_path):
    folder = shutil.copytree(tiny.folder("qwen3"), tmp_path / "Mes modèles" / "qwen3")
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_bytes()), indent=1, ensure_ascii=False)
        save("json", text).replace(path)
    cria("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f32")
    assert (tmp_path / "out.gguf").read_bytes() == tiny("qwen3").read_bytes()


def test_bodies_sent_to_the_server(cria, model):
    with Served(cria, model) as server:
        for encode in WAYS.values():
            with server.open("/apply-template", encode(REQUEST)) as response:
                assert f"user\n{WORD}<|im_end|>" in json.load(response)["prompt"]


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--grammar-file", 'root ::= "é"', "is not UTF-8"),
        ("--json-schema-file", '{"const": "é"}', "unable to decode byte 0xe9"),
        ("--chat-template-file", "é", "is not UTF-8"),
    ],
)
def test_a_legacy_encoding_is_named_as_the_cause(cria, model, tmp_path, flag, text, message):
    (tmp_path / "old").write_bytes(text.encode("cp1252"))
    assert message in cria("run", "-m", model, "-p", "hi", flag, tmp_path / "old", status=1).stderr
