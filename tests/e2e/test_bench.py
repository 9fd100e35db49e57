"""`cria bench` and the scripts in bench/: what they run and print, never how fast."""

import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "bench"


@pytest.fixture
def bench(cria, tiny):
    return lambda *flags, **options: cria("bench", "-m", tiny("qwen35"), "-t", 1, *flags, **options)


def script(name, *args):
    command = [sys.executable, SCRIPTS / name, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def cells(table):
    rows = [line for line in table.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in rows]


def test_lists_and_ranges_multiply(bench):
    flags = ["-p", "2-8*2", "-n", "0,3", "-d", "0-130+130", "-ub", 4, "-ub", 64, "-r", 3]
    results = json.loads(bench(*flags, "-o", "json").stdout)
    assert [(r["n_ubatch"], r["n_depth"], r["n_prompt"], r["n_gen"]) for r in results] == [
        (batch, depth, *test)
        for batch in (4, 64)
        for depth in (0, 130)
        for test in [(2, 0), (4, 0), (8, 0), (0, 3)]
    ]
    for result in results:
        speeds = [1e9 * (result["n_prompt"] + result["n_gen"]) / ns for ns in result["samples_ns"]]
        assert len(speeds) == 3
        assert result["samples_ts"] == pytest.approx(speeds, rel=1e-3)
        assert result["avg_ts"] == pytest.approx(statistics.mean(speeds), rel=1e-3)
        assert result["stddev_ts"] == pytest.approx(statistics.stdev(speeds), abs=speeds[0] / 1e3)


def test_the_table_names_tests_as_llama_bench_does(bench):
    heading, _, *rows = cells(bench("-p", 5, "-n", 2, "-d", "0,9", "-r", 1, "-ctk", "f32").stdout)
    assert heading == ["model", "size", "params", "backend", "threads", "type_k", "test", "t/s"]
    assert [row[-2] for row in rows] == ["pp5", "tg2", "pp5 @ d9", "tg2 @ d9"]
    assert rows[0][0] == "qwen35 f32"


def test_the_profile_keeps_out_of_the_results(bench):
    done = bench("-p", 8, "-n", 0, "-r", 1, "-o", "json", "--profile")
    assert len(json.loads(done.stdout)) == 1
    for text in "linear f32", "delta", "barriers per layer":
        assert text in done.stderr


@pytest.mark.parametrize(
    "flags", ["-p 1,,2", "-p 8-4", "-p 1-4*1", "-p 0 -n 0", "-d x", "-o xml", "-r 0", "-ctk f16,no"]
)
def test_bad_values_are_usage_errors(bench, flags):
    done = bench(*flags.split(), status=2)
    assert flags.split()[0] in done.stderr
    assert not done.stdout


def test_versus_compares_two_commands(cria, tiny, tmp_path):
    command, chart = shlex.join([str(cria.path), "bench"]), tmp_path / "chart.svg"
    flags = ["--ours", command, "--peer", f"twin={command}", "--threads", 1, "--chart", chart]
    table, means = script("versus.py", *flags, tiny("qwen35")).split("\n\n")
    rows = cells(table)[2:]
    assert [row[1] for row in rows] == ["pp512", "pp4", "tg64"]
    for _, test, ours, twin, ratio in rows:
        assert float(ratio) == pytest.approx(float(ours) / float(twin), abs=0.011)
        assert f"{test}: geometric mean {ratio}" in means
        assert f">{ratio}<" in chart.read_text()


@pytest.mark.parametrize("name", script("make_model.py", "--list").split())
def test_each_benchmark_model_runs(cria, tmp_path, name):
    model = tmp_path / "model.gguf"
    script("make_model.py", name, model, "--tiny")
    done = cria("bench", "-m", model, "-t", 1, "-p", 2, "-n", 1, "-r", 1)
    model.unlink()
    assert [row[-2] for row in cells(done.stdout)[2:]] == ["pp2", "tg1"]
