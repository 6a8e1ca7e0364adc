"""The machine's limits, measured with two small programs that Braze compiles like any other."""

from __future__ import annotations

import timeit
from typing import NamedTuple

import numpy as np

from ...dialects.core.text import parse_module
from ...dialects.core.types.literal import Array
from ...dialects.targets.target import Target, set_target
from ..model import native_model

# Steps of every accumulator. They take a few milliseconds, which dwarfs waking the threads.
_FMA_STEPS = 1_000_000
# More than the last-level cache of most processors.
_STREAMED_BYTES = 256 * 2**20
# A thread reads this many places at once, as one stream cannot keep enough misses in flight.
_STREAMS = 4
# A limit is the best of this many runs.
_TRIES = 12


class Limits(NamedTuple):
    """For all the threads together."""

    flops_per_second: float
    bytes_per_second: float


def measure_limits(target: Target, threads: int) -> Limits:
    return Limits(_fma_rate(target, threads), _read_rate(target, threads))


def _fma_rate(target: Target, threads: int) -> float:
    """Independent chains hide the latency. A quarter of the registers is left for the operands."""
    rows, lanes = target.registers * 3 // 4, target.lanes
    tile = f"vector<{rows}x{lanes}xf32>"
    body = f"""
      %first = loop.load %x[row * {lanes}] : {tile}
      %factor = loop.load %x[0] : f32
      %last = loop.for %k = 0 to {_FMA_STEPS} carry(%sum = %first) -> {tile} {{
        %next = scalar.fma %factor, %factor, %sum : {tile}
        loop.yield %next
      }}"""
    seconds = _time(body, np.ones(rows * lanes, np.float32), rows, lanes, target, threads)
    return 2 * rows * lanes * _FMA_STEPS * threads / seconds


def _read_rate(target: Target, threads: int) -> float:
    lanes = 2 * target.lanes
    steps = _STREAMED_BYTES // (4 * lanes * _STREAMS * threads)
    tile, stream = f"vector<{_STREAMS}x{lanes}xf32>", steps * lanes
    body = f"""
      %first = loop.load %x[0] : {tile}
      %last = loop.for %k = 0 to {steps} carry(%sum = %first) -> {tile} {{
        %read = loop.load %x[(%thread * {_STREAMS} + row) * {stream} + %k * {lanes}] : {tile}
        %next = scalar.add %sum, %read : {tile}
        loop.yield %next
      }}"""
    data = np.ones(threads * _STREAMS * stream, np.float32)
    return data.nbytes / _time(body, data, _STREAMS, lanes, target, threads)


def _time(body: str, x: Array, rows: int, lanes: int, target: Target, threads: int) -> float:
    """The seconds for every thread to run `body`, which makes the tile `%last` from `%x`."""
    arguments = f"%x: !loop.buffer<f32[{x.size}]>, %y: !loop.buffer<f32[{threads * rows * lanes}]>"
    module = parse_module(f"""
      loop.kernel @k({arguments}) {{
        loop.parallel %thread = 0 to {threads} {{
          {body}
          loop.store %y[(%thread * {rows} + row) * {lanes}], %last
        }}
      }}
      func.func @main({arguments}) attributes {{inputs = ["x"], outputs = ["y"]}} {{
        loop.call @k(%x, %y)
        func.return
      }}""")
    set_target(module, target)
    model = native_model(module, threads)
    return min(timeit.repeat(lambda: model(x), number=1, repeat=_TRIES))
