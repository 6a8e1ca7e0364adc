"""A projection as a chain: a matmul by weights, and the elementwise steps that follow it.

Chains with the same outline are one chain on more columns. Whatever differs between them is a
weight, and is concatenated. What they share, such as a scale computed at run time, stays as it is:

    cast(x @ wq) * (s * sq) + bq
    cast(x @ wk) * (s * sk)            =>   cast(x @ [wq wk]) * (s * [sq sk]) + [bq -0.0]

A step that adds or multiplies by a weight is no part of the outline, as it has a neutral operand.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    ELEMENTWISE_OPS,
    Builder,
    CastOp,
    ElementwiseOp,
    GraphOp,
    MatMulOp,
    ScaledMatMulOp,
    Tensor,
)
from ....dialects.graph.contractions import optional_operands
from ..weights import Weights

# Bounds on a chain and on the depth of a step's other operands, which keep the search linear.
_MAX_STEPS = 24
_MAX_DEPTH = 4

_NEUTRAL: dict[type[GraphOp], float] = {
    ELEMENTWISE_OPS[name]: number
    for name, number in {"add": -0.0, "sub": 0.0, "mul": 1.0, "div": 1.0}.items()
}


class Step(NamedTuple):
    """An elementwise operation. `None` among its operands is the result of the step before."""

    kind: type[GraphOp]
    options: dict[str, Any]
    operands: tuple[SSAValue | None, ...]
    outline: Hashable
    """`None` if a chain may lack this step."""

    def is_like(self, other: Step) -> bool:
        return self.kind is other.kind and self.outline == other.outline


class Chain(NamedTuple):
    product: MatMulOp | ScaledMatMulOp
    steps: tuple[Step, ...]

    @property
    def outline(self) -> Hashable:
        own = _by_column(self.product)
        operands = [
            (spec_of(each).shape[0], spec_of(each).dtype) if at in own else each
            for at, each in enumerate(self.product.operands)
        ]
        steps = [step.outline for step in self.steps if step.outline]
        return type(self.product), *_options(self.product).values(), *operands, *steps


def find_chains(ops: Iterable[Operation], weights: Weights) -> dict[SSAValue, Chain]:
    """The chain that ends at each value. Nothing else reads what a chain computes on the way."""
    chains: dict[SSAValue, Chain] = {}
    for op in ops:
        if isinstance(op, MatMulOp | ScaledMatMulOp):
            chain = _started(op, weights)
        elif isinstance(op, ElementwiseOp | CastOp):
            chain = _extended(op, chains, weights)
        else:
            continue
        if chain:
            chains[op.result] = chain
    return chains


def _by_column(product: MatMulOp | ScaledMatMulOp) -> range:
    """The operands that have a column for each of the result's."""
    if isinstance(product, MatMulOp):
        return range(1, 2)
    zero, _ = optional_operands(product.others, product.options.get("given"))
    return range(1, 3 if zero is None else 4)


def _started(op: MatMulOp | ScaledMatMulOp, weights: Weights) -> Chain | None:
    are_weights = all(op.operands[at] in weights for at in _by_column(op))
    if not are_weights or spec_of(op.right).rank != 2 or op.left in weights:
        return None
    if not op.spec.dtype.is_half:
        return Chain(op, ())
    # A sibling with a bias is widened, and rounds in a step of its own.
    rounding = Step(CastOp, {"dtype": op.spec.dtype}, (None,), (CastOp, op.spec.dtype, None))
    return Chain(op, (rounding,))


def _extended(
    op: ElementwiseOp | CastOp, chains: dict[SSAValue, Chain], weights: Weights
) -> Chain | None:
    before = next((each for each in op.operands if each in chains), None)
    if before is None or not before.has_one_use() or before.owner.parent is not op.parent:
        return None
    product, steps = chains[before]
    if len(steps) == _MAX_STEPS or op.spec.shape != product.spec.shape:
        return None
    operands = [None if each is before else each for each in op.operands]
    if isinstance(op, ElementwiseOp) and op.FUNCTION.commutative and operands[0] is not None:
        operands.reverse()
    outlines = [each and _outline(each, weights, _MAX_DEPTH) for each in operands]
    if outlines.count(None) > 1:
        return None
    is_optional = type(op) in _NEUTRAL and outlines == [None, op.spec.dtype]
    outline = None if is_optional else (type(op), op.spec.dtype, *outlines)
    return Chain(product, (*steps, Step(type(op), op.options, tuple(operands), outline)))


