"""`braze tune` from end to end: interrupted, and on a Dask cluster that the test starts."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client, LocalCluster

import braze
from braze.driver.measuring.ratios import Ratio
from braze.driver.tuning.whole import WholeModel
from braze.tools.cli import main
from examples import learned_cost_model

MODEL = """
func.func @main(%a: tensor<60x90xf32>, %b: tensor<90x70xf32>) -> tensor<60x70xf32> {
  %c = graph.matmul %a, %b : tensor<60x70xf32>
  func.return %c : tensor<60x70xf32>
}
"""
TUNE = ["tune", "model.mlir", "-o", "log.json", "--threads", "1"]


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(MODEL)


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


def tried():
    if not os.path.exists("log.json"):
        return []
    with open("log.json") as file:
        return json.load(file)["kernels"][0]["tried"].split()


def check_tuned_model():
    a, b = [np.random.default_rng(0).random(shape, np.float32) for shape in ((60, 90), (90, 70))]
    model = braze.compile("model.mlir", tuning="log.json")
    np.testing.assert_allclose(model(a, b), a @ b, rtol=1e-5)


def interrupt_after(trials):
    """As Ctrl-C does: the whole group of processes gets the signal."""
    code = (
        "import signal, sys; from braze.tools.cli import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    command = [sys.executable, "-c", code, *TUNE, "--seconds", "300"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        while len(tried()) < trials and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, errors.strip()) == (
        130,
        "Interrupted. The same command goes on from log.json.",
    )
    return tried()


def test_ctrl_c_loses_nothing():
    before = interrupt_after(3)
    check_tuned_model()
    after = interrupt_after(len(before) + 3)
    assert after[: len(before)] == before and len(set(after)) == len(after)
    assert main([*TUNE, "--seconds", "0"]) == 0
    assert tried() == after
    check_tuned_model()


def test_trials_run_on_the_workers_that_are_like_this_machine(client, capsys):
    def become_another_processor():
        from braze.driver.tuning import trials

        other = replace(trials.host_target(), cpu="another")
        trials.host_target = lambda: other

    def has_built_a_kernel():
        from braze.driver.tuning import trials

        return trials._bench.cache_info().currsize > 0

    own, foreign = client.nthreads()
    client.run(become_another_processor, workers=[foreign])
    on_cluster = [*TUNE, "--dask", client.scheduler.address]
    for seconds in (3, 10, 60):  # A busy machine needs longer.
        assert main([*on_cluster, "--seconds", str(seconds)]) == 0
        errors = capsys.readouterr().err
        assert "left out 1 of 2 workers" in errors and "candidates" not in errors
        if tried():
            break
    assert tried()
    assert client.run(has_built_a_kernel) == {own: True, foreign: False}
    check_tuned_model()

    before = tried()
    client.run(become_another_processor, workers=[own])
    assert main(on_cluster) == 1
    assert "none of the 2 workers" in capsys.readouterr().err and tried() == before


def test_the_example_trains_a_cost_model_on_its_log():
    rows = learned_cost_model.main("log.json", explore=6, exploit=2)
    assert len({row["steps"] for row in rows}) == 8 and all(row["seconds"] > 0 for row in rows)
    # On made-up times, it must learn that a tile with fewer loads is faster.
    loads = [{**row, "seconds": np.exp(1 / row["rows"] + 1 / row["vectors"])} for row in rows]
    predicted = learned_cost_model.train(loads)(loads, [])
    np.testing.assert_allclose(predicted, [row["seconds"] for row in loads])


def test_what_a_search_finds_is_compiled_from_the_log(monkeypatch):
    """This search changes the stages too. It is kept whatever its time."""

    def split_k(s, random, trials):
        s.rfactor(s.split(s.contraction().k, 30)[0])

    faster = Ratio(0.5, 0.4, 0.6, 1.0, 2.0, 12)
    monkeypatch.setattr("braze.driver.tuning.trials.compare", lambda *_, **__: faster)
    monkeypatch.setattr("braze.driver.tuning.whole.compare", lambda *_: faster)
    monkeypatch.setattr(WholeModel, "faster_in_place", lambda _, recipes: set(recipes))
    (row,) = braze.tune(MODEL, "log.json", search=split_k)
    assert row["kept"] and "rfactor(" in row["steps"]
    check_tuned_model()
    passes = braze.Pipeline.default().insert_before("schedule", 'apply-tuning{log="log.json"}')
    passes.up_to("te").run(module := braze.parse(MODEL))
    assert "tensor<3x60x70xf32>" in str(module)
