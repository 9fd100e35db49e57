"""What tests/e2e/test_vulkan_barriers.py does, for every model, kernel and way to use state.
test_first_start_faults.py does it for experts that move between the CPU and the GPU."""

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


@pytest.mark.parametrize("recent", [False, True], ids=["old", "new"])
def test_no_kernel_has_a_race_in_shared_memory(cria, tmp_path, recent):
    cases = "functions streams norms rope routers wide-rows products experts half-floats "
    cases += (
        "gated-attention latent-attention sparse-attention compress convolution delta-net ngram"
    )
    check_selftest(Watched(cria, tmp_path, recent, watch=2), *cases.split(), "weights-q4_k")
