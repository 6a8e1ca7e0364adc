"""Rules that move reshapes, broadcasts and casts away from gathers.

The rest of the pass can then see that two gathers use the same index, or read constant tables.
"""

from __future__ import annotations

from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, CastOp, ElementwiseOp, GatherOp, GraphOp, ReshapeOp, Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.folding import splat_value
from ...rewriting.patterns import constant, op, producer
from ...rewriting.rules import rule
from ..canonicalize import movement
from .tables import is_outside_fusions


@rule(op("gather", "table", op("reshape", "indices")))
def gather_before_reshape(b: Builder, root: GatherOp, table: Tensor, indices: Tensor) -> Tensor:
    return b.reshape(b.build(GatherOp, table, indices, **root.options), root.spec.shape)


@rule(op("gather", "table", op("broadcast", "indices", name="repeated")))
def gather_before_broadcast(
    b: Builder, root: GatherOp, table: Tensor, indices: Tensor, repeated: Tensor
) -> Tensor | None:
    if not isinstance(repeated.spec.size, int):  # if it were 0, no index would be checked
        return None
    aligned = [1] * (repeated.rank - indices.rank) + list(indices.shape)
    few = b.build(GatherOp, table, indices, **root.options)
    return b.broadcast(
        b.reshape(few, replaced(table.shape, root.axis.data, *aligned)), root.spec.shape
    )


@rule(op((ElementwiseOp, CastOp)))
def count_before_reshape(b: Builder, root: GraphOp) -> Tensor | None:
    """Integers and conditions stay in one shape, so that the reshapes between gathers cancel."""
    tensors = [value for value in root.operands if splat_value(value) is None]
    sources = {
        value: value.owner.input
        for value in tensors
        if isinstance(value.owner, ReshapeOp)
        and value.owner.parent is root.parent
        and spec_of(value).shape == root.spec.shape
    }
    shapes = {spec_of(source).shape for source in sources.values()}
    scalars_only = all(value in sources or not spec_of(value).shape for value in root.operands)
    if root.spec.dtype.is_float or len(shapes) != 1 or not scalars_only:
        return None
    operands = [b.tensor(sources.get(value, value)) for value in root.operands]
    return b.reshape(b.build(type(root), *operands, **root.options), root.spec.shape)


_LOOKUP = op("gather", constant(), "_", single_use=True)


@rule(op("cast", op("gather", constant(name="table"), "indices", name="found", single_use=True)))
def cast_table(
    b: Builder, root: CastOp, table: Tensor, indices: Tensor, found: Tensor
) -> Tensor | None:
    """A table of floats that are used as integers is converted once."""
    if not _makes_integers(root):
        return None
    options = producer(found, GatherOp).options
    return b.build(GatherOp, b.cast(table, root.spec.dtype), indices, **options)


@rule(op("cast", op("select", "_", _LOOKUP, _LOOKUP, name="chosen", single_use=True)))
def cast_before_select(b: Builder, root: CastOp, chosen: Tensor) -> Tensor | None:
    if not _makes_integers(root):
        return None
    condition, x, y = map(b.tensor, producer(chosen, ElementwiseOp).operands)
    return b.select(condition, b.cast(x, root.spec.dtype), b.cast(y, root.spec.dtype))


def _makes_integers(cast: CastOp) -> bool:
    from_floats = spec_of(cast.input).dtype.is_float and cast.spec.dtype.is_integer
    return from_floats and is_outside_fusions(cast)


RULES = (
    *(movement.drop_identity, movement.merge_reshapes, movement.broadcast_last),
    *(gather_before_reshape, gather_before_broadcast, count_before_reshape),
    *(cast_table, cast_before_select),
)
