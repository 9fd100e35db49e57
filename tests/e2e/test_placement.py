"""`cria inspect --plan`, and that opening does what it says, on stand-in and pretended GPUs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from e2e.gpus import PORTABLE, WithShim, WithStandIn, read_trace
from e2e.serving import Server
from e2e.test_ranks import MPIRUN
from triangle.gguf_file import File

MIB, GIB = 1 << 20, 1 << 30
REQUEST = {"prompt": "abcabc", "n_predict": 3, "temperature": 0}
MAKE_MODEL = Path(__file__).parents[2] / "bench" / "make_model.py"


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    """A hybrid mixture with an MTP head, whose context is worth more memory than its weights."""
    file = File(tiny("qwen35moe"))
    file.keys["context_length"] = 131072
    return file.write(tmp_path_factory.mktemp("placement") / "long.gguf")


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """Step-3.5-Flash, with 103 GiB of weights that are a hole in the file."""
    path = tmp_path_factory.mktemp("full") / "step.gguf"
    subprocess.run([sys.executable, MAKE_MODEL, "step3.5-flash-q4_k_s", path, "--full"], check=True)
    yield path
    path.unlink()


def plan(machine, model, *flags, **options):
    report = machine("inspect", "--plan", "--json", "-m", model, "-t", 1, *flags, **options)
    placement = json.loads(report.stdout)["placement"]
    return placement | {device["name"]: device for device in placement["devices"]}


def taken(device):
    return device["weights"] + device["scratch"]


def unified(machine, set_aside, borrowed):
    """Adds tests/stand_in/unified.c to a machine."""
    machine.env["CRIA_UNIFIED_SET_ASIDE"] = str(set_aside)
    machine.env["CRIA_UNIFIED_BORROWED"] = str(borrowed)
    machine.env["LD_PRELOAD"] = str(machine.path.parent / "stand-in" / "unified.so")
    machine.env["ASAN_OPTIONS"] = machine.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return machine


def radeon_in_the_processor(cria, set_aside, borrowed):
    machine = WithShim(cria, kind="integrated", memory=set_aside, borrowed=borrowed)
    return unified(machine, set_aside, borrowed)


def serve(machine, model, *flags):
    """Returns the server's properties, its reply and its log."""
    env = machine.env
    with Server(machine, "-m", model, "--no-disk-cache", *flags, env=env) as server:
        return server.call("/props"), server.call("/completion", REQUEST)["content"], server.log


@pytest.fixture(scope="module")
def on_cpu(cria, model):
    return serve(cria, model, "--memory", "400M")


@pytest.fixture(scope="module")
def checked(cria, model):
    """The first start's check needs more memory than the small cards below have."""
    flags = "-no-cnv", "-p", "a", "-n", 1, "-t", 1, "-dev", "CUDA0,CUDA1"
    WithStandIn(cria)("run", "-m", model, *flags, *PORTABLE)


@pytest.mark.usefixtures("checked")
@pytest.mark.parametrize(
    ("mebibytes", "flags", "split"),
    [
        ([200], "", "none"),
        ([24], "", "none"),
        ([200], "--cpu-moe", "none"),
        ([200, 90], "-dev CUDA0,CUDA1", "layer"),
        ([200, 12], "-dev CUDA0,CUDA1", "none"),
        ([100, 100], "-ts 1,2 -ngl 3 --n-cpu-moe 3", "layer"),
        ([200, 100], "-sm tensor", "tensor"),
        ([200, 200], "-ot attn_q=CUDA1", "turns"),
    ],
)
def test_opening_does_what_the_plan_says(cria, model, on_cpu, tmp_path, mebibytes, flags, split):
    sizes = ",".join(str(size * MIB) for size in mebibytes)
    machine = WithStandIn(cria, devices=len(mebibytes), memory=sizes, trace=tmp_path / "trace")
    flags = *flags.split(), *PORTABLE, "--memory", "400M"
    planned = plan(machine, model, *flags)
    assert not [event for event in read_trace(tmp_path / "trace") if event.kind == "allocate"]
    properties, reply, log = serve(machine, model, *flags)
    machine.check_log(log)

    assert planned["split_mode"] == split and reply == on_cpu[1]
    assert properties["default_generation_settings"]["n_ctx"] == planned["context"] >= 65536
    assert properties["memory"]["state"] == planned["state_budget"]
    engine = on_cpu[0]["memory"]["scratch"] - plan(cria, model)["CPU"]["scratch"]
    opened = properties["memory"]["weights"] + properties["memory"]["scratch"] - engine
    assert opened == sum(map(taken, planned["devices"]))
    for number, card in enumerate(planned["devices"][:-1]):
        events = [event for event in read_trace(tmp_path / "trace") if event.device == number]
        allocated = sum(event.numbers[0] for event in events if event.kind == "allocate")
        assert taken(card) <= allocated and f"{card['name']}: {card['holds']}" in log


