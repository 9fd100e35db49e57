"""A model that cria cannot run is refused before its weights are downloaded."""

import json
import struct

import pytest
from test_other_caches import store
from triangle import CASES

MIB = 1 << 20


@pytest.fixture
def run(cria, hub, tmp_path):
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "XDG_CACHE_HOME": str(tmp_path)}
    return lambda *args, status=0: cria(*args, env=env, status=status).stderr


def checkpoint(tiny, case="qwen3", **changes):
    config = json.loads((tiny.folder(case) / "config.json").read_text()) | changes
    return {"config.json": json.dumps(config).encode(), "model.safetensors": b"weights"}


def gguf(keys, tensor_type=0):
    """A header with string keys and one tensor, and 16 MiB after it."""

    def string(text):
        return struct.pack("<Q", len(text)) + text.encode()

    header = b"GGUF" + struct.pack("<IQQ", 3, 1, len(keys))
    for name, value in keys.items():
        header += string(name) + struct.pack("<I", 8) + string(value)
    header += string("output.weight") + struct.pack("<IQIQ", 1, 256, tensor_type, 0)
    return header + bytes(16 * MIB)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "granitemoe"}, "granitemoe"),
        ({"model_type": "idefics3", "text_config": {"model_type": "phi3"}}, "idefics3"),
        ({"quantization_config": {"quant_method": "awq"}}, "awq"),
        ({"rope_scaling": {"rope_type": "spiral", "factor": 2}}, "spiral"),
    ],
)
@pytest.mark.parametrize("command", [["pull"], ["run", "-p", "hi", "-hf"]])
def test_checkpoint_is_refused_by_its_config(run, hub, tiny, command, changes, cause):
    hub.files = checkpoint(tiny, **changes)
    for fetched in ["config.json"], []:
        log = run(*command, "owner/model", status=1)
        assert "owner/model was not downloaded" in log and cause in log
        assert hub.fetched() == fetched


def test_config_in_another_cache_is_enough(run, hub, tiny, tmp_path):
    hub.files = checkpoint(tiny, model_type="granitemoe")
    store(tmp_path / "huggingface/hub", {"config.json": hub.files["config.json"]})
    assert "granitemoe" in run("pull", "owner/model", status=1) and not hub.fetched()


def test_every_family_passes(run, hub, tiny):
    for case in CASES:
        hub.files = {path.name: path.read_bytes() for path in tiny.folder(case).iterdir()}
        run("pull", "owner/model")


@pytest.mark.parametrize("stray", ["model.connector.proj.weight", "score.weight"])
def test_checkpoint_is_refused_by_its_tensors(run, hub, tiny, stray):
    names = ["model.embed_tokens.weight", "lm_head.weight_scale", "model.visual.x", stray]
    header = json.dumps(dict.fromkeys(["__metadata__", *names], {})).encode()
    weights = struct.pack("<Q", len(header)) + header + bytes(16 * MIB)
    hub.files = checkpoint(tiny) | {"model.safetensors": weights}
    hub.script = [lambda request: request.send_file(most=MIB)] * 20
    assert f"tensor {stray} has no place" in run("pull", "owner/model", status=1)
    assert hub.fetched() == ["config.json", "model.safetensors"]

    hub.files["1.safetensors"] = hub.files.pop("model.safetensors")
    index = {"weight_map": dict.fromkeys(names, "1.safetensors")}
    hub.files["model.safetensors.index.json"] = json.dumps(index).encode()
    assert f"tensor {stray} has no place" in run("pull", "owner/model", status=1)
    assert hub.fetched() == ["model.safetensors.index.json"]


LLAMA, PHI = {"general.architecture": "llama"}, {"general.architecture": "phi3"}
LONG = {"tokenizer.huggingface.json": "x" * 3 * MIB}


@pytest.mark.parametrize(
    ("keys", "tensor_type", "cause", "most_mib"),
    [
        (PHI, 0, 'unknown architecture "phi3"', 2),
        (PHI | LONG, 0, 'unknown architecture "phi3"', 2),
        (LONG | PHI, 0, 'unknown architecture "phi3"', 5),
        (LLAMA | LONG, 139, "m.gguf: tensor output.weight has the unknown type 139", 5),
    ],
)
def test_gguf_is_refused_by_its_header(run, hub, tmp_path, keys, tensor_type, cause, most_mib):
    hub.files = {"m.gguf": gguf(keys, tensor_type)}
    hub.script = [lambda request: request.send_file(most=MIB)] * 20
    assert cause in run("pull", "owner/model", status=1)
    assert len(hub.fetched()) <= most_mib and not list(tmp_path.rglob("*.part"))

    hub.files, hub.script = {"m.gguf": gguf(keys | LLAMA)}, []
    run("pull", "owner/model")


def test_first_part_speaks_for_the_rest(run, hub):
    first, second = (f"m-0000{n}-of-00002.gguf" for n in (1, 2))
    hub.files = {first: gguf(PHI)[:1000], second: gguf({})}
    assert "phi3" in run("pull", "owner/model", status=1) and hub.fetched() == [first]
