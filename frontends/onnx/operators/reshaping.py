"""Operators that rearrange or repeat all of a tensor's elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from ....dialects import expr
from ....dialects.expr import Size
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...builder import checked_axis, common_shape
from ..builder import Integers, NodeBuilder
from ..table import operator


@operator("Identity")
def identity(b: NodeBuilder, x: Tensor) -> Tensor:
    return x


@operator("Reshape")
def reshape(b: NodeBuilder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = b.size_list(shape)
    for axis, size in enumerate(sizes):
        own = x.shape[axis] if axis < x.rank else None
        if size == 0 and not allowzero:
            if own is None:
                raise BrazeError(f"{x.spec} has no axis {axis} to copy into {sizes}")
            sizes[axis] = own
        elif not isinstance(size, int) and size != own:
            b.assumptions.require(size if allowzero else size - 1)  # 0 and -1 mean other things
    if sizes.count(-1) == 1:
        others = expr.product(size for size in sizes if size != -1)
        total = x.spec.size
        if others == 0 or (isinstance(rest := total % others, int) and rest):
            raise BrazeError(f"cannot reshape {x.spec} to {sizes}")
        sizes[sizes.index(-1)] = total // others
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
                b.assumptions.require(size - 2)  # at 1 the axis would go too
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
    return b.broadcast(x, common_shape(b.extents(shape), x.shape))


@operator("Tile")
def tile(b: NodeBuilder, x: Tensor, repeats: Tensor) -> Tensor:
    counts = b.extents(repeats)
    if len(counts) != x.rank:
        raise BrazeError(f"{x.spec} needs {x.rank} repeats, not {counts}")
    spaced = b.reshape(x, _interleaved([1] * x.rank, x.shape))
    repeated = b.broadcast(spaced, _interleaved(counts, x.shape))
    return b.reshape(repeated, [count * size for count, size in zip(counts, x.shape, strict=True)])


@operator("Concat")
def concat(b: NodeBuilder, *pieces: Tensor, axis: int) -> Tensor:
    return b.concat(pieces, axis)


def _interleaved(first: Sequence[Size], second: Sequence[Size]) -> list[Size]:
    return list(chain.from_iterable(zip(first, second, strict=True)))
