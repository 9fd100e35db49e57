"""cria template against transformers itself, on a folder of templates.

CRIA_TEMPLATES names the folder; by default it is the published templates beside the repository.
"""

import json
import os
from pathlib import Path

import pytest
from e2e.template_conversations import CONVERSATIONS
from e2e.template_reference import render, variables_of, with_parsed_arguments


@pytest.fixture(scope="module")
def apply_chat_template():
    transformers = pytest.importorskip("transformers")
    tokenizers = pytest.importorskip("tokenizers")
    empty = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=empty)

    def apply(source, body):
        messages = with_parsed_arguments(body["messages"])
        try:
            return tokenizer.apply_chat_template(
                messages, chat_template=source, tokenize=False, **variables_of(body)
            )
        except Exception:  # A template can raise anything that Python can.
            return None

    return apply


def test_templates_match_transformers(cria, apply_chat_template, tmp_path, request):
    folder = os.environ.get("CRIA_TEMPLATES") or request.getfixturevalue("public") / "templates"
    paths = sorted(Path(folder).glob("*.jinja"))
    assert paths
    file, rendered, wrong = tmp_path / "request.json", 0, []
    for name, body in CONVERSATIONS.items():
        file.write_text(json.dumps(body))
        for path in paths:
            source = path.read_bytes().decode()
            done = cria("template", "--chat-template-file", path, "--request", file, status=None)
            expected = apply_chat_template(source, body)
            if expected is None and ".append(" in source:  # Only transformers forbids it.
                expected = render(source, body)
            rendered += expected is not None
            if (done.returncode, done.stdout) != (int(expected is None), expected or ""):
                wrong.append(f"{path.name}, {name}: {done.stderr}")
            if render(source, body) != expected:
                wrong.append(f"{path.name}, {name}: the reference of `make test` differs")
    print(f"{len(paths)} templates, {rendered} prompts")
    assert rendered
    assert not wrong, "\n".join(wrong)
