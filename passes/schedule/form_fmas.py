"""Products and sums that round once."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import scalar, te
from ...dialects.core.attributes import Word
from ...dialects.core.types.values import spec_of
from ...dialects.targets.rows import FMA
from ...dialects.te.combiners import accumulator_type
from ..rewriting.base import Pass
from ..rewriting.kernels import schedules
from ..rewriting.rules import erase, replace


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
        for schedule in schedules(module):
            for run in [op for op in schedule.walk() if isinstance(op, te.RunOp)]:
                stage = run.stage.owner
                assert isinstance(stage, te.ComputeOp)
                if run.using is None:
                    _fuse_sums(stage)
                    _fuse_steps(stage, run)


def _fuse_sums(stage: te.ComputeOp) -> None:
    for op in [op for op in stage.walk() if _is(op, "add")]:
        for product, addend in (op.operands, op.operands[::-1]):
            if _is_product(product) and spec_of(product).dtype in FMA and product.has_one_use():
                factors = product.owner
                assert isinstance(factors, Operation)
                fused = scalar.apply("fma", *factors.operands, addend)
                fused.location = op.location
                Rewriter.insert_op(fused, InsertPoint.before(op))
                replace(op, fused.results)
                erase(factors)
                break


def _fuse_steps(stage: te.ComputeOp, run: te.RunOp) -> None:
    values = stage.terminator.operands
    dtypes = {accumulator_type("add", spec_of(value).dtype) for value in values}
    if (
        stage.options.get("combiner") == "add"
        and len(dtypes) == 1
        and all(map(_is_product, values))
    ):
        run.using = Word(FMA[dtypes.pop()].name)


def _is_product(value: SSAValue) -> bool:
    return _is(value.owner, "mul") and spec_of(value).dtype.is_float


def _is(op: object, function: str) -> bool:
    return isinstance(op, scalar.FunctionOp) and op.FUNCTION.name == function
