"""Texts that tell tokenizers apart, and the makers' pre-tokenizers built with `tokenizers`."""

import functools
import json
import math
import random

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

SAMPLES = [
    "Hello, world! It's 2024; we'LL say I'M here, they'Re not, and 'tis YOU'D.",
    "parseHTTPResponse XMLHttpRequest snake_case_name ÉCOLEÉlève ǅemal ПриветМир ΑΒΓδεζ",
    "1 22 333 4444 55555 3.14159 1,000,000 ½¾ ²³ ٣٤٥٦ １２３４ Ⅻ x86_64 0xDEADBEEF",
    "a  b   c\t\td \n e\n\n\nf\r\ng \r\n\r\n  h\u00a0i\u3000j\u2028k\u0085l\u180e\u180em   ",
    "def f(x):\n    return x[0]/2  # ratio\n\n\tif (a && b) {\n\t\t//ok\n}\n/path/to;\n//x",
    "我想在Apple工作1314151天～你好，世界。こんにちはカタカナー漢字、「引用」々",
    "한국어 문장입니다 \u1112\u1161\u11ab\u1100\u1173\u11af 각\u11a7",
    "नमस्ते दुनिया \u0958 ภาษาไทยน้ำ مَرْحَبًا بالعالم שָׁלוֹם தமிழ் கொ \u0b95\u0bc6\u0bbe ខ្មែរ",
    "cafe\u0301 caf\u00e9 \u212b \u2126 q\u0307\u0323 a\u0323\u0307 \u0301 \ufb01 \u0344 Việt",
    "🦙🚀 😶\u200d🌫️ 👍🏽 ©®™ €100 $5 <=> ~^| `x` “quoted” ‘single’ — … ¿qué? \ufeff\x00\x04!\x04!",
    "<b>bold</b> a@b.example http://a.example/b?c=d&e=%20 ''' \"\"\" ...!!! \\n \\x41",
]


def shuffled_text(seed, cuts=2500):
    """Scraps of the samples side by side, so that every kind of character meets every other."""
    rng, whole = random.Random(seed), " ".join(SAMPLES)
    starts = (rng.randrange(len(whole)) for _ in range(cuts))
    return "".join(whole[at : at + rng.randint(1, 8)] for at in starts)


TEXT = "\n".join(SAMPLES) + shuffled_text(1)
CORPUS = [TEXT[at : at + 50] for at in range(0, len(TEXT), 37)]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
ENDING = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}"
LLAMA3 = rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{ENDING}"
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = (
    rf"{CONTRACTION}|{LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}|"
    r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + ENDING
)
O200K = (
    rf"{LEAD}[{UPPER}]*[{LOWER}]+{CONTRACTION}?|{LEAD}[{UPPER}]+[{LOWER}]*{CONTRACTION}?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + ENDING
)
TEKKEN = O200K.replace(CONTRACTION + "?", "").replace("{1,3}", "")
KIMI = r"[\p{Han}]+|" + O200K.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace(r"\n/]", r"\n]")
LING = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|"
    r"\s*[\r\n]|\s+(?!\S)|\s+"
)
DEEPSEEK3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|"
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
    "\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]
DEEPSEEK_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
DEEPSEEK_LETTERS = (
    "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-"
    "\u02af\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1"
    "\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd"
    "\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d"
    "\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4\u1fb6-"
    "\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4"
    "\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d"
    "\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4"
    "\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e"
    "\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a\U00010400-\U0001044f"
    "\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2"
    "\U000118a0-\U000118df\U0001e900-\U0001e943]+"
)
DEEPSEEK_PUNCTUATION = "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
DIGITS = pre_tokenizers.Digits(individual_digits=True)
GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
# GPT-2's pattern as a pass of its own, for the two rows that go on splitting after it.
GPT2_PASS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

