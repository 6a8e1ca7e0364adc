"""The rules for a stage whose reduction takes its steps with a machine instruction.

An instruction with a depth of 2 combines pairs of neighbouring lanes, so each pair must belong to
one result. Two layouts of the lanes have that:

    te.for k lanes 16                         8 partial sums of one result, as in a dot product
    te.for j lanes 8 { te.for k lanes 2 }     8 results, as in a matmul

Whether the target has the instruction is not asked here, since `--expand-instructions` may follow.
"""

from __future__ import annotations

from ...errors import BrazeError
from ..core.locations import LocatedError
from ..scalar import terms
from ..scalar.terms import Term
from ..targets.instructions import Instruction
from ..targets.rows import find_instruction
from .combiners import accumulator_type
from .kernel import Path, Stage


def accumulated(stage: Stage) -> list[Term]:
    """A reduction's terms, in its accumulators' types. A product of halves is not rounded first."""

    def widened(value: Term) -> Term:
        dtype = accumulator_type(stage.combiner, value.dtype)
        if stage.combiner == "add" and terms.is_float_product(value):
            return terms.apply("mul", *[terms.cast(factor, dtype) for factor in value.operands])
        return terms.cast(value, dtype)

    return [widened(value) for value in stage.values]


def computes(row: Instruction, stage: Stage) -> bool:
    """Whether the instruction's meaning is the stage's, whatever the loops around that are."""
    return stage.combiner == row.combiner and all(map(row.match, accumulated(stage)))


def depth_of(stage: Stage) -> int:
    """How many neighbouring lanes each accumulator takes its terms from."""
    return find_instruction(stage.instruction).depth if stage.instruction else 1


def check_instruction(stage: Stage, path: Path) -> None:
    def require(condition: object, reason: str) -> None:
        if not condition:
            raise LocatedError(stage.location, f"{stage.instruction} cannot be used here: {reason}")

    if stage.instruction is None:
        return
    try:
        row = find_instruction(stage.instruction)
    except BrazeError as error:
        raise LocatedError(stage.location, str(error)) from None
    require(stage.combiner == row.combiner, f"the stage is no reduction by {row.combiner}")
    for value in accumulated(stage):
        meaning, own = (terms.show(term) for term in (row.term, value))
        require(row.match(value), f"it computes {meaning}, and the stage {own}")
    if row.threads > 1:
        return  # Its loops have the rules of warp_legality.py.
    lanes = [loop for loop in path if loop.kind == "lanes" and loop.axis in stage.all_axes]
    if row.depth > 1:
        advice = f"the innermost lanes must be {row.depth} of a reduced axis"
        require(lanes and lanes[-1].axis in stage.reduced, advice)
        is_alone = all(loop.axis in stage.reduced for loop in lanes)
        require(lanes[-1].step % row.depth == 0, f"{advice}, or a multiple")
        extent = stage.reduced[lanes[-1].axis]
        is_long = not isinstance(extent, int) or extent >= lanes[-1].step
        require(is_long, f"the axis {lanes[-1].axis} is shorter than its lanes")
        is_one_group = lanes[-1].step == row.depth and all(o.axis in stage.axes for o in lanes[:-1])
        require(is_alone or is_one_group, f"beside kept lanes, {advice}, and the only reduced ones")
    for value in accumulated(stage) if row.rows > 1 else ():
        first, second = (terms.free_variables([each]) for each in row.match(value) or ())
        rows = {loop.axis for loop in path if loop.kind == "rows"}
        is_matrix = lanes[-1].step == row.depth and first.isdisjoint(o.axis for o in lanes[:-1])
        reason = "its first operand must be the same along a row, and its second in all rows"
        require(is_matrix and second.isdisjoint(rows), reason)
