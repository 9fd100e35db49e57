"""The default model holds a conversation through each API, as the official clients speak them."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
from clients import APIS, Served  # noqa: E402


@pytest.fixture(scope="module")
def server(cria):
    # The user's own cache and hub, so that the model is downloaded only once.
    own = type(cria)(cria.path, Path.home())
    own.env = dict(os.environ)
    with Served(own, None, "--temp", 0, "-t", 2) as served:
        yield served


@pytest.mark.parametrize("api", APIS)
def test_it_remembers_the_conversation(server, api):
    messages = [{"role": "user", "content": f"My name is Ada, and I use {api}. Just say hello."}]
    greeting = server.ask(api, False, messages, limit=24)
    assert server.ask(api, True, messages, limit=24) == greeting
    messages.append({"role": "assistant", "content": greeting.content})
    messages.append({"role": "user", "content": "What is my name?"})
    before = server.metric("llamacpp:prompt_tokens_total")
    assert "Ada" in server.ask(api, True, messages, limit=24).content
    assert server.metric("llamacpp:prompt_tokens_total") - before < 20  # The question alone.


@pytest.mark.filterwarnings("ignore:deprecated")
def test_it_completes_text(server):
    prompt = "The capital of France is"
    plain = server.openai.completions.create(model="", prompt=prompt, max_tokens=4).choices[0].text
    assert "Paris" in plain
    assert server.call("/completion", {"prompt": prompt, "n_predict": 4})["content"] == plain


def test_like_texts_have_near_embeddings(server):
    texts = [
        "The cat slept on the sofa",
        "A kitten napped on the couch",
        "Interest rates rose again",
    ]
    reply = server.openai.embeddings.create(model="", input=texts, encoding_format="float")
    cat, kitten, rates = (np.array(item.embedding) for item in reply.data)
    assert cat @ cat == pytest.approx(1) and cat @ kitten > max(cat @ rates, kitten @ rates)
