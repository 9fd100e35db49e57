"""OpenVINO at the ends of its ranges: NaN, huge numbers, and the shortest contexts."""

import numpy as np
import pytest
from e2e.openvino_checks import CLOSE, check_in_halves, check_same_bits
from e2e.openvino_runtime import CPU, NPU
from e2e.test_openvino_server import ask
from serving import Server
from triangle.gguf_file import File
from triangle.tiny import EXACT_CACHE, relative_rms

BAD = 7
IDS = list(range(10, 80))


def with_bad_token(tiny, name, folder):
    file = File(tiny(name))
    file.tensors["token_embd.weight"][BAD, 0] = np.nan
    return file.write(folder / "damaged.gguf")


@pytest.mark.parametrize(
    ("name", "device", "flags"),
    [("llama", CPU, EXACT_CACHE), ("llama", NPU, ()), ("qwen35", CPU, ())],
)
def test_nan_is_reported_with_its_position(intel, tiny, tmp_path, name, device, flags):
    model = with_bad_token(tiny, name, tmp_path)
    with pytest.raises(AssertionError, match="position 40 are NaN"):
        intel(device).logits(tiny, model, [*IDS[:40], BAD, *IDS], *flags)


def test_nan_leaves_the_prefix_before_it_sound(openvino, tiny, tmp_path):
    model = with_bad_token(tiny, "llama", tmp_path)
    with Server(openvino, "-m", model, "-dev", CPU, "-c", 512, "--no-disk-cache") as server:
        server.call("/completion", {"prompt": [*IDS[:50], BAD, *IDS], "n_predict": 0})
        got, timings = ask(server, [*IDS[:50], 9])
        assert timings["prompt_n"] == 1
        assert got == ask(server, [*IDS[:50], 9], cache_prompt=False)[0]


@pytest.mark.parametrize(("name", "tensor"), [("llama", "attn_k"), ("qwen35", "ssm_alpha")])
def test_no_bound_turns_nan_into_a_number(openvino, tiny, tmp_path, name, tensor):
    file = File(tiny(name))
    file.tensors[f"blk.0.{tensor}.weight"][0, 0] = np.nan
    with pytest.raises(AssertionError, match="position 0 are NaN"):
        openvino.logits(tiny, file.write(tmp_path / "damaged.gguf"), IDS)


def test_a_stored_value_that_outgrows_an_f16_device_is_an_error(intel, tiny, tmp_path):
    """It must not be cut to the largest f16 in silence."""
    file = File(tiny("llama"))
    file.tensors["blk.0.attn_norm.weight"] *= 1e3
    file.tensors["blk.0.attn_q.weight"] *= 1e-7
    file.tensors["blk.0.attn_v.weight"] *= 1e3
    file.tensors["blk.0.attn_output.weight"] *= 1e-3
    with pytest.raises(AssertionError, match="are NaN"):
        intel(halves="all").logits(tiny, file.write(tmp_path / "large.gguf"), IDS)


def test_no_score_is_large_enough_to_show_a_later_token(openvino, tiny, tmp_path):
    file = File(tiny("llama"))
    file.tensors["blk.0.attn_q.weight"] *= 1e6
    model = file.write(tmp_path / "large.gguf")
    got = check_same_bits(openvino, tiny, model, IDS, (512, 1), *EXACT_CACHE)
    assert relative_rms(got, tiny.logits(model, IDS, *EXACT_CACHE)) < CLOSE


@pytest.mark.parametrize("flags", [(), ("-ngl", 1), ("-ot", r"blk\.1\.=CPU")])
def test_gemma_s_residual_stream_may_outgrow_an_f16(intel, tiny, tmp_path, flags):
    file = File(tiny("gemma3-text"))
    norms = [name for name in file.tensors if ".post_" in name]
    assert len(norms) == 4
    for name in norms:
        file.tensors[name] *= 3e4
    check_in_halves(intel(halves="all"), tiny, file.write(tmp_path / "large.gguf"), IDS, *flags)


@pytest.mark.parametrize(("name", "device", "context"), [("gemma4", CPU, 70), ("qwen35", NPU, 5)])
def test_a_context_may_end_inside_a_tile(intel, tiny, name, device, context):
    model, ids = tiny(name), IDS[:context]
    got = check_same_bits(intel(device), tiny, model, ids, (512, 3), "-c", context)
    assert relative_rms(got, tiny.logits(model, ids)) < CLOSE


def test_shapes_are_tried_with_a_past_even_in_a_short_context(intel, tiny):
    check_same_bits(
        intel(CPU, errs_by="past"), tiny, tiny("llama"), IDS + IDS[:20], (512, 3), "-c", 128
    )
