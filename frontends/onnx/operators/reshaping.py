"""Operators that rearrange or repeat all of a tensor's elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...common.builder import checked_axis
from ...common.movement import copies
from ..builder import Integers, NodeBuilder
from ..table import operator


@operator("Identity")
def identity(b: NodeBuilder, x: Tensor) -> Tensor:
    return x


@operator("Reshape")
def reshape(b: NodeBuilder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = list(b.partly_known(shape))
    for axis, size in enumerate(sizes):
        own = x.shape[axis] if axis < x.rank else None
        if isinstance(size, Tensor):
            if own is not None and not allowzero:
                sizes[axis] = b.select(b.eq(size, 0), b.sizes([own], ()), size)
        elif size == 0 and not allowzero:
            if own is None:
                raise BrazeError(f"{x.spec} has no axis {axis} to copy into {sizes}")
            sizes[axis] = own
        elif not isinstance(size, int) and size != own:
            # The open size must not be -1, which means "infer". Nor may it be 0, which means "copy
            # the input's size", unless that is 0 too.
            b.assumptions.require(size if allowzero or _is_zero_with(own, size) else size - 1)
    return _with_rest_inferred(b, x, _from_data(b, x, sizes))


def _is_zero_with(own: Size | None, size: Size) -> bool:
    """Whether `own` is 0 whenever `size` is."""
    atoms = [atom for monomial in expr.terms_of(size) for atom in monomial]
    if own is None or len(expr.terms_of(size)) > 1 or any(atom.args for atom in atoms):
        return False
    return all(expr.substitute(own, {atom.name: 0}, of_symbols=True) == 0 for atom in atoms)


def _from_data(b: NodeBuilder, x: Tensor, sizes: Sequence[Size | Tensor]) -> list[Size]:
    """Make a size of each element that only a run can tell, and which may turn out to be -1."""
    unknown = [size for size in sizes if isinstance(size, Tensor)]
    known = [size for size in sizes if not isinstance(size, Tensor)]
    if not unknown:
        return known
    others = b.abs(reduce(b.mul, unknown, b.sizes([expr.product(known)], ())))
    rest = b.sizes([x.spec.size], ()) / b.max(others, 1)
    return [
        b.size_from(b.select(b.eq(size, -1), rest, size)) if isinstance(size, Tensor) else size
        for size in sizes
    ]


def _with_rest_inferred(b: NodeBuilder, x: Tensor, sizes: list[Size]) -> Tensor:
    if sizes.count(-1) == 1:
        others = expr.product(size for size in sizes if size != -1)
        total = x.spec.size
        if others == 0 or (isinstance(rest := total % others, int) and rest):
            raise BrazeError(f"cannot reshape {x.spec} to {sizes}")
        sizes[sizes.index(-1)] = expr.floordiv_extent(total, others)
    return b.reshape(x, sizes)


@operator("Flatten")
def flatten(b: NodeBuilder, x: Tensor, *, axis: int) -> Tensor:
    cut = axis if axis == x.rank else checked_axis(axis, x.rank)
    return b.reshape(x, [expr.product(x.shape[:cut]), expr.product(x.shape[cut:])])


@operator("Squeeze")
def squeeze(b: NodeBuilder, x: Tensor, axes: Integers | None = None) -> Tensor:
    dropped = [] if axes is None else b.axes(axes, x.rank)
    if not dropped:
        dropped = [axis for axis, size in enumerate(x.shape) if size == 1]
        for size in x.shape:
            if not isinstance(size, int):
                # If the size were 1, the axis would be squeezed too and the rank would change.
                may_be_empty = b.assumptions.is_from_data(size)
                b.assumptions.require(expr.maximum(size - 2, -size) if may_be_empty else size - 2)
    for axis in dropped:
        if not b.assumptions.equate(1, x.shape[axis]):
            raise BrazeError(f"axis {axis} of {x.spec} does not have size 1")
    return b.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze")
def unsqueeze(b: NodeBuilder, x: Tensor, axes: Integers) -> Tensor:
    sizes = list(x.shape)
    for axis in sorted(b.axes(axes, x.rank + len(b.int_list(axes)))):
        sizes.insert(axis, 1)
    return b.reshape(x, sizes)


@operator("Transpose")
def transpose(b: NodeBuilder, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return b.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@operator("Expand")
def expand(b: NodeBuilder, x: Tensor, shape: Tensor) -> Tensor:
    return b.broadcast(x, b.broadcast_shape(b.extents(shape), x.shape))


@operator("Tile")
def tile(b: NodeBuilder, x: Tensor, repeats: Tensor) -> Tensor:
    counts = b.extents(repeats)
    if len(counts) != x.rank:
        raise BrazeError(f"{x.spec} needs {x.rank} repeats, not {counts}")
    shape = [count * size for count, size in zip(counts, x.shape, strict=True)]
    return b.reshape(copies(x, counts), shape)


@operator("Concat")
def concat(b: NodeBuilder, *pieces: Tensor, axis: int) -> Tensor:
    return b.concat(pieces, axis)
