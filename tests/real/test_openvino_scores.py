"""Steps narrow once attention's scores would take too much memory, or its sums another order."""

import numpy as np
from e2e.openvino_runtime import CPU
from triangle.gguf_file import File


def test_narrower_steps_change_no_bit(intel, tiny, tmp_path):
    """With this many heads, a whole tile's scores pass the bound at position 512."""
    file, heads = File(tiny("mixtral")), 2048
    size = file.keys["attention.key_length"]
    file.keys["attention.head_count"] = heads
    noise = np.random.default_rng(0).standard_normal((heads * size, 64), np.float32)
    for layer in range(2):
        file.tensors[f"blk.{layer}.attn_q.weight"] = noise / 8
        file.tensors[f"blk.{layer}.attn_output.weight"] = noise.T / 256
    model, program = file.write(tmp_path / "wide.gguf"), intel(CPU)

    def run(tokens, *flags):
        logits = program.logits(tiny, model, [i * 37 % 250 for i in range(tokens)], *flags)
        return logits, program.calls().count("infer")

    run(1)  # The first start has a check.
    steps = [run(tokens)[1] for tokens in (32, 64, 512)]
    got, all_steps = run(544)
    assert all_steps - steps[2] > steps[1] - steps[0]
    assert got.tobytes() == run(544, "-ub", 8)[0].tobytes()


def test_a_product_with_a_long_past_has_at_most_256_rows(intel, tiny, tmp_path):
    """With AVX-512, more would change how threads share its sums. Eight heads have one key head."""
    file, noise = (
        File(tiny("llama")),
        np.random.default_rng(0).standard_normal((64, 64), np.float32),
    )
    file.keys |= {
        "attention.head_count": 8,
        "attention.head_count_kv": 1,
        "rope.dimension_count": 8,
    }
    file.keys |= {"attention.key_length": 8, "attention.value_length": 8}
    file.tensors.pop("rope_freqs.weight", None)
    for layer in range(file.keys["block_count"]):
        for name, rows in ("q", 64), ("k", 8), ("v", 8), ("output", 64):
            file.tensors[f"blk.{layer}.attn_{name}.weight"] = noise[:rows] / 8
    model, program = file.write(tmp_path / "shared.gguf"), intel(CPU)

    def steps(tokens):
        program.logits(tiny, model, [i * 37 % 250 for i in range(tokens)], "-c", 32768)
        return program.calls().count("infer")

    steps(1)  # The first start has a check.
    assert steps(20544) - steps(20480) > steps(640) - steps(576)
