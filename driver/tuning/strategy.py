"""The parts of a search that a user can replace, and the rows that those get."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from random import Random
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...errors import BrazeError
from ...passes.schedule import Schedule
from ...passes.schedule.search.log import Record, Trial
from ...passes.schedule.search.recipes import Subject, recorded_recipe
from ...passes.schedule.search.steps import RecordedSchedule
from ..rows import Rows

Search: TypeAlias = Callable[[Schedule, Random, Rows], Mapping[str, Any] | None]
CostModel: TypeAlias = Callable[[Rows, Rows], Iterable[float]]

_COLUMNS = (
    *("kernel", "about", "seconds", "ratio", "kept", "failure"),
    *("schedule", "steps", "packs", "text", "target", "threads"),
)


class Strategy(NamedTuple):
    search: Search | None = None
    cost_model: CostModel | None = None
    candidates: int = 1
    """How many the cost model chooses from, for each trial."""


def draw(search: Search, subject: Subject, random: Random, trials: Rows) -> Trial:
    """One candidate of a user's search. An illegal one is a `ScheduleError`."""
    s = subject.plain(RecordedSchedule)
    choices = search(s, random, trials)
    try:
        choices = json.loads(json.dumps({} if choices is None else {**choices}))
    except (TypeError, ValueError):
        kinds = "None or a dictionary of plain numbers, strings and lists"
        raise BrazeError(f"the search must return {kinds}, not {choices!r}") from None
    if taken := [name for name in choices if name in _COLUMNS]:
        raise BrazeError(f"the search's choice {taken[0]!r} has the name of a trial's own column")
    return Trial(recorded_recipe(s), choices)


def cheapest(cost_model: CostModel, candidates: Rows, trials: Rows) -> int:
    given = cost_model(candidates, trials)
    try:
        costs = np.array(list(given), float).reshape(len(candidates))
    except (TypeError, ValueError):
        wanted = f"a number for each of its {len(candidates)} candidates"
        raise BrazeError(f"the cost model must give {wanted}, not {given!r}") from None
    return int(np.where(np.isnan(costs), np.inf, costs).argmin())


def trial_rows(kernel: str, record: Record, trials: Iterable[Trial] | None = None) -> Rows:
    """Of these trials, or else of those in the record."""
    return Rows(
        {
            "kernel": kernel,
            "about": record.about,
            **trial.choices,
            "seconds": trial.seconds,
            "ratio": trial.ratio,
            "kept": record.kept is not None and record.kept.recipe == trial.recipe,
            "failure": trial.failure,
            "schedule": "\n".join(trial.recipe.loops),
            "steps": "\n".join(trial.recipe.steps),
            "packs": "\n".join(map(str, trial.recipe.packs)),
            "text": record.text,
        }
        for trial in (record.trials if trials is None else trials)
    )
