"""Ling's files as other converters write them, and the generations refused."""

import pytest
from triangle import CASES, checkpoint
from triangle.gguf_file import File


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("ling2", "expert_group_count"),
        ("ling2", "rope.dimension_count"),
        ("ling3", "swiglu_clamp_exp"),
        ("ling3", "swiglu_clamp_shexp"),
        ("ling3-low-rank", "rope.dimension_sections"),
    ],
)
def test_the_cases_notice_a_missing_key(tiny, tmp_path, name, key):
    file = File(tiny(name))
    del file.keys[key]
    assert tiny.error(name, file.write(tmp_path / "model.gguf")) > 2e-3


def test_files_with_other_gate_names_and_no_query_rank(tiny, tmp_path):
    file = File(tiny("ling3-low-rank"))
    del file.keys["attention.q_lora_rank"], file.keys["kda.safe_gate"]
    for gate in "ssm_f", "ssm_g":
        file.tensors[f"blk.0.{gate}.weight"] = file.tensors.pop(f"blk.0.{gate}_a.weight")
    assert tiny.error("ling3-low-rank", file.write(tmp_path / "model.gguf")) < 1e-4


@pytest.mark.parametrize("name", ["ling2", "ling3"])
def test_conversion_keeps_the_draft_head(tiny, name):
    file, block = File(tiny(name)), CASES[name].config["num_hidden_layers"]
    assert file.keys["nextn_predict_layers"] == 1
    for tensor in "nextn.eh_proj", "layer_output_norm":
        assert f"blk.{block}.{tensor}.weight" in file.tensors


@pytest.mark.parametrize(
    ("name", "cause"), [("ling2", "first generation"), ("ling3", "runs only Ling 3")]
)
def test_older_models_with_the_same_model_type_are_refused(cria, tmp_path, name, cause):
    tensors, config, _ = checkpoint.make(CASES[name])
    tensors = {key: values for key, values in tensors.items() if "query_layernorm" not in key}
    config.pop("kda_safe_gate", None)
    folder = checkpoint.write_folder(tmp_path / "model", tensors, config)
    with pytest.raises(AssertionError, match=cause):
        cria("convert", folder, "-o", tmp_path / "model.gguf")
