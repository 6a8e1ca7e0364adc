"""What a pattern asks of a value, answered for SSA values and for the terms of a te stage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...dialects import graph, loop, scalar, te
from ...dialects.core.operation import Op
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.graph.folding import splat_value
from ...dialects.loop.indexing import Indexed
from ...dialects.scalar import terms
from ...dialects.scalar.ops import FUNCTION_OPS
from ...dialects.scalar.terms import Term

_KINDS_OF_TERMS: dict[type[Term], type[Operation]] = {
    terms.Constant: scalar.ConstantOp,
    terms.Cast: scalar.CastOp,
    terms.Bitcast: scalar.BitcastOp,
    terms.Load: te.LoadOp,
    terms.Index: te.IndexOp,
    terms.Guard: te.GuardOp,
    terms.Checked: te.CheckOp,
    terms.Assumed: te.AssumeOp,
}
STAGE_OPERATIONS = (*FUNCTION_OPS.values(), *_KINDS_OF_TERMS.values())
"""The operations that terms stand for."""
STAGE_CLASSES = frozenset(base for kind in STAGE_OPERATIONS for base in kind.__mro__)
"""With their base classes, which a pattern may name too."""


class View(Protocol):
    def kind(self, value: Any, /) -> type[Operation] | None:
        """The operation that computes it, if a pattern may look into that."""
        ...

    def operands(self, value: Any, /) -> Sequence[Any]: ...

    def options(self, value: Any, /) -> Mapping[str, Any]: ...

    def has_one_use(self, value: Any, /) -> bool: ...

    def is_constant(self, value: Any, /) -> bool: ...

    def number(self, value: Any, /) -> Array | None:
        """The one number that fills it, if it is such a constant."""
        ...


class BlockView:
    """The operations of one block. A constant computes nothing, so it may stand outside."""

    def __init__(self, block: Block | None) -> None:
        self.block = block

    def kind(self, value: SSAValue) -> type[Operation] | None:
        if isinstance(value, OpResult) and value.op.parent is self.block:
            return type(value.op)
        return None

    def operands(self, value: OpResult) -> Sequence[SSAValue]:
        """Without those that stand for variables in index expressions."""
        operands = (op := value.op).operands
        return operands[: len(operands) - len(op.indices)] if isinstance(op, Indexed) else operands

    def options(self, value: OpResult) -> Mapping[str, Any]:
        if isinstance(op := value.op, graph.GraphOp):
            return op.options
        return op.options | {"dtype": spec_of(value).dtype} if isinstance(op, Op) else {}

    def has_one_use(self, value: SSAValue) -> bool:
        return value.has_one_use()

    def is_constant(self, value: SSAValue) -> bool:
        return isinstance(_repeated(value).owner, graph.ConstantOp | scalar.ConstantOp)

    def number(self, value: SSAValue) -> Array | None:
        owner = _repeated(value).owner
        return owner.evaluate() if isinstance(owner, scalar.ConstantOp) else splat_value(value)


class TermView:
    """The terms of one region of a stage, with how often each is used there."""

    def __init__(self, uses: Mapping[Term, int]) -> None:
        self.uses = uses

    def kind(self, term: Term) -> type[Operation] | None:
        is_function = isinstance(term, terms.Apply)
        return FUNCTION_OPS[term.data.name] if is_function else _KINDS_OF_TERMS.get(type(term))

    def operands(self, term: Term) -> Sequence[Term]:
        return term.operands

    def options(self, term: Term) -> Mapping[str, Any]:
        if isinstance(term, terms.Load):
            return {"dtype": term.dtype, "index": term.index}
        return {"dtype": term.dtype}

    def has_one_use(self, term: Term) -> bool:
        return self.uses.get(term) == 1

    def is_constant(self, term: Term) -> bool:
        return isinstance(term, terms.Constant)

    def number(self, term: Term) -> Array | None:
        return term.data.array if isinstance(term, terms.Constant) else None


def _repeated(value: SSAValue) -> SSAValue:
    """What a tile is a broadcast of, or the value itself."""
    while isinstance(value.owner, loop.BroadcastOp):
        value = value.owner.input
    return value
