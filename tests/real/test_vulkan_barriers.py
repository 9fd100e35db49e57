"""What tests/e2e/test_vulkan_barriers.py does, for every model, kernel and way to use state."""

import pytest
from e2e.gpus import ON_GPU
from e2e.lavapipe import Watched, check_reply, check_selftest, drafts
from triangle import CASES


@pytest.mark.parametrize("name", CASES)
def test_every_model_replies_drafts_and_resumes(cria, tiny, tmp_path, name):
    gpu, model = Watched(cria, tmp_path).running("unchecked"), tiny(name, "q8_0")
    saved = "-ngl", "all", *ON_GPU, "--prompt-cache", tmp_path / "saved"
    check_reply(gpu, cria, model, *drafts(cria, model), placing=saved)
    check_reply(gpu, cria, model, "--spec-type", "none", placing=saved)


@pytest.mark.parametrize("name", ["qwen4exp", "deepseek4"])
def test_snapshots_forks_and_rollbacks(cria, tiny, tmp_path, name):
    Watched(cria, tmp_path).drive("interleave", tiny(name, "q8_0"), 1, "Vulkan0")


@pytest.mark.parametrize("vendor", [0x1002, 0x10DE], ids=["relayed", "pinned"])
@pytest.mark.parametrize("name", ["step35", "gpt-oss"])
def test_experts_that_move_between_the_cpu_and_the_gpu(cria, tiny, tmp_path, name, vendor):
    gpu = Watched(cria, tmp_path, vendor=vendor)
    gpu.drive("ram_experts", "Vulkan0", tiny(name, "q8_0"))
    assert len({event.numbers[1] for event in gpu.events if event.kind == "submit"}) > 1


@pytest.mark.parametrize("recent", [False, True], ids=["old", "new"])
def test_no_kernel_has_a_race_in_shared_memory(cria, tmp_path, recent):
    cases = "functions streams norms rope routers wide-rows products experts half-floats "
    cases += (
        "gated-attention latent-attention sparse-attention compress convolution delta-net ngram"
    )
    check_selftest(Watched(cria, tmp_path, recent, watch=2), *cases.split(), "weights-q4_k")
