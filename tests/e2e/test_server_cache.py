"""Exactness and reuse through the server, on tiny random models. A cold server is the reference,
and log-probabilities are compared bit for bit."""

import re
from concurrent.futures import ThreadPoolExecutor

from clients import STRICT, Served
from test_engine import chat, model, text  # noqa: F401

FLAGS = "-c", 4096, "--ignore-eos"


def ask(server, messages, seed=5, **extra):
    return server.openai.chat.completions.create(
        model="", messages=messages, seed=seed, max_tokens=6, logprobs=True, extra_body=extra
    )


def outcome(reply):
    return [(token.id, token.logprob) for token in reply.choices[0].logprobs.content]


def test_sixteen_at_once_equal_each_alone(cria, model):  # noqa: F811
    chats = [chat(text(i % 3, 1 + 30 * (i % 4)), text(i, 3 + i)) for i in range(16)]
    with Served(cria, model, *FLAGS, "-ub", 67, "-t", 2) as server, ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, [server] * 16, chats, range(16)))
        assert server.metric("llamacpp:n_decode_total") < 16 * 6
    with Served(cria, model, *FLAGS, "--spec-type", "none") as server:
        alone = [ask(server, chats[i], i, cache_prompt=False) for i in range(16)]
        assert server.metric("cria:cached_tokens_total") == 0
    assert [outcome(reply) for reply in together] == [outcome(reply) for reply in alone]


def test_a_chat_resumes_from_its_last_unchanged_message(cria, model, tmp_path):  # noqa: F811
    template = tmp_path / "strict.jinja"
    template.write_text(STRICT)
    flags = *FLAGS, "--chat-template-file", template, "--reasoning", "off"
    system = text(1, 2000 if model.stem == "hybrid" else 300)
    # The replayed reply lacks the empty reasoning that it was generated after.
    rewritten = chat(system, "hi", "Hello", "more")
    edited, fresh = chat(system, "hi", "Hello", "Less"), chat(system, "Other")
    with Served(cria, model, *flags) as server:
        ask(server, chat(system, "hi"))
        for messages, kept in (rewritten, 2), (edited, 3), (fresh, 1):
            unrelated = server.call("/completion", {"prompt": text(kept, 40), "n_predict": 1})
            assert unrelated["tokens_cached"] < 9
            unchanged = "<|im_start|>".join(
                server.prompt(messages).split("<|im_start|>")[: kept + 1]
            )
            length = len(server.call("/tokenize", {"content": unchanged})["tokens"])
            seen = len(server.log)
            reply = ask(server, messages)
            assert (
                length
                <= reply.usage.prompt_tokens_details.cached_tokens
                <= length + len("_assistant\n")
            )
            (miss,) = re.findall(
                r"cache miss, computing (\d+) of \d+ tokens: .+", server.log[seen:]
            )
            assert int(miss) == reply.timings["prompt_n"]
            if messages is rewritten:
                resumed = outcome(reply)
    with Served(cria, model, *flags) as server:
        assert outcome(ask(server, rewritten)) == resumed
