"""`cria pull` and -hf against a hub on loopback."""

import json
import random
import re
import ssl
import subprocess
import threading
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from fake_hub import FakeHub, describe

NAME = "model-Q4_K_M.gguf"
WEIGHTS = random.Random(0).randbytes(3_000_000)


@pytest.fixture
def hub(hub):
    hub.files[NAME] = WEIGHTS
    return hub


@pytest.fixture
def env(hub, tmp_path):
    cache = str(tmp_path / "mi caché")
    return {"HF_ENDPOINT": hub.url + "/", "HF_HUB_OFFLINE": "0", "XDG_CACHE_HOME": cache}


@pytest.fixture
def folder(env):
    return Path(env["XDG_CACHE_HOME"], "cria/hub/owner/model")


@pytest.fixture
def pull(cria, env):
    def pull(*args, **variables):
        return Path(cria("pull", *(args or ["owner/model"]), env=env | variables).stdout[:-1])

    return pull


@pytest.fixture
def refusal(cria, env):
    return lambda name="owner/model", **more: cria("pull", name, env=env | more, status=1).stderr


def answer(*args, **options):
    return lambda request: request.answer(*args, **options)


def cut(size):
    return lambda request: request.send_file(cut=size)


def starts(hub):
    """The first byte that each request for a file asked for."""
    ranges = [request.headers["Range"] for request in hub.requests if request.file]
    return [int(re.match(r"bytes=(\d+)-", text)[1]) for text in ranges]


def test_downloads_once_and_again_only_what_changed(hub, pull, folder):
    assert pull() == folder / NAME and (folder / NAME).read_bytes() == WEIGHTS
    assert hub.fetched() == [NAME]
    hub.files["README.md"] = b"news"
    assert pull("-hf", "hf.co/owner/model") == folder / NAME and hub.fetched() == []
    hub.files[NAME] = WEIGHTS[::-1]
    assert pull().read_bytes() == WEIGHTS[::-1]


def test_chooses_the_quant(hub, pull, refusal):
    names = ["mmproj-F16", "m-BF16", "my model#.F16", "m-Q2_K_L", "m-UD-Q4_K_M", "m-Q4_K_M"]
    hub.files = {f"{name}.gguf": name.encode() for name in names}
    for quant, name in ("", "m-Q4_K_M"), (":f16", "my model#.F16"), (":UD-Q4_K_M", "m-UD-Q4_K_M"):
        assert pull("owner/model" + quant).read_text() == name
    assert "has no Q2_K; choose one of BF16, F16, Q2_K_L" in refusal("owner/model:Q2_K")
    hub.files = {"pytorch_model.bin": b"", "config.json": b"{}"}
    assert "neither a GGUF model nor safetensors" in refusal()


SPLIT = ["Q8_0/m-Q8_0-00001-of-00002", "Q8_0/m-Q8_0-00002-of-00002"]
SIDECARS = ["mtp-m", "m-mtp", "m-MTP", "MTP/m", "m.mtp", "dflash-m", "m-DFlash", "dspark-m"]
SIDECARS += ["eagle3-m", "m_EAGLE3", "m-draft", "m-LoRA", "ple-m", "m-mmproj", "mmproj/m"]
SIDECARS += ["m-assistant"]


@pytest.mark.parametrize("sidecar", SIDECARS)
def test_sidecar_is_not_the_model(hub, pull, refusal, folder, sidecar):
    names = [f"{sidecar}-{quant}" for quant in ("Q4_K_M", "Q8_0", "BF16")] + SPLIT
    hub.files = {f"{name}.gguf": name.encode() for name in names}
    assert pull() == pull("owner/model:Q8_0") == folder / f"{SPLIT[0]}.gguf"
    assert hub.fetched() == [f"{name}.gguf" for name in SPLIT]
    assert refusal("owner/model:BF16").endswith("has no BF16; choose one of Q8_0\n")


def test_word_of_a_sidecar_that_is_asked_for_or_in_every_name(hub, pull, refusal, folder):
    names = ["mtp-m-Q4_K_M", "m-27B-MTP-Q4_K_M", "m-27B-MTP-Q8_0"]
    hub.files = {f"{name}.gguf": name.encode() for name in names}
    assert pull().read_text() == "m-27B-MTP-Q4_K_M"
    assert pull("owner/model:mtp-m-Q4_K_M").read_text() == "mtp-m-Q4_K_M"
    hub.files |= {"config.json": b"{}", "model.safetensors": b"one"}
    assert pull() == folder
    hub.files = {"dflash-m-Q8_0.gguf": b"head"}
    assert "neither a GGUF model" in refusal()


