"""One step along a serial axis: what is stored, and where."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ....dialects.core.sizes.expr import Size
from .memory import TileAccess
from .writer import Values


def scatter(
    access: TileAccess, value: SSAValue, positions: SSAValue, size: Size, combiner: str | None
) -> None:
    """`size` is that of the axis which the positions index. An empty one has no element 0."""

    def update(_: Values) -> Values:
        new = access.writer.apply(combiner, access.load([positions]), value) if combiner else value
        access.store(new, [positions])
        return []

    access.writer.when(0, size, [], update)
