"""Deciding which kernel and which schedule to try next.

Each kernel has a hill climb. A candidate is a random variation of one of the fastest schedules so
far, starting from the default. The next trial goes to the kernel that has had the least search time
for its share of the model's time. A user's search can take the place of the variations, and a cost
model can choose among several candidates.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from random import Random

from ...passes.schedule import ScheduleError
from ...passes.schedule.search.log import Choice, Record, Trial
from ...passes.schedule.search.recipes import Recipe, Subject, digest
from ...passes.schedule.search.variations import default_recipe, vary
from ..rows import Rows
from .strategy import Search, Strategy, cheapest, draw, trial_rows
from .trials import Outcome, Problem, attempt
from .workers import Workers

# New candidates come from this many of the fastest, so that a search can cross a plateau.
_PARENTS = 4
# After this many variations in a row that are illegal or known, a kernel has nothing new.
_MOST_MISSES = 60
# After each run of this many misses, one more of the slower candidates may be varied too.
_MISSES_A_PARENT = 4
# How often the deadline and the progress bar are looked after while no trial ends.
_WAKE_SECONDS = 0.5


class KernelSearch:
    """The search for one kernel. It keeps the kernel's entry in the log up to date."""

    def __init__(
        self, subject: Subject, problem: Problem, share: float, record: Record, strategy: Strategy
    ) -> None:
        """`share` is the kernel's part of the model's time."""
        self.subject, self.problem, self.share, self.record = subject, problem, share, record
        self.seconds_spent = 0.0
        self.refusal = ""
        """Why the latest candidate of a user's search was dropped."""
        self._strategy, self._key = strategy, subject.key()
        self._timed = list(filter(None, (record.kept, record.leader)))
        if strategy.search is None:
            self._timed.insert(0, Choice(default_recipe(subject), 1.0))
        self._known = {*record.tried, *(_digest(choice.recipe) for choice in self._timed)}
        self._random = Random(len(record.tried))
        self._running: dict[Recipe, Trial] = {}

    @property
    def best(self) -> Choice | None:
        return self.record.leader or self.record.kept

    @property
    def to_beat(self) -> float:
        return self.best.ratio if self.best else 1.0

    def propose(self) -> Recipe | None:
        search, cost_model, count = self._strategy
        rows = trial_rows(self._key, self.record) if search or cost_model else Rows()
        found: dict[str, Trial] = {}
        while len(found) < (count if cost_model else 1) and (new := self._novel(found, rows)):
            found[_digest(new.recipe)] = new
        if not (candidates := list(found.values())):
            return None
        chosen = candidates[0]
        if cost_model:
            untried = trial_rows(self._key, self.record, candidates)
            chosen = candidates[cheapest(cost_model, untried, rows)]
        self._known.add(_digest(chosen.recipe))
        self._running[chosen.recipe] = chosen
        return chosen.recipe

    def _novel(self, found: Container[str], rows: Rows) -> Trial | None:
        search = self._strategy.search
        for miss in range(_MOST_MISSES):
            trial = self._drawn(search, rows) if search else self._varied(miss)
            if trial and (name := _digest(trial.recipe)) not in self._known and name not in found:
                return trial
        return None

    def _drawn(self, search: Search, rows: Rows) -> Trial | None:
        try:
            trial = draw(search, self.subject, self._random, rows)
        except ScheduleError as error:
            self.refusal = str(error)
            return None
        self.refusal = "it was tried before" if trial.recipe.steps else "it applied no primitive"
        return trial if trial.recipe.steps else None

    def _varied(self, miss: int) -> Trial | None:
        count = _PARENTS + miss // _MISSES_A_PARENT
        parents = sorted(self._timed, key=lambda choice: choice.ratio)[:count]
        parent = parents[int(len(parents) * self._random.random() ** 2)]
        recipe = vary(self.subject, parent.recipe, self._random)
        return recipe and Trial(recipe, {})

    def learn(self, recipe: Recipe, outcome: Outcome) -> None:
        trial = self._running.pop(recipe)
        if outcome.verdict == "foreign":
            self._known.remove(_digest(recipe))
            return
        self.record.tried.append(_digest(recipe))
        if outcome.verdict == "failed":
            self.record.trials.append(trial._replace(failure=outcome.reason))
            return
        self.record.trials.append(trial._replace(seconds=outcome.seconds, ratio=outcome.ratio))
        self._timed.append(Choice(recipe, outcome.ratio))
        if outcome.verdict == "faster" and outcome.ratio < self.to_beat:
            self.record.leader = Choice(recipe, outcome.ratio)


def search(
    kernels: Sequence[KernelSearch],
    workers: Workers,
    seconds: float,
    most_trials: int | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[list[Outcome]]:
    """Each kernel gets its share of the time. Yields the trials that have just ended."""
    deadline, unfinished = clock() + seconds, list(kernels)
    started = 0
    running: dict[Future[Outcome], tuple[KernelSearch, Recipe, float]] = {}
    while (unfinished or running) and clock() < deadline:
        while unfinished and len(running) < workers.slots:
            busy = Counter(kernel for kernel, _, _ in running.values())
            kernel = min(unfinished, key=lambda k: (k.seconds_spent + 1 + busy[k]) / k.share)
            start = clock()
            if recipe := kernel.propose():
                future = workers.executor.submit(attempt, kernel.problem, recipe, kernel.to_beat)
                running[future] = kernel, recipe, start
                if (started := started + 1) == most_trials:
                    unfinished.clear()
            else:
                unfinished.remove(kernel)
        outcomes: list[Outcome] = []
        for future in wait(running, _WAKE_SECONDS, FIRST_COMPLETED).done:
            kernel, recipe, start = running.pop(future)
            kernel.seconds_spent += clock() - start
            try:
                outcomes.append(future.result())
            except Exception as error:  # An executor has its own errors for a worker that is lost.
                outcomes.append(Outcome("failed", reason=f"lost ({type(error).__name__})"))
            kernel.learn(recipe, outcomes[-1])
        yield outcomes


def _digest(recipe: Recipe) -> str:
    """Other ways to the same loops are one candidate, unless they copy other operands."""
    copies = [step for step in recipe.steps if step.startswith("pack(")]
    return digest(repr(([*map(tuple, recipe.packs)], recipe.loops, *copies)))[:8]
