"""Makes a case's Hugging Face folder with numpy alone, and the same bits on every machine."""

import copy
import json
import math
import struct
import zlib
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from .case import VOCABULARY

SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
INTEGERS = {"I64": np.int64, "I32": np.int32, "I8": np.int8, "U8": np.uint8}


@dataclass
class Stored:
    """An array of the very bytes that a file holds, under a safetensors type."""

    dtype: str
    array: np.ndarray


def noise(key, shape):
    """Uniform in [0, 1), from SplitMix64: numpy's own generators may change between versions."""
    x = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(zlib.crc32(key.encode()) << 32)
    x *= np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((x >> np.uint64(40)) / 2**24).reshape(shape)


def token_ids(case):
    return (noise(f"ids {case.seed}", [case.length]) * VOCABULARY).astype(int).tolist()


def default_fill(name, shape):
    if len(shape) > 1 and not name.endswith("bias"):
        return 0, 1 / math.sqrt(shape[-1])
    return (1 if "norm" in name and not name.endswith("bias") else 0), 0.2


def make_tensor(case, name, shape):
    rules = (rule for pattern, rule in case.fill.items() if fnmatchcase(name, pattern))
    rule = next(rules, default_fill(name, shape))
    uniform = noise(f"{name} {case.seed}", shape)
    values = np.asarray(
        rule(uniform) if callable(rule) else rule[0] + rule[1] * math.sqrt(12) * (uniform - 0.5)
    )
    if values.dtype.kind != "f":
        return values
    return to_floats(store(values.astype(np.float32), case.dtype))


def store(values, dtype):
    if isinstance(values, Stored):
        return values
    if values.dtype.kind != "f":
        return Stored(next(name for name, kind in INTEGERS.items() if values.dtype == kind), values)
    if dtype == "BF16":
        return Stored(dtype, (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16))
    return Stored(dtype, values.astype({"F32": np.float32, "F16": np.float16}[dtype]))


def to_floats(stored):
    if stored.dtype == "BF16":
        return np.array(stored.array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return stored.array.astype(np.float32)


def write_safetensors(path, tensors, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in tensors.items():
        stored, begin = store(values, dtype), len(data)
        data += stored.array.tobytes()
        header[name] = {
            "dtype": stored.dtype,
            "shape": stored.array.shape,
            "data_offsets": [begin, len(data)],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_tokenizer(folder):
    """Byte-level BPE: ids 0 to 255 are those bytes, then a ChatML's markers, then one merge."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    pieces = [chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in range(256)]
    vocab = {piece: id for id, piece in enumerate([*pieces, *SPECIAL_TOKENS, "th"])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": vocab[text], "content": text, "special": True, **flags}
            for text in SPECIAL_TOKENS
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": ["t h"]},
    }
    settings = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "chat_template": CHATML}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_folder(folder, tensors, config, dtype="F32", shards=1):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(folder)
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors, dtype)
        return folder
    # Dealing the tensors out in turn parts weights from their scales, and experts from each other.
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    where = {name: files[i % shards] for i, name in enumerate(tensors)}
    for file in files:
        part = {name: values for name, values in tensors.items() if where[name] == file}
        write_safetensors(folder / file, part, dtype)
    index = {"metadata": {}, "weight_map": where}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def make(case):
    """Returns the tensors and configuration that cria reads, then transformers' tensors."""
    shapes = json.loads(case.data(".json").read_text())
    plain = {name: make_tensor(case, name, shape) for name, shape in shapes.items()}
    tensors, config = dict(plain), copy.deepcopy(case.config)
    if case.publish:
        case.publish(tensors, config)
    return tensors, config, plain
