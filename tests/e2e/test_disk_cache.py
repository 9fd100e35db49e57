"""State on disk. The reference is always a cold engine with no disk cache, and log-probabilities
are compared bit for bit."""

import hashlib
import random
import re
import resource
import shutil
import struct
import subprocess
import time

import gguf
import pytest
from library import Engine, Failure, load
from scripted import CHATML
from serving import Server
from stored_state import hashed
from triangle import CASES

KINDS = {"dense": "qwen3", "windowed": "gpt-oss", "hybrid": "qwen35"}
SAMPLING = {"seed": 5, "max_tokens": 4, "ignore_eos": True, "logprobs": True}
HEADER = 64


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache é" / "state"


@pytest.fixture
def engine(cria, tiny, folder):
    """`engine("hybrid")` uses the test's folder. It also takes a case's name, or a path."""

    def start(model, **options):
        path = tiny(KINDS.get(model, model)) if isinstance(model, str) else model
        defaults = {"context": 4096, "cache_dir": str(folder), "chat_template": CHATML}
        return Engine(load(cria), path, **defaults | options)

    return start


def ids(seed, count):
    return random.Random(seed).choices(range(40, 120), k=count)


def text(seed, size):
    return "".join(random.Random(seed).choices("abcdefg", k=size))


def files(folder):
    return sorted(folder.glob("blocks/*.state"))


def outcome(reply):
    assert reply.finish == "length", reply.detail
    return reply.tokens, reply.logprobs


def once(engine, model, prompt, **options):
    """One engine's whole life. Returns the reply and the log."""
    with engine(model, **options) as running:
        return running.ask(prompt=prompt, **SAMPLING), running.log


def cold(engine, model, prompt, **options):
    return outcome(once(engine, model, prompt, cache_dir=None, **options)[0])


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize("name", CASES)
def test_every_family_continues_after_a_restart(engine, name):
    prompt = ids(1, 270)
    prompt += once(engine, name, prompt)[0].tokens + ids(2, 5)
    reply, _ = once(engine, name, prompt, batch=3, threads=2)
    assert reply.totals.computed == 6
    assert outcome(reply) == cold(engine, name, prompt)


@pytest.mark.parametrize("kind", ["windowed", "hybrid"])
def test_a_chat_resumes_from_its_last_unchanged_message(engine, kind):
    def body(*contents):
        roles = ["system", "user", "assistant", "user"]
        messages = [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]
        return SAMPLING | {"messages": messages}

    start = text(1, 400), text(2, 150), text(3, 50)
    with engine(kind) as first:
        first.ask(**body(*start, text(4, 100)))
    bodies = body(*start, "Edited"), body(start[0], "New chat")
    with engine(kind) as second, engine(kind, cache_dir=None) as reference:
        for edited in bodies:
            reply = second.ask(**edited)
            assert reply.totals.computed < 70 < reply.totals.cached
            assert outcome(reply) == outcome(reference.ask(**edited))


def test_full_attention_resumes_from_any_whole_page(engine):
    once(engine, "dense", ids(1, 500))
    prompt = ids(1, 300) + ids(2, 10)
    reply, log = once(engine, "dense", prompt)
    assert reply.totals.cached == 256
    assert "request 1: read 256 tokens from disk" in log
    assert outcome(reply) == cold(engine, "dense", prompt)


def test_it_is_written_in_the_background_and_shared_at_once(engine, folder):
    with engine("dense") as first:
        first.ask(prompt=ids(1, 300), **SAMPLING)
        wait_for(lambda: len(files(folder)) == 3)
        assert once(engine, "dense", ids(1, 300))[0].totals.cached == 256


def test_what_memory_evicts_comes_back_from_disk(engine, folder):
    once(engine, "dense", ids(9, 100))
    page = files(folder)[0].stat().st_size
    budget = 0
    for _ in range(2):
        with engine("dense", context=512, batch=32, memory=budget) as probe:
            memory = probe.properties["memory"]
        budget = memory["budget"] - memory["state"] + 5 * page
    with engine("dense", context=512, batch=32, memory=budget) as small:
        small.ask_together([SAMPLING | {"prompt": ids(seed, 400)} for seed in (1, 2, 3)])
        reply = small.ask(prompt=ids(1, 400), **SAMPLING)
        assert "request 4: read 384 tokens from disk" in small.log
    assert outcome(reply) == cold(engine, "dense", ids(1, 400))


