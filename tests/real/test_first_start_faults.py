"""Vulkan devices with planted faults, and experts in RAM. Each compiles many shaders."""

import subprocess

import pytest
from e2e.commands import hazards, read_events
from e2e.gpus import ON_GPU, PORTABLE, WithShim, manifest, recent_root
from e2e.stored_state import STORED
from triangle.tiny import Tiny, relative_rms

MODEL = STORED / "attention" / "model.gguf"
IDS = range(40, 60)


def run_with(cria, tiny, folder, *flags, model=MODEL, drivers=(), **controls):
    """Returns the logits and the log of a first start."""
    gpu, logs = WithShim(cria, *drivers, **controls), []
    env = {"XDG_CACHE_HOME": str(folder), "MESA_SHADER_CACHE_DIR": cria.env["XDG_CACHE_HOME"]}
    logged = Tiny(lambda *args: logs.append(gpu(*args, env=env).stderr), tiny.root)
    return logged.logits(model, IDS, *ON_GPU, *flags), logs[0]


def test_a_device_that_flushes_f32_denormals_is_used(cria, tiny, tmp_path):
    got, log = run_with(cria, tiny, tmp_path, flush=32)
    assert log == "" and relative_rms(got, tiny.logits(MODEL, IDS)) < 1e-3


def test_a_device_that_flushes_f16_denormals_gives_no_wrong_result(cria, tiny, tmp_path):
    got, log = run_with(cria, tiny, tmp_path, flush=16)
    assert "the CPU for q8_0 products" in log
    assert relative_rms(got, tiny.logits(MODEL, IDS)) < 1e-3


def test_one_that_admits_to_it_has_the_cpu_s_bits(cria, tiny, tmp_path):
    hide = "shaderDenormPreserveFloat16"
    got, log = run_with(cria, tiny, tmp_path, *PORTABLE, flush=16, hide=hide)
    assert log == "" and got.tobytes() == tiny.logits(MODEL, IDS).tobytes()


def test_a_slow_compiler_leaves_time_for_every_tile_shape(cria, tmp_path):
    controls = {"idle": 1, "group_time": 1000, "quick": "tiles 128 64 32 *", "compile_time": 1}
    gpu = WithShim(cria, kind="integrated", **controls)
    assert gpu.drive("tile_race", tmp_path).stdout == "1 1\n"


def test_the_quickest_tile_shape_is_checked(cria, tiny, tmp_path):
    """It is the last, which has no matrices, and so would not be met but for its speed."""
    controls = {"kind": "integrated", "vendor": 0x10DE, "group_time": 1000, "spoil": "tiles"}
    controls |= {"quick": "!(tiles_matrices *)", "drivers": [manifest("lvp", recent_root(cria))]}
    got, log = run_with(cria, tiny, tmp_path, "-ub", 32, **controls)
    assert "uses another tile shape for q8_0 products;" in log
    assert relative_rms(got, tiny.logits(MODEL, IDS)) < 1e-2


@pytest.mark.parametrize(
    ("spoil", "outcome"),
    [
        ("few", "a slower kernel for q8_0 products"),
        ("few*", "the CPU for q8_0 products"),
        ("attention", "a slower kernel for attention"),
        ("rows", "slower kernels throughout"),
    ],
)
def test_a_wrong_kernel_gives_way(cria, tiny, tmp_path, spoil, outcome):
    got, log = run_with(cria, tiny, tmp_path, *PORTABLE, spoil=spoil)
    assert outcome in log and got.tobytes() == tiny.logits(MODEL, IDS).tobytes()


def drive(cria, *args, **controls):
    gpu = WithShim(cria, kind="discrete", **controls)
    command = [cria.path.parent / "tests/unit/ram_experts", "Vulkan0", *args]
    done = subprocess.run(command, env=gpu.env, capture_output=True, text=True)
    assert done.returncode == 0 and "stand-in: " not in done.stderr, done.stdout + done.stderr


def test_experts_of_every_type_change_sides(cria):
    drive(cria)


# AMD's driver is not asked to pin memory, and NVIDIA's is.
@pytest.mark.parametrize(("name", "vendor"), [("qwen3moe", 0x1002), ("step35", 0x10DE)])
def test_experts_moved_at_random_give_the_cpu_s_logits(cria, tiny, tmp_path, name, vendor):
    drive(cria, tiny(name, "q8_0"), vendor=vendor, watch=1, trace=tmp_path / "trace")
    assert not list(hazards(read_events(tmp_path / "trace")))
