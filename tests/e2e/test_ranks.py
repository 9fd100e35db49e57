"""One model across the ranks of an MPI job, all on this host. One process is the reference."""

import copy
import json
import os
import re
import shlex
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from e2e.gpus import WithStandIn
from e2e.serving import Server
from triangle import CASES, checkpoint
from triangle.gguf_file import File
from triangle.heads import heads_alone, trunk_alone
from triangle.tiny import Tiny, digest

# Shared memory for the ranks' messages, and loopback for mpirun's own.
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    # On a busy machine, mpirun can see a rank exit before it hears of its MPI_Finalize.
    *("--mca", "orte_allowed_exit_without_sync", "1"),
]
MODES = ["layer", "tensor"]
HOST = socket.gethostname()


@pytest.fixture(scope="module")
def launch(cria, tmp_path_factory):
    """`launch("-np", 2, cria.path)` is like `cria`, with those words after mpirun."""
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is absent; `scripts/packages mpi` installs it")

    def make(*words):
        job = copy.copy(cria)
        job.env = cria.env | {"HWLOC_COMPONENTS": "-gl,-opencl"}
        job.path = tmp_path_factory.mktemp("job") / "launch"
        job.path.write_text(f'#!/bin/sh\nexec {shlex.join([*MPIRUN, *map(str, words)])} "$@"\n')
        job.path.chmod(0o755)
        return job

    if "built without MPI" in make("-np", 2, cria.path)("--version", status=None).stderr:
        pytest.skip("cria was built without MPI")
    return make


@pytest.fixture(scope="module")
def ranks(cria, launch):
    return {count: launch("-np", count, cria.path) for count in (2, 3, 9)}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CASES)
def test_logits_have_the_bits_recorded_for_one_process(tiny, ranks, name, mode):
    recorded = CASES[name].hashes()
    ids = checkpoint.token_ids(CASES[name])
    for count, type, flags in (2, "f32", ("-ub", 150)), (3, "q8_0", ("-ts", "3,2,2")):
        logits = Tiny(ranks[count], tiny.root).logits(tiny(name, type), ids, "-sm", mode, *flags)
        assert digest(logits) == recorded[type], f"{count} ranks"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["gemma3n-small", "qwen35", "glm-dsa"])
def test_interleavings_equal_a_fresh_run_in_one_process(cria, launch, tiny, name, mode):
    driver = cria.path.parent / "tests" / "unit" / "interleave"
    if not driver.is_file():
        pytest.skip(f"{driver} is absent; `make test` builds it")
    launch("-np", 3 if mode == "layer" else 2, driver)(tiny(name), 1, mode, timeout=600)


@pytest.mark.parametrize("mode", MODES)
def test_quantized_caches_and_weights_in_place(tiny, ranks, mode):
    ids, model = list(range(140)), tiny("qwen3", "q8_0")
    flags = "-ctk", "q8_0", "-ctv", "q4_0", "--no-repack"
    spread = Tiny(ranks[2], tiny.root).logits(model, ids, "-sm", mode, *flags)
    assert np.array_equal(spread, tiny.logits(model, ids, *flags))


@pytest.mark.parametrize("mode", MODES)
def test_ranks_with_gpus_give_the_cpu_s_bits_if_asked(cria, tiny, ranks, mode):
    job, ids, model = copy.copy(ranks[2]), range(40), tiny("qwen3moe", "q8_0")
    job.env = job.env | WithStandIn(cria).env
    spread, want = Tiny(job, tiny.root), tiny.logits(model, ids)
    assert not np.array_equal(spread.logits(model, ids, "-sm", mode, "-dev", "CUDA0"), want)
    flags = "-sm", mode, "-dev", "CUDA0", "--arithmetic", "portable"
    assert np.array_equal(spread.logits(model, ids, *flags), want)


def reply_and_drafts(cria, *flags):
    letters = [word for token in (97, 98) for word in ("-l", f"{token}+30")]
    done = cria(
        *("run", "-no-cnv", "-p", "abc" * 70, "-n", 20, "-t", 1, "--temp", 0, "-ub", 64),
        *("--spec-draft-n-min", 2, "--spec-draft-n-max", 2, *letters, *flags),
    )
    return done.stdout, re.search(r"\d+ of \d+ drafted", done.stderr)[0]