def test_only_the_user_can_read_it(engine, folder):
    once(engine, "hybrid", ids(1, 100))
    assert {path.stat().st_mode & 0o777 for path in (folder, folder / "blocks")} == {0o700}
    assert {path.stat().st_mode & 0o777 for path in files(folder)} == {0o600}


def test_a_folder_of_the_users_keeps_its_mode_and_files(engine, folder):
    (folder / "blocks").mkdir(parents=True)
    folder.chmod(0o755)
    (folder / "blocks" / "notes.state").write_bytes(bytes(1 << 22))
    leftover = folder / "blocks" / f"{'0' * 64}.state.cria-1-0.tmp"
    leftover.write_bytes(bytes(1 << 22))
    once(engine, "dense", ids(1, 100), cache_dir_size=1 << 22)
    assert folder.stat().st_mode & 0o777 == 0o755
    assert (folder / "blocks" / "notes.state").exists()
    assert not leftover.exists()


def test_the_chats_used_longest_ago_go_first(engine, folder):
    once(engine, "dense", ids(0, 200))
    limit = 7 * files(folder)[0].stat().st_size
    for seed in 1, 2, 0, 3, 4:
        time.sleep(0.02)  # File times have a grain of some milliseconds.
        once(engine, "dense", ids(seed, 200), cache_dir_size=limit)
        assert sum(path.stat().st_size for path in files(folder)) <= limit
    cached = [once(engine, "dense", ids(seed, 200))[0].totals.cached for seed in (0, 1, 3, 4)]
    assert cached == [128, 0, 128, 128]


def test_a_chat_over_the_limit_keeps_its_beginning(engine, folder):
    once(engine, "dense", ids(0, 100))
    limit = 4 * files(folder)[0].stat().st_size
    _, log = once(engine, "dense", ids(1, 900), cache_dir_size=limit)
    assert sum("raise --cache-dir-size" in line for line in log) == 1
    assert once(engine, "dense", ids(1, 900))[0].totals.cached == 384


