"""The library runs on the stand-in's clock, at full depth."""

import json
import subprocess
import sys

import pytest
from conftest import REPOSITORY


@pytest.fixture(scope="module")
def simulate(cria, tmp_path_factory):
    program = cria.path.with_name("bench_simulation")
    if not program.exists():
        pytest.skip("a sanitized build has no clock")
    model = tmp_path_factory.mktemp("full") / "model.gguf"
    maker = [sys.executable, REPOSITORY / "bench/make_model.py"]
    subprocess.run([*maker, "minimax-m2-q4_k_m", model, "--full"], check=True)

    def run(*settings):
        done = subprocess.run([program, model, *settings], capture_output=True, timeout=300)
        if b"lack their kernels" in done.stderr:
            pytest.skip("this build has no code for that card")
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    return run


def test_the_cpu_decodes_at_the_speed_of_its_memory(simulate):
    """A token reads 44 M weights of attention in each of 62 layers, and 8 experts of 14 M. They
    average 4.9 bits, and RAM gives 64 GB a second. Routers and the head add 0.7 GB."""
    size = 62 * (44.04e6 + 8 * 14.16e6) * 4.9 / 8 + 0.7e9
    assert simulate("4090", "cards=0", "prompt=8", "reply=4")["reply"] == pytest.approx(
        64e9 / size, rel=0.05
    )


def test_a_run_is_repeatable_and_has_the_bound_that_ram_sets(simulate):
    """The experts have 136 GB. At 64 tokens the CPU keeps up with RAM, which is then the limit."""
    settings = "4090", "routing=skewed", "prompt=64", "reply=4"
    first = simulate(*settings)
    assert simulate(*settings) == first
    assert first["bound"] == pytest.approx(64 / (136e9 / 64e9), rel=0.02)


def test_two_cards_work_at_once(simulate):
    """Sixteen batches take a pipeline of two stages 17 turns, where one card takes 32."""
    settings = "prompt=8192", 'options={"batch": 512}'
    one = simulate("h100", "cards=1", "memory=200", *settings)["prompt"]
    assert 1.7 < simulate("h100", "cards=2", *settings)["prompt"] / one <= 32 / 17


def test_peer_copies_gather_about_as_fast_as_nccl_over_the_same_link(simulate):
    settings = "h100", "cards=2", "prompt=1024", 'options={"split_mode": "tensor"}'
    copied = simulate(*settings, "without=collectives")["prompt"]
    assert copied == pytest.approx(simulate(*settings)["prompt"], rel=0.1)


def test_the_link_stays_busy_through_a_prompt_with_experts_in_ram(simulate):
    """No prompt can beat the bound that has the card full of experts."""
    speeds = simulate("4090", "prompt=8192")
    assert 0.9 * speeds["bound"] < speeds["prompt"] < speeds["full card"]