@pytest.mark.parametrize("mode", MODES)
def test_drafts_are_those_of_one_process(cria, tiny, ranks, tmp_path, mode):
    trunk = trunk_alone(tiny("step35")).write(tmp_path / "trunk.gguf")
    heads = heads_alone(tiny("step35")).write(tmp_path / "heads.gguf")
    for count, *flags in [
        (3, "--spec-type", "draft-mtp", "-m", tiny("qwen35")),
        (2, "--spec-type", "draft-mtp", "-m", trunk, "-md", heads),
        (2, "--spec-type", "draft-simple", "-m", tiny("qwen3"), "-md", tiny("qwen2")),
    ]:
        assert reply_and_drafts(ranks[count], *flags, "-sm", mode) == reply_and_drafts(cria, *flags)


def test_a_batch_of_drafts_may_exceed_a_piece(cria, tiny, ranks):
    """Seven replies of eight guesses are 56 rows for the draft head, and a piece has 32."""
    flags = "-m", tiny("qwen35"), "-c", 64, "-ub", 64, "--spec-type", "draft-mtp"
    flags += "--spec-draft-n-min", 8, "--spec-draft-n-max", 8
    body = {"prompt": [[i, 9] for i in range(7)], "max_tokens": 12, "temperature": 0}
    body |= {"ignore_eos": True, "logprobs": 1}
    with Server(cria, *flags) as alone:
        expected = alone.call("/v1/completions", body)["choices"]
    server = Server(ranks[2], *flags)
    try:
        assert server.call("/v1/completions", body)["choices"] == expected
        os.kill(ranks_of(server)[0], signal.SIGTERM)
        assert server.process.wait(60) == 0, server.log
    finally:
        server.process.terminate()


