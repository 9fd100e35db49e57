"""-sm tensor on stand-in cards gives one card's bits, by every way that a gather can go.
tests/real/test_tensor_families.py has every family."""

import json
from itertools import pairwise

import numpy as np
import pytest
from e2e.gpus import ON_GPU, PORTABLE, WithDrivers, WithStandIn, manifest, read_trace, recent_root
from e2e.test_ranks import launch  # noqa: F401
from triangle import CASES, checkpoint
from triangle.tiny import Tiny

# A batch too large for mail, then one that is mailed.
IDS, BATCH = range(3, 23), ("-ub", 17)
REPLY = "-no-cnv", "-p", "Hi", "--temp", 0, "--ignore-eos", "-n", 6


def on_cards(gpu, count):
    return "-dev", ",".join(gpu.first[:-1] + str(i) for i in range(count)), "-sm", "tensor"


def check_bits(cria, tiny, model, architecture, shares, *flags, **controls):
    """Returns the trace of the split run."""
    trace, count = tiny.root / "tensor.trace", shares.count(",") + 1
    one = WithStandIn(cria, architecture)
    want = Tiny(one, tiny.root).logits(model, IDS, "-dev", one.first, *flags)
    trace.unlink(missing_ok=True)
    gpus = WithStandIn(cria, architecture, devices=count, trace=trace, **controls)
    split = *on_cards(gpus, count), "-ts", shares
    got = Tiny(gpus, tiny.root).logits(model, IDS, *split, *BATCH, *flags)
    assert got.tobytes() == want.tobytes()
    return read_trace(trace)


def ways(events):
    """How the batch that was too large for mail went. The library's trial is two more meetings."""
    meetings = sum(event.kind == "meet" and event.device == 0 for event in events)
    copies = {event.name for event in events if event.kind == "copy"} & {"peer", "relayed"}
    return copies | ({"library"} if meetings > 2 else set())


@pytest.mark.parametrize(
    ("name", "architecture", "shares", "controls", "way"),
    [
        ("step35", "sm_90", "1,1", {}, "library"),
        ("step35", "sm_90", "2,2,1", {"nccl": "refuses", "order": "eager"}, "peer"),
        ("minimax-m2", "gfx1100", "3,2,2", {"order": 1}, "library"),
        ("qwen35moe", "sm_80", "1,3", {"nccl": "absent", "order": 2}, "peer"),
        ("qwen35moe", "sm_80", "1,1,1", {"nccl": "drops", "peers": 0}, "relayed"),
    ],
)
def test_cards_give_the_bits_of_one(cria, tiny, name, architecture, shares, controls, way):
    events = check_bits(cria, tiny, tiny(name, "q8_0"), architecture, shares, **controls)
    assert ways(events) == {way}


@pytest.mark.parametrize(
    ("architecture", "controls", "notices"),
    [
        ("sm_90", {}, []),
        ("sm_90", {"mail": "lost"}, ["cannot reach each other"]),
        ("gfx1100", {"mail": "torn", "nccl": "drops"}, ["cannot reach each other", "RCCL failed"]),
    ],
)
def test_a_way_that_fails_its_trial_gives_way(
    cria, tiny, tmp_path, architecture, controls, notices
):
    (tmp_path / "ids").write_text("3 4")
    gpus = WithStandIn(cria, architecture, **controls)
    model, out = tiny("qwen3moe", "q8_0"), tmp_path / "logits.npy"
    flags = "-m", model, "--tokens", tmp_path / "ids", "-o", out, "-ub", 1, *PORTABLE
    log = gpus("logits", *flags, *on_cards(gpus, 2), "-ts", "1,2", timeout=60).stderr
    assert all(notice in log for notice in notices) and bool(log) == bool(notices), log
    assert np.load(out).tobytes() == tiny.logits(model, [3, 4]).tobytes()


def test_no_mail_waits_for_a_member_that_is_still_copying(cria, tiny):
    """The last layer of a prompt has one row. Faulty copies have the host read the other card."""
    flags = "run", "-m", tiny("qwen3", "q8_0"), *REPLY, "-p", "one two " * 4, "-n", 1, *PORTABLE
    gpus = WithStandIn(cria, devices=3, nccl="absent", peers=2, one_queue=1)
    assert gpus(*flags, *on_cards(gpus, 3), timeout=60).stdout == cria(*flags).stdout


@pytest.mark.parametrize(("env", "want"), [({}, "lo"), ({"NCCL_SOCKET_IFNAME": "=lo"}, "=lo")])
def test_the_library_listens_on_loopback_unless_told(cria, tiny, tmp_path, env, want):
    gpus = WithStandIn(cria, trace=tmp_path / "trace")
    gpus.env |= env
    Tiny(gpus, tiny.root).logits(tiny("qwen3", "q8_0"), [3], *on_cards(gpus, 2))
    assert [e.name for e in read_trace(tmp_path / "trace") if e.kind == "listen"] == [want]


def test_ranks_that_could_choose_different_experts_are_refused(cria, launch, tiny):  # noqa: F811
    """The recent lavapipe flushes denormals."""
    flags = "run", "-m", tiny("qwen3moe", "q8_0"), *REPLY, "-sm", "tensor"
    job = launch("-np", 1, cria.path, *flags, "-dev", "none", ":", "-np", 1, cria.path)
    job.env |= WithDrivers(cria, manifest("lvp", recent_root(cria))).env
    done = job(*flags, *ON_GPU, status=None, timeout=600)
    assert done.returncode and "could choose different experts" in done.stderr


