"""The tuner's decisions. Every time here is made up."""

import itertools
import os
import time
from concurrent.futures import Executor, Future

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze import BrazeError
from braze.driver.measuring.ratios import Ratio
from braze.driver.request import Request
from braze.driver.tuning import trials
from braze.driver.tuning.search import search
from braze.driver.tuning.strategy import Strategy
from braze.driver.tuning.trials import Outcome, attempt
from braze.driver.tuning.tuner import Tuner
from braze.driver.tuning.whole import Cost, WholeModel
from braze.driver.tuning.workers import Workers
from braze.passes.schedule.search.log import read_log
from braze.passes.schedule.search.variations import default_recipe

FASTER, UNCLEAR, SLOWER = [Ratio(x, x - 0.05, x + 0.05, x, 1, 12) for x in (0.8, 0.97, 1.2)]


@pytest.fixture(scope="module")
def model():
    """Two matmuls, which are said to take 90% and 10% of the time."""
    inputs = {"x": np.ones((40, 24), np.float32), "y": np.ones((24, 48), np.float32)}
    module = module_of(lambda b, x, y: [x @ y, y @ b.constant(np.ones((48, 33), "f"))], **inputs)
    model = WholeModel(Request(module, {}, (), None, True, None, None), 1, lambda _: inputs)
    assert model.costs.keys() == model.subjects.keys()
    model.costs = dict(zip(model.subjects, [Cost(9e-3, 1, []), Cost(1e-3, 1, [])], strict=True))
    return model


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log.json")


class Scripted(Executor):
    """Answers each trial at once."""

    def __init__(self, answer):
        self.answer, self.seen = answer, []

    def submit(self, function, problem, recipe, to_beat):
        self.seen.append((problem.kernel, recipe))
        future = Future()
        try:
            future.set_result(self.answer(to_beat))
        except Exception as error:
            future.set_exception(error)
        return future

    def run(self, tuner, count):
        list(itertools.islice(tuner.search(Workers(self, 1), 1e9), count))
        return self.seen


def always_better(to_beat):
    return Outcome("faster", to_beat - 0.01)


def tune(model, log, monkeypatch, whole, in_place=set):
    """Find a gain in each kernel, and have the whole model give these ratios in turn."""
    tuner, ratios = Tuner(model, log), iter(whole)
    for kernel in tuner.kernels.values():
        kernel.learn(kernel.propose(), always_better(kernel.to_beat))
    monkeypatch.setattr(model, "faster_in_place", in_place)
    monkeypatch.setattr(model, "compare", lambda recipes, seconds: next(ratios))
    tuner.confirm(0)
    return [record.kept for record in read_log(log).values()]


def test_time_goes_where_the_model_spends_it(model, log):
    kernels, executor = list(Tuner(model, log).kernels.values()), Scripted(always_better)
    list(search(kernels, Workers(executor, 1), 30, clock=lambda: len(executor.seen) * 1.0))
    assert len(executor.seen) == 30
    assert [len(kernel.record.tried) for kernel in kernels] in ([27, 3], [28, 2])


def test_a_search_resumes_and_repeats_nothing(model, log):
    first = Scripted(always_better).run(Tuner(model, log), 8)
    tuner = Tuner(model, log)
    assert min(kernel.to_beat for kernel in tuner.kernels.values()) < 0.95
    assert len({*first, *Scripted(always_better).run(tuner, 8)}) == 16
    assert not any(record.kept for record in read_log(log).values())


def test_a_log_is_for_one_number_of_threads(model, log, monkeypatch):
    Tuner(model, log)
    monkeypatch.setattr(model, "threads", 2)
    with pytest.raises(BrazeError, match="tuned for 1 threads, not 2"):
        Tuner(model, log)


@pytest.mark.parametrize(
    ("answer", "tried"),
    [
        (lambda _: Outcome("timed", 0.5), 4),
        (lambda _: Outcome("failed"), 4),
        (lambda _: 1 / 0, 4),
        (lambda _: Outcome("foreign"), 0),
    ],
)
def test_only_a_proven_gain_leads(model, log, answer, tried):
    Scripted(answer).run(Tuner(model, log), 4)
    records = read_log(log).values()
    assert sum(len(each.tried) for each in records) == tried
    assert not any(each.leader for each in records)


@pytest.mark.parametrize("whole", [FASTER, UNCLEAR, SLOWER, None])
def test_only_a_gain_of_the_whole_model_is_kept(model, log, monkeypatch, whole):
    assert any(tune(model, log, monkeypatch, [whole])) == (whole is FASTER)


def test_a_kernel_that_is_faster_only_alone_is_dropped(model, log, monkeypatch):
    first, second = tune(model, log, monkeypatch, [FASTER], lambda recipes: {[*recipes][1]})
    assert second and not first


