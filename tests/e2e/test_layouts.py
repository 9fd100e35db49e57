"""The ways in which other converters lay a model out, and files that must not run."""

import copy
import functools

import numpy as np
import pytest
from triangle import checkpoint
from triangle.gguf_file import File


@pytest.fixture(scope="module")
def load(tiny):
    """A copy of a case's file, to edit."""
    read = functools.cache(lambda name: File(tiny(name)))
    return lambda name: copy.deepcopy(read(name))


@pytest.fixture
def error(tiny, tmp_path):
    """Of an edited file, against transformers' logits for the case that it came from."""
    return lambda name, file: tiny.error(name, file.write(tmp_path / "edited.gguf"))


@pytest.fixture
def refusal(cria, tmp_path):
    def run(file):
        (tmp_path / "ids.txt").write_text("1 2 3")
        flags = "--tokens", tmp_path / "ids.txt", "-o", tmp_path / "out.npy"
        return cria("logits", "-m", file.write(tmp_path / "bad.gguf"), *flags, status=1).stderr

    return run


def fuse(file, parts, whole, axis):
    names = [name for name in file.tensors if f".{parts[0]}." in name]
    assert names
    for name in names:
        arrays = [file.tensors.pop(name.replace(parts[0], part)) for part in parts]
        file.tensors[name.replace(parts[0], whole)] = np.concatenate(arrays, axis)


@pytest.mark.parametrize("name", ["mixtral", "qwen3moe", "step35", "minimax-m2", "gpt-oss"])
def test_fused_attention_and_experts(load, error, name):
    file = load(name)
    fuse(file, ["attn_q", "attn_k", "attn_v"], "attn_qkv", 0)
    fuse(file, ["ffn_gate_exps", "ffn_up_exps"], "ffn_gate_up_exps", 1)
    assert error(name, file) < 1e-3


def test_fused_delta_nets_and_hyper_connections(load, error):
    file = load("qwen4exp")
    fuse(file, ["attn_qkv", "attn_gate"], "attn_qkv_gate", 0)
    fuse(file, ["ssm_beta", "ssm_alpha"], "ssm_beta_alpha", 0)
    for block in "hc_attn", "hc_ffn":
        fuse(file, [f"{block}_down", f"{block}_inject"], f"{block}_down_inject", 0)
    file.tensors["per_layer_token_embd.weight"] /= 4
    file.tensors["per_layer_token_embd.scale"] = np.float32([4])
    assert error("qwen4exp", file) < 1e-3


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("ple.head_vocab_sizes", [101, 0, 107, 109], "ngram"),
        ("ple.head_offsets", [0, 101, 204, 5000], "per_layer_token_embd"),
        ("ple.layer_multipliers", [3, 5], "ple.layer_multipliers"),
        ("ple.layers", [0, 1], "ple.layers"),
        ("ssm.group_count", 4, "attn_qkv"),
        ("ssm.conv_kernel", 1, "ssm.conv_kernel"),
    ],
)
def test_wrong_recurrences_are_refused(load, refusal, key, value, message):
    file = load("qwen4exp")
    file.keys[key] = value
    assert message in refusal(file)


@pytest.mark.parametrize(("name", "suffix"), [("gpt-oss", "scale"), ("step35", "weight.scale")])
def test_scale_companions_multiply_the_product_but_not_the_bias(load, error, name, suffix):
    file = load(name)
    for tensor, values in list(file.tensors.items()):
        if values.ndim == 1 or not tensor.endswith(".weight") or tensor.startswith("token_embd"):
            continue
        stem = tensor.removesuffix(".weight")
        scales = (1.5 + checkpoint.noise(tensor, values.shape[:-2] or [1])).astype(np.float32)
        file.tensors[tensor] = values / scales.reshape(*values.shape[:-2], 1, 1)
        file.tensors |= {f"{stem}.{suffix}": scales, f"{stem}.input_scale": 7 * scales}
    assert error(name, file) < 1e-3


@pytest.mark.parametrize("name", ["step35", "minimax-m2", "gpt-oss"])
def test_a_missing_output_is_tied_to_the_embeddings(tiny, load, tmp_path, name):
    file = load(name)
    file.tensors["output.weight"] = file.tensors["token_embd.weight"]
    copied = tiny.logits(file.write(tmp_path / "copied.gguf"), range(20))
    del file.tensors["output.weight"]
    assert np.array_equal(tiny.logits(file.write(tmp_path / "tied.gguf"), range(20)), copied)


