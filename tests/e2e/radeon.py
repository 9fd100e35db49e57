"""What RADV makes of cria's kernels for a Radeon that is not there."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from e2e.gpus import SYSTEM, WithShim, manifest

MAKE_MODEL = Path(__file__).parents[2] / "bench" / "make_model.py"

# An instruction is of the first class that its name begins with.
CLASSES = {
    "matrix": "v_wmma",
    "dot": "v_dot",
    "vector": "v_",
    "shared": "ds_",
    "memory": ("global_", "buffer_load", "buffer_store", "scratch_"),
    "other": "",
}


class Kernel:
    """A pipeline's listing. Its `constants` are the variant's, and from 16 on the device's."""

    def __init__(self, path):
        self.name, *constants = path.name.split()
        self.constants = [*map(int, constants)]
        figures, self.code = path.read_text(errors="replace").split("\n\n", 1)
        self.figures = {name: int(n) for name, n in re.findall(r"(.*): (\d+)", figures)}
        self.lanes = self.constants[16]
        self.waves = self.figures["Subgroups per SIMD"]
        self.spills = self.figures["Spilled VGPRs"] + self.figures["Scratch size"]

    def __repr__(self):
        return f"{self.name}{self.constants[:8]}"

    def loops(self):
        """For each loop, how many instructions of each class it has, with those of inner loops."""
        classes, starts, ends = [], {}, {}
        for line in self.code.splitlines():
            if label := re.match(r"BB\d+", line):
                starts[label[0]] = len(classes)
            elif name := re.match(r"\t([a-z]+_\w+)", line):
                classes.append(next(c for c, start in CLASSES.items() if name[1].startswith(start)))
                target = re.search(r"branch\w* (BB\d+)", line)
                if target and target[1] in starts:
                    ends[target[1]] = len(classes)
        return [Counter(classes[starts[label] : end]) for label, end in ends.items()]

    def main_loop(self, work):
        """The shortest of those with the most instructions of that class."""
        return max(self.loops(), key=lambda loop: (loop[work], -loop.total()))


class Radeon(WithShim):
    """An RDNA 3 in a processor. Strix Halo has its registers, but RADV does not pretend so."""

    def __init__(self, cria, folder, **controls):
        newer = Path(os.environ.get("CRIA_RADV", cria.path.parent / "radv"))
        driver = manifest("radeon", newer if (newer / "icd.d").is_dir() else SYSTEM)
        sizes = {"memory": 0, "borrowed": 64 << 30}
        super().__init__(cria, driver, kind="integrated", listings=folder, **sizes | controls)
        self.folder, self.compiled = folder, set()
        self.env["MESA_SHADER_CACHE_DISABLE"] = "true"
        for family in ("navi31", "gfx1100"):  # Mesa renamed it.
            self.env["RADV_FORCE_FAMILY"] = family
            if "Vulkan0" in self("--list-devices", status=None).stdout:
                self.version = re.search(r"Mesa (\S+)", self.drive("compile_kernels").stdout)[1]
                return
        pytest.skip("this RADV cannot pretend to have a GPU")

    def kernels(self):
        return [Kernel(path) for path in sorted(self.folder.iterdir())]

    def compile(self, model, *flags):
        """Adds those that one of bench/make_model.py's models needs, and returns all."""
        if (model, flags) in self.compiled:
            return self.kernels()
        self.compiled.add((model, flags))
        path = self.folder.with_suffix(".gguf")
        subprocess.run([sys.executable, MAKE_MODEL, model, path, "--holes", *flags], check=True)
        self.drive("compile_kernels", path)
        path.unlink()
        return self.kernels()
