"""Steps narrow once attention's scores would take too much memory."""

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