def test_what_was_kept_stays_until_it_is_beaten_or_slower(model, log, monkeypatch):
    kept = tune(model, log, monkeypatch, [FASTER])
    assert tune(model, log, monkeypatch, [UNCLEAR, UNCLEAR]) == kept
    assert tune(model, log, monkeypatch, [UNCLEAR, FASTER]) not in (kept, [None, None])
    assert tune(model, log, monkeypatch, [SLOWER, UNCLEAR]) == [None, None]


@pytest.fixture
def trial(model, log):
    """Of the kernel that has weights."""
    kernel = [*Tuner(model, log).kernels.values()][1]
    return kernel.problem._replace(seconds=0), default_recipe(kernel.subject), 1.0


@pytest.mark.parametrize(("again", "verdict"), [(FASTER, "faster"), (UNCLEAR, "timed")])
def test_a_gain_must_hold_when_timed_again(trial, monkeypatch, again, verdict):
    ratios = iter([FASTER._replace(estimate=0.1), again])
    monkeypatch.setattr(trials, "compare", lambda *_, **__: next(ratios))
    assert attempt(*trial) == Outcome(verdict, again.estimate, "", again.seconds)


def test_a_wrong_candidate_fails(trial):
    trials._bench(trial[0]).expected[0][-1, -1] += 1
    try:
        assert attempt(*trial) == Outcome("failed", reason="gave other results")
    finally:
        trials._bench.cache_clear()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(os.abort, "SIGABRT"), (lambda: time.sleep(600), "does not finish"), (lambda: 1 / 0, "zero")],
)
def test_a_candidate_may_crash_or_hang(trial, monkeypatch, fault, reason):
    monkeypatch.setattr(trials, "_measure", lambda *_: fault())
    if reason == "does not finish":
        monkeypatch.setattr(trials, "_MOST_COMPILE_SECONDS", 0.05)
    outcome = attempt(*trial)
    assert outcome.verdict == "failed" and reason in outcome.reason


@pytest.mark.parametrize("difference", [{"threads": 10_000}, {"compiler": "another release"}])
def test_another_machine_gives_no_time(trial, difference):
    problem, *rest = trial
    other = problem.machine._replace(**difference)
    assert attempt(problem._replace(machine=other), *rest).verdict == "foreign"


def tiles(s, random, trials):
    rows = random.choice([2, 3, 4, 5, 6])
    s.unroll_and_jam(s.contraction().i, rows)
    return {"rows": rows, "earlier": len(trials)}


def test_a_log_keeps_what_each_trial_of_a_search_chose_and_took(model, log):
    outcomes = iter([Outcome("timed", 1.5, "", 3e-6), Outcome("failed", reason="crashed")])
    Scripted(lambda _: next(outcomes)).run(Tuner(model, log, Strategy(tiles)), 2)
    first, second = braze.read_trials(log)
    assert (first["seconds"], first["ratio"], first["failure"]) == (3e-6, 1.5, None)
    assert (second["seconds"], second["failure"], second["earlier"]) == (None, "crashed", 1)
    assert f"te.for i rows {first['rows']}" in first["schedule"] and "te.compute" in first["text"]
    assert first["steps"] == f"unroll_and_jam(loop0, {first['rows']})"


def test_a_cost_model_chooses_what_is_timed(model, log):
    strategy = Strategy(tiles, lambda candidates, _: [-row["rows"] for row in candidates], 8)
    Scripted(always_better).run(Tuner(model, log, strategy), 3)
    assert [row["rows"] for row in braze.read_trials(log)] == [6, 5, 4]


def test_a_cost_model_serves_the_default_search_too(model, log):
    seen = []

    def shortest(candidates, trials):
        seen.extend(row["schedule"] for row in candidates)
        return [len(row["schedule"]) for row in candidates]

    Scripted(always_better).run(Tuner(model, log, Strategy(None, shortest, 3)), 1)
    (row,) = braze.read_trials(log)
    assert len(seen) == 3 and row["schedule"] == min(seen, key=len)


def test_a_search_ends_after_its_trials_or_when_it_has_nothing_legal(model, log):
    executor = Scripted(always_better)
    list(Tuner(model, log, Strategy(tiles)).search(Workers(executor, 2), 1e9, most_trials=3))
    illegal = Tuner(model, None, Strategy(lambda s, *_: s.parallel(s.contraction().k)))
    assert len(executor.run(illegal, 100)) == 3
    assert all(kernel.refusal.startswith("parallel: ") for kernel in illegal.kernels.values())


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (Strategy(lambda *_: 5), "the search must return None or a dictionary"),
        (Strategy(lambda *_: {"seconds": 1}), "'seconds' has the name of a trial's own column"),
        (Strategy(tiles, lambda *_: [1], 2), "a number for each of its 2 candidates"),
    ],
)
def test_mistakes_of_a_strategy(model, strategy, message):
    with pytest.raises(BrazeError, match=message):
        Scripted(always_better).run(Tuner(model, None, strategy), 1)