@pytest.mark.usefixtures("checked")
def test_a_draft_model_takes_its_corner_before_the_model_is_fitted(cria, model, on_cpu):
    machine = WithStandIn(cria, devices=1, memory=60 * MIB)
    flags = "-md", model, *PORTABLE, "--memory", "400M"
    planned, alone = plan(machine, model, *flags), plan(machine, model, *flags[2:])
    assert planned["CUDA0"]["available"] < alone["CUDA0"]["available"]
    properties, reply, _ = serve(machine, model, *flags)
    assert properties["default_generation_settings"]["n_ctx"] == planned["context"] >= 65536
    assert reply == on_cpu[1]


@pytest.mark.usefixtures("checked")
@pytest.mark.skipif(not shutil.which("mpirun"), reason="mpirun is absent")
@pytest.mark.parametrize("mode", ["layer", "tensor"])
def test_ranks_with_small_cards_keep_the_context(cria, model, mode):
    env = WithStandIn(cria, devices=1, memory=44 * MIB).env
    flags = "-no-cnv", "-p", "a", "-n", "1", "-t", "1", "-v", "--memory", "400M", "-sm", mode
    command = [*MPIRUN, "-np", "2", cria.path, "run", "-m", model, *flags, *PORTABLE]
    log = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120).stderr
    if "built without MPI" in log:
        pytest.skip("cria was built without MPI")
    assert "CUDA0" in log and int(re.search(r"context (\d+) tokens", log)[1]) >= 65536


def test_split_tensors_leave_room_for_nccl(cria, full):
    machine = WithStandIn(cria, memory=72 * GIB)
    by_layers, by_tensors = (plan(machine, full, "-sm", mode) for mode in ("layer", "tensor"))
    assert by_layers["CUDA1"]["available"] - by_tensors["CUDA1"]["available"] == GIB


@pytest.mark.parametrize(
    ("gibibytes", "memory", "flags"),
    [
        ([24], "180G", ""),
        ([24], "110G", ""),
        ([24], "20G", ""),
        ([6], "180G", ""),
        ([24, 12], "100G", ""),
        ([24, 24], "180G", "-sm tensor"),
        ([80, 40], "16G", ""),
        ([80, 40], "16G", "-sm row"),
        ([80] * 8, "8G", ""),
    ],
)
def test_no_card_lowers_the_context_or_is_overfilled(cria, full, gibibytes, memory, flags):
    sizes = ",".join(str(size * GIB) for size in gibibytes)
    machine = WithStandIn(cria, devices=len(gibibytes), memory=sizes)
    planned = plan(machine, full, "--memory", memory, *flags.split())
    assert planned["context"] >= min(plan(cria, full, "--memory", memory)["context"], 65536)
    assert len(planned["devices"]) == len(gibibytes) + 1 and not planned["paged"]
    assert all(taken(part) + part["state"] <= part["available"] for part in planned["devices"])
    assert bool(planned["streamed"]) == (memory == "20G")
    if not planned["streamed"]:
        assert 1 <= sum(part["weights"] for part in planned["devices"]) / (103 * GIB) < 1.05


