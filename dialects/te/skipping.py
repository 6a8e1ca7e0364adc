"""The rules for a `skipping` loop, and the condition under which it takes an iteration.

Its body computes terms for reductions along its axis, and nothing else that outlives an iteration.
Each of those terms is `select(guard, value, identity)`. Where a guard fails for the whole tile that
the loops around have reached, the iteration would change nothing.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..core.locations import LocatedError
from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Size
from ..scalar import terms
from ..scalar.terms import Term
from .kernel import Kernel, Loop, Stage, loops_in, placements


def common_slacks(loop: Loop) -> list[Size]:
    """Of the guards that every term of every reduction along the loop stands under."""
    found = [
        _slacks(value, identity)
        for stage in _reducing(loop)
        for value, identity in zip(stage.values, stage.merge().identities, strict=True)
    ]
    return [slack for slack in found[0] if all(slack in each for each in found)] if found else []


def check_skipping(kernel: Kernel) -> None:
    for loop in [each for each in loops_in(kernel.schedule or []) if each.skipping]:
        inside, reads = [stage for stage, _ in placements(loop.body)], kernel.reads()
        others = [stage for stage in inside if stage not in _reducing(loop)]
        is_kept = any(
            kernel.outputs_of(s) or any(r not in inside for r, _ in reads[s]) for s in others
        )
        is_plain = (loop.kind, loop.threads) == ("each", 1) and not any(
            each.parallel or each.sliding for each in loops_in([loop])
        )
        rules = {
            "a loop that skips takes single indices, and nothing parallel or sliding": is_plain,
            "a loop that skips needs a guard on all terms of its reductions": common_slacks(loop),
            "only reductions along a loop that skips can be read after it": not is_kept,
        }
        for message, holds in rules.items():
            if not holds:
                raise LocatedError(loop.location, f"te.for {loop.axis}: {message}")


def greatest(slack: Size, box: Mapping[str, tuple[Size, Size]]) -> Size | None:
    """A bound on the slack, where each axis has a first index and a number of them."""
    if (atom := expr.as_atom(slack)) and atom.kind in ("min", "max"):
        # `Bounds` would settle for the simpler operand of a minimum, which may never be negative.
        first, second = (greatest(each, box) for each in atom.args)
        if first is not None and second is not None:
            return expr.FUNCTIONS[atom.kind](first, second)
    starts = {f"start_{axis}": start for axis, (start, _) in box.items()}
    moved = {axis: expr.symbol(f"start_{axis}") + expr.variable(axis) for axis in box}
    bounds = Bounds({axis: size for axis, (_, size) in box.items()})
    _, high = bounds.range(expr.substitute(slack, moved))
    return None if high is None else expr.substitute(high, starts, of_symbols=True)


def _reducing(loop: Loop) -> list[Stage]:
    return [stage for stage, _ in placements(loop.body) if loop.axis in stage.reduced]


def _slacks(value: Term, identity: Term) -> list[Size]:
    slacks: list[Size] = []
    while isinstance(value, terms.Apply) and value.function == "select":
        guard, value, otherwise = value.operands
        if not isinstance(guard, terms.Guard) or otherwise is not identity:
            break
        slacks.append(guard.data)
    return slacks
