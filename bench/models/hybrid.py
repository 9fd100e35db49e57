"""Families with recurrent layers."""

import itertools
import math

from .spec import Model, Tensor, Wide, base_meta, expert_meta


def hybrid_meta(key_heads: int, value_heads: int, shared_ff: int) -> dict[str, object]:
    return {
        "expert_shared_feed_forward_length": shared_ff, "full_attention_interval": 4,
        "rope.freq_base": 1e7, "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0], "ssm.conv_kernel": 4, "ssm.state_size": 128,
        "ssm.group_count": key_heads, "ssm.time_step_rank": value_heads,
        "ssm.inner_size": 128 * value_heads,
    }  # fmt: skip


def gated_attention(m: Model, at: str, width: int, heads: int) -> None:
    m.matrix(at + "attn_q", "Q8_0", width, heads * 512)
    m.matrix(at + "attn_k", "Q8_0", width, 512)
    m.matrix(at + "attn_v", "Q8_0", width, 512)
    m.matrix(at + "attn_output", "Q8_0", heads * 256, width)
    m.norm(at + "attn_q_norm", 256)
    m.norm(at + "attn_k_norm", 256)


def delta_net(m: Model, at: str, width: int, key_heads: int, value_heads: int) -> None:
    inner, mixed = 128 * value_heads, 128 * (2 * key_heads + value_heads)
    m.matrix(at + "attn_qkv", "Q8_0", width, mixed)
    m.matrix(at + "attn_gate", "Q8_0", width, inner)
    m.matrix(at + "ssm_conv1d", "F32", 4, mixed)
    m.matrix(at + "ssm_alpha", "F32", width, value_heads)
    m.matrix(at + "ssm_beta", "F32", width, value_heads)
    m.vector(at + "ssm_dt.bias", value_heads, mean=-2, std=0.5)
    m.vector(at + "ssm_a", value_heads, mean=-0.6)
    m.norm(at + "ssm_norm", 128)
    m.matrix(at + "ssm_out", "Q8_0", inner, width)


def mixture(m: Model, at: str, down: str, width: int, ff: int, experts: int) -> None:
    m.matrix(at + "ffn_gate_inp", "F32", width, experts)
    m.glu(at, "_exps", "IQ3_XXS", down, width, ff, experts)
    m.matrix(at + "ffn_gate_inp_shexp", "F32", width)
    m.glu(at, "_shexp", "Q8_0", "Q8_0", width, ff)


def qwen35moe(tiny: bool) -> Model:
    layers, width, heads, experts, used, ff, key_heads = (
        (4, 256, 4, 8, 2, 256, 2) if tiny else (8, 2048, 16, 256, 8, 512, 16)
    )
    m = Model("qwen35moe", 512 if tiny else 49664, base_meta(layers, width, heads, 2, 256))
    m.meta |= expert_meta(experts, used, ff) | hybrid_meta(key_heads, 2 * key_heads, ff)
    m.ends(width, "Q8_0", "Q6_K")
    for i in range(layers):
        at = f"blk.{i}."
        m.norm(at + "attn_norm", width)
        if i % 4 == 3:
            gated_attention(m, at, width, heads)
        else:
            delta_net(m, at, width, key_heads, 2 * key_heads)
        m.norm(at + "post_attention_norm", width)
        mixture(m, at, "IQ4_XS", width, ff, experts)
    return m


def hyper_connection(m: Model, name: str, width: int, rank: int) -> None:
    m.norm(name + "_norm", 4 * width)
    m.matrix(name + "_down", "Q8_0", 4 * width, rank)
    m.matrix(name + "_up", "Q8_0", rank, 4 * width)
    if name != "output_hc":
        m.matrix(name + "_inject", "F32", 4 * width, 4)


def primes_from(start: int, count: int) -> list[int]:
    numbers = itertools.count(start)
    primes = (n for n in numbers if all(n % d for d in range(2, math.isqrt(n) + 1)))
    return list(itertools.islice(primes, count))


def ngram_embeddings(m: Model, layer: int, width: int, head_rows: int, tiny: bool) -> None:
    """Sixteen heads. The real table, 29 GB, is left as a hole in the file."""
    sizes = primes_from(head_rows, 16)
    m.meta |= {
        "ple.layers": [layer], "ple.ngram_size": 3, "ple.heads_per_ngram": 8, "ple.conv_kernel": 4,
        "ple.eos_token_id": 256, "embedding_length_per_layer_input": width // 16,
        "ple.layer_multipliers": [*map(Wide, (23703573157769, 20109073645365, 8052911324071))],
        "ple.head_vocab_sizes": [*map(Wide, sizes)],
        "ple.head_offsets": [*map(Wide, itertools.accumulate(sizes[:-1], initial=0))],
    }  # fmt: skip
    shape = (width // 16, sum(sizes) + -sum(sizes) % 128)
    table_type = "F32" if tiny else "IQ4_NL"
    m.tensors.append(Tensor("per_layer_token_embd.weight", shape, table_type, 0, 1, hole=not tiny))
    at = f"blk.{layer}."
    m.matrix(at + "ple_key", "Q8_0", width, 4 * width)
    m.matrix(at + "ple_value", "Q8_0", width, width)
    m.matrix(at + "ple_conv1d", "F32", 4, 4 * width)
    for name in "key", "query", "conv":
        m.norm(f"{at}ple_norm_{name}", 4 * width)


def qwen4exp(tiny: bool) -> Model:
    width, heads, experts, used, ff, key_heads, rank, top_k, head_rows = (
        (256, 4, 8, 2, 256, 1, 32, 32, 500)
        if tiny
        else (2560, 24, 32, 10, 640, 16, 320, 2048, 20_000_000)
    )
    m = Model("qwen4exp", 512 if tiny else 20736, base_meta(4, width, heads, 2, 256))
    m.meta |= expert_meta(experts, used, ff) | hybrid_meta(key_heads, 3 * key_heads, ff)
    m.meta |= {
        "hyper_connection.count": 4, "hyper_connection.low_rank": rank,
        "attention.indexer.head_count": 4, "attention.indexer.key_length": 128,
        "attention.indexer.top_k": top_k, "attention.compress_ratios": [0, 0, 0, 4],
    }  # fmt: skip
    m.matrix("token_embd", "Q8_0", width, m.vocab)
    m.matrix("output", "Q6_K", width, m.vocab)
    hyper_connection(m, "output_hc", width, rank)
    for i in range(4):
        at = f"blk.{i}."
        hyper_connection(m, at + "hc_attn", width, rank)
        if i == 3:
            gated_attention(m, at, width, heads)
            m.matrix(at + "indexer.q_proj", "Q8_0", width, 512)
            m.matrix(at + "indexer.k_proj", "Q8_0", width, 128)
            m.norm(at + "indexer.q_norm", 128)
            m.norm(at + "indexer.k_norm", 128)
        else:
            delta_net(m, at, width, key_heads, 3 * key_heads)
        hyper_connection(m, at + "hc_ffn", width, rank)
        mixture(m, at, "IQ4_NL", width, ff, experts)
    ngram_embeddings(m, 1, width, head_rows, tiny)
    return m
