"""OpenVINO is given each weight type with the file's own values, and keeps it small."""

import itertools
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from clients import Served
from e2e.openvino_runtime import CPU, GPU, NPU
from test_types import WEIGHT_TYPES, random_blocks
from triangle import CASES
from triangle.checkpoint import noise, token_ids
from triangle.gguf_file import File
from triangle.tiny import EXACT_CACHE, has_isa, relative_rms

IDS = token_ids(CASES["llama"])[:9]
WIDTH, HIDDEN, VOCABULARY = 256, 4352, 544
FOUR_BITS = "--openvino-weights", "4bit"
# With VNNI, the CPU's plug-in rounds activations to 8 bits.
CLOSE = 3e-2 if has_isa("avxvnni") or has_isa("avx512") else 1e-5
# Each model leads with another kind of layout.
LEADERS = ["q4_K", "q6_K", "mxfp4", "bf16", "q5_1"]
OTHERS = [name for name in WEIGHT_TYPES if name not in LEADERS]
MIXTURES = [(leader, *OTHERS[i :: len(LEADERS)]) for i, leader in enumerate(LEADERS)]


def blank(tiny, hidden, layers=1):
    """A Llama, and the shapes of the matrices that it lacks."""
    file = File(tiny("llama"))
    file.keys |= {"block_count": layers, "embedding_length": WIDTH, "feed_forward_length": hidden}
    file.keys["attention.head_count"] = 8
    added = range(len(file.keys["tokenizer.ggml.tokens"]), VOCABULARY)
    file.keys["tokenizer.ggml.tokens"] += [f"<{i}>" for i in added]
    file.keys["tokenizer.ggml.token_type"] += [1 for _ in added]
    layer = {"ffn_down": (WIDTH, hidden), "ffn_gate": (hidden, WIDTH), "ffn_up": (hidden, WIDTH)}
    layer |= {"attn_q": (256, WIDTH), "attn_k": (64, WIDTH), "attn_v": (64, WIDTH)}
    layer["attn_output"] = WIDTH, 256
    shapes = {f"blk.{i}.{stem}.weight": layer[stem] for i in range(layers) for stem in layer}
    norms = [f"blk.{i}.{stem}" for i in range(layers) for stem in ("attn", "ffn")]
    file.tensors = {f"{n}_norm.weight": np.ones(WIDTH, np.float32) for n in ["output", *norms]}
    file.tensors["token_embd.weight"] = np.float32(noise("table", [VOCABULARY, WIDTH]) - 0.5)
    return file, shapes | {"output.weight": (VOCABULARY, WIDTH)}


def write_twins(tiny, folder, names, hidden=HIDDEN, layers=1):
    """A model whose matrices take the types in turn, and then its twin in f32. The widest matrix
    has the first type, and is cut into unequal strips."""
    file, shapes = blank(tiny, hidden, layers)
    assert len(names) <= len(shapes)
    packed = {}
    for (tensor, shape), name in zip(shapes.items(), itertools.cycle(names)):
        with np.errstate(all="ignore"):
            blocks, values = random_blocks(name)
            size = np.sqrt(np.mean(values**2, axis=1))
        usable = np.flatnonzero((size > 0.01) & (size < 0.15))
        count = math.prod(shape) // values.shape[1]
        chosen = usable[(noise(tensor, [count]) * len(usable)).astype(int)]
        file.tensors[tensor] = values[chosen].reshape(shape)
        packed[tensor] = WEIGHT_TYPES[name], blocks[chosen]
    return file.write(folder / "packed.gguf", packed), file.write(folder / "plain.gguf")


def floats(tiny, hidden=640):
    """A model whose weights are about normal."""
    file, shapes = blank(tiny, hidden)
    for tensor, shape in shapes.items():
        file.tensors[tensor] = np.float32(noise(tensor, [*shape, 4]).sum(axis=2) - 2) / 12
    return file


def rounded(weights, bits, group):
    """Plainly: the farthest from zero in each group becomes the lowest code."""
    groups, top = weights.reshape(-1, group), 2 ** (bits - 1)
    peaks = np.take_along_axis(groups, np.abs(groups).argmax(axis=1)[:, None], axis=1)
    scales = np.float32(np.float16(peaks / -top))
    return (np.clip(np.rint(groups / scales), -top, top - 1) * scales).reshape(weights.shape)


def round_as_4bit(file):
    """Only those with more than 512 rows."""
    for stem, bits, group in (
        ("blk.0.ffn_gate", 4, 128),
        ("blk.0.ffn_up", 4, 128),
        ("output", 8, WIDTH),
    ):
        file.tensors[f"{stem}.weight"] = rounded(file.tensors[f"{stem}.weight"], bits, group)
    return file


