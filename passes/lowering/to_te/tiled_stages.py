"""A tiled operation and the elementwise ones after it as one stage, with a result for each place.

%t = graph.winograd_collect %m        %y:4 = te.compute (i0, i1, i2, i3) { relu(...), ... }
%y = graph.relu %t                    te.output %y#0 -> 0[i0, i1 * 2, i2 * 2, i3]
graph.yield %y                        te.output %y#1 -> 0[i0, i1 * 2, i2 * 2 + 1, i3]
                                      ...
"""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Block, Operation, SSAValue

from ....dialects import graph, te
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Source
from ....dialects.te.definition import numbered_axes


def tiled_chains(block: Block) -> dict[Operation, list[graph.Primitive]]:
    """For each operation that goes into such a stage, all the operations of that stage."""
    found: dict[Operation, list[graph.Primitive]] = {}
    for chain in [_chain_to_result(op) for op in block.ops if isinstance(op, graph.TiledOp)]:
        if found.keys().isdisjoint(chain):
            found.update(dict.fromkeys(chain, chain))
    return found


def _chain_to_result(op: graph.TiledOp) -> list[graph.Primitive]:
    """`op` and its elementwise readers, if nothing else lies between it and the kernel's end."""
    chain: list[graph.Primitive] = [op]
    while not isinstance(user := chain[-1].results[0].get_user_of_unique_use(), graph.YieldOp):
        is_elementwise = isinstance(user, graph.ElementwiseOp | graph.CastOp)
        if not is_elementwise or user.spec.shape != op.spec.shape:
            return []
        chain.append(user)
    return chain if op.spec.size != 0 else []


def tiled_stage(
    chain: list[graph.Primitive], sources: Mapping[SSAValue, Source]
) -> tuple[te.Stage, list[te.Output]]:
    """The outputs are those of result 0."""
    first, *rest = chain
    assert isinstance(first, graph.TiledOp)
    axes = numbered_axes("i", first.tile_counts())
    tile, bounds = tuple(map(expr.variable, axes)), Bounds(axes)
    places = first.places(tile, sources[first.operands[0]])
    indices = [tuple(map(bounds.simplify, at)) for at, _ in places]
    values = [value for _, value in places]
    for before, op in zip(chain, rest, strict=False):
        read = Source(before.spec)
        operands = [read if each is before.results[0] else sources[each] for each in op.operands]
        elements = [op.element(graph.Point(at), *operands, **op.options) for at in indices]
        loads = [read[at] for at in indices]
        values = terms.replaced(elements, dict(zip(loads, values, strict=True)))
    stage = te.Stage.of(axes, terms.reindex(values, {}, bounds))
    stage.location = first.location
    pairs = zip(stage.results, indices, strict=True)
    return stage, [te.Output(result, 0, at) for result, at in pairs]
