"""The model that is being tuned: where its time goes, and whether schedules help it as a whole."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.types.literal import Array
from ...errors import BrazeError
from ...passes.rewriting.base import Pass
from ...passes.schedule.search import apply_recipes
from ...passes.schedule.search.recipes import Recipe, subjects
from ..building import build_program
from ..interface import Model, run_of
from ..measuring.ratios import Ratio, compare
from ..measuring.rivals import agree, copies_of
from ..model import program_model
from ..pipeline import Pipeline
from ..profile.profiler import Profiler
from ..request import Request

# A profile only has to rank the kernels, which a short one does.
_PROFILE_SECONDS = 0.3
_FEWEST_PROFILE_RUNS = 5

Recipes = Mapping[str, Recipe]


class Cost(NamedTuple):
    """The time and the calls of one kernel, in one run of the model."""

    seconds: float
    calls: int
    operators: list[str]


class WholeModel:
    """The model being tuned. Its kernels are identified by their keys in the log."""

    def __init__(
        self, request: Request, threads: int, inputs_for: Callable[[Model], dict[str, Array]]
    ) -> None:
        passes, snapshot = request.passes(), _Snapshot()
        self._request = request.with_pipeline(passes.insert_before("schedule", snapshot))
        self._profiler = Profiler(self._request, threads)
        if not snapshot.modules:
            raise BrazeError("there is nothing to tune: every kernel has a schedule already")
        (self._module,) = snapshot.modules
        self._rest = Pipeline(*list(passes)[passes.names.index("schedule") :])
        self._keys = {each.op.symbol_name: each.key() for each in subjects(self._module)}
        self.subjects = {self._keys[each.op.symbol_name]: each for each in subjects(self._module)}
        self.target, self.threads = self._profiler.target, threads
        self._inputs = inputs_for(self._profiler.model)
        (self.costs,) = self._profile(self._profiler)

    def faster_in_place(self, recipes: Recipes) -> set[str]:
        """The kernels that these recipes speed up inside the model too, where caches are colder."""
        tuned = Profiler(self._with(recipes), self.threads)
        after, before = self._profile(tuned, self._profiler)
        return {key for key in recipes if after[key].seconds < before[key].seconds}

    def compare(self, recipes: Recipes, seconds: float) -> Ratio | None:
        """The time with these recipes over the default's, or `None` if the outputs differ."""
        tuned, default = [build_program(self._with(r), self.threads, False) for r in (recipes, {})]
        if not agree(
            *[run_of(program_model(p, self.threads))(self._inputs) for p in (default, tuned)]
        ):
            return None
        tuned, default = [copies_of(each, self._inputs, self.threads) for each in (tuned, default)]
        return compare(tuned, default, seconds)

    def _with(self, recipes: Recipes) -> Request:
        module = self._module.clone()
        apply_recipes(module, recipes)
        return replace(self._request, source=module, shapes={}, outputs=(), pipeline=self._rest)

    def _profile(self, *profilers: Profiler) -> list[dict[str, Cost]]:
        """Profile these builds in turns, so that noise hits all alike.

        Earlier runs are forgotten.
        """
        end, runs = time.perf_counter() + _PROFILE_SECONDS * len(profilers), 0
        for profiler in profilers:
            profiler.forget()
        while time.perf_counter() < end or runs < _FEWEST_PROFILE_RUNS:
            runs += 1
            for profiler in profilers:
                profiler.run(self._inputs)
        return [self._costs(profiler) for profiler in profilers]

    def _costs(self, profiler: Profiler) -> dict[str, Cost]:
        """A kernel that came with a schedule has no key, and goes by its name."""
        costs: dict[str, Cost] = defaultdict(lambda: Cost(0.0, 0, []))
        for each in profiler.kernels():
            seconds, calls, _ = costs[key := self._keys.get(each.name, each.name)]
            costs[key] = Cost(seconds + each.seconds, calls + each.calls, each.operators)
        return costs


@dataclass(frozen=True)
class _Snapshot(Pass):
    name = "snapshot"

    modules: list[ModuleOp] = field(default_factory=list)

    def run(self, module: ModuleOp) -> None:
        self.modules.append(module.clone())
