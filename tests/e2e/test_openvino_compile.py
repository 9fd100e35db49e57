"""Compiling OpenVINO's graphs: the files that are kept, progress, interruption and failure."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from e2e import library
from e2e.openvino_runtime import CPU, GPU, NPU, WithIntel

GRAPHS = ["graph 1 of 3 (the output)", "graph 2 of 3 (layers 0 to 1)", "graph 3 of 3 (layer 1)"]
FLAGS = "-c", 64, "-t", 1
REMEDY = "update OpenVINO and the device's driver, try a smaller -c, or use -dev none"
GIB = 1 << 30


class Program(WithIntel):
    """Starts with no graph kept, but with the verdicts of the first-start check."""

    def __init__(self, cria, folder, model, verdicts, device=NPU, **controls):
        super().__init__(cria, folder, device, rewrite=None, **controls)
        self.model, self.kernels = model, self.root / "cache" / "cria" / "kernels"
        self.kernels.mkdir(parents=True, exist_ok=True)
        for file in verdicts:
            shutil.copy(file, self.kernels)

    def line(self, command, *flags):
        usual = FLAGS[2:] if command == "bench" else FLAGS
        return command, "-m", self.model, "-dev", self.device, *usual, *flags

    def scoring(self, *flags):
        (self.root / "ids").write_text("1 2 3")
        return self.line("logits", "--tokens", self.root / "ids", "-o", "/dev/stdout", *flags)

    def run(self, *flags, **options):
        """The logits' bytes. What it said is left in `log`."""
        done = self(*self.scoring(*flags), text=False, **options)
        self.log = done.stderr.decode()
        return done.stdout

    def progress(self):
        return [line for line in self.log.splitlines() if line.startswith("cria: compiling")]

    def compiles(self):
        return self.calls().count("compile")

    def kept(self):
        """Everything but verdicts, the largest first."""
        files = [f for f in self.kernels.iterdir() if not f.name.startswith(("checked-", ".lock"))]
        return sorted(files, key=lambda file: -file.stat().st_size)

    @contextlib.contextmanager
    def stalled(self, count, *line, **options):
        """The process, within that compile."""
        env = {"CRIA_OV_STALL_COMPILE": str(count)}
        with self.start(*line, env=env, stdin=subprocess.DEVNULL, **options) as process:
            try:
                while self.compiles() < count:
                    assert process.poll() is None
                    time.sleep(0.01)
                yield process
            finally:
                process.kill()


