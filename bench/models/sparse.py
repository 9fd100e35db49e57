"""Families whose attention reads only some of the context."""

from .spec import Model, Tensor, base_meta, expert_meta


def compressor(m: Model, at: str, width: int, size: int, ratio: int) -> None:
    row = 2 * size if ratio == 4 else size
    m.matrix(at + "kv", "Q8_0", width, row)
    m.matrix(at + "gate", "Q8_0", width, row)
    m.vector(at + "ape.weight", row, ratio, std=0.5)
    m.norm(at + "norm", size)


def mixer(m: Model, at: str, width: int, rows: int, scales: int) -> None:
    m.matrix(at + "fn", "F32", 4 * width, rows)
    m.vector(at + "base.weight", rows, std=0.5)
    m.vector(at + "scale.weight", scales, mean=0.5)


def deepseek4(tiny: bool) -> Model:
    """V4-Flash's widths with 16 of its 256 experts. The full size has its repeating layers only."""
    width, heads, head, rank, groups, ff, experts, used = (
        (256, 4, 256, 64, 2, 64, 8, 2) if tiny else (4096, 64, 512, 1024, 8, 2048, 16, 6)
    )
    index_heads, top_k, window = (32, 4, 16) if tiny else (64, 512, 128)
    ratios = [0, 4, 128, 4] if tiny else [4, 128, 4, 128]
    m = Model("deepseek4", 512 if tiny else 12032, base_meta(len(ratios), width, heads, 1, head))
    m.meta |= expert_meta(experts, used, ff) | {
        "expert_shared_count": 1, "expert_gating_func": 4, "expert_weights_norm": True,
        "expert_weights_scale": 1.5, "hash_layer_count": 1,
        "swiglu_clamp_exp": [1.0 if tiny else 10.0] * len(ratios),
        "attention.q_lora_rank": rank, "attention.sliding_window": window,
        "attention.output_group_count": groups, "attention.output_lora_rank": rank,
        "attention.compress_ratios": ratios, "attention.compress_rope_freq_base": 160000.0,
        "attention.indexer.head_count": index_heads, "attention.indexer.key_length": 128,
        "attention.indexer.top_k": top_k, "rope.dimension_count": 64, "rope.freq_base": 1e4,
        "rope.scaling.type": "yarn", "rope.scaling.factor": 16.0,
        "rope.scaling.original_context_length": 65536, "hyper_connection.count": 4,
        "hyper_connection.sinkhorn_iterations": 20, "hyper_connection.epsilon": 1e-6,
    }  # fmt: skip
    m.ends(width, "Q8_0", "Q8_0")
    mixer(m, "output_hc_", width, 4, 1)
    for i, ratio in enumerate(ratios):
        at = f"blk.{i}."
        mixer(m, at + "hc_attn_", width, 24, 3)
        m.norm(at + "attn_norm", width)
        m.matrix(at + "attn_q_a", "Q8_0", width, rank)
        m.norm(at + "attn_q_a_norm", rank)
        m.matrix(at + "attn_q_b", "Q8_0", rank, heads * head)
        m.matrix(at + "attn_kv", "Q8_0", width, head)
        m.norm(at + "attn_kv_a_norm", head)
        m.vector(at + "attn_sinks.weight", heads, std=1)
        m.matrix(at + "attn_output_a", "Q8_0", heads * head // groups, groups * rank)
        m.matrix(at + "attn_output_b", "Q8_0", groups * rank, width)
        if ratio:
            compressor(m, at + "attn_compressor_", width, head, ratio)
        if ratio == 4:
            compressor(m, at + "indexer_compressor_", width, 128, ratio)
            m.matrix(at + "indexer.attn_q_b", "Q8_0", rank, index_heads * 128)
            m.matrix(at + "indexer.proj", "F32", width, index_heads)
        mixer(m, at + "hc_ffn_", width, 24, 3)
        m.norm(at + "ffn_norm", width)
        m.matrix(at + "ffn_gate_inp", "F32", width, experts)
        if i == 0:
            name = at + "ffn_gate_tid2eid.weight"
            m.tensors.append(Tensor(name, (used, m.vocab), "I32", 0, 0, choices=experts))
        else:
            m.vector(at + "exp_probs_b.bias", experts)
        m.glu(at, "_exps", "MXFP4", "MXFP4", width, ff, experts)
        m.glu(at, "_shexp", "Q8_0", "Q8_0", width, ff)
    return m