def test_repository_that_is_named_as_a_draft_gives_it(pull):
    with FakeHub(repository="owner/m-DRAFT-GGUF") as hub:
        hub.files = {"DRAFT-m-Q4_0.gguf": b"small model"}
        assert pull("owner/m-DRAFT-GGUF", HF_ENDPOINT=hub.url).read_text() == "small model"


def test_split_model(hub, pull, refusal, folder):
    parts = {f"Q8_0/m-Q8_0-0000{n}-of-00003.gguf": b"part %d" % n for n in (1, 2, 3)}
    first, second, third = parts
    hub.files |= {first: parts[first], third: parts[third]}
    assert f"lacks {second}" in refusal("owner/model:Q8_0")
    hub.files |= parts
    assert pull("owner/model:Q8_0") == folder / first
    assert {name: (folder / name).read_bytes() for name in hub.fetched()} == parts


def test_checkpoint_takes_what_converts_and_drops_old_shards(hub, pull, refusal, folder):
    wanted = {"config.json": b"{}", "tokenizer.json": b"", "model.safetensors": b"one"}
    hub.files = wanted | {"consolidated.safetensors": b"", "onnx/a.safetensors": b"", "x.py": b""}
    assert pull() == folder
    assert {path.name: path.read_bytes() for path in folder.glob("[!.]*")} == wanted
    hub.files["model-1.safetensors"] = hub.files.pop("model.safetensors")
    assert [path.name for path in pull().glob("*.safetensors")] == ["model-1.safetensors"]
    assert "but not to Q4_K_M" in refusal("owner/model:Q4_K_M")


def test_resumes_after_a_dropped_connection_and_a_busy_server(hub, pull):
    hub.script = [cut(1000), answer(503, b"busy"), cut(2_000_000)]
    assert pull().read_bytes() == WEIGHTS
    assert starts(hub) == [0, 1000, 1000, 2001000]


def test_resumes_in_a_later_run(hub, pull, refusal, folder):
    hub.script = [cut(1234), answer(403)]
    assert "403" in refusal() and not (folder / NAME).exists()
    assert pull().read_bytes() == WEIGHTS and starts(hub)[-1] == 1234


def test_large_file_is_asked_for_in_bounded_ranges(hub, pull, refusal):
    hub.script = [lambda request: request.send_file(most=1_400_000)] * 3
    assert pull().read_bytes() == WEIGHTS and starts(hub) == [0, 1_400_000, 2_800_000]
    hub.on_listing = answer(200, json.dumps([describe(NAME, b"") | {"size": 2**30 + 5}]).encode())
    hub.script = [answer(403)]
    refusal()
    assert hub.requests[-1].headers["Range"] == f"bytes=0-{2**30 - 1}"


@pytest.mark.parametrize(
    ("code", "headers", "least"),
    [
        (429, lambda: [("Retry-After", 2)], 2),
        (503, lambda: [("retry-after", formatdate(time.time() + 3, usegmt=True))], 1),
        (429, lambda: [("RateLimit", '"api";r=7;t=5000, "resolvers";r=0;t=2')], 2),
        (503, lambda: [("RateLimit", '"api";r=7;t=5000')], 0),
    ],
)
def test_waits_as_long_as_the_hub_says(cria, hub, env, code, headers, least):
    moments = []

    def busy_at_first(request):
        moments.append(time.monotonic())
        request.list_files() if moments[1:] else request.answer(code, headers=headers())

    hub.on_listing = busy_at_first
    log = cria("pull", "owner/model", env=env).stderr
    assert moments[1] - moments[0] >= least
    assert (f"answered {code}; trying again in" in log) == (least > 0)


def test_outlasts_a_break_in_the_network(hub, pull):
    hub.script = [cut(1000), *[lambda request: None] * 4]
    assert pull().read_bytes() == WEIGHTS and starts(hub) == [0, *[1000] * 5]


def test_server_that_ignores_ranges(hub, pull):
    hub.script = [cut(1000), answer(200, WEIGHTS)]
    assert pull().read_bytes() == WEIGHTS


