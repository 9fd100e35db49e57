"""`cria pull` and -hf against a hub on loopback."""

import json
import random
import ssl
import subprocess
import threading
import time
from pathlib import Path

import pytest
from fake_hub import FakeHub, describe

NAME = "model-Q4_K_M.gguf"
WEIGHTS = random.Random(0).randbytes(3_000_000)


@pytest.fixture
def hub():
    with FakeHub() as hub:
        hub.files[NAME] = WEIGHTS
        yield hub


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


def ranges(hub):
    return [request.headers.get("Range") for request in hub.requests if request.file]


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
    assert ranges(hub) == [None, "bytes=1000-", "bytes=1000-", "bytes=2001000-"]


def test_resumes_in_a_later_run(hub, pull, refusal, folder):
    hub.script = [cut(1234), answer(403)]
    assert "403" in refusal() and not (folder / NAME).exists()
    assert pull().read_bytes() == WEIGHTS and ranges(hub)[-1] == "bytes=1234-"


def test_server_that_ignores_ranges(hub, pull):
    hub.script = [cut(1000), answer(200, WEIGHTS)]
    assert pull().read_bytes() == WEIGHTS


def test_damaged_partial_download_starts_afresh(hub, pull, refusal):
    hub.script = [answer(200, WEIGHTS[::-1], cut=1000), answer(403)]
    refusal()
    assert pull().read_bytes() == WEIGHTS and ranges(hub)[-2:] == ["bytes=1000-", None]


@pytest.mark.parametrize(
    ("misbehaviour", "words"),
    [
        (answer(200, WEIGHTS[::-1]), "wrong checksum"),
        (answer(200, WEIGHTS + b"more"), "do not fit"),
        (answer(206, WEIGHTS[5:], [("Content-Range", "bytes 5-2999999/3000000")]), "do not fit"),
        (answer(200, b"<html>"), "6 of 3000000 bytes"),
        (answer(401), "set HF_TOKEN"),
        (answer(403), "accept the model's terms"),
        (answer(500), "try again later"),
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


def test_token_stays_with_the_hub(hub, pull):
    with FakeHub() as store:
        store.files = hub.files
        hub.script = [
            lambda request: request.answer(307, b"moved", [("Location", request.path + "?again")]),
            lambda request: request.answer(302, b"moved", [("Location", store.url + request.path)]),
        ]
        store.script = [cut(1000)]
        hub.script *= 2
        assert pull(HF_TOKEN="hf_secret\r\n").read_bytes() == WEIGHTS
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer hf_secret"}
    assert [request.headers["Authorization"] for request in store.requests] == [None, None]
    assert ranges(store) == [None, "bytes=1000-"]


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
    assert [bool(range) for range in ranges(hub)] == [False, True][: 1 + first_is_killed]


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
