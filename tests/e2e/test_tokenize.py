"""cria tokenize against published ids, and against `tokenizers` on files that `gguf` wrote."""

import json
import random

import gguf
import pytest
from support.tokenizing import (
    ROWS,
    SPECIALS,
    TEXT,
    byte_level_tokenizer,
    published_cases,
    shuffled_text,
    tokenize,
    unsplit_model,
)

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def write_vocabulary(path, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    for name, value in keys.items():
        add = {str: writer.add_string, int: writer.add_uint32, list: writer.add_array}[type(value)]
        add(f"tokenizer.ggml.{name}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def write_byte_level(folder, row, more=()):
    model = json.loads(unsplit_model())["model"]
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), *more]
    return write_vocabulary(
        folder / "vocabulary.gguf",
        model="gpt2",
        pre=row,
        tokens=tokens,
        token_type=[3 if token in SPECIALS else 1 for token in tokens],
        merges=[" ".join(pair) for pair in model["merges"]],
        bos_token_id=0,
    )


def write_characters(folder, model):
    """Runs of one character merge without end, which is the merger's worst case."""
    runs = [character * 2**power for power in range(5) for character in "z▁\n"]
    tokens = ["<unk>", "<s>", "</s>", *BYTE_TOKENS, *runs]
    return write_vocabulary(
        folder / "vocabulary.gguf",
        model=model,
        tokens=tokens,
        token_type=[2, 3, 3] + [6] * 256 + [1] * len(runs),
        scores=[-float(i) for i in range(len(tokens))],
        merges=[f"{run} {run}" for run in runs[:-3]],
    )


def decoded(cria, model, data):
    """The pieces that the default output shows, joined again."""
    flags = ("--stdin", "--no-escape", "--no-bos")
    ids = tokenize(cria, model, data, "--no-bos")
    listing = cria("tokenize", "-m", model, *flags, input=data, text=False).stdout
    heads = [b"'\n%6d -> '" % token for token in ids] + [b"'\n     0 -> '"]
    listing, pieces, at = b"'\n" + listing[:-2] + heads[-1], [], 0
    for head, following in zip(heads, heads[1:], strict=False):
        begin = at + len(head)
        at = listing.index(following, begin)
        pieces.append(listing[begin:at])
    return b"".join(pieces)


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "deepseek-coder"])
def test_published_ids(cria, public, name):
    model = public / "vocab" / f"ggml-vocab-{name}.gguf"
    for text, ids in published_cases(model):
        assert tokenize(cria, model, text, "--no-bos", "--no-parse-special") == ids, text


@pytest.mark.parametrize("row", ROWS)
def test_each_pre_tokenizer_matches_its_maker(cria, tmp_path, row):
    text = TEXT + "<|im_end|>" + shuffled_text(2)
    bos = [0] if "bos" in ROWS[row][1] else []
    expected = bos + byte_level_tokenizer(row).encode(text).ids
    assert tokenize(cria, write_byte_level(tmp_path, row), text) == expected


@pytest.mark.parametrize("kind", ["gpt-2", "deepseek-v3", "llama", "gemma4"])
def test_any_bytes_round_trip(cria, tmp_path, kind):
    model = (write_byte_level if kind in ROWS else write_characters)(tmp_path, kind)
    malformed = b"\xff \xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80 \x80\x80 z\xe4\xb8"
    data = TEXT.encode()[:3000] + random.Random(3).randbytes(5000) + malformed
    assert decoded(cria, model, data) == (b" " if kind == "llama" else b"") + data