def test_damaged_partial_download_starts_afresh(hub, pull, refusal):
    hub.script = [answer(200, WEIGHTS[::-1], cut=1000), answer(403)]
    refusal()
    assert pull().read_bytes() == WEIGHTS and starts(hub)[-2:] == [1000, 0]


@pytest.mark.parametrize(
    ("misbehaviour", "words"),
    [
        (answer(200, WEIGHTS[::-1]), "wrong checksum"),
        (answer(200, WEIGHTS + b"more"), "do not fit"),
        (answer(206, WEIGHTS[5:], [("Content-Range", "bytes 5-2999999/3000000")]), "do not fit"),
        (answer(200, b"<html>"), "6 of 3000000 bytes"),
        (answer(401), "set HF_TOKEN"),
        (answer(403), "accept the model's terms"),
        (answer(503, headers=[("Retry-After", 86400)]), "try again in 1440 minutes"),
        (lambda request: request.answer(302, headers=[("Location", request.path)]), "redirects"),
    ],
)
def test_failed_update_keeps_the_old_model(hub, pull, refusal, misbehaviour, words):
    hub.files[NAME] = b"old"
    path = pull()
    hub.files[NAME], hub.script = WEIGHTS, [misbehaviour] * 20
    assert words in refusal()
    assert pull(HF_HUB_OFFLINE="1") == path and path.read_bytes() == b"old"
    hub.script = []
    assert pull().read_bytes() == WEIGHTS


def test_small_files_are_checked_too(hub, refusal):
    hub.files = {"config.json": b"{}", "model.safetensors": b"one"}
    hub.script = [answer(200, b"[]")]
    assert "config.json arrived with the wrong checksum" in refusal()


def test_verify_repairs_and_a_lost_index_costs_no_download(hub, pull, folder):
    pull().write_bytes(WEIGHTS[::-1])
    assert pull("owner/model", "--verify").read_bytes() == WEIGHTS
    assert hub.fetched() == [NAME, NAME]
    (folder / ".cria/index.json").write_text("{")
    assert pull() == folder / NAME and hub.fetched() == []


def test_reuse_needs_no_hub(cria, hub, env, pull, refusal):
    hub.files[NAME] = b"<html>"
    assert "HF_HUB_OFFLINE" in refusal(HF_HUB_OFFLINE="1") and not hub.requests
    path = pull()
    hub.requests.clear()
    opened = cria("tokenize", "-hf", "owner/model", "-p", "a", env=env, status=1)
    assert f"{path} is a web page" in opened.stderr and not hub.requests
    hub.on_listing = lambda request: None
    done = cria("pull", "owner/model", env=env)
    assert done.stdout == f"{path}\n" and "using the cached copy" in done.stderr


@pytest.mark.parametrize(
    ("variable", "value", "file"),
    [
        ("HF_TOKEN", "hf_secret\r\n", None),
        ("HF_TOKEN_PATH", "~/key", "key"),
        ("HF_HOME", "~/hf", "hf/token"),
        ("HF_HOME", "", "mi caché/huggingface/token"),
    ],
)
def test_token_stays_with_the_hub(hub, pull, tmp_path, variable, value, file):
    if file:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("hf_secret\n")
    with FakeHub() as store:
        store.files = hub.files
        hub.script = [
            lambda request: request.answer(307, b"moved", [("Location", request.path + "?again")]),
            lambda request: request.answer(302, b"moved", [("Location", store.url + request.path)]),
        ]
        store.script = [cut(1000)]
        hub.script *= 2
        assert pull(HOME=str(tmp_path), **{variable: value}).read_bytes() == WEIGHTS
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer hf_secret"}
    assert [request.headers["Authorization"] for request in store.requests] == [None, None]
    assert starts(store) == [0, 1000]


def test_a_login_that_cannot_be_read_is_named(hub, refusal, tmp_path):
    (tmp_path / "token").write_bytes("hf_secret".encode("utf-16-le"))
    hub.on_listing = answer(401)
    assert "token holds a NUL byte" in refusal("owner/model:Q8_0", HF_HOME=str(tmp_path))
    assert [request.headers["Authorization"] for request in hub.requests] == [None]


