"""Every word of a random conversation that a model must see is in its prompt, and in order.

CRIA_TEMPLATES names a folder of further templates. Those may also refuse a conversation.
"""

import json
import os
import random
from pathlib import Path

import pytest
from clients import STRICT, Served
from e2e.conftest import PUBLIC
from random_conversations import Conversation
from scripted import CHATML, write_scripted

ROUNDS = int(os.environ.get("CRIA_ROUNDS", 40))
OWN = Path(__file__).parents[1] / "data" / "templates"
FURTHER = sorted(Path(os.environ.get("CRIA_TEMPLATES", OWN / "none")).glob("*.jinja"))
FILES = [*sorted(OWN.glob("*.jinja")), *sorted((PUBLIC / "templates").glob("*.jinja")), *FURTHER]
TEMPLATES = {"plain": CHATML, "strict": STRICT, "gemma": "gemma", "mistral-v7": "mistral-v7"} | {
    path.stem: path.read_text(encoding="utf-8") for path in FILES
}


@pytest.fixture(scope="module", params=TEMPLATES)
def server(request, cria, tmp_path_factory):
    model = tmp_path_factory.mktemp("script") / "script.gguf"
    write_scripted(model, ["."], TEMPLATES[request.param])
    with Served(cria, model) as served:
        served.name = request.param
        yield served


def shown(server, conversation, body):
    with server.open("/apply-template", body) as response:
        answer = json.load(response)
    if "error" in answer and server.name in [path.stem for path in FURTHER]:
        pytest.xfail(answer["error"]["message"])
    assert "prompt" in answer, (answer, body)
    assert conversation.faults(answer["prompt"]) == [], (answer["prompt"], body)
    return answer["prompt"]


def test_a_chat_is_shown_whole(server):
    for seed in range(ROUNDS):
        conversation = Conversation(random.Random(f"{server.name} {seed}"))
        shown(server, conversation, conversation.chat())


@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_another_dialect_is_shown_whole(server, dialect):
    for seed in range(ROUNDS // 8):
        conversation = Conversation(random.Random(f"{server.name} {dialect} {seed}"))
        prompt = shown(server, conversation, conversation.equivalent(dialect))
        body = getattr(conversation, dialect)() | {
            "max_tokens": 1,
            "cache_salt": f"{dialect}{seed}",
        }
        timings = server.call(f"/v1/{dialect}", body)["timings"]
        again = server.call(
            "/completion", {"prompt": prompt, "n_predict": 0, "cache_salt": body["cache_salt"]}
        )
        assert (again["timings"]["cache_n"], again["timings"]["prompt_n"]) == (
            timings["prompt_n"] - 1,
            1,
        ), (prompt, body)
