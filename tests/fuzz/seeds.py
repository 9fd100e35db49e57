"""Each function yields the first inputs of the fuzzer of its name. `tiny` makes tiny models."""

import json
import struct
from pathlib import Path

import gguf as gguf_package
from support.tokenizing import SAMPLES
from triangle import CASES

TESTS = Path(__file__).parents[1]
PAGE_TOKENS = 128


def gguf(tiny):
    yield (TESTS / "data" / "sample.gguf").read_bytes()
    for name in CASES:
        path = tiny(name)
        yield path.read_bytes()[: gguf_package.GGUFReader(path).data_offset]


def safetensors(_tiny):
    for dtype, size in ("F32", 4), ("BF16", 2), ("F8_E4M3", 1), ("I64", 8), ("BOOL", 1):
        entries = {"__metadata__": {"format": "pt"}}
        entries["a"] = {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * size]}
        entries["b"] = {"dtype": "F16", "shape": [], "data_offsets": [6 * size, 6 * size + 2]}
        header = json.dumps(entries).encode()
        yield struct.pack("<Q", len(header)) + header + bytes(6 * size + 2)


def cache(_tiny):
    for length, first in (0, 0), (5, 0), (200, 0), (200, 1):
        pages = -(-length // PAGE_TOKENS)
        header = struct.pack("<8sIiQ4i", b"criaseq", 1, length, 0, first, 0, 0, 0)
        yield header + bytes(4 * (length + 2 * pages - first + (length > 0)))


def tokenizer(tiny):
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [*map(chr, visible), *map(chr, range(256, 324))]
    words = ["t", "h", "e", "th", "the", "▁", "▁the", "<s>", "</s>", "  ", "<unk>"]
    kinds = [1, 1, 1, 1, 1, 1, 1, 3, 3, 4, 2]
    path = tiny.root / "vocabulary.gguf"
    patterns = ["qwen2", "llama-bpe", "gpt-4o", "deepseek-v3", "gpt-2"]
    families = [("llama", "default"), ("gemma4", "default"), *(("gpt2", pre) for pre in patterns)]
    for number, (model, pre) in enumerate(families):
        first = alphabet if model == "gpt2" else [f"<0x{byte:02X}>" for byte in range(256)]
        writer = gguf_package.GGUFWriter(path, "llama")
        writer.add_tokenizer_model(model)
        writer.add_tokenizer_pre(pre)
        writer.add_token_list(words + first)
        writer.add_token_types(kinds + [1 if model == "gpt2" else 6] * 256)
        if model == "llama":
            writer.add_token_scores([-float(i) for i in range(len(words) + 256)])
        writer.add_token_merges(["t h", "th e"])
        writer.add_bos_token_id(7)
        writer.add_eos_token_id(8)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        yield path.read_bytes() + ("".join(SAMPLES[number:][:2]) + "<s> the  </s>").encode()


def jinja(_tiny):
    for line in (TESTS / "data" / "jinja_snippets.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            yield line.removeprefix("!").replace("⏎", "\n").replace("␍", "\r")


def grammar(_tiny):
    yield 'root ::= item ("\\n" item){0,9} # A list\r\nitem ::= "- " [^\\n]+'
    yield 'root ::= ("(" root ")" | [a-c\\u00e9-\\U0001f999]{2,} | .?)* | ""'
    yield 'root ::= a{7,20} b\na ::= | "\\x41" | (\n  b? "é"\n){3}\nb ::= [\\]-] | <[1]> | !<x>'


def schema(_tiny):
    number = {"type": "number", "exclusiveMinimum": -0.25, "maximum": 1234, "multipleOf": 50}
    text = {"pattern": r"^(a|\d{2,3})+[^\s\u00e9-\u0fff]?$|^x.*$", "minLength": 1}
    records = [{"properties": {"k": {"const": k}}, "required": ["k"]} for k in ("a", [1.5, {}])]
    values = [
        number,
        {"type": ["integer", "null"], "minimum": -17, "exclusiveMaximum": 1e9, "multipleOf": 1.5},
        text,
        {"format": "date-time", "maxLength": 99},
        {"enum": ["a\n", None, 2.0, {"b c": []}], "maxLength": 2},
        {"prefixItems": [True, {"$ref": "#/properties/v"}], "items": False, "minItems": 1},
        {"oneOf": records, "allOf": [{"maxProperties": 3}]},
        {"anyOf": [{"not": {}}, {"propertyNames": {"maxLength": 3}, "minProperties": 1}]},
    ]
    for syntax, value in enumerate(values):
        whole = {"properties": {"v": value}, "required": ["v"], "additionalProperties": number}
        yield json.dumps(value)
        for padding in range(syntax, syntax + 3):  # The size picks the syntax.
            yield json.dumps(whole) + " " * padding


def reply(_tiny):
    dsml = "｜DSML｜"
    deepseek = (
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>%s<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    )
    calls = [
        '<tool_call>\n{"name": "f", "arguments": {"s": "a\\n", \'a\': [1, True,]}}\n</tool_call>',
        "<tool_call>\n<function=f>\n<parameter=s>\n<a>\n</parameter>\n<parameter=n>\n3.0\n"
        "</parameter>\n</function>\n</tool_call>",
        '<minimax:tool_call><invoke name="f"><parameter name="a">{"x": -1e5}</parameter></invoke>'
        "</minimax:tool_call>",
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>commentary "
        'to=functions.f <|constrain|>json<|message|>{"s": "é"}',
        '<|channel>thought\na<channel|><|tool_call>call:f{s:<|"|>a<|"|>,a:[{k:null}]}<tool_call|>',
        f'<{dsml}tool_calls><{dsml}invoke name="f"><{dsml}parameter name="n" string="false">3'
        f"</{dsml}parameter></{dsml}invoke></{dsml}tool_calls>",
        "<tool_call>f<arg_key>s</arg_key><arg_value>a</arg_value></tool_call>",
        '<|python_tag|>{"name": "f", "parameters": {"s": "a"}}; {"name": "f", "parameters": "{}"}',
        '[TOOL_CALLS]f[CALL_ID]abcDEF012[ARGS]{"s": "a"}',
        '[TOOL_CALLS][{"name": "f", "args": {"s": "a"}}, {"name": "f", "s": "b"}]',
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0"
        '<|tool_call_argument_begin|>{"s": "a"}<|tool_call_end|><|tool_calls_section_end|>',
        deepseek % 'f<｜tool▁sep｜>{"s": "a"}',
        deepseek % 'function<｜tool▁sep｜>f\n```json\n{"s": "a"}\n```',
    ]
    for number, call in enumerate(calls):
        syntax = number % 8 + number // 8 * 128
        yield bytes([syntax]) + f"<think>a</think>\n\nb {call}\n".encode()
        yield bytes([syntax + 8]) + call.encode()
        yield bytes([syntax + 24]) + (call + call).encode()
        yield bytes([syntax + 16]) + f'- "{call}" `a`\n> b\n```py\nc\n{call}'.encode()
