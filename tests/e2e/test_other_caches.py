"""What huggingface_hub or llama.cpp has downloaded is used, and never written."""

import shutil
from pathlib import Path

import pytest
from fake_hub import describe

COMMIT = "c0ffee" + "0" * 34
PARTS = {f"Q8_0/m-Q8_0-0000{n}-of-00002.gguf": b"part %d" % n for n in (1, 2)}
FIRST, SECOND = PARTS


def store(cache, files, links=True):
    """Lays files out as huggingface_hub does, and returns the snapshot."""
    root = cache / "models--owner--model"
    snapshot = root / "snapshots" / COMMIT
    for folder in "refs", "blobs":
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "refs/main").write_text(COMMIT)
    for name, data in files.items():
        entry = describe(name, data)
        blob = f"blobs/{entry.get('lfs', entry)['oid']}"
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        if links:
            (root / blob).write_bytes(data)
            (snapshot / name).symlink_to("../" * (name.count("/") + 2) + blob)
        else:
            (snapshot / name).write_bytes(data)
    return snapshot


def state(folder):
    return {path: path.lstat().st_ctime_ns for path in folder.rglob("*")}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def run(cria, hub, tmp_path):
    def run(*args, offline=False, status=0, **variables):
        env = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "xdg")}
        env |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": str(int(offline))}
        return cria(*args, env=env | variables, status=status, cwd=tmp_path)

    return run


@pytest.fixture
def pull(run):
    return lambda **options: Path(run("pull", "owner/model", **options).stdout[:-1])


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"LLAMA_CACHE": "relative"}, "relative"),
        ({"HF_HUB_CACHE": "~/models", "LLAMA_CACHE": "~/empty"}, "models"),
        ({"HF_HOME": "~/hf"}, "hf/hub"),
        ({}, "xdg/huggingface/hub"),
        ({}, ".cache/huggingface/hub"),
    ],
)
@pytest.mark.parametrize("links", [True, False])
def test_split_model_is_found(hub, pull, tmp_path, variables, place, links):
    snapshot = store(tmp_path / place, PARTS | {"m-MTP-Q8_0.gguf": b"head"}, links)
    before = state(tmp_path / place)
    assert tmp_path / pull(offline=True, **variables) == snapshot / FIRST
    hub.files = PARTS
    folder = pull(**variables).parents[1]
    assert {name: (folder / name).read_bytes() for name in PARTS} == PARTS
    assert not hub.fetched() and state(tmp_path / place) == before


@pytest.mark.parametrize(
    "files",
    [
        {FIRST: b"part 1"},
        {"m-MTP-BF16.gguf": b"head"},
        {"config.json": b"{}"},
        {
            "config.json": b"{}",
            "model.safetensors.index.json": b'{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}',  # noqa: E501
            "1.safetensors": b"a",
        },
    ],
)
def test_part_of_a_model_is_no_model(run, cache, files):
    store(cache, files)
    assert "has to be downloaded" in run("pull", "owner/model", offline=True, status=1).stderr


@pytest.mark.parametrize("fault", ["missing", "outdated", "damaged", "deleted later"])
def test_only_what_is_lacking_is_fetched(hub, pull, cache, fault):
    hub.files = PARTS
    snapshot = store(cache, PARTS | ({SECOND: b"before"} if fault == "outdated" else {}))
    if fault == "damaged":
        (snapshot / SECOND).write_bytes(b"PART 2")
    if fault == "deleted later":
        pull()
    if fault in ("missing", "deleted later"):
        (snapshot / SECOND).resolve().unlink()
    before = state(cache)
    assert (pull().parents[1] / SECOND).read_bytes() == b"part 2"
    assert hub.fetched() == [SECOND] and state(cache) == before


def test_gguf_runs_whatever_the_hub_says(run, hub, cache, tiny):
    store(cache, {"m-Q5_0.gguf": tiny("qwen3").read_bytes()})
    words = "-p", "th", "--ids", "--no-bos"
    assert run("tokenize", "-hf", "owner/model:Q5_0", *words).stdout == "[259]\n"
    assert not hub.requests
    hub.files, hub.script = {"m-Q4_K_M.gguf": b"gated"}, [lambda request: request.answer(401)]
    done = run("tokenize", "-hf", "owner/model", *words)
    assert done.stdout == "[259]\n" and "using the cached copy" in done.stderr


def test_checkpoint_is_completed_and_converted(run, hub, cache, tiny):
    hub.files = {path.name: path.read_bytes() for path in tiny.folder("qwen3").iterdir()}
    store(cache, hub.files)
    hub.files["chat_template.jinja"] = b"{{ 'from the hub' }}"
    words = "-hf", "owner/model:f16", "-p", "th", "--ids", "--no-bos"
    assert run("tokenize", *words, offline=True).stdout == "[259]\n"
    assert run("tokenize", *words).stdout == "[259]\n"
    assert hub.fetched() == ["chat_template.jinja"]
    shutil.rmtree(cache)
    assert run("tokenize", *words).stdout == "[259]\n"
    assert "config.json" in hub.fetched()
