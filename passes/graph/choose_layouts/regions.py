"""Connected operations that can change their order of axes together, and what an order costs.

Each transpose at a region's border suggests the order that would make it vanish. Every suggested
order is priced by the number of elements that would still be transposed, and the cheapest wins. For
a relu between two convolutions, channels-last removes both transposes, and costs 0.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape
from ....dialects.core.types.values import spec_of
from ....dialects.graph import GraphOp, TransposeOp
from ....dialects.graph.base import inverse
from ..weights import Weights
from .permuting import Perm, aligned_operands, full_shape, is_permutable, permuted, with_rank

# Each order is priced over the whole border of a region, so a bound keeps the time linear.
_ORDERS_TRIED = 8


def find_regions(statements: Iterable[Operation], weights: Weights) -> list[list[GraphOp]]:
    """Operations of one rank belong together if one reads the other, or both read one transpose."""
    ops = [op for op in statements if isinstance(op, GraphOp) and is_permutable(op)]
    ranks = {op: len(full_shape(op)) for op in ops if op.results[0] not in weights}
    sets = DisjointSet(list(ranks))
    members: dict[SSAValue, GraphOp] = {r: op for op in ranks if _is_whole(op) for r in op.results}
    for op, rank in ranks.items():
        for value in aligned_operands(op):
            if spec_of(value).rank == rank and value not in weights:
                if isinstance(value.owner, TransposeOp):
                    members.setdefault(value, op)
                sets.union(op, members.get(value, op))
    regions: dict[GraphOp, list[GraphOp]] = defaultdict(list)
    for op in ranks:
        regions[sets.find(op)].append(op)
    return list(regions.values())


def better_order(region: list[GraphOp], weights: Weights) -> Perm | None:
    """The order of axes in which the fewest elements are transposed, unless it is the present."""
    reads = list(dict.fromkeys(_reads(region, weights)))
    votes = Counter[Perm]()
    for read in reads:
        if read.from_inside != read.to_inside:
            votes[read.perm if read.from_inside else inverse(read.perm)] += read.size
    present = tuple(range(len(full_shape(region[0]))))
    orders = [present, *(order for order, _ in votes.most_common(_ORDERS_TRIED))]
    # On a tie, prefer transposes at the region's exits, so that its work stays next to the layer
    # before it.
    entries = [read for read in reads if not read.from_inside]
    best = min(orders, key=lambda each: (_moved(reads, each), _moved(entries, each)))
    return None if best == present else best


class _Read(NamedTuple):
    """A read of `source`, which has this `shape`, through a transpose by `perm`.

    `from_inside` and `to_inside` say whether its producer and its reader are in the region.
    """

    source: SSAValue
    shape: Shape
    perm: Perm
    from_inside: bool
    to_inside: bool

    @property
    def size(self) -> int:
        return expr.hint(expr.product(self.shape))


def _reads(region: list[GraphOp], weights: Weights) -> Iterator[_Read]:
    """All the reads whose transposes would change with the region's order."""
    ops, rank = set(region), len(full_shape(region[0]))
    identity = tuple(range(rank))
    inside = {result for op in region for result in op.results if _is_whole(op)}

    def read(value: SSAValue, to_inside: bool) -> _Read:
        source, perm = value, identity
        if spec_of(value).rank != rank:
            return _Read(value, with_rank(spec_of(value).shape, rank), perm, False, to_inside)
        if isinstance(value.owner, TransposeOp):
            source, perm = value.owner.input, value.owner.perm.data
        return _Read(source, spec_of(source).shape, perm, source in inside, to_inside)

    operands = dict.fromkeys(v for op in region for v in aligned_operands(op) if v not in weights)
    yield from (read(value, to_inside=True) for value in operands)
    shared = [value for value in operands if isinstance(value.owner, TransposeOp)]
    for op in region:
        if not _is_whole(op):
            yield _Read(op.results[0], full_shape(op), identity, True, False)
            continue
        users = [use.operation for result in op.results for use in result.uses]
        shared += [*op.results, *(user.result for user in users if isinstance(user, TransposeOp))]
    for value in dict.fromkeys(shared):
        for use in value.uses:
            is_seen_through = isinstance(use.operation, TransposeOp) and value in inside
            if use.operation not in ops and not is_seen_through:
                yield read(value, to_inside=False)


def _moved(reads: list[_Read], order: Perm) -> int:
    """The elements that these reads transpose, if the region works in this order."""
    transposes: dict[tuple[SSAValue, Perm], int] = {}
    for read in reads:
        stored = order if read.from_inside else sorted(order)
        wanted = permuted(read.perm, order) if read.to_inside else read.perm
        before, after = (tuple(a for a in axes if read.shape[a] != 1) for axes in (stored, wanted))
        if before != after:
            transposes[read.source, after] = read.size
    return sum(transposes.values())


def _is_whole(op: GraphOp) -> bool:
    """Whether the result has all its axes, unlike that of a reduction that drops some."""
    return op.spec.shape == full_shape(op)
