"""Every tiny model, strewn over cards whose streams run in many orders, and over unlike devices."""

import subprocess

import pytest
from e2e.gpus import WithStandIn, manifest
from triangle import CASES


def scatter(cria, model, seed, devices, env):
    command = [cria.path.parent / "tests/unit/scatter", model, str(seed), *devices]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "stand-in: " not in done.stderr, done.stdout + done.stderr


@pytest.mark.parametrize("name", CASES)
def test_every_model_keeps_its_bits(cria, tiny, name):
    for seed, order in enumerate(["late", "eager", 1, 2, 3, 4]):
        devices = "CUDA0", "CUDA1", "CPU" if seed % 2 else "CUDA2"
        scatter(cria, tiny(name), seed, devices, WithStandIn(cria, devices=3, order=order).env)


def test_cuda_and_vulkan_hand_over_through_the_host(cria, tiny):
    env = WithStandIn(cria, order=5).env
    env |= dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], manifest("lvp"))
    scatter(cria, tiny("qwen3", "q8_0"), 3, ("CUDA0", "Vulkan0", "CUDA1", "CPU"), env)
