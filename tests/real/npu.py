"""Intel's compiler for its NPUs. Only the Windows wheel has it, and under Wine it needs none."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pytest
from e2e.openvino_runtime import NPU, wheel

PLATFORMS = ("3720", "4000", "5010")  # Meteor Lake, Lunar Lake and Panther Lake.
MINGW = "x86_64-w64-mingw32-gcc"


class Compiled(NamedTuple):
    complaint: str  # Empty if all went well.
    seconds: float
    size: int


def unpack_windows_wheel(folder):
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        wanted = "--platform", "win_amd64", "--only-binary=:all:", "--no-deps", "--dest", scratch
        pip = sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"
        subprocess.run([*pip, *wanted, f"openvino=={version('openvino')}"], check=True)
        with zipfile.ZipFile(*Path(scratch).glob("*.whl")) as file:
            file.extractall(scratch, [name for name in file.namelist() if name.endswith(".dll")])
        Path(scratch, "openvino", "libs").rename(folder)


class Compiler:
    """What it needs stays in `tools`, for the next time."""

    def __init__(self, tools):
        include = wheel() / "include"
        if not shutil.which("wine") or not shutil.which(MINGW):
            pytest.skip("Wine or MinGW is missing; run scripts/packages npu")
        tools.mkdir(parents=True, exist_ok=True)
        folder = tools / f"openvino-{version('openvino')}-windows"
        if not folder.exists():
            unpack_windows_wheel(folder)
        self.program, source = folder / "npu_compile.exe", Path(__file__).with_name("npu_compile.c")
        if not self.program.exists() or self.program.stat().st_mtime < source.stat().st_mtime:
            command = [MINGW, f"-I{include}", source, folder / "openvino_c.dll", "-o", self.program]
            subprocess.run(command, check=True)
        self.env = os.environ | {"WINEPREFIX": str(tools / "wine"), "WINEDEBUG": "-all"}
        # Or Wine offers to download two add-ons, writes menu entries, and waits in its debugger.
        self.env["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="

    def __call__(self, graph, platform):
        blob, log = (graph.xml.with_suffix(f".{platform}.{end}") for end in ("blob", "log"))
        properties = graph.properties | {"NPU_COMPILER_TYPE": "PLUGIN", "NPU_PLATFORM": platform}
        command = ["wine", self.program, graph.xml, graph.constants, blob]
        command += [word for pair in properties.items() for word in pair]
        started = time.monotonic()
        for _ in range(3):  # Now and then Wine ends before it has started the program.
            with log.open("w") as out:  # Its server would hold a pipe open.
                status = subprocess.call(
                    command, env=self.env, stdout=out, stderr=out, timeout=3600
                )
            if b"started" in log.read_bytes():
                break
        size = blob.stat().st_size if blob.exists() else 0
        blob.unlink(missing_ok=True)
        complaint = f"status {status}: {log.read_text(errors='replace')[-3000:]}"
        return Compiled(complaint if status or not size else "", time.monotonic() - started, size)


def graphs_for_npu(intel, *flags, with_check=False):
    """All that `cria run` compiles. The stand-in need not round, as nobody reads the reply."""
    program = intel(NPU, rewrite=None)
    shutil.rmtree(program.root / "cache", ignore_errors=True)
    if not with_check:
        program.checked(*flags)
    done = program("run", "-no-cnv", "-p", "a", "-n", 1, "-t", 1, "-dev", NPU, "-c", 4096, *flags)
    graphs = program.graphs()
    assert graphs and all(graph.device == "NPU" for graph in graphs)
    return graphs, done.stderr
