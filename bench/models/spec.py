"""A model as metadata and a list of tensor shapes, before it has any weights."""

from dataclasses import dataclass, field


class Wide(int):
    """A number in the metadata that is written with 64 bits."""


@dataclass
class Tensor:
    name: str
    shape: tuple[int, ...]  # GGUF order: the row length first
    type: str
    mean: float
    std: float
    hole: bool = False  # All zero, and takes no room on a file system that has sparse files.
    skew: float = 0  # For F32: each row is scaled by e to a normal power of this deviation.
    choices: int = 0  # For I32: each row holds different numbers below this.


@dataclass
class Model:
    arch: str
    vocab: int
    meta: dict[str, object]
    tensors: list[Tensor] = field(default_factory=list)

    def matrix(self, name: str, type: str, *shape: int) -> None:
        self.tensors.append(Tensor(f"{name}.weight", shape, type, 0, shape[0] ** -0.5))

    def vector(self, name: str, *shape: int, mean: float = 0, std: float = 0.1) -> None:
        self.tensors.append(Tensor(name, shape, "F32", mean, std))

    def norm(self, name: str, size: int, mean: float = 1) -> None:
        self.vector(f"{name}.weight", size, mean=mean, std=mean / 10)

    def ends(self, width: int, embed: str, head: str | None) -> None:
        self.matrix("token_embd", embed, width, self.vocab)
        self.norm("output_norm", width)
        if head:
            self.matrix("output", head, width, self.vocab)

    def attention(self, at: str, type: str, width: int, q: int, kv: int, v: str | None) -> None:
        self.norm(at + "attn_norm", width)
        self.matrix(at + "attn_q", type, width, q)
        self.matrix(at + "attn_k", type, width, kv)
        if v:
            self.matrix(at + "attn_v", v, width, kv)
        self.matrix(at + "attn_output", type, q, width)

    def glu(self, at: str, end: str, up: str, down: str, width: int, ff: int, *n: int) -> None:
        self.matrix(f"{at}ffn_gate{end}", up, width, ff, *n)
        self.matrix(f"{at}ffn_up{end}", up, width, ff, *n)
        self.matrix(f"{at}ffn_down{end}", down, ff, width, *n)


def base_meta(layers: int, width: int, heads: object, kv: object, head: int) -> dict[str, object]:
    return {
        "block_count": layers, "context_length": 131072, "embedding_length": width,
        "attention.head_count": heads, "attention.head_count_kv": kv,
        "attention.key_length": head, "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }  # fmt: skip


def expert_meta(count: int, used: int, ff: int) -> dict[str, object]:
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": ff}
