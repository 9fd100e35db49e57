"""`cria bench` and the scripts in bench/: what they run and print, never how fast."""

import csv
import io
import json
import re
import shlex
import shutil
import sqlite3
import statistics
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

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
    "flags",
    [
        *["-p 1,,2", "-p 8-4", "-p 1-4*1", "-p 0 -n 0", "-d x", "-o xml", "-r 0", "-ctk f16,no"],
        *["-pg 4", "-pg 4,2,1", "--plot x.svg", "--trace x.json --vs y"],
    ],
)
def test_bad_values_are_usage_errors(bench, flags):
    done = bench(*flags.split(), status=2)
    assert flags.split()[0] in done.stderr
    assert not done.stdout


def test_a_prompt_and_generation_can_be_timed_together(bench):
    flags = ["-p", 0, "-n", 0, "-pg", "6,2", "-pg", "3,1", "-d", 4, "-r", 1]
    assert [row[-2] for row in cells(bench(*flags).stdout)[2:]] == ["pp6+tg2 @ d4", "pp3+tg1 @ d4"]
    first, _ = json.loads(bench(*flags, "-o", "json").stdout)
    assert first["avg_ts"] == pytest.approx(8e9 / first["avg_ns"], rel=1e-3)


def test_every_format_carries_the_same_records(cria, tiny, tmp_path):
    name = '=it\'s, "odd".gguf'
    shutil.copy(tiny("qwen3"), tmp_path / name)

    def output(format):
        flags = ["-m", name, "-t", 1, "-p", 3, "-n", 2, "-r", 1, "-o", format]
        return cria("bench", *flags, cwd=tmp_path).stdout

    def settled(records):
        fields = ["model_filename", "model_size", "n_prompt", "n_gen", "type_k", "isa"]
        assert all(float(record["avg_ts"]) > 0 for record in records)
        return [[str(record[field]) for field in fields] for record in records]

    want = settled(json.loads(output("json")))
    assert [row[0] for row in want] == [name, name]
    assert settled([json.loads(line) for line in output("jsonl").splitlines()]) == want
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    database.executescript(output("sql"))
    rows = database.execute("SELECT * FROM llama_bench WHERE avg_ts > 0 AND repack").fetchall()
    database.close()
    assert settled(rows) == want
    table = settled(list(csv.DictReader(io.StringIO(output("csv")))))
    assert table == [["'" + name, *row[1:]] for row in want]


def test_the_trace_nests_ops_in_batches(bench, tmp_path):
    bench("-p", 6, "-n", 2, "-ub", 4, "-r", 2, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())
    tracks = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    for track, sizes in {"qwen35 pp6 -t 1": [4, 2], "qwen35 tg2 -t 1": [1, 1]}.items():
        slices = [e for e in events if e["ph"] == "X" and e["tid"] == tracks[track]]
        batches = [e for e in slices if e["name"] == "batch"]
        ops = [e for e in slices if e["name"] != "batch"]
        assert [batch["args"]["tokens"] for batch in batches] == sizes
        assert {"delta", "linear f32"} <= {op["name"] for op in ops}
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(ops))
        for op in ops:
            assert any(0 <= op["ts"] - b["ts"] <= b["dur"] - op["dur"] for b in batches)


def lines_of(path):
    """Each panel's lines, as (x, y, speed) points, and all the text."""
    svg = ElementTree.parse(path).getroot()
    panels = [
        [
            [
                (float(dot.get("cx")), float(dot.get("cy")), float(dot[0].text.split()[0]))
                for dot in line.findall("{*}circle")
            ]
            for line in panel.findall("{*}g")
        ]
        for panel in svg.findall("{*}g")
    ]
    return panels, "".join(svg.itertext())


def test_the_plot_shows_the_results(cria, tiny, tmp_path):
    model, plot = shutil.copy(tiny("qwen3"), tmp_path / "<a&b>.gguf"), tmp_path / "plot.svg"
    flags = ["-m", model, "-p", 4, "-n", 2, "-d", "30,0,10", "-t", 1, "-ctk", "f16,f32", "-r", 2]
    results = json.loads(cria("bench", *flags, "-o", "json", "--plot", plot).stdout)
    panels, text = lines_of(plot)
    assert "<a&b>.gguf -t 1 -ctk f32" in text
    for prompt, lines in zip((4, 0), panels, strict=True):
        for type, line in zip(("f16", "f32"), lines, strict=True):
            mine = [r for r in results if (r["n_prompt"], r["type_k"]) == (prompt, type)]
            xs, ys, speeds = zip(*line, strict=True)
            want = [r["avg_ts"] for r in sorted(mine, key=lambda r: r["n_depth"])]
            assert speeds == pytest.approx(want, abs=0.006)
            assert xs[2] - xs[0] == pytest.approx(3 * (xs[1] - xs[0]), abs=0.3)
            scale = (220 - min(ys)) / max(speeds)
            assert ys == pytest.approx([220 - scale * speed for speed in speeds], abs=0.2)
    assert "another name" in cria("bench", *flags, "--plot", model, status=1).stderr