def test_experts_go_to_ram_first_then_to_the_card_and_last_to_disk(cria, full):
    card = WithStandIn(cria, devices=1, memory=24 * GIB)
    roomy, tight, short = (plan(card, full, "--memory", m) for m in ("180G", "110G", "60G"))
    assert roomy["CPU"]["holds"] == "embeddings, the experts of layers 3 to 44"
    assert re.fullmatch(r"embeddings, the experts of layers 3 to 4[0-3]", tight["CPU"]["holds"])
    assert not tight["streamed"] and short["streamed"]
    assert min(planned["batch"] for planned in (roomy, tight, short)) >= 4096
    assert plan(card, full, "--memory", "180G", "-ub", 256)["batch"] == 256


def test_experts_that_fit_the_cards_get_a_batch_that_a_pipeline_can_fill(cria, full):
    for cards, batch in (1, 2048), (2, 2048), (4, 1024), (8, 512):
        machine = WithStandIn(cria, devices=cards, memory=200 * GIB)
        assert plan(machine, full, "--memory", "64G")["batch"] == batch


def test_a_card_that_the_context_fills_still_reads_prompts_in_large_batches(cria, full):
    card, flags = WithStandIn(cria, devices=1, memory=8 * GIB), ("--memory", "180G")
    planned = plan(card, full, *flags)
    assert planned["batch"] > 512 and planned["context"] >= 65536
    advice = re.search(r"-c (\d+) would make room for every layer", str(planned["reasons"]))
    assert plan(card, full, *flags, "-c", advice[1])["CUDA0"]["holds"].startswith("layers 0 to 44")


def test_cards_that_would_take_too_much_ram_are_left_out(cria, full):
    cards = WithStandIn(cria, devices=8, memory=80 * GIB)
    planned = plan(cards, full, "--memory", "120G", "-ub", 4096, "-ot", "exps=CPU")
    assert 1 <= len(planned["devices"]) - 1 < 8 and not planned["streamed"]
    assert not plan(cards, full, "--memory", "8G", "-ub", 4096, "--cpu-moe")["paged"]


@pytest.mark.usefixtures("checked")
def test_a_base_model_leaves_room_on_the_card(cria, model, tmp_path):
    (text := tmp_path / "text").write_text("abcdefgh" * 5)
    flags = "-m", model, "--vs", model, "-f", text, "-c", 16, "--chunks", 1, "--cpu-moe", *PORTABLE
    log = WithStandIn(cria, devices=1, memory=60 * MIB)("perplexity", *flags).stderr
    assert log.count("running on CUDA0") == 2, log


def test_what_cannot_fit_gets_the_numbers_and_a_remedy(cria, full):
    card = WithStandIn(cria, devices=1, memory=24 * GIB)
    flags = "-m", full, "--memory", "180G"
    for command in (("inspect", "--plan"), ("serve", "--port", 0)):
        log = cria(*command, *flags, "--memory", "8G", "-c", 131072, status=1).stderr
        assert re.search(r"131072 needs [\d.]+ MiB, .* for \d+ tokens; lower -c or raise", log)
    log = card("inspect", "--plan", *flags, "-ngl", 99, "-dev", "CUDA0", status=1).stderr
    assert re.search(r"CUDA0 has \d+ MiB free, .* needs 10\d{4} .*; leave -ngl out", log)
    text = card("inspect", "--plan", *flags, "-ngl", 99).stdout
    assert "in spite of -ngl" in text and re.search(r"\nCUDA0 .* layers 0 to 44, the output", text)
    small = WithStandIn(cria, devices=1, memory=7 * GIB)
    notice = plan(small, full, "--memory", "180G", "-ngl", 99, "--cpu-moe")["notice"]
    assert "-ngl leaves room for a context of only" in notice


def test_a_split_with_nothing_to_split_over_is_reported(cria, model):
    assert "-sm tensor has no effect" in plan(cria, model, "-sm", "row")["notice"]
    assert "-ts has no effect" in plan(cria, model, "-ts", "1,0")["notice"]


def test_a_plan_takes_the_tuning_flags_that_serving_ignores(cria, model):
    tuning = "-fa", "on", "--no-mmap", "--jinja", "-np", 1, "-fmoe"
    assert plan(cria, model, "--memory", "1G", *tuning) == plan(cria, model, "--memory", "1G")


