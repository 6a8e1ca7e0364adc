"""Finding loads and stores that plainly leave their buffers, before native code runs them."""

from __future__ import annotations

from xdsl.ir import Operation

from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Size
from ..core.sizes.expr_syntax import slot_names
from ..core.types.values import spec_of, tile_shape
from .control import Carrying, Counting
from .memory import LoadOp, StoreOp


def check_overrun(op: Operation) -> None:
    """Only an access that surely runs, at a linear offset in counters of known range, is judged."""
    if not isinstance(op, LoadOp | StoreOp) or op.active is not None:
        return
    rows, lanes = tile_shape([*op.tiles, *op.results][0])
    slots = dict(zip(op.indices, slot_names(len(op.indices)), strict=True))
    extents: dict[str, Size] = {"row": rows, "lane": lanes}
    offset = op.offset.data + expr.variable("lane")
    parent = op.parent_op()
    while isinstance(parent, Carrying):
        if not isinstance(parent, Counting):
            return
        start, stop = parent.start.data, parent.stop.data
        if not (isinstance(start, int) and isinstance(stop, int) and start < stop):
            return
        if name := slots.get(parent.block.args[0]):
            extents[name] = stop - start
            offset = expr.substitute(offset, {name: expr.variable(name) + start})
        parent = parent.parent_op()
    buffer = spec_of(op.buffer)
    require(not Bounds(extents).leaves(offset, buffer.size), f"the access leaves its {buffer}")