def test_the_earliest_step_files(load, error):
    file = load("step37")
    keys, sliding = file.keys, file.keys.pop("attention.sliding_window_pattern")
    bases = keys.pop("rope.freq_base"), keys.pop("rope.freq_base_swa")
    keys["rope.freq_base_per_layer"] = [bases[s] for s in sliding]
    keys["rope.dimension_count_per_layer"] = [32 if s else 16 for s in sliding]
    keys["rope.scaling.apply_mask"] = 1
    keys["attention.sliding_window_pattern"] = [int(s) for s in sliding]
    keys["swiglu_limits"] = keys.pop("swiglu_clamp_exp")
    del file.kinds["attention.sliding_window_pattern"], keys["expert_gating_func"]
    assert error("step37", file) < 1e-3
    for key, value in ("rope.scaling.apply_mask", 3), ("rope.dimension_count_per_layer", [32] * 4):
        file.keys = keys | {key: value}
        assert error("step37", file) > 1e-2


def test_step_files_that_declare_mtp_blocks_but_lack_them(load, error):
    file = load("step35")
    file.tensors = {n: v for n, v in file.tensors.items() if not n.startswith(("blk.4", "blk.5"))}
    file.keys["swiglu_limits_shared"] = file.keys.pop("swiglu_clamp_shexp")
    assert error("step35", file) < 1e-3


def test_a_draft_head_alone_is_refused(load, refusal):
    file = load("step35")
    trunk = tuple(f"blk.{layer}." for layer in range(4))
    file.tensors = {n: v for n, v in file.tensors.items() if not n.startswith(trunk)}
    assert "draft head" in refusal(file)


# The cases are only worth having if each feature moves their logits well past the tolerance.
@pytest.mark.parametrize(
    ("name", "feature", "neutral"),
    [
        ("llama", "rope_freqs", 1),
        ("qwen2", "attn_k.bias", 0),
        ("step35", "attention.sliding_window", 41),
        ("step35", "rope_freqs", 1),
        ("step35", "attn_gate", 0),
        ("step35", "attn_k_norm", 1),
        ("step35", "exp_probs_b", 0),
        ("step35", "expert_weights_scale", 1.0),
        ("step35", "swiglu_clamp_exp", [0.0] * 6),
        ("step35", "swiglu_clamp_shexp", [0.0] * 6),
        ("minimax-m2", "rope.dimension_count", 32),
        ("minimax-m2", "attn_q_norm", 1),
        ("minimax-m2", "exp_probs_b", 0),
        ("gpt-oss", "attention.sliding_window", 41),
        ("gpt-oss", "attention.sliding_window_pattern", [False, True]),
        ("gpt-oss", "attn_sinks", -100),
        ("gpt-oss", "rope.scaling.yarn_truncate", True),
        ("gpt-oss", "swiglu_clamp_exp", 100.0),
        ("gpt-oss", "ffn_gate_inp.bias", 0),
        ("gpt-oss", "ffn_gate_exps.bias", 0),
        ("gpt-oss", "ffn_up_exps.bias", 0),
        ("gpt-oss", "ffn_down_exps.bias", 0),
    ],
)
def test_leaving_out_a_feature_is_noticed(load, error, name, feature, neutral):
    file = load(name)
    tensors = [values for tensor, values in file.tensors.items() if feature in tensor]
    for values in tensors:
        values[...] = neutral
    if not tensors:
        file.keys[feature] = neutral
    assert error(name, file) > 3e-3


def test_an_unused_tensor_is_refused(load, refusal):
    file = load("minimax-m2")
    file.tensors["blk.1.attn_sinks.weight"] = np.ones(4, np.float32)
    assert "blk.1.attn_sinks.weight has no place" in refusal(file)


@pytest.mark.parametrize(
    "tensor", ["blk.1.attn_sinks.weight", "blk.0.attn_k.weight", "blk.1.ffn_up_exps.bias"]
)
def test_a_wrong_shape_is_refused(load, refusal, tensor):
    file = load("gpt-oss")
    file.tensors[tensor] = file.tensors[tensor][1:]
    assert tensor in refusal(file)


def test_a_missing_tensor_is_refused(load, refusal):
    file = load("step35")
    del file.tensors["blk.2.attn_gate.weight"]
    assert "blk.2.attn_gate" in refusal(file)


def test_an_unknown_architecture_is_refused(load, refusal):
    file = load("llama")
    file.architecture = "vicuna"
    message = refusal(file)
    assert '"vicuna"' in message and "step35" in message