def test_a_bound_on_the_batch_is_reached_only_beside_a_gpu(cria, full):
    card = WithStandIn(cria, devices=1, memory=24 * GIB)
    for machine, expected in ((card, [100, 2048, 8192]), (cria, [100, 512, 512])):
        plans = [plan(machine, full, "--memory", "64G", "-b", b) for b in (100, 2048, 8192)]
        assert [planned["batch"] for planned in plans] == expected


@pytest.mark.parametrize(
    ("set_aside", "borrowed", "total", "memory", "on_gpu"),
    [
        (96, 16, 96, "30G", 103),  # Its total is what is set aside,
        (0.5, 112, 112, "120G", 103),  # or else what it may borrow,
        (96, 16, 16, "30G", None),  # as in every case under Linux 6.10 to 6.14.
    ],
)
def test_hip_on_unified_memory(cria, full, set_aside, borrowed, total, memory, on_gpu):
    machine = WithStandIn(cria, "gfx1100", devices=1, integrated=1, memory=total * GIB)
    machine = unified(machine, int(set_aside * GIB), borrowed * GIB)
    planned = plan(machine, full, "--memory", memory)
    assert bool(planned["streamed"]) == (on_gpu is None) and planned["context"] >= 65536
    assert ("96.0 GiB set aside for it; use -dev Vulkan0" in planned["notice"]) == (on_gpu is None)
    if on_gpu:
        assert taken(planned["ROCm0"]) // GIB == on_gpu
        assert 0 <= planned["CPU"]["lent"] - (taken(planned["ROCm0"]) - set_aside * GIB) <= GIB


def test_hip_borrows_what_does_not_fit_in_the_memory_set_aside(cria, tiny, tmp_path):
    """Scratch, weights and state each come to lie in the machine's memory."""
    flags = "-no-cnv", "-m", tiny("llama"), "-p", "abc", "-n", 3, "-t", 1, "--temp", 0, "-c", 256
    own = 64 << 10
    halo = WithStandIn(cria, "gfx1100", devices=1, integrated=1, memory=own, trace=tmp_path / "t")
    done = unified(halo, own, GIB)("run", *flags, *PORTABLE, "-ngl", 99, "-v")
    assert done.stdout == cria("run", *flags).stdout
    assert "running on ROCm0" in done.stderr and "CPU" not in done.stderr
    kinds = [event.kind for event in read_trace(tmp_path / "t")]
    assert kinds.count("pin") == kinds.count("unpin") > kinds.count("allocate")


def test_memory_that_is_only_the_machine_s_is_counted_once(cria, full):
    spark = WithStandIn(cria, devices=1, integrated=1, memory=128 * GIB)
    intel = WithShim(cria, kind="integrated", vendor=0x8086, memory=0, borrowed=128 * GIB)
    for machine, name in ((spark, "CUDA0"), (intel, "Vulkan0")):
        roomy, tight = (plan(machine, full, "--memory", m, "-dev", name) for m in ("120G", "60G"))
        assert roomy["CPU"]["lent"] == taken(roomy[name]) > 103 * GIB
        assert tight["streamed"] and taken(tight[name]) + taken(tight["CPU"]) < 60 * GIB


def test_vulkan_uses_what_is_set_aside_beside_the_machine_s_memory(cria, full, tiny):
    halo = radeon_in_the_processor(cria, 96 * GIB, 16 * GIB)
    planned = plan(halo, full, "--memory", "30G", "-dev", "Vulkan0")
    assert planned["CPU"]["holds"] == "embeddings" and planned["context"] == 131072
    assert planned["CPU"]["lent"] == taken(planned["Vulkan0"]) - 96 * GIB

    # It takes more than --memory, and more than its local heap and what it may borrow together.
    small = radeon_in_the_processor(cria, 720 * MIB, 110 * MIB)
    flags = "-no-cnv", "-p", "a", "-n", 1, "-t", 1, "-dev", "Vulkan0", "--memory", "20M", "-v"
    wanted = "-m", tiny("llama"), "-ctk", "f32", "-ctv", "f32", "-c", 580000
    planned = plan(small, *wanted[1:], *flags[-5:-1])
    assert 580 * MIB < taken(planned["Vulkan0"]) + planned["Vulkan0"]["state"] < 720 * MIB
    assert "CPU" not in small.running("unchecked")("run", *wanted, *flags).stderr
