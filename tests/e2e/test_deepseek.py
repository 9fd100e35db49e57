"""Latent and sparse attention: older files, draft heads, and the weight of each feature."""

import numpy as np
import pytest
from test_layouts import error, load, refusal  # noqa: F401
from triangle import CASES, checkpoint
from triangle.gguf_file import File
from triangle.tiny import EXACT_CACHE, relative_rms

# ruff: noqa: F811


def rename(file, names):
    for old, new in names.items():
        assert any(old in name for name in file.tensors)
        file.tensors = {name.replace(old, new): values for name, values in file.tensors.items()}


@pytest.mark.parametrize("name", ["deepseek2-lite", "deepseek3"])
def test_files_from_before_attention_was_absorbed(load, error, name):
    file = load(name)
    for tensor in [tensor for tensor in file.tensors if "attn_k_b" in tensor]:
        keys = file.tensors.pop(tensor).transpose(0, 2, 1)
        both = np.concatenate([keys, file.tensors.pop(tensor.replace("_k_b", "_v_b"))], 1)
        file.tensors[tensor.replace("_k_b", "_kv_b")] = both.reshape(-1, both.shape[-1])
    for key in "attention.key_length", "attention.value_length":
        file.keys[key] = file.keys.pop(f"{key}_mla")
    file.keys["attention.head_count_kv"] = file.keys["attention.head_count"]
    del file.keys["expert_gating_func"], file.keys["attention.q_lora_rank"]
    assert error(name, file) < 1e-3


def test_the_earliest_deepseek4_files(load, error):
    file = load("deepseek4")
    rename(file, {"output_hc_": "hc_head_", "attn_kv.": "attn_kv_latent."})
    rename(file, {"attn_compressor_": "attn_compress_", "indexer_compressor_": "indexer.compress_"})
    for key in ["q_lora_rank", "output_group_count", "output_lora_rank", "compress_ratios"]:
        del file.keys[f"attention.{key}"]
    for key in [
        "attention.indexer.head_count",
        "attention.indexer.key_length",
        "rope.scaling.type",
    ]:
        del file.keys[key]
    for key in ["hyper_connection.count", "hash_layer_count", "swiglu_clamp_shexp"]:
        del file.keys[key]
    assert error("deepseek4", file) < 1e-3


@pytest.mark.parametrize("counted", [True, False])
def test_a_declared_draft_head_may_be_missing(load, error, counted):
    file = load("deepseek4")
    file.tensors = {name: values for name, values in file.tensors.items() if "blk.4." not in name}
    file.keys["block_count"] = 5 if counted else 4
    assert file.keys["nextn_predict_layers"] == 1
    assert error("deepseek4", file) < 1e-3


def test_glm_52_without_its_list_of_indexers(tiny, load, tmp_path):
    file, ids = load("glm-dsa"), checkpoint.token_ids(CASES["glm-dsa"])
    for name in [name for name in file.tensors if name.startswith("blk.1.indexer")]:
        file.tensors[name.replace("blk.1", "blk.2")] = file.tensors[name]

    def logits():
        return tiny.logits(file.write(tmp_path / "glm.gguf"), ids[:80]).tobytes()

    file.keys["attention.indexer.types"] = [True, True, True, False]
    sharing = logits()
    del file.keys["attention.indexer.types"]
    assert logits() != sharing
    file.keys["context_length"] = 1 << 20
    assert logits() == sharing


def test_draft_heads_are_kept(load):
    for name, block in ("deepseek3", 3), ("glm-dsa", 4):
        file, source = load(name), checkpoint.make(CASES[name])[2]
        for ours, theirs in ("eh_proj", "eh_proj"), ("shared_head_norm", "shared_head.norm"):
            kept = file.tensors[f"blk.{block}.nextn.{ours}.weight"]
            assert np.array_equal(kept, source[f"model.layers.{block}.{theirs}.weight"])

    file, source = load("deepseek4"), checkpoint.make(CASES["deepseek4"])[2]
    joined = np.hstack([source["mtp.0.e_proj.weight"], source["mtp.0.h_proj.weight"]])
    assert np.array_equal(file.tensors["blk.4.nextn.eh_proj.weight"], joined)
    for part in "fn", "base", "scale":
        kept = file.keys[f"nextn.0.hc_head_{part}"]
        assert np.array_equal(kept, source[f"mtp.0.hc_head_{part}"].ravel())


def test_fp4_experts_lose_nothing(tiny):
    file, source = File(tiny("deepseek4", "q8_0")), checkpoint.make(CASES["deepseek4"])[2]
    experts = [source[f"model.layers.2.ffn.experts.{i}.w3.weight"] for i in range(6)]
    assert file.types["blk.2.ffn_up_exps.weight"] == "mxfp4"
    assert np.array_equal(file.tensors["blk.2.ffn_up_exps.weight"], experts)


@pytest.mark.parametrize(
    ("name", "key", "other"),
    [
        ("deepseek2", "expert_group_used_count", 4),
        ("deepseek3", "expert_group_used_count", 4),
        ("deepseek3", "rope.scaling.yarn_log_multiplier", 0.09),
        ("deepseek32", "attention.indexer.top_k", 25),
        ("glm-dsa", "attention.indexer.types", [True, False, False, True]),
        ("deepseek4", "attention.indexer.top_k", 7),
        ("deepseek4", "attention.sliding_window", 21),
        ("deepseek4", "rope.scaling.factor", 1.0),
        ("deepseek4", "hyper_connection.sinkhorn_iterations", 2),
        ("deepseek4", "hyper_connection.epsilon", 1e-6),
        ("deepseek4", "swiglu_clamp_exp", [0.0] * 5),
        ("deepseek4", "swiglu_clamp_shexp", [0.0] * 5),
    ],
)
def test_the_cases_notice_each_setting(load, error, name, key, other):
    file = load(name)
    file.keys[key] = other
    assert error(name, file) > 3e-3


@pytest.mark.parametrize("name", ["glm-dsa", "deepseek4-resaved"])
def test_shared_rows_may_be_quantized(tiny, name):
    # Short enough that every row is selected: rounding could change a choice.
    ids = checkpoint.token_ids(CASES[name])[:24]
    exact = tiny.logits(tiny(name), ids, *EXACT_CACHE)
    assert 0 < relative_rms(tiny.logits(tiny(name), ids, "-ctk", "q8_0"), exact) < 0.1


def test_a_hash_table_that_names_no_expert_is_refused(load, refusal):
    file = load("deepseek4")
    file.tensors["blk.0.ffn_gate_tid2eid.weight"][200, 1] = 6
    assert "tid2eid.weight should hold expert numbers from 0 to 5" in refusal(file)
