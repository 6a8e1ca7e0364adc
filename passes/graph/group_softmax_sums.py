"""Making one group of a softmax and the products on either side of it, however long its axis is.

The search starts at a maximum over one axis. Its operand is the scores, and every tensor of their
size is wide. The group is all the wide work before and after, the products that begin and end it,
and the small work on the way. If a wide tensor is needed elsewhere, there is no group.

A mask is wide too, or nearly so, but is made of small things such as indices. The group gets a copy
of the operations that make it, so that it is never stored. Views of the operands are copied alike.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects import graph
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.types.values import spec_of
from ...dialects.graph.folding import splat_value
from ..rewriting.base import Pass
from ..rewriting.rules import erase_if_unused

# Every search stops at this many operations, which keeps the pass linear.
MAX_OPERATIONS = 64

_IN_PLACE = (graph.ElementwiseOp, graph.CastOp, graph.ReshapeOp)
_VIEWS = (graph.ReshapeOp, graph.TransposeOp, graph.BroadcastOp, graph.SliceOp, graph.SplitOp)

Ops = dict[Operation, None]


@dataclass(frozen=True)
class GroupSoftmaxSums(Pass):
    """Make one `graph.fusion` of a softmax and the sums that it weights.

        %scores = graph.matmul %q, %k                  %y = graph.fusion {
        %peak = graph.reduce %scores, combiner = max     %scores = graph.matmul %q, %k
        ...                                              ...
        %y = graph.matmul %weights, %v                 }

    `--fuse-ops` leaves such a group as it is, for `--online-reductions`.
    """

    name = "group-softmax-sums"

    def run(self, module: ModuleOp) -> None:
        for function in program.functions(module):
            ops = program.statements(function)
            positions, copying = {op: n for n, op in enumerate(ops)}, _Copying()
            for op in ops:
                is_loose = op.parent is not None and not isinstance(op.parent_op(), graph.FusionOp)
                if is_loose and _is_peak(op) and (group := _group_around(op, positions)):
                    fusion = _fused(group, copying)
                    positions[fusion] = positions[group[-1]]


def _is_peak(op: Operation) -> bool:
    if not isinstance(op, graph.ReduceOp) or not op.spec.dtype.is_float:
        return False
    return op.combiner.data == "max" and len(op.axes.data) == 1


def _group_around(peak: Operation, positions: dict[Operation, int]) -> list[Operation] | None:
    scores = peak.operands[0]

    def is_wide(op: Operation) -> bool:
        return isinstance(op, _IN_PLACE) and op.spec.size == spec_of(scores).size

    def is_local(op: object) -> bool:
        return isinstance(op, Operation) and op.parent is peak.parent

    wide = _reached(_users([scores]), lambda op: _users(op.results) if is_wide(op) else ())
    ends = [op for op in wide if not is_wide(op)]
    products = [op for op in ends if isinstance(op, graph.MatMulOp)]
    has_power = any(op.name == "graph.exp" for op in wide)
    is_closed = all(isinstance(op, graph.MatMulOp | graph.ReduceOp) for op in ends)
    if not (products and has_power and is_closed and all(map(is_local, wide))):
        return None
    group = wide | dict.fromkeys(op for each in products for op in _epilogue(each))
    group |= _between(ends, group)

    def sources(op: Operation) -> list[Operation]:
        owners = [
            value.owner for value in op.operands if spec_of(value).size == spec_of(scores).size
        ]
        return [
            each
            for each in owners
            if isinstance(each, Operation) and is_local(each) and each not in group
            if is_wide(each) or isinstance(each, graph.MatMulOp)
        ]

    # Latest first, so that all of a value's users have been decided when its turn comes.
    first = [each for op in wide if op not in products for each in sources(op)]
    earlier = _reached(first, lambda op: sources(op) if is_wide(op) else ())
    for op in sorted(earlier, key=positions.__getitem__, reverse=True):
        if all(user in group for user in _users(op.results)):
            group[op] = None
    ordered = sorted(group, key=positions.__getitem__)
    outside = [user for op in group for user in _users(op.results) if user not in group]
    # The group will stand where its last operation did.
    is_late = all(_position(op, positions) > positions[ordered[-1]] for op in outside)
    return ordered if is_late else None


def _epilogue(product: Operation) -> list[Operation]:
    """The elementwise work and the transposes that follow it in a line."""
    chain = [product]
    while len(chain) < MAX_OPERATIONS and len(users := _users(chain[-1].results)) == 1:
        (user,) = users
        if (
            not isinstance(user, (*_IN_PLACE, graph.TransposeOp))
            or user.parent is not product.parent
        ):
            break
        if user.spec.size != spec_of(product.results[0]).size:
            break
        chain.append(user)
    return chain


def _between(reductions: Iterable[Operation], group: Ops) -> Ops:
    """The small work that leads from the reductions back into the group."""

    def following(op: Operation) -> list[Operation]:
        users = [each for each in _users(op.results) if each.parent is op.parent]
        is_small = (*_IN_PLACE, graph.BroadcastOp)
        return [each for each in users if each not in group and isinstance(each, is_small)]

    def preceding(op: Operation) -> list[Operation]:
        return [x.owner for x in op.operands if isinstance(x.owner, Operation) and x.owner in later]

    later = _reached([op for op in reductions if isinstance(op, graph.ReduceOp)], following)
    return _reached([each for op in group for each in preceding(op)], preceding)


def _reached(
    first: Iterable[Operation], following: Callable[[Operation], Iterable[Operation]]
) -> Ops:
    """Nothing, if that is too many."""
    found, pending = Ops(), list(first)
    while pending and len(found) <= MAX_OPERATIONS:
        if (op := pending.pop()) not in found:
            found[op] = None
            pending += following(op)
    return {} if pending else found


def _users(values: Iterable[SSAValue]) -> list[Operation]:
    return list(dict.fromkeys(use.operation for value in values for use in value.uses))


def _position(op: Operation, positions: dict[Operation, int]) -> int:
    """An operation in a group stands where the group does, and a terminator last."""
    found = next((each for each in (op, op.parent_op()) if each in positions), None)
    return positions[found] if found else len(positions)


class _Copying:
    """Which operations outside a group are better repeated in it than read from memory."""

    def __init__(self) -> None:
        self.footprints: dict[Operation, int] = {}

    def wanted(self, op: Operation) -> bool:
        if isinstance(op, graph.CastOp) and spec_of(op.input).dtype.is_half:
            return True
        return isinstance(op, _VIEWS) or self._footprint(op) < _size(op)

    def _footprint(self, op: Operation, depth: int = 0) -> int:
        """The elements in the largest tensor that has to be in memory to compute it."""
        if op not in self.footprints:
            is_cheap = isinstance(op, graph.ElementwiseOp) and op.FUNCTION.cost == 1
            found = _size(op)
            if isinstance(op, graph.IotaOp | graph.SizesOp):
                found = 0
            elif depth < MAX_OPERATIONS and (is_cheap or isinstance(op, (*_VIEWS, graph.CastOp))):
                found = min(found, max(self._of_value(x, depth + 1) for x in op.operands))
            self.footprints[op] = found
        return self.footprints[op]

    def _of_value(self, value: SSAValue, depth: int) -> int:
        if splat_value(value) is not None:
            return 0
        if isinstance(op := value.owner, graph.GraphOp):
            return self._footprint(op, depth)
        return expr.hint(spec_of(value).size)


def _size(op: Operation) -> int:
    return max(expr.hint(spec_of(result).size) for result in op.results)


def _fused(group: list[Operation], copying: _Copying) -> graph.FusionOp:
    inside = set(group)

    def copied_for(op: Operation) -> list[Operation]:
        owners = [value.owner for value in op.operands]
        outer = [each for each in owners if isinstance(each, graph.GraphOp) and each not in inside]
        return [each for each in outer if copying.wanted(each)]

    copies = _reached([each for op in group for each in copied_for(op)], copied_for)
    block, values = Block(), dict[SSAValue, SSAValue]()

    def add(op: Operation) -> None:
        for each in [value.owner for value in op.operands if value not in values]:
            if isinstance(each, Operation) and each in copies and each.results[0] not in values:
                add(each)
        block.add_op(op.clone_without_regions(values))

    for op in group:
        add(op)
    results = [x for op in group for x in op.results if not inside.issuperset(_users([x]))]
    block.add_op(graph.YieldOp.make([values[result] for result in results]))
    fusion = graph.FusionOp.make([], [result.type for result in results], [Region(block)])
    graph.Builder(group[-1]).insert(fusion)
    for result, fused in zip(results, fusion.results, strict=True):
        fused.name_hint = result.name_hint
        result.replace_all_uses_with(fused)
    erase_if_unused(group)
    return fusion
