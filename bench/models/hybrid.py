"""Families with recurrent layers."""

from .spec import Model, base_meta, expert_meta


def qwen35moe(tiny: bool) -> Model:
    layers, width, heads, experts, used, ff, k_heads = (
        (4, 256, 4, 8, 2, 256, 2) if tiny else (8, 2048, 16, 256, 8, 512, 16)
    )
    v_heads = 2 * k_heads
    inner, conv = 128 * v_heads, 128 * (2 * k_heads + v_heads)
    m = Model("qwen35moe", 512 if tiny else 49664, base_meta(layers, width, heads, 2, 256))
    m.meta |= expert_meta(experts, used, ff) | {
        "expert_shared_feed_forward_length": ff, "full_attention_interval": 4,
        "rope.freq_base": 1e7, "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0], "ssm.conv_kernel": 4, "ssm.state_size": 128,
        "ssm.group_count": k_heads, "ssm.time_step_rank": v_heads, "ssm.inner_size": inner,
    }  # fmt: skip
    m.ends(width, "Q8_0", "Q6_K")
    for i in range(layers):
        at = f"blk.{i}."
        m.norm(at + "attn_norm", width)
        if i % 4 == 3:
            m.matrix(at + "attn_q", "Q8_0", width, heads * 512)
            m.matrix(at + "attn_k", "Q8_0", width, 512)
            m.matrix(at + "attn_v", "Q8_0", width, 512)
            m.matrix(at + "attn_output", "Q8_0", heads * 256, width)
            m.norm(at + "attn_q_norm", 256)
            m.norm(at + "attn_k_norm", 256)
        else:
            m.matrix(at + "attn_qkv", "Q8_0", width, conv)
            m.matrix(at + "attn_gate", "Q8_0", width, inner)
            m.matrix(at + "ssm_conv1d", "F32", 4, conv)
            m.matrix(at + "ssm_alpha", "F32", width, v_heads)
            m.matrix(at + "ssm_beta", "F32", width, v_heads)
            m.vector(at + "ssm_dt.bias", v_heads, mean=-2, std=0.5)
            m.vector(at + "ssm_a", v_heads, mean=-0.6)
            m.norm(at + "ssm_norm", 128)
            m.matrix(at + "ssm_out", "Q8_0", inner, width)
        m.norm(at + "post_attention_norm", width)
        m.matrix(at + "ffn_gate_inp", "F32", width, experts)
        m.glu(at, "_exps", "IQ3_XXS", "IQ4_XS", width, ff, experts)
        m.matrix(at + "ffn_gate_inp_shexp", "F32", width)
        m.glu(at, "_shexp", "Q8_0", "Q8_0", width, ff)
    return m
