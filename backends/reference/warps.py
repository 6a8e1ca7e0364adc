"""What a GPU's threads do together on tensor cores, and their asynchronous copies.

A copy or a product is complete at once here. Missing waits are for the simulator to find.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from xdsl.ir import Operation

from ...dialects import loop
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import is_buffer, tile_shape
from ...dialects.targets.target import WARP_THREADS
from ...dialects.targets.tensor_cores import QUAD, QUADS
from ...dialects.te.evaluation import StageEvaluator
from .frame import Frame, index_function, tile_grid

Together = Callable[[list[Frame]], None]
"""Takes the frame of every thread through some operations."""

COLLECTIVES = (loop.LoadMatricesOp, loop.MmaOp, loop.MmaAsyncOp)


def collective_step(op: Operation, sizes: Mapping[str, int]) -> Together:
    if isinstance(op, loop.LoadMatricesOp):
        return _by_groups(WARP_THREADS, _load_matrices(op, sizes))
    assert isinstance(op, loop.MmaOp | loop.MmaAsyncOp)
    return _by_groups(op.instruction.threads, _multiply(op, sizes))


def copy_step(op: loop.CopyAsyncOp, sizes: Mapping[str, int]) -> Callable[[Frame], None]:
    grid = tile_grid(op.rows.data, op.lanes.data)
    names = ("offset", "source_offset", "slack")
    start, origin, slack = (index_function(op, op.options.get(n, 0), sizes, grid) for n in names)
    zeros = 0 * grid["row"] + 0 * grid["lane"]

    def step(frame: Frame) -> None:
        source, is_read = frame[op.source], slack(frame) + zeros >= 0
        tile = np.zeros(zeros.shape, source.elements.dtype)
        tile[is_read] = source.read((origin(frame) + grid["lane"] + zeros)[is_read])
        frame[op.buffer].write(start(frame) + grid["lane"] + zeros, tile)

    return step


def _by_groups(threads: int, step: Together) -> Together:
    def run(frames: list[Frame]) -> None:
        for first in range(0, len(frames), threads):
            step(frames[first : first + threads])

    return run


def _load_matrices(op: loop.LoadMatricesOp, sizes: Mapping[str, int]) -> Together:
    rows, lanes = tile_shape(op.result)
    grid = tile_grid(rows, lanes)
    start = index_function(op, op.offset.data, sizes, grid)

    def run(warp: list[Frame]) -> None:
        offsets = np.stack([start(frame) + grid["lane"] + 0 * grid["row"] for frame in warp])
        # The axes are the matrix, its row, the tile's row, and the element.
        matrices = warp[0][op.buffer].read(offsets).reshape(4, QUADS, rows, lanes)
        if op.is_transposed:
            matrices = matrices.swapaxes(1, 3)
        tiles = matrices.reshape(4, QUADS, rows, QUAD, -1).transpose(1, 3, 2, 0, 4)
        for frame, tile in zip(warp, tiles.reshape(WARP_THREADS, rows, lanes), strict=True):
            frame[op.result] = tile

    return run


def _multiply(op: loop.MmaOp | loop.MmaAsyncOp, sizes: Mapping[str, int]) -> Together:
    row, (rows, lanes) = op.instruction, tile_shape(op.result)
    evaluator, warps = StageEvaluator({}, {}), row.threads // WARP_THREADS

    def operand(position: int, height: int) -> Callable[[list[Frame]], Array]:
        """As a matrix, with the terms in the order in which they lie in memory."""
        value = op.operands[position]
        if isinstance(op, loop.MmaAsyncOp) and is_buffer(value):
            offset, grid = op.options[str(op.OFFSETS[position])], tile_grid(height, op.depth.data)
            offsets = index_function(op, offset, sizes, grid)
            return lambda group: group[0][value].read(offsets(group[0]))
        per_word = 4 // row.operands[0].itemsize
        shape = (warps, QUADS, QUAD, tile_shape(value)[0], -1, per_word)
        return lambda group: (
            np.stack([frame[value] for frame in group])
            .reshape(shape)
            .transpose(0, 3, 1, 4, 2, 5)
            .reshape(height, -1)
        )

    left, right = operand(1, warps * rows * QUADS), operand(2, lanes * QUAD)

    def run(group: list[Frame]) -> None:
        (terms,) = evaluator.apply([row.term], [left(group)[:, None], right(group)[None]])
        sums = terms.sum(-1, terms.dtype).reshape(warps, rows, QUADS, lanes // 2, QUAD, 2)
        tiles = sums.transpose(0, 2, 4, 1, 3, 5).reshape(-1, rows, lanes)
        for frame, tile in zip(group, tiles, strict=True):
            frame[op.result] = frame[op.accumulators] + tile

    return run
