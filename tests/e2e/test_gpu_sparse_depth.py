"""Decoding with an indexer at 128k stays on the device, and reads only the selected rows."""

import subprocess

import pytest
from e2e.gpus import WithDrivers, WithStandIn, manifest

MACHINES = {
    "Vulkan0": lambda cria: WithDrivers(cria, manifest("lvp")),
    "CUDA0": lambda cria: WithStandIn(cria, "sm_80"),
}


@pytest.mark.parametrize("device", MACHINES)
def test_attention_reads_only_the_selected_rows(cria, device):
    driver, env = cria.path.parent / "tests" / "unit" / "sparse_depth", MACHINES[device](cria).env
    done = subprocess.run([driver, device], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
