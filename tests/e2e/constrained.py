"""Two ways to probe a constraint: a model that babbles within it, and the matcher on given text.

Tests load this as a plugin, after importing it: PYTEST_DONT_REWRITE.
"""

import json
import subprocess

import pytest
from library import Engine, load
from scripted import END, write_scripted

# Tokens that cross the borders between a grammar's elements, and between characters.
PIECES = ["ab", "abc", "ba", "aaaa", "cc", '":', '",', '"}', "},", "12", "0.", "\\u", "true", "é"]
PIECES += [b"\xa9a", b"a\xc3", "aa", "aa"]
FIRST_PIECE = END + 3
SPELLINGS = {byte: bytes([byte]) for byte in range(256)} | {FIRST_PIECE - 1: b"th"}
SPELLINGS |= {
    FIRST_PIECE + i: piece if isinstance(piece, bytes) else piece.encode()
    for i, piece in enumerate(PIECES)
}

# Any allowed token may come, but those that close something are likelier.
BABBLE = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 3000}
BABBLE["logit_bias"] = [[ord('"'), 3], [ord("\\"), 2], [ord("]"), 2], [ord("}"), 1], [END, 3]]


class Matcher:
    def __init__(self, cria, folder):
        self.path = cria.path.parent / "tests" / "unit" / "matcher"
        self.model = write_scripted(folder / "babbler.gguf", PIECES, lead=0)

    def allowed(self, texts, **constraint):
        """For each text, the set of tokens that may follow it, or None if it is refused."""
        if not self.path.is_file():
            pytest.skip(f"{self.path} is absent; `make test` builds it")
        ids = [list(text.encode() if isinstance(text, str) else text) for text in texts]
        job = json.dumps(constraint | {"texts": ids})
        done = subprocess.run(
            [self.path, self.model], input=job, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return [None if tokens is None else set(tokens) for tokens in json.loads(done.stdout)]

    def accepted(self, texts, **constraint):
        results = zip(texts, self.allowed(texts, **constraint), strict=True)
        return [text for text, tokens in results if tokens and END in tokens]


@pytest.fixture(scope="session")
def matcher(cria, tmp_path_factory):
    return Matcher(cria, tmp_path_factory.mktemp("babbler"))


@pytest.fixture(scope="module")
def babbler(cria, matcher):
    """An engine whose model finds every token equally likely."""
    with Engine(load(cria), matcher.model, spec_type="none") as engine:
        yield engine


def babble(engine, count, **body):
    """The replies to `count` seeds that ended by themselves, which most must."""
    start = {} if "messages" in body else {"prompt": "go"}
    replies = engine.ask_together(BABBLE | start | body | {"seed": seed} for seed in range(count))
    for reply in replies:
        assert reply.finish != "error", reply.detail
    ended = [reply for reply in replies if reply.finish != "length"]
    assert len(ended) > count / 2, replies[0].content
    return ended
