"""The barrier and the mailboxes by which a kernel's blocks wait for each other."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from ...dialects import loop
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.grid import GridOp
from ..llvm.builder import Builder
from ..llvm.indices import Indices
from ..llvm.tiles import Tile
from ..llvm.values import I32, I64, Type, Value, constant, register_element

_WHOLE_GPU = 'syncscope("device")'


def emit_grid_op(
    op: GridOp, indices: Indices, buffer: Value, tiles: Sequence[Tile], thread: Value
) -> Tile | None:
    """Returns the tile that a `loop.receive` gives."""
    code, (number,) = indices.code, tiles[-1].registers
    if isinstance(op, loop.GridSyncOp):
        return _barrier(
            code, indices.at_row(0).address(buffer, "i32", op.offset.data), number, thread
        )
    data = op.result if isinstance(op, loop.ReceiveOp) else op.tiles[0]
    shape = rows, lanes = tile_shape(data)
    starts = [indices.at_row(row).address(buffer, "i64", op.offset.data) for row in range(rows)]
    places = [code.offset(start, "i64", lane) for start in starts for lane in range(lanes)]
    if isinstance(op, loop.SendOp):
        return _send(code, places, tiles[0].registers, number)
    dtype, words = spec_of(data).dtype, _receive(code, places, number)
    return Tile.of(
        dtype, shape, [code.convert("bitcast", w, register_element(dtype)) for w in words]
    )


def _barrier(code: Builder, counter: Value, arrivals: Value, thread: Value) -> None:
    """One thread arrives and waits for its block. Its release and acquire cover the others too."""
    sync = partial(code.call, "llvm.nvvm.barrier.cta.sync.aligned.all", [constant(I32, 0)])

    def poll() -> tuple[Value, list[Value]]:
        seen = code.emit(I32, f"load atomic i32, {counter} {_WHOLE_GPU} acquire, align 4")
        # The difference stays right when the counter wraps round.
        return code.compare("icmp slt", code.binary("sub", seen, arrivals), 0), []

    sync()
    with code.when(code.compare("icmp eq", thread, 0)):
        # LLVM would ask for the old value, and wait for it.
        space = Type("ptr addrspace(1)")
        address = code.pure(space, f"addrspacecast {counter} to {space}")
        add = "red.release.gpu.global.add.u32 [$0], 1;"
        code.do(f'call void asm sideeffect "{add}", "l,~{{memory}}"({address})')
        code.repeat([], poll)
    sync()


def _send(code: Builder, places: Sequence[Value], values: Sequence[Value], tag: Value) -> None:
    high = code.binary("shl", code.convert("zext", tag, "i64"), 32)
    for place, value in zip(places, values, strict=True):
        low = code.convert("zext", code.convert("bitcast", value, "i32"), "i64")
        message = code.binary("or", high, low)
        code.do(f"store atomic {message}, {place} {_WHOLE_GPU} monotonic, align 8")


def _receive(code: Builder, places: Sequence[Value], tag: Value) -> list[Value]:
    """Each try reads all the places, so that their loads overlap."""

    def poll(*_: Value) -> tuple[Value, list[Value]]:
        read = f"load atomic i64, {{}} {_WHOLE_GPU} monotonic, align 8"
        messages = [code.emit(I64, read.format(place)) for place in places]
        tags = [code.convert("trunc", code.binary("lshr", each, 32), "i32") for each in messages]
        missing = [code.compare("icmp ne", each, tag) for each in tags]
        words = [code.convert("trunc", each, "i32") for each in messages]
        return reduce(partial(code.binary, "or"), missing), words

    return code.repeat([constant(I32, 0)] * len(places), poll)