@pytest.mark.parametrize("row", ["gpt-4o", "deepseek-llm"])
def test_a_megabyte_of_one_character(cria, tmp_path, row):
    """A pattern that backtracks would meet PCRE2's limits, or run for hours."""
    model, reference = write_byte_level(tmp_path, row), byte_level_tokenizer(row)
    runs = ["z", "Z", " ", "\n", "7", "!", "\u0301"]
    short = "<|im_end|>".join(run * 1500 + "1" for run in runs)
    assert tokenize(cria, model, short) == reference.encode(short).ids

    long = "<|im_end|>".join(run * (2**20 // len(run.encode())) + "1" for run in runs)
    sizes = {token: len(name) for name, token in reference.get_vocab().items()}
    assert sum(map(sizes.get, tokenize(cria, model, long))) == len(long.encode())


@pytest.mark.parametrize("kind", ["llama", "gemma4"])
def test_a_megabyte_that_merges_as_one_word(cria, tmp_path, kind):
    space, sixteen_z, sixteen_newlines = 260, 271, 273
    ids = tokenize(cria, write_characters(tmp_path, kind), "z" * 2**20 + "\n" * 2**20, "--no-bos")
    assert ids == [space] * (kind == "llama") + [sixteen_z] * 2**16 + [sixteen_newlines] * 2**16


@pytest.mark.parametrize(
    ("name", "place", "token", "row"),
    [
        ("default", 128000, "<|begin_of_text|>", "llama-bpe"),
        ("default", 151643, "<|endoftext|>", "qwen2"),
        ("default", 32013, "<|endoftext|>", "default"),
        ("smollm", 32013, "<｜begin▁of▁sentence｜>", "smollm"),
    ],
)
def test_an_unnamed_pretokenizer_is_told_by_the_vocabulary(cria, tmp_path, name, place, token, row):
    reference = byte_level_tokenizer(row)
    filler = [f"[PAD{i}]" for i in range(reference.get_vocab_size(), place)]
    model = write_byte_level(tmp_path, name, [*filler, token])
    assert tokenize(cria, model, TEXT, "--no-bos") == reference.encode(TEXT).ids


def test_flags_and_output(cria, tmp_path):
    model = write_characters(tmp_path, "llama")

    def output(*flags):
        return cria("tokenize", "-m", model, *flags).stdout

    assert output("-p", "zz") == "     1 -> '<s>'\n   260 -> ' '\n   262 -> 'zz'\n"
    assert output("-p", "zz", "--ids", "--show-count") == (
        "[1, 260, 262]\nTotal number of tokens: 3\n"
    )
    assert output("-p", "", "--ids", "--no-bos") == "[]\n"
    assert output("-p", r"\n\x7a", "--ids", "--no-bos") == "[260, 261, 259]\n"
    assert output("-p", r"\n", "--ids", "--no-bos", "--no-escape") == "[260, 95, 113]\n"
    assert output("-p", "<s></s>", "--ids") == "[1, 2]\n"
    assert output("-p", "<s>", "--ids", "--no-parse-special") == "[1, 260, 63, 118, 65]\n"

    (code := tmp_path / "code.c").write_text(r"\n")
    assert output("-f", code, "--ids", "--no-bos") == "[260, 95, 113]\n"
    assert output("-f", code, "--ids", "--no-bos", "-e") == "[260, 261]\n"

    (tmp_path / "é text.txt").write_bytes(b"z\r\n")
    assert output("-f", tmp_path / "é text.txt", "--ids") == "[1, 260, 259, 16, 261]\n"
    assert "exactly one" in cria("tokenize", "-m", model, status=2).stderr
    assert "gone.txt" in cria("tokenize", "-m", model, "-f", tmp_path / "gone.txt", status=1).stderr


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "gpt2", "pre": "novel", "tokens": ["a"], "merges": ["a a"]}, '"novel"'),
        ({"model": "bert", "tokens": ["a"]}, '"bert"'),
        ({"model": "gpt2", "tokens": ["a"]}, "merges"),
        ({"model": "llama"}, "tokens"),
        ({"model": "llama", "tokens": [1, 2]}, "tokens"),
        ({"model": "llama", "tokens": ["a", "b"], "scores": [0.0]}, "scores"),
        ({"model": "llama", "tokens": ["a"], "token_type": ["1"]}, "token_type"),
    ],
)
def test_a_bad_vocabulary_gets_cause_and_remedy(cria, tmp_path, keys, cause):
    model = write_vocabulary(tmp_path / "bad.gguf", **keys)
    problem, remedy = cria("tokenize", "-m", model, "-p", "a", status=1).stderr.split("; ")
    assert cause in problem
    assert "model" in remedy
