"""Drivers that need no GPU: lavapipe, which runs, RADV, which can pretend, and tests/stand_in."""

import copy
import json
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from triangle import CASES, checkpoint
from triangle.tiny import Tiny, digest

SYSTEM = Path("/usr/share/vulkan")
ON_GPU = ("-dev", "Vulkan0")
FAMILIES = ("sm_75", "sm_80", "sm_90", "gfx1100", "gfx1201")
PORTABLE = ("--arithmetic", "portable")


def manifest(driver, root=SYSTEM):
    found = sorted(root.glob(f"icd.d/{driver}_icd*{os.uname().machine}.json"))
    found += root.glob(f"icd.d/{driver}_icd.json")
    if not found:
        pytest.skip(f"{root} has no {driver} driver")
    return str(found[0])


def recent_root(cria):
    """Of the lavapipe that has cooperative matrices, and of a validation layer that knows them."""
    root = cria.path.parent / "tools" / "lavapipe" / "share" / "vulkan"
    if not root.is_dir():
        pytest.skip(f"{root} is absent; run scripts/conda {cria.path.parent} lavapipe")
    return root


def copy_of(manifest, folder):
    """A second device. The loader would see through a second manifest for the same library."""
    entry = json.loads(Path(manifest).read_text())
    name = entry["ICD"]["library_path"]
    found = [name] if "/" in name else sorted(Path("/usr").glob(f"lib*/**/{name}"))
    entry["ICD"]["library_path"] = str(shutil.copy(found[0], folder))
    (folder / "copy.json").write_text(json.dumps(entry))
    return str(folder / "copy.json")


class WithDrivers:
    """The program, seeing only those drivers, and given the time that they take to compile.

    What they compile is kept in the build folder. `lanes` is the size of lavapipe's subgroups.
    """

    def __init__(self, cria, *manifests, lanes=8, **variables):
        files = ":".join(manifests)
        self.cria, self.path = cria, cria.path
        self.env = cria.env | {"VK_DRIVER_FILES": files, "VK_ICD_FILENAMES": files}
        self.env["LP_NUM_THREADS"] = os.environ.get("LP_NUM_THREADS", "0")
        self.env["LP_NATIVE_VECTOR_WIDTH"] = str(32 * lanes)
        # Old versions would take another width's kernels from their cache.
        self.env["MESA_SHADER_CACHE_DIR"] = str(cria.path.parent / f"shader-cache-{lanes}")
        self.env |= variables
        if "built without Vulkan" in cria("--list-devices", env=self.env).stderr:
            pytest.skip("cria was built without Vulkan")

    def __call__(self, *args, env=None, timeout=3600, **options):
        done = self.cria(*args, env=self.env | (env or {}), timeout=timeout, **options)
        self.check_output(f"{done.stdout}{done.stderr}")
        return done

    def check_output(self, output):
        """Neither the validation layer nor a stand-in may have objected."""
        assert not re.search("Validation (Error|Warning)|stand-in: ", output), output

    def drive(self, name, *args):
        return self.running(name)(*args)

    def running(self, name):
        """The same, for one of tests/drivers, such as "unchecked"."""
        other = copy.copy(self)
        other.cria = copy.copy(self.cria)
        other.cria.path = self.path.parent / "tests" / "unit" / name
        return other

    def start(self, *args, env=None, **options):
        return self.cria.start(*args, env=self.env | (env or {}), **options)


class WithShim(WithDrivers):
    """The same, behind tests/stand_in/vulkan, on the system's lavapipe unless a driver is given.

    A control is one of the variables in its shim.h, such as `lose_at=7`.
    """

    def __init__(self, cria, *manifests, lanes=8, **controls):
        super().__init__(cria, *manifests or [manifest("lvp")], lanes=lanes)
        folder = cria.path.parent / "stand-in" / "vulkan"
        if not (folder / "libvulkan.so.1").is_file():
            pytest.fail(f"{folder} lacks libvulkan.so.1; run make test")
        self.env["LD_LIBRARY_PATH"] = str(folder)
        if "kind" in controls:
            controls = {"memory": 8 << 30, "borrowed": 8 << 30} | controls
        self.env |= {f"CRIA_SHIM_{name.upper()}": str(v) for name, v in controls.items()}


