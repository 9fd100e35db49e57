"""Gemma's files as other converters write them, its vocabulary, and the variants refused."""

import numpy as np
import pytest
from support.tokenizing import TEXT, metaspace_tokenizer, tokenize
from tokenizers import AddedToken
from triangle import CASES, checkpoint
from triangle.gguf_file import File, Kind


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("gemma3", "attention.sliding_window"),
        ("gemma3", "rope.scaling.factor"),
        ("gemma3-text", "attention.scale"),
        ("gemma3-text", "rope.freq_base_swa"),
        ("gemma4", "rope_freqs.weight"),
        ("gemma4", "final_logit_softcapping"),
        ("gemma4", "blk.0.layer_output_scale.weight"),
        ("gemma4-moe", "blk.0.ffn_down_exps.scale"),
        ("gemma3n", "attention.shared_kv_layers"),
        ("gemma3n", "activation_sparsity_scale"),
    ],
)
def test_the_cases_notice_a_missing_feature(tiny, tmp_path, name, feature):
    file = File(tiny(name))
    del (file.keys if feature in file.keys else file.tensors)[feature]
    assert tiny.error(name, file.write(tmp_path / "model.gguf")) > 2e-3


def test_gemma3_files_that_leave_the_constants_out(tiny, tmp_path):
    file = File(tiny("gemma3"))
    unsaid = ("_swa", "window_pattern", "attention.scale", "softcapping", "rms_epsilon")
    file.keys = {key: value for key, value in file.keys.items() if not key.endswith(unsaid)}
    assert tiny.error("gemma3", file.write(tmp_path / "model.gguf")) < 1e-4


@pytest.mark.parametrize(("layers", "scalar"), [(61, 32), (62, 64 // 4)])
def test_gemma3_27b_is_known_by_its_depth(tiny, tmp_path, layers, scalar):
    file = File(tiny("gemma3-text"))
    first = {name[6:]: t for name, t in file.tensors.items() if name.startswith("blk.0.")}
    file.tensors |= {f"blk.{i}.{name}": t for i in range(layers) for name, t in first.items()}
    file.keys |= {"block_count": layers, "attention.scale": scalar**-0.5}
    del file.keys["attention.sliding_window_pattern"]
    stated = tiny.logits(file.write(tmp_path / "stated.gguf"), range(4))
    del file.keys["attention.scale"]
    assert np.array_equal(tiny.logits(file.write(tmp_path / "guessed.gguf"), range(4)), stated)


def test_gemma3n_files_count_shared_layers_in_a_float(tiny, tmp_path):
    file = File(tiny("gemma3n"))
    file.kinds["attention.shared_kv_layers"] = [Kind.FLOAT32]
    assert tiny.error("gemma3n", file.write(tmp_path / "model.gguf")) < 1e-3


def test_gemma4_files_with_unused_keys(tiny, tmp_path):
    file = File(tiny("gemma4"))
    for name in "attn_k", "attn_v", "attn_k_norm":
        file.tensors[f"blk.4.{name}.weight"] = file.tensors[f"blk.0.{name}.weight"]
    assert tiny.error("gemma4", file.write(tmp_path / "model.gguf")) < 1e-4


def test_gemma4_files_with_split_experts_and_fused_attention(tiny, tmp_path):
    file = File(tiny("gemma4-moe"))
    tensors = file.tensors
    for block in "blk.0", "blk.1":
        gate, up = np.split(tensors.pop(f"{block}.ffn_gate_up_exps.weight"), 2, axis=1)
        tensors |= {f"{block}.ffn_gate_exps.weight": gate, f"{block}.ffn_up_exps.weight": up}
        names = [f"{block}.attn_{part}.weight" for part in "qkv"]
        parts = [tensors.pop(name) for name in names if name in tensors]
        tensors[f"{block}.attn_qkv.weight"] = np.concatenate(parts)
    assert tiny.error("gemma4-moe", file.write(tmp_path / "model.gguf")) < 1e-4


def test_sharing_with_no_owner_is_refused(tiny, tmp_path):
    file = File(tiny("gemma4"))
    file.keys["attention.shared_kv_layers"] = 5
    with pytest.raises(AssertionError, match="shares the keys of an earlier full layer"):
        tiny.logits(file.write(tmp_path / "model.gguf"), [0])


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("gemma3-text", "attn_logit_softcapping", 50.0),
        ("gemma3-text", "use_bidirectional_attention", True),
        ("gemma4-moe", "use_bidirectional_attention", "all"),
        ("gemma4-moe", "hidden_activation", "silu"),
    ],
)
def test_variants_that_would_run_wrongly_are_refused(cria, tmp_path, name, key, value):
    tensors, config, _ = checkpoint.make(CASES[name])
    folder = checkpoint.write_folder(tmp_path / "model", tensors, config | {key: value})
    with pytest.raises(AssertionError, match=f"config.json sets {key}"):
        cria("convert", folder, "-o", tmp_path / "model.gguf")


def test_gemma4s_vocabulary_merges_by_rank_and_shows_its_markers(cria, tmp_path):
    tokenizer = metaspace_tokenizer("gemma")
    markers = ["<turn|>", "<|channel>", '<|"|>']
    tokenizer.add_special_tokens([AddedToken(text, normalized=False) for text in markers])
    tensors, config, _ = checkpoint.make(CASES["gemma4-moe"])
    tensors["model.embed_tokens.weight"] = np.zeros((tokenizer.get_vocab_size(), 64), np.float32)
    folder, model = checkpoint.write_folder(tmp_path / "model", tensors, config), tmp_path / "gguf"
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "<turn|>"}')
    cria("convert", folder, "-o", model, "--type", "f32")

    keys = File(model).keys
    assert keys["tokenizer.ggml.model"] == "gemma4" and keys["tokenizer.ggml.merges"]
    types = [keys["tokenizer.ggml.token_type"][tokenizer.token_to_id(text)] for text in markers]
    assert types == [3, 4, 4]  # A control token, then two that replies show.
    for text in TEXT, ' two  spaces\n\n\n<|channel>a<|"|>b<turn|>\n':
        assert tokenize(cria, model, text) == tokenizer.encode(text).ids