def _outline(value: SSAValue, weights: Weights, depth: int) -> Hashable:
    """Equal for operands that can be joined, or `None`. A weight's is its element type."""
    op, shape = value.owner, spec_of(value).shape
    if value in weights:
        return spec_of(value).dtype if set(shape[:-1]) <= {1} else None
    if shape[-1:] in ((), (1,)):
        return value
    if not (depth and isinstance(op, ElementwiseOp | CastOp) and value.has_one_use()):
        return None
    outlines = [_outline(each, weights, depth - 1) for each in op.operands]
    return None if None in outlines else (type(op), op.spec.dtype, *outlines)


def _options(product: MatMulOp | ScaledMatMulOp) -> dict[str, Any]:
    """Those that hold for a joined product too."""
    if isinstance(product, ScaledMatMulOp):
        return {"given": product.options.get("given")}
    return {"widen": product.options.get("widen") or product.spec.dtype.is_half or None}


class Joiner:
    """Builds one chain from several that have the same outline."""

    def __init__(self, b: Builder, chains: Sequence[Chain], weights: Weights) -> None:
        self.b, self.chains, self.weights = b, chains, weights
        self.widths: list[Size] = [chain.product.spec.shape[-1] for chain in chains]
        self.copies: dict[SSAValue, SSAValue] = {}

    def build(self) -> Tensor:
        y = self._product()
        remaining = [list(chain.steps) for chain in self.chains]
        while any(remaining):
            nexts = [steps[0] for steps in remaining if steps]
            step = next((each for each in nexts if not each.outline), nexts[0])
            taken = [
                steps.pop(0) if steps and steps[0].is_like(step) else None for steps in remaining
            ]
            operands = [
                y if each is None else self._operand(taken, at, step, y)
                for at, each in enumerate(step.operands)
            ]
            y = self.b.build(step.kind, *operands, **step.options)
        return y

    def _product(self) -> Tensor:
        b, first = self.b, self.chains[0].product
        operands = [b.tensor(each) for each in first.operands]
        for at in _by_column(first):
            operands[at] = b.concat([self._copied(c.product.operands[at]) for c in self.chains], 1)
        return b.build(type(first), *operands, **_options(first))

    def _operand(self, taken: list[Step | None], at: int, step: Step, y: Tensor) -> Tensor:
        values = [each and each.operands[at] for each in taken]
        if None not in values:
            return self._joined([each for each in values if each])
        neutral = self.b.constant(_NEUTRAL[step.kind], y.dtype).value
        return self._joined([each or neutral for each in values])

    def _joined(self, values: Sequence[SSAValue]) -> Tensor:
        b, first = self.b, values[0]
        is_shared = len(set(values)) == 1 and spec_of(first).shape[-1:] in ((), (1,))
        if first in self.weights:
            if is_shared:
                return self._copied(first)
            rows = [b.reshape(x, x.shape[-1:]) for x in map(self._copied, values)]
            return b.concat(
                [b.broadcast(x, [n]) for x, n in zip(rows, self.widths, strict=True)], 0
            )
        if is_shared:
            return b.tensor(first)
        ops = [op for each in values if isinstance(op := each.owner, GraphOp)]
        operands = map(self._joined, zip(*[op.operands for op in ops], strict=True))
        return b.build(type(ops[0]), *operands, **ops[0].options)

    def _copied(self, weight: SSAValue) -> Tensor:
        """Copy the operations behind a weight to the builder's place. They may come later."""
        pending, copies = [weight], self.copies
        while pending:
            op = pending[-1].owner
            assert isinstance(op, Operation)
            if pending[-1] in copies:
                pending.pop()
            elif missing := [operand for operand in op.operands if operand not in copies]:
                pending += missing
            else:
                Builder(self.b.place, op.location).insert(op.clone_without_regions(copies))
        return self.b.tensor(copies[weight])
