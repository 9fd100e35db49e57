"""Families whose every layer attends."""

from .spec import Model, base_meta, expert_meta


def qwen3(tiny: bool, low: str, high: str) -> Model:
    layers, width, ff, heads, kv = (3, 256, 512, 4, 2) if tiny else (28, 2048, 6144, 16, 8)
    m = Model("qwen3", 512 if tiny else 151936, base_meta(layers, width, heads, kv, 128))
    m.meta |= {"feed_forward_length": ff, "rope.freq_base": 1e6}
    m.ends(width, high, None)
    for i in range(layers):
        at, sensitive = f"blk.{i}.", high if i % 2 == 0 else low
        m.attention(at, low, width, heads * 128, kv * 128, sensitive)
        m.norm(at + "attn_q_norm", 128)
        m.norm(at + "attn_k_norm", 128)
        m.norm(at + "ffn_norm", width)
        m.glu(at, "", low, sensitive, width, ff)
    return m


def llama2_7b() -> Model:
    m = Model("llama", 32000, base_meta(32, 4096, 32, 32, 128))
    m.meta |= {"feed_forward_length": 11008, "context_length": 4096, "rope.freq_base": 1e4}
    m.ends(4096, "Q4_0", "Q6_K")
    for i in range(32):
        at = f"blk.{i}."
        m.attention(at, "Q4_0", 4096, 4096, 4096, "Q4_0")
        m.norm(at + "ffn_norm", 4096)
        m.glu(at, "", "Q4_0", "Q4_0", 4096, 11008)
    return m


def gpt_oss(tiny: bool) -> Model:
    layers, width, heads, kv, experts, used, window = (
        (4, 288, 8, 2, 8, 2, 32) if tiny else (6, 2880, 64, 8, 32, 4, 128)
    )
    m = Model("gpt-oss", 512 if tiny else 50272, base_meta(layers, width, heads, kv, 64))
    m.meta |= expert_meta(experts, used, width) | {
        "feed_forward_length": width, "attention.sliding_window": window,
        "rope.freq_base": 150000.0, "rope.scaling.type": "yarn", "rope.scaling.factor": 32.0,
        "rope.scaling.original_context_length": 4096,
    }  # fmt: skip
    m.ends(width, "Q8_0", "Q8_0")
    for i in range(layers):
        at = f"blk.{i}."
        m.attention(at, "Q8_0", width, heads * 64, kv * 64, "Q8_0")
        for name, size in ("q", heads * 64), ("k", kv * 64), ("v", kv * 64), ("output", width):
            m.vector(f"{at}attn_{name}.bias", size, std=0.02)
        m.vector(at + "attn_sinks.weight", heads, mean=1, std=1)
        m.norm(at + "post_attention_norm", width)
        m.matrix(at + "ffn_gate_inp", "F32", width, experts)
        m.vector(at + "ffn_gate_inp.bias", experts)
        m.glu(at, "_exps", "MXFP4", "MXFP4", width, width, experts)
        for name in "gate", "up", "down":
            m.vector(f"{at}ffn_{name}_exps.bias", width, experts, std=0.02)
    return m


def gemma4(tiny: bool) -> Model:
    width, ff, heads, kv_swa, kv_full, experts, used, expert_ff, window = (
        (256, 320, 4, 2, 1, 8, 2, 96, 32) if tiny else (2816, 2112, 16, 8, 2, 128, 8, 704, 1024)
    )
    sliding = [True] * 5 + [False]
    kv = [kv_swa if s else kv_full for s in sliding]
    m = Model("gemma4", 512 if tiny else 52416, base_meta(6, width, heads, kv, 512))
    m.meta |= expert_meta(experts, used, expert_ff) | {
        "feed_forward_length": ff, "attention.sliding_window": window,
        "attention.sliding_window_pattern": sliding, "attention.shared_kv_layers": 0,
        "attention.key_length_swa": 256, "attention.value_length_swa": 256,
        "embedding_length_per_layer_input": 0, "final_logit_softcapping": 30.0,
        "rope.freq_base": 1e6, "rope.freq_base_swa": 1e4,
        "rope.dimension_count": 512, "rope.dimension_count_swa": 256,
    }  # fmt: skip
    m.ends(width, "Q6_K", None)
    m.norm("rope_freqs", 256, mean=4)
    for i, swa in enumerate(sliding):
        at, head = f"blk.{i}.", 256 if swa else 512
        m.attention(at, "Q4_0", width, heads * head, kv[i] * head, "Q4_0" if swa else None)
        m.norm(at + "attn_q_norm", head)
        m.norm(at + "attn_k_norm", head, mean=2 * head**-0.5)  # Gemma 4 does not scale its scores
        for name in ("post_attention_norm", "ffn_norm", "post_ffw_norm", "pre_ffw_norm_2",
                     "post_ffw_norm_1", "post_ffw_norm_2"):  # fmt: skip
            m.norm(at + name, width, mean=0.3 if name == "post_attention_norm" else 1)
        m.glu(at, "", "Q4_0", "Q4_0", width, ff)
        m.matrix(at + "ffn_gate_inp", "F32", width, experts)
        m.vector(at + "ffn_gate_inp.scale", width, mean=width**0.5, std=1)
        m.matrix(at + "ffn_gate_up_exps", "Q4_0", width, 2 * expert_ff, experts)
        m.matrix(at + "ffn_down_exps", "Q4_0", expert_ff, width, experts)
        m.vector(at + "ffn_down_exps.scale", experts, mean=1)
        m.norm(at + "layer_output_scale", 1, mean=0.9)
    return m


