"""The GPU's benchmark, at tiny sizes on the simulator. No time that it gives is checked."""

import math
import multiprocessing
import os
import time
from functools import partial

import pytest
import torch

from benchmarks.gpu import turns
from benchmarks.gpu import workloads as networks
from benchmarks.gpu.case import TOLERANCES, Case, summarize
from benchmarks.gpu.report import Report
from benchmarks.gpu.workloads import WORKLOADS

TINY = {
    "cell_16x256": (2, 8),
    "lstm_160x256": (3, 4, 8),
    "elementwise_32M": (100,),
    "transpose_8192x8192": (5, 7),
    "softmax_32768x1024": (5, 7),
    "layer_norm_32768x768": (5, 7),
    "matmul_128x768x3072": (5, 7, 9),
    "attention_bf16_inputs": (1, 2, 8, 8),
    "bert_1x128": (1, 4, 1, 8, 2),
    "resnet50_1": (1, 8, 2, 1, 1),
}


def tiny(name, engine="braze", precision=None):
    workload = WORKLOADS[name]._replace(sizes=TINY[name])
    return Case(name, precision or workload.precisions[0], engine, workload, "cuda-sim")


def run(jobs, seconds=math.inf):
    return dict(turns.run(jobs, 2, time.monotonic() + seconds))


def rows(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def test_every_kind_of_workload_is_timed_and_right():
    assert {WORKLOADS[name].make for name in TINY} == {each.make for each in WORKLOADS.values()}
    cases = [*map(tiny, TINY), tiny("cell_16x256", "unfused"), tiny("bert_1x128", "eager", "bf16")]
    cases.append(tiny("matmul_128x768x3072", precision="f8"))
    # Earlier tests may have started PyTorch's threads, which a fork would lose.
    multiprocessing.set_forkserver_preload(["benchmarks.gpu.case", "torch._dynamo"])
    done = dict(turns.run(cases, 2, math.inf, "forkserver"))
    assert "precision" in done[cases.pop()]["failure"]
    for case in cases:
        assert "failure" not in done[case], done[case]["traceback"]
        assert done[case]["call_seconds"] > 0
        assert done[case]["error"] < TOLERANCES[case.precision]
    assert done[cases[-1]]["error"] > 1e-4


def test_the_networks_have_their_published_sizes():
    with torch.device("meta"):
        made = networks.resnet(1)[0], networks.bert(1, 128)[0]
    assert [sum(p.numel() for p in n.parameters()) for n in made] == [25_557_032, 85_054_464]


def counting(path, turn):
    for _ in range(3000):
        with path.open("a") as file:
            file.write(".")
        time.sleep(0.001)
        if path.with_suffix(".seen").exists():
            break
    yield {}


def watching(path, turn):
    while not path.exists():
        time.sleep(0.001)
    with turn():
        time.sleep(0.1)  # A signal takes a moment to arrive.
        before = path.stat().st_size
        time.sleep(0.1)
        after = path.stat().st_size
        path.with_suffix(".seen").touch()
    yield {"growth": after - before}


def crashing(turn):
    yield {"first": 1}
    with turn():
        os._exit(3)


def hanging(turn):
    with turn():
        time.sleep(600)
    yield {}


def sleeping(turn):
    time.sleep(600)
    yield {}


def test_the_others_are_paused_for_a_turn_and_then_go_on(tmp_path):
    jobs = [partial(job, tmp_path / "count") for job in (counting, watching)]
    assert run(jobs) == {jobs[0]: {}, jobs[1]: {"growth": 0}}


def test_a_job_that_crashes_or_hangs_stops_no_other(monkeypatch):
    monkeypatch.setattr(turns, "MAX_TURN_SECONDS", 2)
    done = run([crashing, hanging])
    assert done[crashing] == {"first": 1, "failure": "its process ended with 3"}
    assert done[hanging] == {"failure": "its timing was not over in 2 s"}


def test_the_deadline_ends_what_runs():
    assert run([sleeping], 0.5) == {sleeping: {"failure": "the deadline came first"}}


def test_a_trace_gives_the_kernels_of_one_call():
    def kernel(name, microseconds):
        details = {"grid": [4, 2, 1], "block": [128, 1, 1], "registers per thread": 40}
        return {"cat": "kernel", "name": name, "dur": microseconds, "args": details}

    calls = [[kernel("step", 2), kernel("step", 3), kernel("last", last)] for last in (90, 7, 7)]
    events = [event | {"ts": at} for at, event in enumerate(e for call in calls for e in call)]
    figures = summarize([{"cat": "cuda_runtime", "name": "wait", "ts": 0, "dur": 99}, *events], 3)
    assert (figures["launches"], figures["kernel_seconds"]) == (3, pytest.approx(12e-6))
    assert [each[1:4] for each in figures["slowest"]] == [
        (1, "last", "4x2x1"),
        (2, "step", "4x2x1"),
    ]


def test_figures_of_one_machine_are_merged_and_a_wrong_result_gets_no_ratio(tmp_path):
    case = partial(tiny, "bert_1x128")
    for machine, seconds in ("A", 3e-4), ("B", 9e-4):
        report = Report(machine)
        report[case("compile")] = {"call_seconds": seconds, "error": 1e-7}
        report[case("eager")] = {"call_seconds": 1e-5, "error": math.nan}
        report.write(tmp_path / machine)
    report = Report("A", [tmp_path / "A", tmp_path / "B"])
    cases = [case(precision=each) for each in ("tf32x3", "f32", "tf32", "bf16")]
    report[cases[0]] = {"call_seconds": 2e-4, "error": 1e-6}
    report[cases[1]] = {"call_seconds": 2e-4, "error": 1e-3}
    report[cases[2]] = {"failure": "no"}
    assert [(row[2], row[5], row[-1]) for row in rows(report.table(cases))] == [
        ("200.0", "1e-06", "1.50"),
        ("200.0", "1e-03 WRONG", ""),
        ("failed", "", ""),
    ]
    assert [bool(report.problem(each)) for each in cases] == [False, True, True, False]