def test_heads_are_shared_out(cria, tiny, tmp_path):
    """The model has 6 heads in its delta net, on 2 key heads, and 2 in its cache."""
    gpus = WithStandIn(cria, devices=3, trace=tmp_path / "trace")
    for count, kernel, heads in (2, "delta", 3), (3, "attention", 1):
        Tiny(gpus, tiny.root).logits(tiny("qwen35moe", "q8_0"), [3], *on_cards(gpus, count))
        launches = [e for e in read_trace(tmp_path / "trace") if e.name.startswith(kernel)]
        assert launches[-1].numbers[1] == heads


def resized(cria, folder, type, sizes, **config):
    """The tiny Qwen3, with some of its dimensions replaced."""
    case = CASES["qwen3"]
    tensors = {
        name: checkpoint.make_tensor(case, name, [sizes.get(n, n) for n in shape])
        for name, shape in json.loads(case.data(".json").read_text()).items()
    }
    checkpoint.write_folder(folder / "wide", tensors, case.config | config)
    cria("convert", folder / "wide", "-o", folder / "wide.gguf", "--type", type)
    return folder / "wide.gguf"


def test_half_a_large_matrix_keeps_the_kernel_of_the_whole(cria, tiny, tmp_path):
    """Half floats take the matrix units from 256 rows and columns on."""
    config = {"hidden_size": 256, "num_attention_heads": 8, "num_key_value_heads": 8}
    model = resized(cria, tmp_path, "f16", {64: 256, 128: 256}, **config)
    events = check_bits(cria, tiny, model, "sm_80", "1,1")
    assert any(event.name.startswith("tiles_f16") for event in events)


def test_a_wide_row_is_mailed_in_slices(cria, tiny, tmp_path):
    """Each of a card's two slices has more letters than its threads take at once."""
    narrow = CASES["qwen3"].config["intermediate_size"]
    model = resized(cria, tmp_path, "q8_0", {narrow: 12320}, intermediate_size=12320)
    gpus = WithStandIn(cria, "sm_90", multiprocessors="2,5", trace=tmp_path / "trace")
    got = Tiny(gpus, tiny.root).logits(model, [3], *on_cards(gpus, 2), "-ts", "1,3", *PORTABLE)
    assert got.tobytes() == tiny.logits(model, [3]).tobytes()
    for device, slices in enumerate([2, 4]):
        events = [e for e in read_trace(tmp_path / "trace") if e.device == device]
        last = max(i for i, event in enumerate(events) if event.name.startswith("attention"))
        assert (events[last + 1].name, events[last + 1].numbers) == ("rows", [1, slices, 1])


def test_a_member_may_leave_ops_to_the_cpu(cria, tiny):
    flags = "-ot", "ffn_gate_inp|ssm_out=CPU", *PORTABLE
    assert ways(check_bits(cria, tiny, tiny("qwen35moe", "q8_0"), "sm_80", "1,1", *flags)) == {
        "library"
    }


def test_a_card_and_a_cpu_gather_through_the_host(cria, launch, tiny):  # noqa: F811
    model = tiny("qwen35moe", "q8_0")
    job = launch(
        "-np",
        1,
        cria.path,
        "logits",
        "-m",
        model,
        "-dev",
        "none",
        "--tokens",
        tiny.root / "ids.txt",
        "-o",
        tiny.root / "logits.npy",
        "-sm",
        "tensor",
        *PORTABLE,
        ":",
        "-np",
        1,
        cria.path,
    )
    job.env |= WithStandIn(cria).env
    want = tiny.logits(model, IDS)
    (tiny.root / "logits.npy").unlink()
    assert Tiny(job, tiny.root).logits(model, IDS, "-dev", "CUDA0").tobytes() == want.tobytes()


def test_a_step_is_one_graph_with_twelve_launches_a_layer(cria, tiny, tmp_path):
    flags = "run", "-m", tiny("step35", "q8_0"), *REPLY, "--spec-type", "none"
    gpus = WithStandIn(cria, "sm_90", trace=tmp_path / "trace")
    assert gpus(*flags, "-dev", gpus.first).stdout == gpus(*flags, *on_cards(gpus, 2)).stdout
    events = [event for event in read_trace(tmp_path / "trace") if event.device == 1]
    *_, start, end = (i for i, event in enumerate(events) if event.kind == "graph")
    step = events[start:end]
    others = [event.kind for event in step if event.kind != "replay"]
    assert others == ["graph", "mark", "wait", "copy"]
    marks = [i for i, event in enumerate(step) if event.name.startswith("attention")]
    assert max(b - a for a, b in pairwise(marks)) <= 12


@pytest.mark.parametrize(
    ("batch", "controls"),
    [(1, {}), (20, {}), (20, {"nccl": "absent"})],
    ids=["mail", "nccl", "copies"],
)
def test_a_lost_card_ends_the_others_waiting(cria, tiny, tmp_path, batch, controls):
    (tmp_path / "ids").write_text(" ".join(map(str, IDS)))
    gpus = WithStandIn(cria, "sm_90", **controls)
    flags = "logits", "-m", tiny("step35", "q8_0"), "--tokens", tmp_path / "ids", "-ub", batch
    flags += "-o", tmp_path / "logits.npy", *on_cards(gpus, 2)
    gpus(*flags)  # The cards' check is then behind them.
    done = gpus(*flags, env={"CRIA_STAND_IN_LOSE_AT": "40"}, status=1, timeout=120)
    assert " was lost " in done.stderr