@pytest.fixture(scope="module")
def verdicts(cria, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts")
    for device in CPU, GPU, NPU:
        WithIntel(cria, folder, device, rewrite=None).checked("-m", tiny("llama"), *FLAGS)
    return list(folder.rglob("checked-*"))


@pytest.fixture
def program(cria, tiny, verdicts, tmp_path):
    return lambda *args, **controls: Program(
        cria, tmp_path, tiny("llama"), verdicts, *args, **controls
    )


@pytest.fixture(scope="module")
def filled(cria, tiny, verdicts, tmp_path_factory):
    """The NPU after its first start."""
    npu = Program(cria, tmp_path_factory.mktemp("filled"), tiny("llama"), verdicts)
    npu.expected = npu.run()
    return npu


@pytest.fixture
def warm(program, filled):
    npu = program()
    for file in filled.kept():
        shutil.copy(file, npu.kernels)
    npu.expected = filled.expected
    return npu


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("device", [CPU, GPU, NPU])
def test_a_second_start_compiles_nothing(program, device):
    p = program(device)
    first = p.run()
    assert p.compiles() == 3
    lines = [f"cria: compiling {graph} for {device}" for graph in GRAPHS]
    assert p.progress() == ([] if device == CPU else lines)
    assert [file.stat().st_mode & 0o777 for file in p.kept()] == [0o600] * 3
    assert all(re.fullmatch(r"openvino-1-[0-9a-f]{32}\.graph", file.name) for file in p.kept())
    assert p.run() == first
    assert (p.compiles(), p.progress()) == (0, [])
    assert "cannot keep" not in p.log


def test_weights_of_16_bits_are_kept_as_constants_for_the_cpu(program, tiny):
    p = program(CPU)
    p.model = tiny("llama", "bf16")
    first, files = p.run(), [file.stat().st_ino for file in p.kept()]
    assert p.run() == first
    assert [file.stat().st_ino for file in p.kept()] == files
    assert "import" not in p.calls()
    assert sorted(graph.constants.read_bytes() for graph in p.graphs()) == sorted(
        file.read_bytes()[:-8] for file in p.kept()
    )


def test_a_model_that_is_overwritten_in_place_gets_its_new_weights(program, tmp_path):
    p = program(CPU)
    p.model = Path(shutil.copy(p.model, tmp_path / "model.gguf"))
    before, times = p.run(), p.model.stat()
    weights = np.memmap(p.model, np.uint8, "r+", offset=times.st_size - 1000, shape=4)
    weights.view(np.float32)[0] += 1  # In neither a first row nor any sample of the file.
    weights.flush()
    os.utime(p.model, ns=(times.st_atime_ns, times.st_mtime_ns))
    after = p.run()
    assert after != before
    for file in p.kept():
        file.unlink()
    assert p.run() == after


@pytest.mark.parametrize(
    ("flags", "control", "compiles"),
    [
        (("--openvino-weights", "4bit"), None, 3),
        (("-c", 128), None, 2),
        ((), "NPU_NPU_DRIVER_VERSION", 3),
        ((), "NPU_DEVICE_ARCHITECTURE", 3),
        (("-t", 2, "-ub", 7), None, 0),
    ],
)
def test_a_graph_is_compiled_again_if_it_would_differ(warm, flags, control, compiles):
    warm.run(*flags, env={f"CRIA_OV_{control}": "5010"} if control else None)
    assert warm.log.count("compiling graph") == compiles
    assert not control or f"checking kernels on {NPU}" in warm.log


@pytest.mark.parametrize("damage", ["flipped and cut", "empty and swapped"])
def test_a_damaged_file_is_never_imported(warm, damage):
    files = warm.kept()
    a, b, c = whole = [file.read_bytes() for file in files]
    middle = len(a) // 2
    flipped = a[:middle] + bytes([a[middle] ^ 1]) + a[middle + 1 :]
    damaged = [flipped, b[:-1], c[:5]] if damage == "flipped and cut" else [b"", c, b]
    for file, content in zip(files, damaged, strict=True):
        file.write_bytes(content)
    assert warm.run() == warm.expected
    assert [call for call in warm.calls() if call != "infer"] == ["compile", "import"] * 3
    assert [file.stat().st_size for file in warm.kept()] == [*map(len, whole)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_is_not_trusted(warm):
    os.chown(warm.kept()[0], 1, 1)
    assert warm.run() == warm.expected
    assert warm.compiles() == 1


def test_a_file_that_the_device_refuses_is_compiled_again(warm):
    assert warm.run(env={"CRIA_OV_FAIL_IMPORT": "2"}) == warm.expected
    assert warm.progress() == [f"cria: compiling {GRAPHS[1]} for {NPU}"]


def test_what_cannot_be_imported_is_not_kept(program, filled):
    p = program(fail_import=2)
    assert p.run() == filled.expected
    assert "cannot keep its graphs on disk" in p.log
    assert "the import was told to fail" in p.log
    assert len(p.kept()) == 2


def test_a_write_that_fails_leaves_nothing(program, filled):
    p = program(graphs=None)
    assert p.run(preexec_fn=limit_files(filled.kept()[0].stat().st_size - 100)) == filled.expected
    assert re.search("cannot keep its graphs on disk.*File too large", p.log)
    assert [file.name for file in p.kept()] == [file.name for file in filled.kept()[1:]]


def test_a_folder_that_cannot_be_made_changes_no_bit(program, tmp_path):
    p = program(CPU)
    (tmp_path / "file").touch()
    without = p.run(env={"XDG_CACHE_HOME": str(tmp_path / "file")})
    assert re.search("cannot keep its graphs on disk.*cannot create the folder", p.log)
    assert p.run() == without


def test_the_least_recently_used_go_when_the_folder_is_full(warm):
    """These files are holes, and the graphs of -c 64 are older until they are used."""
    names = ["openvino-0-a.graph", "openvino-1-b.graph.cria-1-0.tmp", "openvino-1-c.graph", "other"]
    before = {file.name for file in warm.kept()}
    for name in names:
        time.sleep(0.02)
        with open(warm.kernels / name, "wb") as file:
            file.truncate(9 * GIB)
    warm.run()
    warm.run("-c", 128)
    after = {file.name for file in warm.kept()}
    assert after & {*names} == {*names[2:]}
    assert before < after


def test_two_processes_share_a_folder(program, filled):
    p = program(graphs=None)
    line = p.scoring()
    both = [p.start(*line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    for logits, log in [process.communicate(timeout=120) for process in both]:
        assert logits == filled.expected
        assert b"cannot keep" not in log
    assert [file.name for file in p.kept()] == [file.name for file in filled.kept()]


def test_a_graph_that_is_ready_leaves_its_file_out_of_memory(program):
    p = program(CPU)
    with p.stalled(3, *p.line("run", "-p", "a")) as process:
        maps = Path(f"/proc/{process.pid}/smaps").read_text()
    assert re.findall(r"/kernels/.*?\nRss: +(\d+)", maps, re.S) == ["0", "0"]


@pytest.mark.parametrize(
    ("command", "stop"),
    [("run", signal.SIGINT), ("run", signal.SIGTERM), ("bench", signal.SIGINT),
     ("serve", signal.SIGINT), ("serve", signal.SIGTERM)],
)  # fmt: skip
def test_a_signal_ends_a_compile_and_only_whole_graphs_stay(program, filled, command, stop):
    p = program()
    flags = {"run": ("-p", "a"), "serve": ("--port", 0), "bench": ("-p", 8, "-n", 2)}[command]
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with p.stalled(2, *p.line(command, *flags), stderr=subprocess.PIPE, **heed) as process:
        process.send_signal(stop)
        assert process.wait(30) in (-stop, 128 + stop)
        assert process.stderr.read().decode().endswith(f"compiling {GRAPHS[1]} for {NPU}\n")
    assert [file.name for file in p.kept()] in [[file.name] for file in filled.kept()]


@pytest.mark.parametrize(
    ("control", "message"),
    [
        ("fail_compile", f"{NPU} cannot compile {GRAPHS[1]}: the compiler was told to fail"),
        ("abort_compile", f"OpenVINO crashed while compiling {GRAPHS[1]} for {NPU}"),
    ],
)
def test_a_failed_compile_names_the_device_layers_cause_and_remedy(program, control, message):
    p = program(**{control: 2})
    assert p.run(status=1) == b""
    assert p.log.splitlines()[-1] == f"cria: {message}; {REMEDY}"


def test_a_check_that_crashes_or_is_interrupted_leaves_no_verdict(cria, tiny, tmp_path, filled):
    p = Program(cria, tmp_path, tiny("llama"), [])
    for _ in range(3):
        p.run(env={"CRIA_OV_ABORT_COMPILE": "1"}, status=1)
        assert f"cria: {NPU} crashed in its first-start check; update OpenVINO" in p.log
        with p.stalled(1, *p.scoring(), stderr=subprocess.DEVNULL):
            pass
    assert p.run() == filled.expected


def test_two_devices_take_turns_to_compile(program):
    """They are opened on two threads, and there is one handler of crashes."""
    p = program()
    p.run("-dev", f"{GPU},{NPU}", "-ts", "1,1")
    devices = [line.split()[-1] for line in p.progress()]
    assert {*devices} == {GPU, NPU} and devices == sorted(devices, key=devices.index)


def test_a_terminal_shows_each_graph_on_one_line_that_is_then_cleared(warm):
    screen, device = os.openpty()
    line = warm.scoring("-o", os.devnull)
    assert warm.start(*line, stderr=device).wait(120) == 0
    os.close(device)
    with open(screen, "rb", buffering=0) as shown:
        output = re.sub("\x1b\\[\\?7.", "", shown.read(65536).decode())
    first, work = output.split("\r\n")[:2]
    assert first.startswith(f"cria: {NPU} runs ") and work.endswith("which -c sets")
    assert work.split("\r\x1b[K")[:-1] == [f"cria: loading {g} for {NPU}" for g in GRAPHS]


@pytest.mark.parametrize("keeps", [True, False])
def test_the_library_logs_its_compiles(program, cria, keeps):
    """An empty `kernel_dir` is none."""
    library.load(cria)
    p = program()
    script = (
        "import sys, pathlib, types; from e2e import library as l;"
        "lib = l.load(types.SimpleNamespace(path=pathlib.Path(sys.argv[1])));"
        f"e = l.Engine(lib, pathlib.Path(sys.argv[2]), device='{NPU}', context=64,"
        " kernel_dir=sys.argv[3]); e.__exit__(); print(e.log)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, cria.path, p.model, p.kernels if keeps else ""],
        env=p.env | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True, text=True, timeout=120, check=True,
    )  # fmt: skip
    assert re.findall(f"compiling (graph .*?) for {NPU}", done.stdout) == GRAPHS
    assert f"{NPU} runs " in done.stdout and "cannot keep" not in done.stdout
    assert done.stderr == ""
    assert len(p.kept()) == 3 * keeps and ("import" in p.calls()) == keeps
