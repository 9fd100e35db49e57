"""Models on OpenVINO: its CPU plug-in, and the stand-in's devices of one shape. The reference is
cria's CPU. tests/real/test_openvino_models.py has every family on every device."""

import re

import numpy as np
import pytest
from e2e.openvino_checks import (
    CLOSE,
    check_close,
    check_same_bits,
    is_whole,
    layers_of,
)
from e2e.openvino_runtime import CPU, FAMILIES, GPU, NPU, VARIANTS
from serving import Server
from triangle import CASES, checkpoint
from triangle.gguf_file import File
from triangle.tiny import relative_rms

IDS = checkpoint.token_ids(CASES["llama"])
ALONE = "one token at a time"


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_close_to_the_cpu_and_the_same_in_any_batch(openvino, tiny, name):
    check_close(openvino, tiny, name, batches=(512, 27))


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_is_close_to_the_cpu(openvino, tiny, name):
    check_close(openvino, tiny, name, batches=(67,))


@pytest.mark.parametrize(("name", "device"), [("gpt-oss", NPU), ("qwen35", GPU)])
def test_so_it_is_in_one_shape(intel, tiny, name, device):
    check_close(intel(device), tiny, name, batches=(512, 27))


def test_compressed_weights_give_the_same_in_every_shape(openvino, tiny):
    check_same_bits(openvino, tiny, tiny("qwen3", "q8_0"), IDS[:100], (512, 1, 3, 13))


def test_gemma_3n_s_sums_of_squares_stay_out_of_f16(intel, tiny, tmp_path):
    """Its streams are scaled to each other's lengths, and real ones are long."""
    file, program = File(tiny("gemma3n-small")), intel(halves="all")
    file.tensors["token_embd.weight"] *= 40 / np.std(file.tensors["token_embd.weight"]) / 8
    got = program.logits(tiny, model := file.write(tmp_path / "long.gguf"), IDS[:40])
    assert relative_rms(got, tiny.logits(model, IDS[:40])) < 1e-2 and is_whole(program.log)


def test_a_value_that_outgrows_an_f16_is_an_error(intel, tiny, tmp_path):
    """It also shows that the stand-in would have noticed above."""
    file = File(tiny("llama"))
    file.tensors["blk.0.ffn_down.weight"] *= 1e3
    file.tensors["blk.0.ffn_up.weight"] *= 1e4
    model = file.write(tmp_path / "large.gguf")
    assert np.isfinite(tiny.logits(model, IDS[:9])).all()
    with pytest.raises(AssertionError, match="exit 1(.|\n)*NaN"):
        intel(halves="all").logits(tiny, model, IDS[:9])


def test_shapes_that_give_other_bits_are_left_out(intel, tiny):
    program = intel(CPU, errs_by="rows")
    check_same_bits(program, tiny, tiny("llama"), IDS[:70], (1, 5, 512))
    assert ALONE not in program.log


@pytest.mark.parametrize("device", [CPU, NPU])
def test_tokens_go_alone_if_their_row_shows(intel, tiny, device):
    program = intel(device, errs_by="row")
    check_same_bits(program, tiny, tiny("llama"), IDS[:40], (1, 512))
    assert ALONE in program.log


def test_a_device_that_never_repeats_itself_is_refused(intel, tiny):
    with pytest.raises(AssertionError, match=f"exit 1(.|\n)*{NPU} gives other results each time"):
        intel(errs_by="time").logits(tiny, tiny("llama"), IDS[:9])


@pytest.mark.parametrize(("name", "device"), [("gemma4", CPU), ("qwen35", NPU)])
def test_a_step_is_a_few_whole_graphs_that_were_compiled_at_the_start(intel, tiny, name, device):
    model = tiny(name)
    program = intel(device).checked("-m", model)
    flags = "-m", model, "-dev", device, "-c", 512, "--spec-type", "none", "--no-disk-cache"
    with Server(program, *flags) as server:
        started = len(program.calls())
        server.call("/completion", {"prompt": IDS[:250], "n_predict": 20, "ignore_eos": True})
        later = program.calls()[started:]
    assert set(later) == {"infer"} and 20 < len(later) <= 3 * (250 / 16 + 20)

    # A prompt needs the output only for its last token, and so the layers after the last store.
    file, graphs = File(model), program.graphs()
    vocabulary = re.compile(r"shape='2[89]\d,64'")  # With any padding.
    (head,) = (graph for graph in graphs if vocabulary.search(graph.xml.read_text()))
    assert layers_of(head).count("MatMul") == 1 and len(graphs) == 3
    attentions = sum(tensor.endswith("attn_q.weight") for tensor in file.tensors)
    attentions -= file.keys.get("nextn_predict_layers", 0)
    assert sum(layers_of(graph).count("Softmax") for graph in graphs) == attentions


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("gemma4", ("-ngl", 3)),  # Layers that share a cache stay together.
        ("qwen35", ("-ngl", 2)),
        ("gpt-oss", ("-ot", "exps=CPU")),
        ("qwen3", ("-ot", r"blk\.0\.ffn=CPU", "-ot", r"^output\.=CPU")),
        ("qwen3", ("-ctk", "q8_0", "-ctv", "q8_0")),
    ],
)
def test_the_cpu_may_take_a_part(openvino, tiny, name, flags):
    model, ids = tiny(name), IDS[:150]
    got = check_same_bits(openvino, tiny, model, ids, (512, 27), *flags)
    plan = openvino("inspect", "--plan", "-m", model, "-dev", CPU, *flags).stdout
    assert f"\n{CPU} " in plan and "\nCPU " in plan
    # A last bit of a key can round it to another code.
    bound = 1e-2 if "-ctk" in flags else CLOSE
    assert 0 < relative_rms(got, tiny.logits(model, ids, *flags * ("-ctk" in flags))) < bound


@pytest.mark.parametrize("name", ["gemma4-moe", "qwen35"])
def test_interleavings_equal_a_fresh_run(openvino, tiny, name):
    openvino.drive("interleave", tiny(name, "q8_0"), 1, CPU)
