"""One step along a serial axis: what is stored, and where."""

from __future__ import annotations

from ....dialects.core.sizes.expr import Size
from ....dialects.loop.builder import Value
from .memory import TileAccess


def scatter(
    access: TileAccess, value: Value, positions: Value, size: Size, combiner: str | None
) -> None:
    """`size` is that of the axis which the positions index. An empty one has no element 0."""

    def update() -> None:
        new = access.builder.apply(combiner, access.load([positions]), value) if combiner else value
        access.store(new, [positions])

    access.builder.when(0, size, update)
