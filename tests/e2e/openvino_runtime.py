"""The program with OpenVINO: the runtime of Intel's wheel, or tests/stand_in/openvino before it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import NamedTuple

import pytest
from triangle.tiny import Tiny

CPU, GPU, NPU = "OpenVINO.CPU", "OpenVINO.GPU", "OpenVINO.NPU"
HALVES = Path(__file__).resolve().parents[1] / "stand_in" / "openvino" / "halves.py"

# The tiny models of the families that OpenVINO must run whole, and those that only vary a setting.
FAMILIES = "llama qwen3 gemma3 gemma3n gemma4 gemma4-moe gpt-oss qwen35 qwen35moe".split()
VARIANTS = "llama-biased-tied gemma3-text gemma3n-small gemma4-unified gpt-oss-rounded".split()
VARIANTS += "mistral qwen3moe qwen3moe-fused".split()
UPSETTING = re.compile("CRIA_OV_(FAIL|ABORT|STALL|ERRS)_")

# As the plug-ins print them.
PROPERTIES = {
    "GPU_FULL_DEVICE_NAME": "Stand-in Graphics (iGPU)",
    "GPU_DEVICE_TYPE": "integrated",
    "GPU_DEVICE_ARCHITECTURE": "GPU: vendor=0x8086 arch=v20.4.4",
    "GPU_GPU_DEVICE_TOTAL_MEM_SIZE": 16 << 30,
    "NPU_FULL_DEVICE_NAME": "Stand-in Boost",
    "NPU_DEVICE_TYPE": "integrated",
    "NPU_DEVICE_ARCHITECTURE": "4000",
    "NPU_NPU_DEVICE_TOTAL_MEM_SIZE": 16 << 30,
    "NPU_NPU_DRIVER_VERSION": 1,
}


def wheel():
    """The folder that has `libs` and `include`."""
    try:
        return Path(distribution("openvino").locate_file("openvino"))
    except PackageNotFoundError:
        pytest.skip("openvino is not installed; run scripts/venv .venv openvino")


def default_model(cria):
    """Its file, in the user's own cache, so that it is downloaded only once."""
    done = subprocess.run([cria.path, "pull"], capture_output=True, text=True, check=True)
    return done.stdout.strip()


class WithOpenVino:
    """The program, finding OpenVINO on the loader's path. `logits` runs on `device`."""

    def __init__(self, cria, device=CPU):
        self.cria, self.path, self.device = cria, cria.path, device
        self.folder = wheel() / "libs"
        self.env = cria.env | {"LD_LIBRARY_PATH": str(self.folder)}

    def __call__(self, *args, env=None, timeout=1200, **options):
        return self.cria(*args, env=self.env | (env or {}), timeout=timeout, **options)

    def start(self, *args, env=None, **options):
        return self.cria.start(*args, env=self.env | (env or {}), **options)

    def drive(self, name, *args, **options):
        """Runs one of tests/drivers."""
        driver = type(self.cria)(self.path.parent / "tests" / "unit" / name, Path(self.env["HOME"]))
        return driver(*args, env=self.env, timeout=1200, **options)

    def logits(self, tiny, model, ids, *flags):
        """What it printed is left in `log`."""

        def run(*args):
            self.log = self(*args).stderr

        return Tiny(run, tiny.root).logits(model, ids, "-dev", self.device, *flags)


class Graph(NamedTuple):
    xml: Path
    constants: Path
    device: str
    properties: dict[str, str]


class WithIntel(WithOpenVino):
    """The same behind the stand-in, which has all three devices. `folder` gets its files, and a
    cache of its own, which objects with the same folder share.

    A control is one of the variables in tests/stand_in/openvino/shim.h, such as `fail_compile=2`.
    `halves` is a scope of halves.py there: "all" rounds a GPU's and an NPU's values as they would.
    """

    def __init__(self, cria, folder, device=NPU, halves="converts", **controls):
        super().__init__(cria, device)
        self.root, self.trace = Path(folder), Path(folder) / "trace"
        self.folder = self.link_libraries()
        (self.root / "graphs").mkdir(exist_ok=True)
        usual = {"devices": "CPU,GPU,NPU", "trace": self.trace, "graphs": self.root / "graphs"}
        usual["rewrite"] = shlex.join([sys.executable, "-IS", str(HALVES), halves])
        for name, value in (PROPERTIES | usual | controls).items():
            if value is not None:
                self.env[f"CRIA_OV_{name.upper()}"] = str(value)
        self.env["LD_LIBRARY_PATH"] = str(self.folder)
        self.env["XDG_CACHE_HOME"] = str(self.root / "cache")

    def link_libraries(self):
        built = Path(os.environ.get("CRIA_STAND_IN_FOLDER", self.path.parent / "stand-in"))
        shim, links = built / "openvino.so", self.root / "libs"
        if not shim.is_file():
            pytest.fail(f"{shim} does not exist; run make test")
        if not links.exists():
            links.mkdir(parents=True)
            for file in self.folder.iterdir():
                is_replaced = file.name.startswith("libopenvino_c.")
                (links / file.name).symlink_to(shim if is_replaced else file)
                if is_replaced:
                    (links / "real.so").symlink_to(file)
        return links

    def checked(self, *flags):
        """Gets the first-start check over with, and keeps only its verdicts. Later runs with the
        same -m and other flags then compile and infer for the model alone."""
        calm = {name: value for name, value in self.env.items() if not UPSETTING.match(name)}
        kept = Path(self.env["XDG_CACHE_HOME"], "cria", "kernels")
        kept.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root) as cache:
            run = "run", "-no-cnv", "-p", "a", "-n", 1, "-dev", self.device, *flags
            self.cria(*run, env=calm | {"XDG_CACHE_HOME": cache}, timeout=1200)
            for verdicts in Path(cache, "cria", "kernels").glob("checked-*"):
                shutil.copy(verdicts, kept)
        return self

    def forget(self):
        self.trace.write_text("")
        for file in (self.root / "graphs").iterdir():
            file.unlink()

    def __call__(self, *args, **options):
        self.forget()
        return super().__call__(*args, **options)

    def start(self, *args, **options):
        self.forget()
        return super().start(*args, **options)

    def calls(self):
        """Of the latest run so far: "compile", "import" and "infer", in their order."""
        return [line.split()[0] for line in self.trace.read_text().splitlines()]

    def graphs(self):
        """Those that the latest run compiled, as it wrote them."""
        found = []
        for file in sorted((self.root / "graphs").glob("*.txt")):
            device, *lines = file.read_text().splitlines()
            properties = dict(line.split(" ", 1) for line in lines)
            found += [Graph(file.with_suffix(".xml"), file.with_suffix(".bin"), device, properties)]
        return found