def test_without_a_prompt_each_line_is_a_turn_of_a_chat(cria, tiny, ranks, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("{% for m in messages %}{{ m.content }}:{% endfor %}")
    run = "run", "-m", tiny("qwen3"), "--chat-template-file", template, "--no-history"
    run += "-n", 5, "-t", 1, "--temp", 0, "-l", "97+30", "-l", "98+30"
    done = ranks[2](*run, input="hi\nmore\n")
    assert done.stdout.startswith("> " + cria(*run, "-p", "hi").stdout)
    assert done.stderr.count("reply: 5 tokens") == 2


def test_perplexity_and_bench(cria, tiny, ranks, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("a bad cab faced a big egg. " * 12)
    flags = "perplexity", "-m", tiny("qwen3moe"), "-f", text, "-c", 100, "-t", 1
    assert ranks[2](*flags).stdout == cria(*flags).stdout

    models = f"{tiny('qwen3')},{tiny('qwen35')}"
    flags = "bench", "-m", models, "-t", "1,2", "-p", 8, "-n", 0, "-r", 1, "-o", "json"
    done = ranks[2](*flags, "-sm", "tensor")
    assert [test["n_threads"] for test in json.loads(done.stdout)] == [1, 2, 1, 2]
    assert re.findall(r"rank 1 .* (\d) thread", done.stderr) == ["1", "2", "1", "2"]


def ranks_of(server):
    """Their process ids, in order."""
    pid = server.process.pid
    children = [
        int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    ]
    environments = {child: Path(f"/proc/{child}/environ").read_bytes() for child in children}
    return sorted(children, key=lambda c: re.search(rb"WORLD_RANK=(\d+)", environments[c])[1])


def complete(server, seed):
    prompt = [7 * i % 200 for i in range(260)] + [seed] * seed
    body = {"prompt": prompt, "n_predict": 4, "seed": seed, "n_probs": 2, "ignore_eos": True}
    return server.call("/completion", body)


@pytest.mark.parametrize("mode", MODES)
def test_a_server_batches_and_resumes(cria, tiny, ranks, tmp_path, mode):
    flags = "-m", tiny("qwen35"), "-c", 512, "--spec-type", "none"
    with Server(cria, *flags) as alone:
        expected = [complete(alone, seed)["completion_probabilities"] for seed in (1, 2, 3)]
    for restarted in False, True:
        server = Server(ranks[2], *flags, "-sm", mode, "--cache-dir", tmp_path)
        try:
            with ThreadPoolExecutor(3) as pool:
                replies = list(pool.map(complete, [server] * 3, (1, 2, 3)))
            assert [reply["completion_probabilities"] for reply in replies] == expected
            assert all(reply["timings"]["cache_n"] >= 256 for reply in replies) == restarted
            assert complete(server, 2)["timings"]["prompt_n"] == 1
            os.kill(ranks_of(server)[0], signal.SIGTERM)
            assert server.process.wait(60) == 0, server.log
        finally:
            server.process.terminate()


def test_a_rank_that_dies_ends_the_job(tiny, ranks):
    server = Server(ranks[2], "-m", tiny("qwen3"))
    try:
        pids = ranks_of(server)
        os.kill(pids[1], signal.SIGKILL)
        assert server.process.wait(60) != 0
    finally:
        server.process.terminate()
    assert re.search(f"rank 1 .* on node {HOST.split('.')[0]}", server.log)
    deadline = time.monotonic() + 30
    while (stat := Path(f"/proc/{pids[0]}/stat")).exists() and ") Z " not in stat.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_each_rank_checks_its_own_file_and_memory(cria, launch, tiny, tmp_path):
    model, run = tiny("qwen3"), ("run", "-no-cnv", "-p", "a", "-n", 1, "-t", 1)
    job = launch("-np", 1, cria.path, *run, "-m", model, ":", "-np", 1, cria.path, *run)
    job("-m", shutil.copy(model, tmp_path / "a copy.gguf"))
    log = job("-m", tmp_path / "absent.gguf", status=1).stderr
    assert re.search(f"cria: rank 1 on {HOST}: .*absent.gguf", log)
    file = File(model)
    file.tensors["blk.1.attn_q.weight"] = -file.tensors["blk.1.attn_q.weight"]
    log = job("-m", file.write(tmp_path / "tuned.gguf"), status=1).stderr
    assert f"rank 1 on {HOST} has another model" in log
    log = job("-m", model, "--memory", "100K", status=1).stderr
    assert f"rank 1 on {HOST}: the model needs" in log


def test_shares_follow_threads_or_the_flag(cria, launch, ranks, tiny):
    def first_layer_of_rank_1(done):
        return int(re.search(r"rank 1 on .*: layers? (\d+)", done.stderr)[1])

    run = "run", "-no-cnv", "-p", "a", "-n", 1, "-m", tiny("gemma3")
    job = launch("-np", 1, cria.path, *run, "-t", 2, ":", "-np", 1, cria.path, *run)
    assert first_layer_of_rank_1(job("-t", 8)) < first_layer_of_rank_1(job("-t", 1))
    assert first_layer_of_rank_1(ranks[2](*run, "-t", 1, "-ts", "9/1")) == 5


def test_bad_usage_is_reported_once(cria, ranks, tiny):
    run = "run", "-m", tiny("qwen3"), "-p", "a"
    for flags, message in [
        (("-sm", "none"), "-sm takes layer or tensor"),
        (("-ts", "1,2,3"), "-ts has 3 numbers, but there are 2 ranks"),
        (("-ts", "1,nan"), "-ts takes a positive number"),
        (("--tesnor-split",), "unknown flag"),
    ]:
        assert ranks[2](*run, *flags, status=2).stderr.count(message) == 1
    assert "start it without mpirun" in ranks[2]("pull", status=2).stderr
    too_many = ranks[9](*run, "-no-cnv", "-ts", ",".join("1" * 9), status=1)
    assert "use fewer, or -sm tensor" in too_many.stderr


def test_a_prompt_waits_for_a_pipe_but_not_for_mpiruns_terminal(ranks, tiny):
    run = "run", "-m", tiny("qwen3"), "-no-cnv", "-p", "a", "-n", 1, "-t", 1
    assert "prompt: 4 tokens" in ranks[2](*run, input="b").stderr
    keyboard, device = os.openpty()
    with ranks[2].start(*run, stdin=device) as process:
        try:
            assert process.wait(60) == 0
        finally:
            process.terminate()
            os.close(keyboard)
            os.close(device)


def test_without_mpirun_nothing_of_mpi_is_loaded(cria, tiny):
    run = "run", "-m", tiny("qwen3"), "-no-cnv", "-p", "a", "-n", 1, "-t", 1
    log = cria(*run, "-sm", "row", "-ts", "1,0", env={"LD_DEBUG": "files"}).stderr
    assert "libjansson" in log and "libmpi" not in log
