"""Checks on the software driver, which tests/e2e samples and tests/real sweeps."""

import re

import numpy as np
from e2e.commands import hazards, read_events
from e2e.gpus import ON_GPU, PORTABLE, SYSTEM, WithDrivers, WithShim, manifest, recent_root
from triangle import CASES, checkpoint
from triangle.tiny import Tiny, digest

WHOLLY = *ON_GPU, "-ngl", "all"

# Biases make a random model repeat itself enough for some guesses to be right, and others wrong.
REPLY = "-no-cnv", "-p", "abcabbacabcabcabbac", "-n", 8, "-t", 1, "--temp", 0, "-ub", 16
REPLY += "-l", "97+30", "-l", "98+30", "-c", 256


class Validated(WithDrivers):
    """Under that lavapipe's own validation layer, with its checks of synchronization."""

    def __init__(self, cria, recent=False, lanes=8):
        root = recent_root(cria) if recent else SYSTEM
        super().__init__(cria, manifest("lvp", root), lanes=lanes)
        self.env["VK_LAYER_PATH"] = str(root / "explicit_layer.d")
        self.env["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
        if recent:
            self.env["VK_LAYER_VALIDATE_SYNC"] = "1"
        else:
            self.env["VK_LAYER_ENABLES"] = (
                "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
            )


class Watched(WithShim):
    """As a card with three families of queues. Every run's commands are judged, and kept."""

    def __init__(self, cria, folder, recent=False, **controls):
        driver = manifest("lvp", recent_root(cria) if recent else SYSTEM)
        self.trace, self.events = folder / "trace", []
        usual = {"kind": "discrete", "watch": 1, "group_time": 1000, "trace": self.trace}
        super().__init__(cria, driver, **usual | controls)

    def __call__(self, *args, **options):
        self.trace.write_text("")
        done = super().__call__(*args, **options)
        self.events[:] = read_events(self.trace)
        assert [*hazards(self.events)] == []
        dispatches = [event for event in self.events if event.kind == "dispatch"]
        assert dispatches and all(event.ranges["read"] for event in dispatches)
        return done


def check_selftest(gpu, *cases):
    """Returns the report."""
    done = gpu("selftest", *ON_GPU, *cases, status=None)
    assert done.returncode == 0, done.stdout + done.stderr
    _, _, *results, summary = done.stdout.splitlines()
    assert results and all(line.split()[1] == "ok" for line in results), done.stdout
    assert summary == f"Vulkan0: {len(results)} of {len(results)} passed"
    return done.stdout


def logits(gpu, tiny, model, ids, *flags):
    """No op may leave the GPU unasked, and no kernel may give way to a plain one."""

    def quietly(*args):
        assert (log := gpu(*args).stderr) == "", log

    return Tiny(quietly, tiny.root).logits(model, ids, *flags)


def check_hash(gpu, tiny, name, type="q8_0"):
    """It has the bits on record for the CPU. The batches are two large ones and a small one."""
    ids = checkpoint.token_ids(CASES[name])
    flags = *WHOLLY, *PORTABLE, "-ub", (len(ids) - 1) // 2
    assert digest(logits(gpu, tiny, tiny(name, type), ids, *flags)) == CASES[name].hashes()[type]


def check_close(gpu, tiny, name, tokens=None, batches=(512, 67)):
    """With its own arithmetic it is near the CPU, and the batches change no bit. The median
    position is judged, since rounding sends a few to other experts."""
    model, ids = tiny(name), checkpoint.token_ids(CASES[name])[:tokens]
    want = tiny.logits(model, ids)
    got, *others = (logits(gpu, tiny, model, ids, *WHOLLY, "-ub", batch) for batch in batches)
    assert all(got.tobytes() == other.tobytes() for other in others)
    error = np.median(np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1))
    assert error < 5e-3
    return error


def drafts(cria, model):
    """Flags for two guesses at each step, from one source, since times would choose among more."""
    heads = cria("run", "-m", model, *REPLY, "--spec-type", "draft-mtp", status=None)
    source = "ngram" if heads.returncode else "draft-mtp"
    return "--spec-type", source, "--spec-draft-n-min", 2, "--spec-draft-n-max", 2


def check_reply(gpu, cria, model, *flags, placing=WHOLLY):
    """It says what the CPU does, and has the same guesses accepted. Returns its log."""
    want = cria("run", "-m", model, *REPLY, *flags)
    got = gpu("run", "-m", model, *REPLY, *flags, *placing, *PORTABLE)
    assert got.stdout == want.stdout and "the CPU runs" not in got.stderr
    ours, theirs = (re.findall(r"\d+ of \d+ drafted", done.stderr) for done in (got, want))
    assert ours == theirs
    return got.stderr
