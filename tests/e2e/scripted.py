"""A real GGUF model that says a script, whatever it is asked.

Its layer adds nothing, so each token's embedding alone picks the next one: any token of a prompt
leads to the script's first piece, each piece to the next, and the last to the end of the turn.
"""

import gguf
import numpy as np
from triangle.gguf_file import save

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
THINKING = CHATML.replace("assistant\n", "assistant\n<think>\n").replace(
    "{{ m.content }}",
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}",
)
END = 256  # Ids below this are bytes; then come this one, <|im_start|>, the markers and the script.

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
_SPELLING = [chr(b) if b in _VISIBLE else chr(256 + _HIDDEN.index(b)) for b in range(256)]


class Control(str):
    """A piece that is a control token."""


class Added(str):
    """A piece that is a user-defined token."""


def write_scripted(path, pieces, template=CHATML, markers=None, lead=30.0, keys=None):
    """Writes the model and returns its path.

    Each of `pieces`, str or bytes, is one token. `markers` maps the text of further control tokens
    to the index of the piece that follows them. The scripted token's logit is `lead`; the others
    are 0. `keys` adds metadata, whose values are numbers, booleans or lists.
    """
    markers = markers or {}
    controls = ["<|im_end|>", "<|im_start|>", *markers]
    types = [1] * END + [3] * len(controls) + [1]
    types += [{Control: 3, Added: 4}.get(type(piece), 1) for piece in pieces]
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    tokens = [*_SPELLING, *controls, "th"]
    first = len(tokens)
    for piece, kind in zip(pieces, types[first:], strict=True):
        tokens.append("".join(_SPELLING[byte] for byte in piece) if kind == 1 else piece.decode())

    # Column i means "piece i comes next". After the norm, a one-hot row has length sqrt(width).
    width = (len(pieces) // 64 + 1) * 64
    column = [0] * first + list(range(1, len(pieces) + 1))
    column[END + 2 : END + len(controls)] = markers.values()
    output = np.zeros((len(tokens), width), "f4")
    output[[*range(first, len(tokens)), END], range(len(pieces) + 1)] = lead / width**0.5

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(32768)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(64)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(64)
    writer.add_value_length(64)
    writer.add_layer_norm_rms_eps(1e-12)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges(["t h"])
    writer.add_eos_token_id(END)
    writer.add_add_bos_token(False)
    if template:
        writer.add_chat_template(template)
    adders = {
        float: writer.add_float32,
        int: writer.add_int32,
        bool: writer.add_bool,
        list: writer.add_array,
    }
    for key, value in (keys or {}).items():
        adders[type(value)](key, value)

    writer.add_tensor("token_embd.weight", np.eye(width, dtype="f4")[column])
    writer.add_tensor("output.weight", output)
    for name in "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm":
        writer.add_tensor(f"{name}.weight", np.ones(width, "f4"))
    for name in "attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up":
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((64, width), "f4"))
    for name in "attn_output", "ffn_down":
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((width, 64), "f4"))
    save(writer)
    return path
