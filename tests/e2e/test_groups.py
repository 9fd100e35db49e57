"""One model across threads of one process, each with a CPU back end, against one back end."""

import subprocess

import pytest

# Recurrent with a draft head; windows, experts and draft heads; shared rows; selected latent rows.
KINDS = ["qwen35", "step35", "gemma3n-small", "glm-dsa"]


@pytest.fixture(scope="module")
def drive(cria):
    def run(name, *args):
        path = cria.path.parent / "tests" / "unit" / name
        if not path.is_file():
            pytest.skip(f"{path} is absent; `make test` builds it")
        done = subprocess.run(
            [path, *map(str, args)], capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.mark.parametrize("members", [2, 3])
@pytest.mark.parametrize("mode", ["layer", "tensor"])
@pytest.mark.parametrize("name", KINDS)
def test_interleavings_equal_a_fresh_run(drive, tiny, name, mode, members):
    drive("interleave", tiny(name), members, f"{members}-{mode}")


@pytest.mark.parametrize(("mode", "members"), [("layer", 3), ("tensor", 2), ("tensor", 3)])
@pytest.mark.parametrize("name", KINDS)
def test_batches_under_way_drafts_and_failures(drive, tiny, name, mode, members):
    drive("groups", tiny(name), mode, members)
