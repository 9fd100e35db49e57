"""A key that could change results is used, or known to be harmless, or refuses the file."""

import math

import numpy as np
import pytest
from triangle.gguf_file import File
from triangle.tiny import EXACT_CACHE, relative_rms

IDS = range(1, 60)
YARN = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 4.0,
    "rope.scaling.original_context_length": 32,
}
USUAL = 1 + 0.1 * math.log(4)


@pytest.fixture
def edited(tiny, tmp_path):
    def write(name, keys):
        file = File(tiny(name))
        file.keys |= keys
        file.kinds = {key: kinds for key, kinds in file.kinds.items() if key not in keys}
        return file.write(tmp_path / "edited.gguf")

    return write


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("llama", "attention.causal", False),
        ("qwen35", "attention.causal", False),
        ("llama", "prism.hadamard.version", 1),
        ("qwen35", "prism.hadamard.weight_names", ["output.weight"]),
        ("llama", "a_key_of_next_year", 0),
        ("llama", "logit_scale", 0.25),
        ("llama", "final_logit_softcapping", 30.0),
        ("llama", "attention.rope_pattern", [True, False]),
        ("llama", "rope.scaling.type", 2),
        ("qwen2", "attention.scale", 0.5),
        ("qwen2", "attention.clamp_kqv", "0"),
        ("qwen3", "attention.sliding_window", 16),
        ("qwen3", "pooling_type", 2),
        ("qwen3", "pooling_type", 4),
        ("qwen3moe", "swiglu_clamp_exp", [0.0, 7.0]),
        ("gemma3", "attn_logit_softcapping", 50.0),
        ("qwen3moe", "norm_top_k_prob", False),
        ("gemma3", "rope.local.freq_base", 50.0),
        ("gemma3", "attention.shared_kv_layers", 1),
        ("gpt-oss", "rope.scaling.yarn_ext_factor", 0.5),
        ("step35", "rope.dimension_count", 8),
        ("deepseek3", "attention.temperature_scale", 0.1),
        ("deepseek4", "rope.scaling.yarn_attn_factor", 1.5),
        ("llama", "tokenizer.ggml.normalizer.lowercase", True),
        ("llama", "tokenizer.ggml.remove_extra_whitespaces", True),
        ("llama", "tokenizer.ggml.add_space_prefix", True),
        ("llama", "tokenizer.ggml.add_bos_token", "true"),
        ("llama", "tokenizer.ggml.eos_token_id", [258, 257]),
        ("llama", "tokenizer.ggml.suppress_tokens", ["a"]),
        ("llama", "tokenizer.ggml.pre", 3),
        ("llama", "tokenizer.ggml.a_key_of_next_year", 1),
    ],
)
def test_a_key_that_cannot_be_heeded_refuses_the_file(cria, edited, name, key, value):
    done = cria("run", "-m", edited(name, {key: value}), "-p", "hi", "-n", 1, status=1)
    assert key.removeprefix("rope.scaling.") in done.stderr and not done.stdout


# What llama.cpp and Ollama write, and cria does not; and features that are turned off.
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("llama", {"vocab_size": 288, "tensor_data_layout": "Meta AI original pth"}),
        ("llama", {"attention.causal": True, "attention.rope_pattern": [True, True]}),
        ("llama", {"tokenizer.ggml.add_sep_token": False, "tokenizer.ggml.mask_token_id": 3}),
        ("llama", {"tokenizer.ggml.normalizer.lowercase": False}),
        ("qwen2", {"rope.scaling.finetuned": True, "attention.sliding_window": 0}),
        ("llama", {"attention.head_dim": 16, "tokenizer.ggml.bos_token_ids": [1]}),
        ("qwen2", {"attention.layer_norm_epsilon": 0.5, "use_parallel_residual": True}),
        ("qwen3", {"pooling_type": 3, "expert_count": 0, "logit_scale": 1.0}),
        ("qwen3moe", {"norm_top_k_prob": True}),
        ("gemma3", {"rope.local.freq_base": 10000.0}),
        ("qwen35", {"rope.section_order": "tyxz", "decision.type": "lev"}),
        ("step35", {"moe_every_n_layers": 1, "rope.dimension_count": 32}),
        ("deepseek3", {"vocab_size": 288, "attention.temperature_length": 8192}),
        ("deepseek4", {"embedding_length_out": 256}),
    ],
)
def test_a_harmless_key_changes_nothing(tiny, edited, name, keys):
    assert np.array_equal(tiny.logits(edited(name, keys), IDS), tiny.logits(tiny(name), IDS))


def scaled(tiny, tmp_path, keys, magnitude):
    """Rope multiplies queries and keys by its magnitude, and so do their norms' weights."""
    file = File(tiny("qwen3"))
    file.keys |= keys
    for name, values in file.tensors.items():
        if "attn_q_norm" in name or "attn_k_norm" in name:
            values *= magnitude
    return tiny.logits(file.write(tmp_path / "scaled.gguf"), IDS, *EXACT_CACHE)


@pytest.mark.parametrize(
    ("scaling", "key", "value", "ratio"),
    [
        (YARN, "yarn_attn_factor", 1.5, 1.5 / USUAL),
        (YARN, "yarn_attn_factor", 1 / USUAL, 1 / USUAL),  # As in DeepSeek-R1-0528-Qwen3.
        (YARN, "attn_factor", 1.5, 1.5),
        ({"rope.scaling.type": "none"}, "attn_factor", 1.5, 1.5),
    ],
)
def test_the_magnitude_of_rope(tiny, edited, tmp_path, scaling, key, value, ratio):
    model = edited("qwen3", scaling | {f"rope.scaling.{key}": value})
    got = tiny.logits(model, IDS, *EXACT_CACHE)
    assert relative_rms(got, scaled(tiny, tmp_path, scaling, ratio)) < 1e-4
    assert relative_rms(got, scaled(tiny, tmp_path, scaling, 1)) > 1e-2


def test_latent_attention_takes_a_stated_magnitude(tiny, edited):
    plain = tiny.logits(tiny("deepseek3"), IDS)
    for magnitude in 1.0, 1.5:
        got = tiny.logits(edited("deepseek3", {"rope.scaling.yarn_attn_factor": magnitude}), IDS)
        assert np.array_equal(got, plain) == (magnitude == 1)