# Each value of tokenizer.ggml.pre: its passes, and which of NFC, whole words and BOS it has.
ROWS = {
    "default": ([r"[\p{P}\$\+<=>\^~\|]+", GPT2_PASS, r"\p{N}+", "[0-9][0-9][0-9]"], ""),
    "falcon": ([r"[\p{P}\$\+<=>\^~\|`]+", GPT2_PASS, "[0-9][0-9][0-9]"], ""),
    "gpt-2": ([GPT2], ""),
    "olmo": ([GPT2], "nfc"),
    "smollm": ([DIGITS, GPT2], ""),
    "command-r": ([DIGITS, GPT2], "nfc"),
    "llama-bpe": ([LLAMA3], "whole bos"),
    "glm4": ([LLAMA3], "whole"),
    "dbrx": ([LLAMA3], ""),
    "qwen2": ([QWEN2], "nfc"),
    "stablelm2": ([QWEN2], ""),
    "qwen35": ([QWEN35], "nfc"),
    "gpt-4o": ([O200K], "whole"),
    "minimax-m2": ([O200K], "nfc"),
    "tekken": ([TEKKEN], "whole bos"),
    "kimi-k2": ([KIMI], "whole"),
    "deepseek-v3": (DEEPSEEK3, ""),
    "joyai-llm": (DEEPSEEK3, ""),
    "deepseek-coder": (["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_CJK, DIGITS], ""),
    "deepseek-llm": (
        ["[\r\n]", DEEPSEEK_LETTERS, DEEPSEEK_PUNCTUATION, r"\s+$", DEEPSEEK_CJK, DIGITS],
        "",
    ),
    "bailingmoe2": ([LING], "nfc"),
}
SPECIALS = ["<|begin|>", "<|im_end|>"]


@functools.cache
def unsplit_model():
    """Trained with no splitting, so that its merges cross any boundary that cria might miss."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=4000,
        special_tokens=SPECIALS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer.to_str()


def byte_level_tokenizer(row):
    passes, traits = ROWS[row]
    description = json.loads(unsplit_model())
    description["model"]["ignore_merges"] = "whole" in traits
    tokenizer = Tokenizer.from_str(json.dumps(description))
    steps = [
        pre_tokenizers.Split(Regex(step), "isolated") if isinstance(step, str) else step
        for step in passes
    ]
    if passes[-1] is not GPT2:
        steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    if "nfc" in traits:
        tokenizer.normalizer = normalizers.NFC()
    return tokenizer


@functools.cache
def character_model():
    """Its alphabet is cut short, so that the rarer characters fall back to bytes."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(
        vocab_size=1500, special_tokens=reserved, limit_alphabet=120, show_progress=False
    )
    tokenizer.train_from_iterator([text.replace("\0", "") for text in CORPUS], trainer)
    description = json.loads(tokenizer.to_str())
    del description["added_tokens"][3:]
    return json.dumps(description)


def metaspace_tokenizer(style):
    """`style` is llama2, gemma, or a Metaspace pre-tokenizer's scheme as Mistral has it."""
    tokenizer = Tokenizer.from_str(character_model())
    if style == "llama2":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    elif style == "gemma":
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("▁▁", "\n\n", "<b>")])
    else:
        tokenizer.normalizer = normalizers.Sequence([])
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=style, split=False)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def convert_tokenizer(cria, folder, tokenizer, files=None):
    """Converts a Llama of zeros that has this tokenizer, two spare ids and these further files."""
    size, width = tokenizer.get_vocab_size() + 2, 8
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": size,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": 64,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    shapes = {"embed_tokens": [size, width], "norm": [width]}
    shapes |= {f"layers.0.{name}_layernorm": [width] for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": [width, width] for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": [width, width] for name in ("gate", "up", "down")}
    entries, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 4 * math.prod(shape)]
        entries[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    header = json.dumps(entries).encode()

    weights = len(header).to_bytes(8, "little") + header + bytes(end)
    (folder / "model.safetensors").write_bytes(weights)
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, text in ({"config.json": json.dumps(config)} | (files or {})).items():
        (folder / name).write_text(text, encoding="utf-8")
    cria("convert", folder, "-o", folder / "model.gguf", "--type", "f32")
    return folder / "model.gguf"


def tokenize(cria, model, text, *flags):
    """cria's ids for exactly these characters or bytes."""
    done = cria("tokenize", "-m", model, "--stdin", "--ids", "--no-escape", *flags, input=text)
    return json.loads(done.stdout)


def published_cases(model):
    """The texts and ids that llama.cpp keeps beside a vocabulary-only file."""
    separator = b"\n__ggml_vocab_test__\n"
    texts = model.with_suffix(".gguf.inp").read_bytes().removesuffix(separator).split(separator)
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    assert lines
    return [(text, [*map(int, line.split())]) for text, line in zip(texts, lines, strict=True)]