@pytest.mark.parametrize("names", MIXTURES, ids="+".join)
def test_every_type_keeps_its_values(tiny, openvino, intel, tmp_path, names):
    packed, plain = write_twins(tiny, tmp_path, names)
    want = tiny.logits(plain, IDS, *EXACT_CACHE)
    assert relative_rms(openvino.logits(tiny, packed, IDS, *EXACT_CACHE), want) < CLOSE
    for device in [GPU, NPU] if "q4_K" in names else [GPU]:  # An NPU gets every type decoded.
        got = intel(device, rewrite=None).logits(tiny, packed, IDS)
        assert relative_rms(got, want) < max(CLOSE, 3e-3), device


@pytest.mark.parametrize(("device", "bits"), [(CPU, 6), (GPU, 5), (NPU, 16)])
def test_what_a_weight_takes(tiny, intel, tmp_path, device, bits):
    """Of q4_K: a code, and for each 32 a scale and an offset. An NPU gets f16."""
    packed, _ = write_twins(tiny, tmp_path, ["q4_K"])
    program = intel(device, rewrite=None)
    program.logits(tiny, packed, IDS)
    size = max(graph.constants.stat().st_size for graph in program.graphs())
    weights = sum(math.prod(s) for name, s in blank(tiny, HIDDEN)[1].items() if "blk" in name)
    assert 8 * size / weights == pytest.approx(bits, rel=0.05)


def test_a_wide_matrix_gives_every_shape_the_same_bits(tiny, openvino, tmp_path):
    """Uncut, it would give 64 rows other bits than 4, and so be given 4 at most. Only
    a layer before the last is needed for every token."""
    packed, _ = write_twins(tiny, tmp_path, ["q4_K"], hidden=6144, layers=2)
    openvino.logits(tiny, packed, IDS, "-t", 2)
    assert re.search("a step computes [12] to 64 tokens", openvino.log)


def test_16_bit_floats_are_not_expanded(tiny, openvino, tmp_path):
    def held(model):
        with Served(openvino, model, "-dev", CPU, "-t", 1, "-c", 64) as server:
            status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10

    packed, plain = write_twins(tiny, tmp_path, ["bf16"], hidden=17408)
    assert held(plain) - held(packed) > packed.stat().st_size / 3


@pytest.mark.parametrize("device", [CPU, GPU, NPU])
def test_4bit_keeps_weights_that_it_can_hold(tiny, intel, tmp_path, device):
    model = round_as_4bit(floats(tiny)).write(tmp_path / "model.gguf")
    program = intel(device, rewrite=None).checked("-m", model, *FOUR_BITS)
    got = program.logits(tiny, model, IDS, *FOUR_BITS)
    assert relative_rms(got, tiny.logits(model, IDS)) < max(CLOSE, 3e-3)
    xml = "".join(graph.xml.read_text() for graph in program.graphs())
    if device == CPU:  # Some processors get eight spare rows.
        xml = xml.replace("shape='648,", "shape='640,").replace("shape='552,", "shape='544,")
    codes = Counter(re.findall(r"element_type='(i[48])' shape='\d+,([\d,]+)'", xml))
    strips, groups = {("i4", "128"): 4, ("i8", "256"): 1}, {("i4", "2,128"): 2, ("i8", "2,128"): 1}
    assert codes == (strips if device == NPU else groups)


def test_4bit_loses_less_than_plain_rounding(tiny, openvino, tmp_path):
    ids = token_ids(CASES["llama"])[:64]
    model = floats(tiny).write(tmp_path / "model.gguf")
    want = tiny.logits(model, ids)
    plain = tiny.logits(round_as_4bit(floats(tiny)).write(tmp_path / "plain.gguf"), ids)
    error = relative_rms(openvino.logits(tiny, model, ids, *FOUR_BITS), want)
    assert 0.5 < error / relative_rms(plain, want) < 0.98


@pytest.mark.parametrize("flags", [(), FOUR_BITS])
def test_a_matrix_is_scaled_before_it_can_overflow(tiny, intel, tmp_path, flags):
    """As in NVFP4, whose stored weights reach 2688, and whose matrices have tiny scales."""
    file = round_as_4bit(floats(tiny))
    want = tiny.logits(file.write(tmp_path / "plain.gguf"), IDS)
    file.tensors["blk.0.ffn_up.weight"] *= 2**17
    file.tensors["blk.0.ffn_up.scale"] = np.float32([2**-17])
    got = intel(NPU, halves="all").logits(tiny, file.write(tmp_path / "scaled.gguf"), IDS, *flags)
    assert relative_rms(got, want) < max(CLOSE, 5e-3)


@pytest.mark.parametrize(("device", "flags"), [(NPU, ()), (CPU, FOUR_BITS)])
def test_a_weight_beyond_f16_is_refused(tiny, intel, tmp_path, device, flags):
    file = floats(tiny)
    file.tensors["blk.0.ffn_up.weight"][600, 7] = 1e5
    with pytest.raises(AssertionError, match=r"ffn_up.weight has weights that a 16-bit float can"):
        intel(device, rewrite=None).logits(tiny, file.write(tmp_path / "huge.gguf"), IDS, *flags)
