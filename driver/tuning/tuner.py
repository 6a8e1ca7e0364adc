"""From a model and a log to a better log."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ...dialects.core.sizes.open_sizes import mentioned_sizes
from ...errors import BrazeError
from ...passes.analysis.nests import work
from ...passes.schedule.search.log import Choice, Key, Log, Record, log_text, read_log, target_text
from ...passes.schedule.search.recipes import Subject
from ..atomic import atomic_write
from ..measuring.ratios import NEGLIGIBLE, Ratio
from .search import KernelSearch, search
from .strategy import Strategy
from .trials import Machine, Outcome, Problem
from .whole import WholeModel
from .workers import Workers

# The rest of a budget is for timing the whole model.
SEARCH_SHARE = 0.85


class Tuner:
    """The log on disk is always whole, and has every trial that has finished."""

    def __init__(
        self, model: WholeModel, filename: str | None, strategy: Strategy | None = None
    ) -> None:
        self._model, self._filename, self._strategy = model, filename, strategy or Strategy()
        self._log: Log = read_log(filename) if filename and os.path.isfile(filename) else {}
        self.machine = Machine.here(model.threads)
        total = sum(cost.seconds for cost in model.costs.values())
        self.kernels = {
            key: self._begin(key, subject, share)
            for key, subject in model.subjects.items()
            if (share := model.costs[key].seconds / (total or 1)) > NEGLIGIBLE
            and not mentioned_sizes(subject.op)  # There is no one size to time it at.
        }
        self._save()

    def search(
        self, workers: Workers, seconds: float, most_trials: int | None = None
    ) -> Iterator[list[Outcome]]:
        for outcomes in search(list(self.kernels.values()), workers, seconds, most_trials):
            if outcomes:
                self._save()
            yield outcomes

    def confirm(self, seconds: float) -> Ratio | None:
        """Keep the leaders if the whole model is measurably faster with them.

        Returns its time with what is kept over the default's, or `None` if nothing is.
        """
        records = {key: self._log[self._key(key)] for key in self._keys_in_log()}
        old = {key: record.kept for key, record in records.items() if record.kept}
        new = old | {key: record.leader for key, record in records.items() if record.leader}
        if new != old:
            faster = self._model.faster_in_place({key: new[key].recipe for key in new})
            new = old | {key: new[key] for key in faster}
        kept, ratio = self._choose(old, new, seconds)
        for key, record in records.items():
            record.kept = kept.get(key)
            # Forget it: a leader that failed here would block slower ones that might pass.
            record.leader = None
        self._save()
        return ratio

    def _choose(
        self, old: dict[str, Choice], new: dict[str, Choice], seconds: float
    ) -> tuple[dict[str, Choice], Ratio | None]:
        """Choose between the old and the new schedules, by timing the whole model.

        New ones must be measurably faster than the default. Old ones stay unless measurably slower.
        """
        rivals = [each for each in ([old] if new == old else [old, new]) if each]
        passed: list[tuple[dict[str, Choice], Ratio]] = []
        for choices in rivals:
            recipes = {key: choice.recipe for key, choice in choices.items()}
            ratio = self._model.compare(recipes, seconds / len(rivals))
            if ratio and (not ratio.is_slower if choices is old else ratio.is_faster):
                passed.append((choices, ratio))
        return min(passed, key=lambda each: each[1].estimate) if passed else ({}, None)

    def _begin(self, key: str, subject: Subject, share: float) -> KernelSearch:
        model, cost = self._model, self._model.costs[key]
        fresh = Record(_describe(subject, cost.operators), model.threads)
        record = self._log.setdefault(self._key(key), fresh)
        if record.threads != model.threads:
            raise BrazeError(
                f"{self._filename}: this model was tuned for {record.threads} threads, not "
                f"{model.threads}: give that number, or another file"
            )
        for choice in filter(None, (record.kept, record.leader)):
            try:
                subject.scheduled(choice.recipe)
            except BrazeError as error:
                reason = f"the entry for the kernel {key} is wrong: {error}"
                raise BrazeError(f"{self._filename}: {reason}") from None
        seconds = cost.seconds / max(cost.calls, 1)
        problem = Problem(subject.text(), subject.constants, model.target, self.machine, seconds)
        record.text = problem.kernel.strip()
        return KernelSearch(subject, problem, share, record, self._strategy)

    def _keys_in_log(self) -> list[str]:
        return [key for key in self._model.subjects if self._key(key) in self._log]

    def _key(self, kernel: str) -> Key:
        return Key(kernel, target_text(self._model.target))

    def _save(self) -> None:
        if self._filename:
            with atomic_write(self._filename) as file:
                file.write(log_text(self._log).encode())


def _describe(subject: Subject, operators: list[str]) -> str:
    axes = max(subject.read().stages, key=work).all_axes
    return f"{' '.join(operators)} ({', '.join(f'{a} < {n}' for a, n in axes.items())})".strip()
