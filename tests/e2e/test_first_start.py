"""What a Vulkan device's first start finds and what follows from it, on lavapipe in disguise."""

import json
from urllib.error import HTTPError

import pytest
from e2e.commands import read_events
from e2e.gpus import ON_GPU, PORTABLE, WithShim, manifest, recent_root
from e2e.serving import Server
from stored_state import STORED, file_facts, identity

MODEL = STORED / "attention" / "model.gguf"  # One narrow layer, so that little is compiled.
REPLY = "-no-cnv", "-p", "abcabc", "-n", 4, "-t", 1, "--temp", 0
RUN = "run", "-m", MODEL, *REPLY

# By 0.1.0, with RUN, -n 1 and --prompt-cache, on lavapipe 22.3.6.
SAVED = STORED.parents[1] / "saved-on-vulkan-0.1.0.bin"


@pytest.fixture
def machine(cria, tmp_path):
    """Its verdicts are its own, but the driver's compiled shaders are everyone's."""

    def start(**controls):
        gpu = WithShim(cria, **controls)
        gpu.env["MESA_SHADER_CACHE_DIR"] = cria.env["XDG_CACHE_HOME"]
        gpu.env["XDG_CACHE_HOME"] = str(tmp_path)
        return gpu

    return start


def test_a_device_that_differs_is_not_portable_and_shares_no_experts(cria, machine, tiny):
    gpu, want = machine(kind="discrete", flush=32), cria(*RUN).stdout
    reason = "cannot give the CPU's bits, as --arithmetic portable asks, since it flushes f32"
    assert reason in gpu(*RUN, *PORTABLE, *ON_GPU, status=1).stderr
    unasked = gpu(*RUN, *PORTABLE, "-ngl", 99)
    assert f"on the CPU alone: Vulkan0 {reason}" in unasked.stderr and unasked.stdout == want

    plan = "inspect", "--plan", "-m", tiny("qwen3moe", "q8_0"), "--cpu-moe", *ON_GPU
    assert "experts in RAM go to the GPU" not in gpu(*plan).stdout
    other = gpu(*plan, env={"XDG_CACHE_HOME": "/dev/null"}).stdout
    assert "experts in RAM go to the GPU" in other and "the first start will check" in other


# A title has the kernel's threads, lines, items and type; q4_k is 12.
@pytest.mark.parametrize(
    ("recent", "quick", "shapes"),
    [
        (False, "nothing", "0 0"),
        (False, "tiles 128 64 32 12 *", "1 0"),
        (True, "tiles_matrices 256 128 64 8 *", "0 1"),
        (True, "tiles *", "2 2"),
    ],
)
def test_each_type_keeps_its_quickest_tile_shape(cria, tmp_path, recent, quick, shapes):
    driver = manifest("lvp", recent_root(cria)) if recent else manifest("lvp")
    for start, pattern in enumerate([quick, "*"]):
        trace = tmp_path / f"{start}.trace"
        trace.touch()
        controls = {"idle": 1, "group_time": 1000, "quick": pattern, "trace": trace}
        gpu = WithShim(cria, driver, kind="integrated", vendor=0x10DE, **controls)
        assert gpu.drive("tile_race", tmp_path).stdout == f"{shapes}\n"
        assert any(event.kind == "dispatch" for event in read_events(trace)) == (start == 0)


def test_a_gpu_that_is_lost_in_its_check_leaves_the_cpu_to_run(cria, machine):
    done = machine(kind="integrated", lose_at=1)(*RUN, "-ngl", 99)
    assert "running on the CPU alone" in done.stderr and done.stdout == cria(*RUN).stdout


@pytest.mark.parametrize("flags", [("-ot", "exps=CUDA0"), ("-ot", "(=CPU"), ("-ts", "1,1")])
def test_bad_placement_is_refused_before_the_check(machine, tmp_path, flags):
    assert flags[0] in machine()(*RUN, *ON_GPU, *flags, status=1).stderr
    assert not list(tmp_path.rglob("checked-*"))


def test_health_fails_once_the_device_is_lost(cria, tmp_path):
    gpu = WithShim(cria, lose_with=tmp_path / "lost")
    body = {"prompt": "abc", "n_predict": 2}
    with Server(cria, "-m", MODEL, *ON_GPU, "--cache-dir", tmp_path, env=gpu.env) as server:
        server.call("/completion", body)
        assert server.call("/health")
        (tmp_path / "lost").touch()
        for route, sent in 2 * [("/completion", body | {"prompt": "xyz"}), ("/health", None)]:
            with pytest.raises(HTTPError, match="50") as refusal:
                server.call(route, sent)
            assert "again" in json.load(refusal.value)["error"]["message"]


def test_a_prompt_that_the_release_saved_on_vulkan_is_computed_again(cria, tmp_path):
    """It is given the identity that 0.1.0 would have for this copy of the model and this device."""
    gpu, saved, old = WithShim(cria), tmp_path / "saved", SAVED.read_bytes()
    device = gpu("--list-devices").stdout.split("Vulkan0: ")[1].rsplit(" (", 1)[0]
    old = (
        old[:16] + identity(MODEL, file_facts(MODEL), old[64:72], f"Vulkan0 ({device})") + old[48:]
    )
    saved.write_bytes(old)
    flags = *RUN, "--prompt-cache", saved, "--prompt-cache-ro"
    again, on_cpu = gpu(*flags, *ON_GPU), cria(*flags)
    assert "5 tokens again" in again.stderr and again.stdout == on_cpu.stdout
    assert "is for another model file or device" in on_cpu.stderr and saved.read_bytes() == old