def test_a_busy_chat_is_saved_sparingly_but_whole_at_the_end(engine, folder):
    """A quarter of the limit may be written freely, and another quarter on closing."""
    once(engine, "hybrid", ids(0, 100))
    turn = sum(path.stat().st_size for path in files(folder))
    shutil.rmtree(folder)
    prompt = ids(1, 40)
    with engine("hybrid", cache_dir_size=16 * turn) as busy:
        for _ in range(30):
            prompt += busy.ask(prompt=prompt, **SAMPLING).tokens + ids(2, 5)
    assert sum(path.stat().st_size for path in files(folder)) < 10 * turn
    assert once(engine, "hybrid", prompt)[0].totals.computed == 6


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "is damaged": lambda data: flip(data, len(data) // 2),
    "has the wrong size": lambda data: data[:-1],
    "is not cria's": lambda data: bytes(len(data)),
    "comes from another version of cria": lambda data: flip(data, 8),
    "is for another model or prompt": lambda data: flip(data, HEADER - 1),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_bad_file_is_discarded_and_replaced(engine, folder, fault):
    prompt = ids(1, 300)
    expected = outcome(once(engine, "hybrid", prompt)[0])
    for path in files(folder):
        path.write_bytes(DAMAGE[fault](path.read_bytes()))
    reply, log = once(engine, "hybrid", prompt)
    assert (reply.totals.cached, outcome(reply)) == (0, expected)
    assert any(f"discarded a disk cache file that {fault}: {folder}" in line for line in log)
    reply, log = once(engine, "hybrid", prompt)
    assert (reply.totals.cached, outcome(reply)) == (299, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_any_one_file_may_be_missing(engine, folder, kind):
    prompt = ids(1, 270)
    expected = outcome(once(engine, kind, prompt)[0])
    for path in files(folder):
        path.unlink()
        assert outcome(once(engine, kind, prompt)[0]) == expected


def test_other_weights_or_cache_types_share_nothing(engine, tiny, tmp_path):
    model, prompt = tmp_path / "model.gguf", ids(1, 200)
    shutil.copy(tiny(KINDS["hybrid"]), model)
    before, _ = once(engine, model, prompt)
    assert once(engine, model, prompt, cache_type_k="f32")[0].totals.cached == 0
    assert once(engine, model, prompt, isa="scalar", repack=False)[0].totals.cached == 199

    tensors = gguf.GGUFReader(model, "r+").tensors
    next(t for t in tensors if t.name == "blk.0.ffn_down.weight").data[-1] += 1
    del tensors
    after, _ = once(engine, model, prompt)
    assert after.totals.cached == 0
    assert outcome(before) != outcome(after) == cold(engine, model, prompt)


def test_state_that_led_to_nan_leaves_the_disk(engine, tiny, folder, tmp_path):
    model = tmp_path / "model.gguf"
    shutil.copy(tiny(KINDS["hybrid"]), model)
    tensors = gguf.GGUFReader(model, "r+").tensors
    assert "output.weight" in [t.name for t in tensors]
    next(t for t in tensors if t.name == "token_embd.weight").data[7] = float("nan")
    del tensors
    with engine(model) as first:
        first.ask(prompt=ids(1, 200), max_tokens=0)
    assert files(folder)
    assert once(engine, model, [*ids(1, 200), 7])[0].finish == "error"
    assert not files(folder)


def test_the_folder_may_be_deleted_while_in_use(engine, folder):
    with engine("dense") as running:
        shutil.rmtree(folder)
        running.ask(prompt=ids(1, 200), **SAMPLING)
    assert once(engine, "dense", ids(1, 200))[0].totals.cached == 128


def test_a_folder_that_cannot_be_made_turns_it_off(engine, folder):
    folder.parent.write_text("a file")
    reply, log = once(engine, "dense", ids(1, 200))
    assert any("the disk cache is off: cannot create" in line for line in log)
    assert outcome(reply) == cold(engine, "dense", ids(1, 200))


@pytest.mark.parametrize("kind", KINDS)
def test_the_library_saves_and_restores_a_prompt(engine, tmp_path, kind):
    path, prompt = tmp_path / "saved", ids(1, 300)
    with engine(kind, cache_dir=None) as first:
        request = first.open(prompt=prompt, **SAMPLING)
        with pytest.raises(Failure, match="none of the prompt is in the cache"):
            request.save(path)
        expected = outcome(request.start().until())
        request.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    with engine(kind, cache_dir=None) as second:
        second.restore(path)
        reply = second.ask(prompt=prompt, **SAMPLING)
    assert (reply.totals.computed, outcome(reply)) == (1, expected)

    with engine("llama", cache_dir=None) as other:
        with pytest.raises(Failure, match=r"bad input: .* is for another model file"):
            other.restore(path)
    with engine(kind, cache_dir=None, context=200) as short:
        with pytest.raises(Failure, match=r"context full: .* has 299 tokens"):
            short.restore(path)


@pytest.fixture
def run(tiny):
    def command(prompt, *flags):
        sampling = "-no-cnv", "-n", 12, "--ignore-eos", "-s", 1, "-t", 1, "-c", 8192
        return "run", "-m", tiny(KINDS["hybrid"]), *sampling, "-p", prompt, *flags

    return command


def cached(done):
    found = re.search(r"\((\d+) cached\)", done.stderr)
    return int(found[1]) if found else 0


def test_run_keeps_nothing_unless_asked(cria, run, folder, tmp_path):
    cria(*run(text(1, 100)), env={"XDG_CACHE_HOME": str(tmp_path)})
    cria(*run(text(1, 100), "--cache-dir", folder, "--no-disk-cache"))
    assert not list(tmp_path.iterdir())
    assert "such as 12G" in cria(*run("a", "--cache-dir-size", 5), status=2).stderr


def test_a_prompt_cache_file(cria, run, tmp_path):
    path, prompt = tmp_path / "prompt é.bin", text(1, 200)
    first, second = (cria(*run(prompt, "--prompt-cache", path)) for _ in range(2))
    assert (cached(first), second.stdout) == (0, first.stdout)
    assert cached(second) == int(re.search(r"prompt: (\d+)", first.stderr)[1]) - 1

    saved = path.read_bytes()
    longer = cria(*run(prompt + " and more", "--prompt-cache", path, "--prompt-cache-ro"))
    assert (cached(longer), path.read_bytes()) == (cached(second), saved)

    damaged = [(flip(saved, at), "damaged") for at in (20, 90, len(saved) // 2)]
    for bad, fault in *damaged, (saved[:20], "cut short"), (saved[:60], "cut short"):
        path.write_bytes(bad)
        done = cria(*run(prompt, "--prompt-cache", path))
        assert f"the saved state is {fault}" in done.stderr
        assert (cached(done), done.stdout) == (0, first.stdout)
        assert cached(cria(*run(prompt, "--prompt-cache", path))) == cached(second)


def test_a_prompt_cache_never_replaces_another_kind_of_file(cria, run, tmp_path):
    path = tmp_path / "thesis.txt"
    path.write_text("Chapter 1")
    assert "it is left as it is" in cria(*run("abc", "--prompt-cache", path)).stderr
    assert path.read_text() == "Chapter 1"


def small_files_only():
    """Makes a write fail part way, as a full disk does."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def test_a_full_disk_costs_one_notice(cria, run, folder):
    command = run(text(1, 300), "--cache-dir", folder)
    done = cria(*command, preexec_fn=small_files_only)
    assert done.stderr.count("the disk cache is not being saved") == 1
    assert not list(folder.glob("blocks/*"))
    assert done.stdout == cria(*run(text(1, 300))).stdout


def test_a_kill_between_writes_never_changes_a_reply(cria, run, folder):
    command = run(text(1, 1500), "--cache-dir", folder)
    expected = cria(*run(text(1, 1500))).stdout
    for written in 1, 5:
        with cria.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and len(files(folder)) < written:
                pass
            process.kill()
        done = cria(*command)
        assert (done.stdout, "discarded" in done.stderr) == (expected, False)
        shutil.rmtree(folder)


def test_processes_share_a_folder_that_is_too_small_for_all(cria, run, folder):
    prompts = [text(1, 300) + text(seed % 3, 200) for seed in range(6)]
    expected = {prompt: cria(*run(prompt), text=False).stdout for prompt in set(prompts)}
    cria(*run(prompts[0], "--cache-dir", folder))
    limit = f"{sum(path.stat().st_size for path in files(folder)) * 1.3 / 1024}K"
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    flags = "--cache-dir", folder, "--cache-dir-size", limit
    processes = [cria.start(*run(prompt, *flags), **pipes) for prompt in prompts]
    results = [process.communicate(timeout=120) for process in processes]
    assert [out for out, _ in results] == [expected[prompt] for prompt in prompts]
    assert not any(b"discarded" in log for _, log in results)
    assert files(folder)


@pytest.mark.parametrize("salt", [None, "pepper"])
def test_the_files_are_as_documented(engine, folder, tmp_path, salt):
    prompt = ids(1, 200)
    with engine("hybrid") as running:
        request = running.open(prompt=prompt, max_tokens=1, cache_salt=salt)
        request.start().until()
        request.save(tmp_path / "saved")
    *fields, start, _, digest, export = struct.unpack_from(
        "<8sI4x32s32s16s8s", (tmp_path / "saved").read_bytes()
    )
    assert (*fields, export) == (b"criapmt\0", 2, b"criaseq\0")
    assert digest == (hashlib.sha256(salt.encode()).digest()[:16] if salt else bytes(16))
    if salt:
        start = hashed(start, -2, *struct.unpack("<4i", digest))

    chain = hashed(start, -1, *prompt[:128])
    for key in hashed(start, 0, *prompt[:128]), hashed(chain, 4, *prompt[128:]):
        data = (folder / "blocks" / f"{key.hex()}.state").read_bytes()
        header = b"criablk\0", 1, len(data) - HEADER, key
        assert struct.unpack_from("<8sQQ8x32s", data) == header


def test_a_server_resumes_a_long_chat_after_sigterm(cria, tiny, tmp_path):
    (tmp_path / "chatml.jinja").write_text(CHATML)
    flags = (
        "-m",
        tiny(KINDS["hybrid"]),
        "-c",
        4096,
        "--chat-template-file",
        tmp_path / "chatml.jinja",
    )
    messages = [{"role": "user", "content": text(1, 2200)}]

    def ask(*more):
        with Server(cria, *flags, *more, env={"XDG_CACHE_HOME": str(tmp_path)}) as server:
            reply = server.call("/v1/chat/completions", SAMPLING | {"messages": messages})
        return reply["choices"][0], reply["timings"]

    expected, _ = ask("--no-disk-cache")
    assert not (tmp_path / "cria").exists()
    assert ask()[1]["prompt_n"] > 2000
    assert files(tmp_path / "cria" / "state")
    choice, timings = ask()
    assert (choice, timings["prompt_n"]) == (expected, 1)

    messages += [expected["message"], {"role": "user", "content": "Go on"}]
    (choice, timings), (expected, cold_timings) = ask(), ask("--no-disk-cache")
    assert (choice, cold_timings["cache_n"]) == (expected, 0)
    assert timings["cache_n"] > 2000
