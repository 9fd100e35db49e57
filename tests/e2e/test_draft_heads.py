"""Conversion keeps the MTP heads of Qwen's hybrids, which no trunk's logits can vouch for."""

import numpy as np
import pytest
from triangle import CASES, checkpoint
from triangle.gguf_file import File


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe", "qwen4exp"])
def test_the_head_is_kept(tiny, name):
    file, source = File(tiny(name)), checkpoint.make(CASES[name])[0]
    assert (file.keys["block_count"], file.keys["nextn_predict_layers"]) == (3, 1)

    projections = ["fc_embedding", "fc_hidden"] if name == "qwen4exp" else ["fc"]
    expected = {
        "nextn.eh_proj": np.hstack([source[f"mtp.{part}.weight"] for part in projections]),
        "nextn.enorm": source["mtp.pre_fc_norm_embedding.weight"] + 1,
        "nextn.hnorm": source["mtp.pre_fc_norm_hidden.weight"] + 1,
        "attn_q": source["mtp.layers.0.self_attn.q_proj.weight"],
    }
    for tensor, values in expected.items():
        assert np.array_equal(file.tensors[f"blk.2.{tensor}.weight"], values), tensor
