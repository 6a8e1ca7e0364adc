"""Closures for the loop operations that compute tiles and move them to and from buffers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import loop, scalar
from ...dialects.core.sizes import expr
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.memory import MemoryOp
from ...dialects.loop.tiles import TileOp
from ...dialects.te.evaluation import StageEvaluator
from .frame import Frame, Step, index_function, tile_grid


def scalar_step(op: scalar.ScalarOp) -> Step:
    result, operands, evaluate = op.result, tuple(op.operands), op.evaluate

    def step(frame: Frame) -> None:
        frame[result] = evaluate(*[frame[operand] for operand in operands])

    return step


def tile_step(op: TileOp) -> Step:
    source, result = op.input, op.result
    before, after = tile_shape(source), _shape(result)

    def step(frame: Frame) -> None:
        frame[result] = op.evaluate(frame[source].reshape(before)).reshape(after)

    return step


def contract_step(op: loop.ContractOp) -> Step:
    """From the instruction's meaning."""
    row, evaluator = op.instruction, StageEvaluator({}, {})
    shape = _shape(op.result)

    def step(frame: Frame) -> None:
        tiles = [frame[value].reshape(tile_shape(value)) for value in op.operands]
        parts = [
            tile[:, lane % tile.shape[1] :: row.depth]
            for lane in range(row.depth)
            for tile in tiles[1:]
        ]
        frame[op.result] = evaluator.apply([row.step], [tiles[0], *parts])[0].reshape(shape)

    return step


def index_step(op: loop.IndexOp, sizes: Mapping[str, int]) -> Step:
    result, shape, dtype = op.result, _shape(op.result), spec_of(op.result).dtype.numpy
    value = index_function(op, op.value.data, sizes, tile_grid(*tile_shape(result)))
    zeros = np.zeros(tile_shape(result), np.int64)

    def step(frame: Frame) -> None:
        frame[result] = (zeros + value(frame)).astype(dtype).reshape(shape)

    return step


def read_step(op: loop.LoadOp | loop.GatherOp, sizes: Mapping[str, int]) -> Step:
    buffer, result, shape = op.buffer, op.result, _shape(op.result)
    rows, lanes = tile_shape(result)
    offsets = active_offsets(op, result, sizes)

    def step(frame: Frame) -> None:
        tile = frame[buffer].read(offsets(frame))
        if missing := lanes - tile.shape[1]:
            tile = np.hstack([tile, np.zeros((rows, missing), tile.dtype)])
        frame[result] = tile.reshape(shape)

    return step


def write_step(op: loop.StoreOp | loop.ScatterOp, sizes: Mapping[str, int]) -> Step:
    buffer, data, shape = op.buffer, op.tiles[-1], tile_shape(op.tiles[-1])
    offsets = active_offsets(op, data, sizes)

    def step(frame: Frame) -> None:
        at = offsets(frame)
        frame[buffer].write(at, frame[data].reshape(shape)[:, : at.shape[1]])

    return step


def active_offsets(
    op: MemoryOp, data: SSAValue, sizes: Mapping[str, int]
) -> Callable[[Frame], Array]:
    """The offset of each element of `data`, as rows by active lanes."""
    rows, lanes = tile_shape(data)
    grid = tile_grid(rows, lanes)
    own = op.tiles[0] if isinstance(op, loop.GatherOp | loop.ScatterOp) else None
    within_row = np.zeros((rows, lanes), np.int64) + (grid["lane"] if own is None else 0)
    start = index_function(op, op.offset.data, sizes, grid)
    active = None if op.active is None else index_function(op, op.active.data, sizes)

    def offsets(frame: Frame) -> Array:
        at: Any = within_row + start(frame)
        if own is not None:
            at += frame[own]
        return at if active is None else at[:, : max(active(frame), 0)]

    return offsets


def _shape(tile: SSAValue) -> tuple[int, ...]:
    return tuple(map(expr.hint, spec_of(tile).shape))
