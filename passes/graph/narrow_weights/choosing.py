"""Which weights are worth storing narrow, and which of them need 8 bits."""

from __future__ import annotations

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from ....dialects.core.sizes import expr
from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    ELEMENTWISE_OPS,
    BroadcastOp,
    CastOp,
    ConstantOp,
    GatherOp,
    ReshapeOp,
    SliceOp,
    TransposeOp,
)
from ..weights import Weights, is_fixed

_RELABELLING = (ReshapeOp, TransposeOp, CastOp)


def stored_float_bytes(ops: list[Operation]) -> dict[SSAValue, int]:
    """For each weight, about how many bytes of the model's floats it is made from.

    That is little for a weight that is quantised already, repeated, or computed from a formula.
    """
    stored: dict[SSAValue, int] = {}
    for op in ops:
        if is_fixed(op) and all(each in stored for each in op.operands):
            sources = sum(stored[each] for each in set(op.operands))
            for result in op.results:
                spec = spec_of(result)
                own = expr.fixed(spec.size) * spec.dtype.itemsize * spec.dtype.is_float
                if isinstance(op, ConstantOp):
                    stored[result] = 0 if op.is_splat else own
                else:
                    stored[result] = 0 if isinstance(op, BroadcastOp) else min(own, sources)
    return stored


def gathered_tables(ops: list[Operation]) -> set[SSAValue]:
    return {origin(op.input) for op in ops if isinstance(op, GatherOp)}


def origin(weight: SSAValue) -> SSAValue:
    """The same numbers, before any transpose, reshape or cast."""
    while isinstance(op := weight.owner, _RELABELLING):
        weight = op.input
    return weight


def direct_outputs(ops: list[Operation], weights: Weights) -> set[SSAValue]:
    """The values that the function returns, but for views, casts and a bias."""
    found: set[SSAValue] = set()
    for op in reversed(ops):
        if isinstance(op, ReturnOp):
            found.update(op.operands)
        elif isinstance(op, (*_RELABELLING, SliceOp, ELEMENTWISE_OPS["add"])):
            varying = [each for each in op.operands if each not in weights]
            if op.results[0] in found and len(varying) == 1:
                found.update(varying)
    return found