def step35(tiny: bool, full: bool = False) -> Model:
    width, ff, heads_full, heads_swa, kv, experts, used, expert_ff, window = (
        (256, 512, 4, 6, 2, 8, 2, 256, 32) if tiny else (4096, 11264, 64, 96, 8, 288, 8, 1280, 512)
    )
    layers, dense, vocab = (45, 3, 128896) if full else (4, 1, 512 if tiny else 11456)
    sliding = [i % 4 != 0 for i in range(layers)]
    heads = [heads_swa if s else heads_full for s in sliding]
    limit = 1.0 if tiny else 7.0  # low enough in the tiny model for the clamp to matter
    m = Model("step35", vocab, base_meta(layers, width, heads, [kv] * layers, 128))
    m.meta |= expert_meta(experts, used, expert_ff) | {
        "feed_forward_length": ff, "expert_shared_feed_forward_length": expert_ff,
        "expert_gating_func": 2, "expert_weights_scale": 3.0, "expert_weights_norm": True,
        "leading_dense_block_count": dense, "attention.sliding_window": window,
        "attention.sliding_window_pattern": sliding, "rope.freq_base": 5e6,
        "rope.freq_base_swa": 1e4, "swiglu_clamp_exp": [0.0] * (layers - 2) + [limit, limit],
        "swiglu_clamp_shexp": [0.0] * (layers - 1) + [2 * limit],
    }  # fmt: skip
    m.ends(width, "Q4_K", "Q6_K")
    m.norm("rope_freqs", 64, mean=1.5)
    for i in range(layers):
        at = f"blk.{i}."
        m.attention(at, "Q4_K", width, heads[i] * 128, kv * 128, "Q5_K" if i < dense else "Q4_K")
        m.norm(at + "attn_q_norm", 128)
        m.norm(at + "attn_k_norm", 128)
        m.matrix(at + "attn_gate", "Q4_K", width, heads[i])
        m.norm(at + "ffn_norm", width)
        if i < dense:
            m.glu(at, "", "Q4_K", "Q5_K", width, ff)
            continue
        m.matrix(at + "ffn_gate_inp", "F32", width, experts)
        m.vector(at + "exp_probs_b.bias", experts, std=0.01)
        m.glu(at, "_exps", "Q4_K", "Q4_K", width, expert_ff, experts)
        m.glu(at, "_shexp", "Q4_K", "Q4_K", width, expert_ff)
    return m


def minimax_m2(tiny: bool, full: bool = False) -> Model:
    width, heads, kv, experts, used, ff = (
        (256, 6, 2, 8, 2, 256) if tiny else (3072, 48, 8, 256, 8, 1536)
    )
    layers, vocab = (62, 200064) if full else (3, 512 if tiny else 9664)
    m = Model("minimax-m2", vocab, base_meta(layers, width, heads, kv, 128))
    m.meta |= expert_meta(experts, used, ff) | {
        "feed_forward_length": ff, "expert_gating_func": 2,
        "rope.freq_base": 5e6, "rope.dimension_count": 64,
    }  # fmt: skip
    m.ends(width, "Q4_K", "Q6_K")
    ends = layers // 8  # Q4_K_M gives more bits to these at each end, and to every third between.
    for i in range(layers):
        finer = i < ends or i >= layers - ends or (i - ends) % 3 == 0
        at, sensitive = f"blk.{i}.", "Q6_K" if finer else "Q4_K"
        m.attention(at, "Q4_K", width, heads * 128, kv * 128, sensitive)
        m.norm(at + "attn_q_norm", heads * 128)
        m.norm(at + "attn_k_norm", kv * 128)
        m.norm(at + "ffn_norm", width)
        m.matrix(at + "ffn_gate_inp", "F32", width, experts)
        m.vector(at + "exp_probs_b.bias", experts, std=0.01)
        m.glu(at, "_exps", "Q4_K", sensitive, width, ff, experts)
    return m
