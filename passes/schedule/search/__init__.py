"""Schedules that were found by timing, and the log that keeps them."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from ....dialects.targets.target import target_of
from ....errors import BrazeError
from ...rewriting.base import Pass
from .log import read_log, target_text
from .recipes import Recipe, subjects


@dataclass(frozen=True)
class ApplyTuning(Pass):
    """Give kernels the schedules that `braze tune` has kept for them in `log`.

        te.kernel @k0(...) {       te.kernel @k0(...) {
          %y = te.compute ...        %stage0 = te.compute ...
        }                            te.schedule { te.for i lanes 64 { te.run %stage0 } } }

    It goes just before `--schedule`, which sees to the rest. An entry is for one target, and for
    a kernel with one content. The others are ignored, with a notice.
    """

    name = "apply-tuning"
    needs_target: ClassVar[bool] = True

    log: str

    def run(self, module: ModuleOp) -> None:
        kept = {key: each.kept.recipe for key, each in read_log(self.log).items() if each.kept}
        target = target_text(target_of(module))
        recipes = {key.kernel: recipe for key, recipe in kept.items() if key.target == target}
        try:
            used = apply_recipes(module, recipes)
        except BrazeError as error:
            raise BrazeError(f"{self.log}: {error}") from None
        ignored = {
            "another target": len(kept) - len(recipes),
            "a kernel that is not here, or has a schedule": len(recipes) - len(used),
        }
        if reasons := [f"{count} for {reason}" for reason, count in ignored.items() if count]:
            notice = f"applied {len(used)} of {len(kept)} schedules; ignored {', '.join(reasons)}"
            logging.getLogger("braze").warning("warning: %s: %s", self.log, notice)


def apply_recipes(module: ModuleOp, recipes: Mapping[str, Recipe]) -> set[str]:
    """Returns the keys that some kernel had."""
    used: set[str] = set()
    for subject in subjects(module):
        if (key := subject.key()) in recipes:
            try:
                Rewriter.replace_op(subject.op, [subject.scheduled(recipes[key])], ())
            except BrazeError as error:
                raise BrazeError(f"the entry for the kernel {key} is wrong: {error}") from None
            used.add(key)
    return used