def test_saved_login_gives_way(hub, pull, refusal, tmp_path):
    (tmp_path / "token").write_text("hf_expired")

    def sent(**variables):
        hub.requests.clear()
        pull(HF_HOME=str(tmp_path), **variables)
        return [request.headers["Authorization"] for request in hub.requests]

    hub.on_listing = lambda request: (
        request.answer(401) if request.headers["Authorization"] else request.list_files()
    )
    assert sent() == ["Bearer hf_expired", None, None]
    assert sent(HF_TOKEN="hf_given") == ["Bearer hf_given"]
    assert sent(HF_HUB_DISABLE_IMPLICIT_TOKEN="1") == [None]
    hub.on_listing = answer(401)
    assert "hf auth login" in refusal("owner/model:Q8_0", HF_HOME=str(tmp_path))


@pytest.mark.parametrize(
    "name", ["../up.gguf", "a/../../up.gguf", "{}/up.gguf", ".cria/a.gguf", "a\\b.gguf", "\a.gguf"]
)
def test_unsafe_names_from_the_server_are_ignored(hub, refusal, tmp_path, name):
    hub.files = {name.format(tmp_path): b"payload"}
    assert "neither a GGUF" in refusal()
    assert not hub.fetched() and not list(tmp_path.rglob("*.gguf"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"lfs": {"oid": "*" * 64}}, "gated"),
        ({"lfs": {"oid": "../../escape"}}, "withholds the checksum"),
        ({"size": 2**60}, "free some space"),
    ],
)
def test_listing_that_cannot_be_followed(hub, refusal, change, words):
    hub.on_listing = answer(200, json.dumps([describe(NAME, WEIGHTS) | change]).encode())
    assert words in refusal() and not hub.fetched()


def test_mistakes_of_the_user(hub, refusal, folder, tmp_path):
    for name in "model", "../model", "owner/..", "owner/model/file", "owner/model:":
        assert "OWNER/NAME" in refusal(name)
    assert "check the name" in refusal("owner/absent")
    assert "HF_ENDPOINT" in refusal(HF_ENDPOINT=hub.url.removeprefix("http://"))
    assert "copy it again" in refusal(HF_TOKEN="a\r\nInjected: 1")
    (tmp_path / "file").touch()
    assert "XDG_CACHE_HOME" in refusal(XDG_CACHE_HOME=str(tmp_path / "file"))
    hub.on_listing = answer(200, b"<html>Log in to this network")
    assert "not a list of files" in refusal() and not folder.exists()


@pytest.mark.parametrize("first_is_killed", [False, True])
def test_two_pulls_at_once(cria, hub, env, folder, first_is_killed):
    release = threading.Event()

    def stall(request):
        request.send_file(cut=2_000_000)
        release.wait(30)
        request.wfile.write(WEIGHTS[2_000_000:])

    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return cria.start("pull", "owner/model", env=env, text=True, **pipes)

    hub.script = [stall]
    with start() as first:
        while not any(path.stat().st_size for path in folder.glob(".cria/*.part")):
            assert first.poll() is None
            time.sleep(0.01)
        with start() as second:
            notice = second.stderr.readline()
            if first_is_killed:
                first.kill()
            release.set()
            assert "waiting for another cria" in notice
            assert second.communicate()[0] == f"{folder / NAME}\n"
        first.communicate()
    assert (folder / NAME).read_bytes() == WEIGHTS
    assert [bool(start) for start in starts(hub)] == [False, True][: 1 + first_is_killed]


def test_proxy(hub, pull):
    with FakeHub() as proxy:
        proxy.files = hub.files
        pull(http_proxy=proxy.url)
        assert all(request.path.startswith(hub.url) for request in proxy.requests)
        assert proxy.fetched() == [NAME] and not hub.requests
        pull(http_proxy=proxy.url, no_proxy="127.0.0.1")
        assert hub.requests and not proxy.requests


def test_certificates_and_no_downgrade(hub, pull, refusal, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext".split()
    command += ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with FakeHub(tls) as secure:
        secure.files = hub.files
        assert "SSL_CERT_FILE" in refusal(HF_ENDPOINT=secure.url)
        trusting = {"HF_ENDPOINT": secure.url, "SSL_CERT_FILE": str(certificate)}
        secure.script = [answer(302, headers=[("Location", hub.url + "/plain")])]
        assert "not https" in refusal(**trusting) and not hub.requests
        assert pull(**trusting).read_bytes() == WEIGHTS
