"""Products and sums that round once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from ...dialects.scalar import terms
from ...dialects.scalar.terms import Apply, Term, is_float_product
from ...dialects.targets.rows import FMA
from ...dialects.te import KernelOp, Merge, Stage
from ...dialects.te.combiners import accumulator_type
from ..rewriting.base import Pass
from ..rewriting.kernels import replace_kernel


@dataclass(frozen=True)
class FormFmas(Pass):
    """Use fused multiply-adds, in a stage and for the steps of a sum of products.

        %p = scalar.mul %a, %b             %y = scalar.fma %a, %b, %c
        %y = scalar.add %p, %c
        te.for k { te.run %sum }           te.for k { te.run %sum, using = fma.f32 }

    A product that something else needs stays, and so does an instruction that the schedule names.
    """

    name = "form-fmas"

    def run(self, module: ModuleOp) -> None:
        for op in [op for op in module.ops if isinstance(op, KernelOp) and op.is_scheduled]:
            kernel = op.peek().copy()
            if sum(_fuse(stage) for stage in kernel.stages if stage.instruction is None):
                replace_kernel(op, [kernel])


def _fuse(stage: Stage) -> bool:
    """Gives whether it changed the stage."""
    before = (stage.values, stage.combiner, stage.instruction)
    stage.values = _with_fmas(stage.values)
    if isinstance(merge := stage.combiner, Merge):
        stage.combiner = replace(merge, values=tuple(_with_fmas(merge.values)))
    elif stage.combiner == "add" and all(map(is_float_product, stage.values)):
        dtypes = {accumulator_type("add", value.dtype) for value in stage.values}
        stage.instruction = FMA[dtypes.pop()].name if len(dtypes) == 1 else None
    return before != (stage.values, stage.combiner, stage.instruction)


def _with_fmas(roots: Sequence[Term]) -> list[Term]:
    ordered = terms.in_order(roots)
    uses = Counter([*roots, *(operand for term in ordered for operand in term.operands)])
    done: dict[Term, Term] = {}
    for term in ordered:
        done[term] = term.with_operands([done[operand] for operand in term.operands])
        if isinstance(term, Apply) and term.function == "add" and term.dtype in FMA:
            for product, addend in (term.operands, term.operands[::-1]):
                if is_float_product(product) and uses[product] == 1:
                    done[term] = terms.apply("fma", *done[product].operands, done[addend])
                    break
    return [done[root] for root in roots]