@pytest.fixture
def peer(tmp_path):
    """A program that logs its arguments and prints the first records, then the second."""

    def peer(name, first, second=None):
        for number, records in enumerate([first, second or first], 1):
            (tmp_path / f"{number}.json").write_text("[banner]\n" + json.dumps(records))
        path = tmp_path / name
        path.write_text('#!/bin/sh\ncd "${0%/*}"; echo "$*" >> log; cat $(grep -c "" log).json\n')
        path.chmod(0o755)
        return shlex.quote(str(path))

    return peer


def test_vs_tells_differences_from_noise(bench, peer, tiny, tmp_path):
    def records(*speeds):
        return [{"n_prompt": 1 + i, "n_gen": 0, "samples_ts": s} for i, s in enumerate(speeds)]

    # A huge speed; a wide spread; and many repeats that agree in each run, though the runs do not.
    first = records([1e12, 1.02e12] * 3, [1e12, 1, 1, 1, 1, 1], [1e12] * 40)
    second = records([1e12, 1.02e12] * 3, [1e12, 1, 1, 1, 1, 1], [1e-3] * 40)
    flags = ["-p", "1-4", "-n", 0, "-r", 6, "--no-repack"]
    done = bench(*flags, "--vs", peer("llama-bench", first, second) + " -fa 1")
    rows = cells(done.stdout)[2:]
    assert [row[-1] for row in rows] == ["slower", "within noise", "within noise", "not run"]
    mean, deviation = map(float, rows[0][3].split("±"))
    assert (mean, deviation) == pytest.approx((1.01e12, statistics.stdev([1e12, 1.02e12] * 6)))
    turns = [line.endswith("this build") for line in done.stderr.splitlines()[:-1]]
    assert turns == [True, False, False, True]
    call = f"-fa 1 -t 1 -p 1-4 -n 0 -r 6 -m {tiny('qwen35')} -o json"
    assert (tmp_path / "log").read_text().splitlines() == [call, call]


def test_vs_gives_each_sides_peak_memory(bench, peer):
    """The other's is in a child of its shell."""
    hog = shlex.join([sys.executable, "-c", "b'x' * (500 << 20)"])
    other = peer("llama-bench", [{"n_prompt": 1, "n_gen": 0, "samples_ts": [1]}])
    log = bench("-p", 1, "-n", 0, "-r", 1, "--vs", f"{hog}; {other}").stderr
    ours, theirs = map(int, re.search(r"peak memory: this (\d+) MiB, other (\d+)", log).groups())
    assert 0 < ours < 500 <= theirs < 600


def test_vs_names_the_ops_that_changed(bench, peer, tmp_path):
    profile = {"delta": [1e9, 1e9], "ffn f32": [0, 0, 0, 1e9]}
    record = {"n_prompt": 2, "n_gen": 0, "samples_ts": [1, 1], "profile_ms": profile}
    report = bench("-p", 2, "-n", 0, "-r", 4, "--no-repack", "--vs", peer("cria", [record])).stdout
    assert [line.split(":")[0] for line in report.splitlines() if line.startswith("-")] == [
        "- delta"
    ]
    assert (tmp_path / "log").read_text().startswith("bench -t 1 -p 2 -n 0 -r 4 -nr ")


def test_vs_runs_another_cria(cria, bench, tmp_path):
    flags = ["-p", 2, "-n", 0, "-d", "0,4", "-r", 2, "-o", "json", "--plot", tmp_path / "plot.svg"]
    done = bench(*flags, "--vs", shlex.join([str(cria.path), "bench", "--isa", "scalar"]))
    results = json.loads(done.stdout)
    assert [r["isa"] for r in results[2:6]] == ["scalar"] * 4
    assert len(results) == 8 and "not run" not in done.stderr
    for result in results:
        assert sum(map(sum, result["profile_ms"].values())) <= sum(result["samples_ns"]) / 1e6
    (lines,), text = lines_of(tmp_path / "plot.svg")
    assert [len(line) for line in lines] == [2, 2]
    assert "this: " in text and "other: " in text


@pytest.mark.parametrize(
    ("command", "message"), [("no-such-program", "not found"), ("true", "printed no results")]
)
def test_vs_reports_a_program_that_fails(bench, command, message):
    assert message in bench("-p", 1, "-n", 0, "-r", 1, "--vs", command, status=1).stderr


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


def test_versus_gives_no_ratio_where_a_peer_sits_out(cria, tiny, tmp_path):
    command, chart = shlex.join([str(cria.path), "bench"]), tmp_path / "chart.svg"
    only_tg = shlex.join(["echo", json.dumps([{"n_gen": 64, "samples_ts": [1]}])])
    peers = ["--peer", f"twin={command}", "--peer", f"partial={only_tg}"]
    flags = ["--ours", command, *peers, "--threads", 1, "--chart", chart]
    table, means = script("versus.py", *flags, tiny("qwen35")).split("\n\n")
    assert [row[1] for row in cells(table)[2:] if row[-1] == "-"] == ["pp512", "pp4"]
    for shown in means, chart.read_text():
        assert "tg64" in shown
        assert "pp512" not in shown


@pytest.mark.parametrize("name", script("make_model.py", "--list").split())
def test_each_benchmark_model_runs(cria, tmp_path, name):
    model = tmp_path / "model.gguf"
    script("make_model.py", name, model, "--tiny")
    done = cria("bench", "-m", model, "-t", 1, "-p", 2, "-n", 1, "-r", 1)
    model.unlink()
    assert [row[-2] for row in cells(done.stdout)[2:]] == ["pp2", "tg1"]
