"""Control flow whose way is known."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, DefineSizeOp, IfOp, ScanOp, Tensor, WhileOp
from ....dialects.graph.folding import splat_value
from ...rewriting.patterns import op
from ...rewriting.rules import rule


@rule(op(IfOp))
def known_branch(b: Builder, root: IfOp) -> list[Tensor] | None:
    if (holds := _known_condition(root)) is None:
        return None
    branch, copies = root.branch(bool(holds)), dict[SSAValue, SSAValue]()
    *ops, end = branch.ops
    for each in ops:
        b.location = each.location
        b.insert(each.clone(copies))
    b.location = root.location
    for name, extent in root.extents_from(branch).items():
        b.insert(DefineSizeOp.make([b.sizes([extent]).value], symbol=name))
    yielded = [b.tensor(copies.get(value, value)) for value in end.operands]
    return [
        y if y.spec == spec else b.slice(y, [0] * y.rank, spec.shape)
        for y, spec in zip(yielded, map(spec_of, root.results), strict=True)
    ]


def _known_condition(branch: IfOp) -> object:
    if branch.condition:
        return splat_value(branch.condition)
    return branch.slack >= 0 if isinstance(branch.slack, int) else None


@rule(op(WhileOp))
def loop_that_never_starts(b: Builder, root: WhileOp) -> list[Tensor] | None:
    starts = splat_value(root.operands[0])
    if starts is None or starts or root.defined_sizes:
        return None
    return [b.tensor(initial) for initial in root.operands]


@rule(op(ScanOp))
def scan_of_one_step(b: Builder, root: ScanOp) -> list[Tensor] | None:
    """A recurrent cell is one. As a loop, it would copy its states in and out."""
    if root.steps.data != 1:
        return None
    pairs = zip(root.block.args, root.operands, strict=True)
    copies: dict[SSAValue, SSAValue] = {
        inner: _as_shape_of(b.tensor(outer), inner).value for inner, outer in pairs
    }
    *ops, end = root.block.ops
    for each in ops:
        b.location = each.location
        b.insert(each.clone(copies))
    b.location = root.location
    yielded = [b.tensor(copies.get(value, value)) for value in end.operands]
    return list(map(_as_shape_of, yielded, root.results))


def _as_shape_of(x: Tensor, other: SSAValue) -> Tensor:
    shape = spec_of(other).shape
    return x if x.shape == shape else x.builder.reshape(x, shape)


RULES = (known_branch, loop_that_never_starts, scan_of_one_step)