class WithStandIn:
    """The program, seeing two devices of that architecture, whose names are `first` and `second`.

    A control is one of the variables in tests/stand_in/driver/driver.h, such as `lose_at=7`.
    """

    def __init__(self, cria, architecture="sm_80", **controls):
        self.cria, self.path, self.architecture = cria, cria.path, architecture
        vendor = "ROCm" if architecture.startswith("gfx") else "CUDA"
        self.first, self.second = vendor + "0", vendor + "1"
        folder = Path(os.environ.get("CRIA_STAND_IN_FOLDER", cria.path.parent / "stand-in"))
        if not (folder / f"{architecture}.so").is_file():
            pytest.fail(f"{folder} lacks {architecture}.so; run make test")
        self.env = cria.env | {"LD_LIBRARY_PATH": str(folder), "CRIA_STAND_IN": architecture}
        if "without code in this build" in self("--list-devices").stdout:
            pytest.skip(f"cria was built without {vendor}")
        self.env |= {f"CRIA_STAND_IN_{name.upper()}": str(v) for name, v in controls.items()}

    def __call__(self, *args, env=None, timeout=1200, **options):
        done = self.cria(*args, env=self.env | (env or {}), timeout=timeout, **options)
        self.check_log(str(done.stderr))
        return done

    def check_log(self, log):
        """A wrong kernel gives way to a sound one or to the CPU, which would hide it."""
        assert "stand-in: " not in log, log
        assert "failed their check" not in log or "CRIA_STAND_IN_SPOIL" in self.env, log

    def start(self, *args, env=None, **options):
        return self.cria.start(*args, env=self.env | (env or {}), **options)

    def logits(self, tiny, model, ids, *flags):
        """On the first device. No op may leave it, and no kernel may give way to a plain one."""

        def quietly(*args):
            assert (log := self(*args).stderr) == "", log

        return Tiny(quietly, tiny.root).logits(model, ids, "-dev", self.first, *flags)

    def check_hash(self, tiny, name, type, *flags):
        ids = checkpoint.token_ids(CASES[name])
        logits = self.logits(tiny, tiny(name, type), ids, *PORTABLE, *flags)
        assert digest(logits) == CASES[name].hashes()[type]

    def check_bits(self, tiny, model, ids, *flags):
        got = self.logits(tiny, model, ids, *PORTABLE, *flags)
        assert got.tobytes() == tiny.logits(model, ids, *flags).tobytes()

    def check_close(self, tiny, model, ids, batches):
        """Returns the median position's error, since rounding sends a few to other experts."""
        want = tiny.logits(model, ids)
        got, *others = (self.logits(tiny, model, ids, "-ub", batch) for batch in batches)
        assert all(got.tobytes() == other.tobytes() for other in others)
        error = np.median(np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1))
        assert error < 5e-3
        return error

    def check_selftest(self, *cases):
        done = self("selftest", "-dev", self.first, *cases, status=None)
        assert done.returncode == 0, done.stdout + done.stderr
        assert re.search(r": ([1-9]\d*) of \1 passed$", done.stdout), done.stdout
        assert "skipped" not in done.stdout, done.stdout


class Event(NamedTuple):
    """A line of the stand-in's trace, written when the host makes the call. The kinds:

    launch NAME X Y Z, and replay NAME X Y Z for each launch of the graph before it
    copy up|down|on_device|on_host|peer|relayed BYTES, and fill BYTES, whether in a graph or not
    meet NAME, for work that several streams do together, and listen INTERFACE, as NCCL starts
    allocate, free, pin, unpin, register and unregister BYTES; the last two pin the program's memory
    mark and follow (an event), and peer DEVICE, when it is let into that one's memory
    capture, graph, wait (on the host), load (a module), retain and release (a context)
    """

    device: int
    kind: str
    name: str
    numbers: list[int]


def read_trace(path):
    events = []
    for line in Path(path).read_text().splitlines():
        device, kind, *rest = line.split()
        name = rest.pop(0) if kind in ("launch", "replay", "copy", "meet", "listen") else ""
        events.append(Event(int(device), kind, name, [*map(int, rest)]))
    return events
