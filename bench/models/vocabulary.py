"""A made-up tokenizer of any size."""

SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tokenizer_meta(vocab: int) -> dict[str, object]:
    """Byte-level BPE: id 0..255 is that byte, then the special tokens, then made-up words."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [b for b in range(256) if b not in visible]
    tokens = [chr(b) if b in visible else chr(256 + hidden.index(b)) for b in range(256)]
    tokens += SPECIAL_TOKENS + ["th"]
    tokens += [f"\u0120w{i}" for i in range(len(tokens), vocab)]
    return {
        "tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.merges": ["t h"],
        "tokenizer.ggml.token_type": [3 if t in SPECIAL_TOKENS else 1 for t in tokens],
        "tokenizer.ggml.bos_token_id": 256, "tokenizer.ggml.eos_token_id": 258,
        "tokenizer.ggml.add_bos_token": False, "tokenizer.chat_template": CHATML,
    }  # fmt: skip
