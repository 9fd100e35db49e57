"""Every tiny model on each of OpenVINO's devices, and the default model. The GPU and the NPU are
the stand-in's. `-s` shows the errors."""

import numpy as np
import pytest
from e2e.openvino_checks import check_close, check_in_halves, check_same_bits, is_whole
from e2e.openvino_runtime import CPU, FAMILIES, GPU, NPU, VARIANTS, default_model
from triangle import CASES, checkpoint
from triangle.tiny import relative_rms

PROMISED = FAMILIES + VARIANTS
TEXT = "A young llama is called a cria. It stands within an hour of its birth, and is weaned later."


@pytest.mark.parametrize("name", CASES)
def test_the_cpu_s_plug_in_is_close_and_the_same_in_any_batch(openvino, tiny, name):
    print(f"{check_close(openvino, tiny, name, (512, 7), whole=name in PROMISED):.1e}")
    check_same_bits(openvino, tiny, tiny(name, "q8_0"), checkpoint.token_ids(CASES[name]), (512, 3))


@pytest.mark.parametrize("name", PROMISED)
def test_so_is_one_shape(intel, tiny, name):
    check_close(intel(GPU if name in VARIANTS else NPU), tiny, name, (512, 27))


@pytest.mark.parametrize("name", PROMISED)
def test_f16_between_all_ops_stays_close(intel, tiny, name):
    ids = checkpoint.token_ids(CASES[name])
    print(f"{check_in_halves(intel(halves='all'), tiny, tiny(name), ids):.1e}")


@pytest.mark.parametrize("device", [CPU, NPU])
@pytest.mark.parametrize("name", ["llama", "gemma3n-small", "gemma4", "gpt-oss", "qwen35moe"])
def test_interleavings_equal_a_fresh_run(intel, tiny, name, device):
    intel(device).drive("interleave", tiny(name, "q8_0"), 2, device)


@pytest.mark.parametrize("name", ["gemma3n-small", "gemma4", "qwen35"])  # It takes no refusals.
def test_ops_may_be_strewn_over_it_and_the_cpu(openvino, tiny, name):
    openvino.drive("scatter", tiny(name), 1, CPU, "CPU")


@pytest.mark.parametrize("name", ["qwen3", "gemma4-unified", "qwen35"])  # Gemma has one key head.
def test_a_deep_context_keeps_its_bits_in_any_batch(openvino, tiny, name):
    """The trial at the start sees only the first few pages, and kernels follow a tensor's size."""
    model, ids = tiny(name), np.random.default_rng(0).integers(256, size=8000)
    got = check_same_bits(openvino, tiny, model, ids, (512, 13, 3, 1), "-c", 8192)
    assert relative_rms(got[-500:], tiny.logits(model, ids, "-c", 8192)[-500:]) < 1e-3


def test_the_default_model_chats(cria, openvino):
    flags = "run", "-m", default_model(cria), "-dev", CPU, "--temp", 0, "-n", 24, "-c", 512
    question = "-p", "What is the capital of France?"
    first = openvino(*flags, *question)
    assert "Paris" in first.stdout and is_whole(first.stderr)
    assert openvino(*flags, *question, "-ub", 5, "--spec-type", "none").stdout == first.stdout


def test_the_default_model_survives_f16_between_all_ops(cria, intel, openvino, tiny):
    """Real weights have values thousands of times the usual, which random ones lack."""
    model = default_model(cria)
    ids = [
        *map(
            int, cria("tokenize", "-m", model, "-p", TEXT, "--ids").stdout.strip("[]\n").split(",")
        )
    ]
    want = openvino.logits(tiny, model, ids, "-c", 128)
    halved = intel(halves="all")
    got = halved.logits(tiny, model, ids, "-c", 128)
    assert is_whole(halved.log), halved.log
    print(f"{relative_rms(got, want):.1e}")
    assert 0 < relative_rms(got, want) < 3e-2
