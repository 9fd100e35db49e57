"""Records transformers' tensor shapes and f32 logits, for the named cases or all."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors import safe_open

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from triangle import CASES, checkpoint  # noqa: E402
from triangle.tiny import sample  # noqa: E402


def model_class(case):
    """The class that config.json names, or else the one for its model_type."""
    named = case.config.get("architectures")
    return getattr(transformers, named[0]) if named else transformers.AutoModelForCausalLM


def saved_shapes(case, folder):
    (folder / "config.json").write_text(json.dumps(case.config))
    config, kind = transformers.AutoConfig.from_pretrained(folder), model_class(case)
    model = kind.from_config(config) if hasattr(kind, "from_config") else kind(config)
    model.save_pretrained(folder, save_original_format=case.published_names)
    with safe_open(folder / "model.safetensors", "pt") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}


def record_shapes(case, folder):
    shapes = case.shapes(case.config) if case.shapes else saved_shapes(case, folder)
    if case.add_shapes:
        case.add_shapes(shapes)
    lines = (f"{json.dumps(name)}: {list(shape)}" for name, shape in sorted(shapes.items()))
    case.data(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def forward(case, folder, ids):
    model, report = model_class(case).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"] and not report["mismatched_keys"], report
    return model(input_ids=torch.tensor([ids]), use_cache=False).logits[0]


def record_logits(case, folder):
    checkpoint.write_folder(folder, checkpoint.make(case)[2], case.config)
    ids = checkpoint.token_ids(case)
    with torch.no_grad():
        logits = case.reference(folder, ids) if case.reference else forward(case, folder, ids)
    logits = np.asarray(logits, np.float32)
    assert np.isfinite(logits).all()
    np.save(case.data(".npy"), sample(logits))
    print(f"{case.name}: logits of deviation {logits.std():.2f}")


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    for name in sys.argv[1:] or CASES:
        for step in record_shapes, record_logits:
            with tempfile.TemporaryDirectory() as folder:
                step(CASES[name], Path(folder))
