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
    "utf-32": lambda text: text.encode("utf-32"),
    "big-endian utf-32": lambda text: ("\ufeff" + text).encode("utf-32-be"),
}
UNMARKED = "holds a NUL byte, as UTF-16 or UTF-32 without a byte-order mark does; save it as UTF-8"
UNREADABLE = {
    "bare utf-16": (lambda text: text.encode("utf-16-le"), UNMARKED),
    "bare big-endian": (lambda text: text.encode("utf-16-be"), UNMARKED),
    "bare utf-32": (lambda text: text.encode("utf-32-le"), UNMARKED),
    "a marked NUL": (lambda text: ("a\0" + text).encode("utf-16"), "holds a NUL byte"),
    "half a unit": (lambda text: text.encode("utf-16")[:-1], "UTF-16, but is damaged or cut short"),
    "half a pair": (lambda text: (text + "🦙").encode("utf-16")[:-2], "is damaged or cut short"),
    "a lone surrogate": (
        lambda text: ("\udc00" + text).encode("utf-16", "surrogatepass"),
        "cut short at byte 2; save it again",
    ),
    "beyond Unicode": (
        lambda text: text.encode("utf-32") + b"\0\0\x11\0",
        "UTF-32, but is damaged",
    ),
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


@pytest.mark.parametrize(
    ("saved", "warning"),
    [
        ("é".encode(), None),
        ("é".encode("latin-1"), "is not UTF-8"),
        ("a".encode("utf-8-sig"), "has a byte-order mark"),
        ("a".encode("utf-16"), "has a NUL, as UTF-16 does"),
        ("a".encode("utf-16-le"), "has a NUL, as UTF-16 does"),
    ],
)
def test_tokenize_keeps_the_bytes_and_says_so(cria, model, saved, warning):
    done = cria("tokenize", "-m", model, "--stdin", "--ids", input=saved)
    assert done.stdout == f"{list(saved)}\n"
    assert warning in done.stderr if warning else not done.stderr


def test_a_long_marked_text_is_whole(cria, tmp_path):
    text = WORD * 20_000
    (tmp_path / "template").write_bytes(text.encode("utf-16"))
    flags = "--chat-template-file", tmp_path / "template", "--request", "-"
    assert cria("template", *flags, input=REQUEST.encode("utf-32")).stdout == text


def test_checkpoints(cria, save, tiny, tmp_path):
    folder = shutil.copytree(tiny.folder("qwen3"), tmp_path / "Mes modèles" / "qwen3")
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_bytes()), indent=1, ensure_ascii=False)
        save("json", text).replace(path)
    cria("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f32")
    assert (tmp_path / "out.gguf").read_bytes() == tiny("qwen3").read_bytes()


def test_a_body_must_be_utf8(cria, model):
    with Served(cria, model) as server:
        for encoding in "utf-8", "utf-8-sig":
            with server.open("/apply-template", REQUEST.encode(encoding)) as response:
                assert f"user\n{WORD}<|im_end|>" in json.load(response)["prompt"]
        for encoding in "utf-16", "utf-16-le", "utf-16-be", "utf-32":
            status, message = server.refusal("/apply-template", REQUEST.encode(encoding))
            assert status == 400 and "as UTF-16 and UTF-32 do; encode it as UTF-8" in message
        status, message = server.refusal("/apply-template", REQUEST.encode("cp1252", "replace"))
        assert status == 400 and "the body is not UTF-8" in message


@pytest.mark.parametrize("way", UNREADABLE)
def test_nothing_is_guessed(cria, model, tiny, tmp_path, way):
    encode, message = UNREADABLE[way]
    folder = shutil.copytree(tiny.folder("qwen3"), tmp_path / "qwen3")
    path = folder / "config.json"
    path.write_bytes(encode(path.read_text()))
    run = "run", "-m", model, "-p", "hi"
    flags = "-f", "-sysf", "--chat-template-file", "--grammar-file", "--json-schema-file"
    for command in [
        *((*run, flag, path) for flag in flags),
        ("template", "-m", model, "--request", path),
        ("logits", "-m", model, "--tokens", path, "-o", tmp_path / "out.npy"),
        ("perplexity", "-m", model, "-f", path),
        ("serve", "-m", model, "--port", 0, "--api-key-file", path),
        ("convert", folder, "-o", tmp_path / "out.gguf"),
    ]:
        complaint = cria(*command, status=1).stderr
        assert f"{path} " in complaint and message in complaint
    assert message in cria(*run, input=path.read_bytes(), status=1).stderr


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--grammar-file", 'root ::= "é"', "is not UTF-8"),
        ("--json-schema-file", '{"const": "é"}', "is not UTF-8: line 1 has the byte 0xe9"),
        ("--chat-template-file", "a\né", "is not UTF-8: line 2"),
    ],
)
def test_a_legacy_encoding_is_named_as_the_cause(cria, model, tmp_path, flag, text, message):
    (tmp_path / "old").write_bytes(text.encode("cp1252"))
    assert message in cria("run", "-m", model, "-p", "hi", flag, tmp_path / "old", status=1).stderr
