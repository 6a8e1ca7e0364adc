"""The machine's limits, measured with small programs of loop IR that Braze compiles like any other.

The peak of a kind of arithmetic is the rate of an ideal matmul's inner loop: a tile of independent
accumulators, and operands that come from the first-level cache. For `avx2.vpmaddwd`:

    loop.for %k = 0 to 1048576 carry(%sum = %first) -> vector<4x16xi32> {
      %a = loop.load %x0[%k mod 8 * 8 + row * 2] : vector<4x2xi16>
      %b = loop.load %x1[%k mod 8 * 32] : vector<1x32xi16>
      %next = loop.contract %sum, %a, %b, using = avx2.vpmaddwd : vector<4x16xi32>
      loop.yield %next
    }

Each register has its own pair of operands, and their addresses depend on `%k`. So LLVM can neither
merge two instructions nor move one out of the loop.
"""

from __future__ import annotations

import timeit
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes import expr
from ...dialects.core.text import parse_module
from ...dialects.core.types.dtypes import DType
from ...dialects.targets.rows import known_instructions
from ...dialects.targets.target import Target, set_target
from ..model import native_model
from .work import operations_per_term

# Steps of every accumulator. They take a few milliseconds, which dwarfs waking the threads.
_STEPS = 2**20
# The steps before the operands repeat. Those of so many fit the first-level cache.
_PERIOD = 8
# A tile's row takes an eighth of the registers. Six rows hide any latency, and fewer leave room
# for the temporaries of a step that takes several instructions. The best counts.
_TILE_ROWS = (6, 4, 2)
# More than the last-level cache of most processors.
_STREAMED_BYTES = 256 * 2**20
# A thread reads this many places at once, as one stream cannot keep enough misses in flight.
_STREAMS = 4
# A limit is the best of this many runs.
_TRIES = 12


class Limits(NamedTuple):
    """For all the threads together."""

    operations_per_second: dict[str, float]
    """By kind, as `Work` counts them."""
    bytes_per_second: float

    def seconds_at_peak(self, operations: Mapping[str, int]) -> dict[str, float]:
        return {kind: n / self.operations_per_second[kind] for kind, n in operations.items()}


class Probe(NamedTuple):
    """A program, and the operations or bytes of one run."""

    module: ModuleOp
    amount: int


def measure_limits(target: Target, threads: int, kinds: Iterable[str]) -> Limits:
    def best_rate(probes: Iterable[Probe]) -> float:
        return max(amount / _seconds(module, threads) for module, amount in probes)

    rates = {kind: best_rate(arithmetic_probes(kind, target, threads)) for kind in kinds}
    return Limits(rates, best_rate([_memory_probe(target, threads)]))


def arithmetic_probes(kind: str, target: Target, threads: int) -> list[Probe]:
    return [_arithmetic_probe(kind, rows, target, threads) for rows in _TILE_ROWS]


def _arithmetic_probe(kind: str, rows: int, target: Target, threads: int) -> Probe:
    row = known_instructions().get(kind)
    total = row.term.dtype if row else DType(kind)
    operands, depth = (row.operands, row.depth) if row else ((total, total), 1)
    vectors = target.registers // 8
    if row and row.lanes:
        rows, lanes = rows * row.rows, vectors * row.lanes
    else:
        lanes = vectors * target.vector_bits // total.bits
    # Narrow sums are widened only after several steps, if those follow each other directly.
    unrolled = min(row.narrow_steps, _PERIOD) if row and row.widen else 1
    tile, width = f"vector<{rows}x{lanes}x{total}>", lanes * depth
    shapes = [(rows, depth), *[(1, width)] * (len(operands) - 1)]
    shapes = shapes if len(operands) > 1 else [(rows, width)]

    lines: list[str] = []
    for step in range(unrolled):
        for n, ((down, across), dtype) in enumerate(zip(shapes, operands, strict=True)):
            at = f"((%k mod {_PERIOD} + {step}) * {down} + row) * {across}"
            lines.append(f"%a{n}_{step} = loop.load %x{n}[{at}] : vector<{down}x{across}x{dtype}>")
        given = ", ".join(f"%a{n}_{step}" for n in range(len(operands)))
        before, after = f"%sum{step}", f"%sum{step + 1}"
        if row:
            lines.append(f"{after} = loop.contract {before}, {given}, using = {kind} : {tile}")
        elif total.is_float:
            lines.append(f"{after} = scalar.fma {given}, {before} : {tile}")
        else:
            lines.append(f"%product = scalar.mul {given} : {tile}")
            lines.append(f"{after} = scalar.add {before}, %product : {tile}")
    trips = _STEPS // unrolled
    body = f"""
      %first = loop.load %start[row * {lanes}] : {tile}
      %last = loop.for %k = 0 to {trips} carry(%sum0 = %first) -> {tile} {{
        {" ".join(lines)}
        loop.yield %sum{unrolled}
      }}
      loop.store %y[(%thread * {rows} + row) * {lanes}], %last"""
    inputs = {f"x{n}": f"{dtype}[{2 * _PERIOD * rows * width}]" for n, dtype in enumerate(operands)}
    inputs["start"] = f"{total}[{rows * lanes}]"
    module = _module(body, inputs, f"{total}[{threads * rows * lanes}]", target, threads)
    terms = threads * trips * unrolled * rows * width
    return Probe(module, terms * (operations_per_term(row) if row else 2))


def _memory_probe(target: Target, threads: int) -> Probe:
    lanes = 2 * target.lanes
    steps = _STREAMED_BYTES // (4 * lanes * _STREAMS * threads)
    tile, stream = f"vector<{_STREAMS}x{lanes}xf32>", steps * lanes
    body = f"""
      %first = loop.load %x[0] : {tile}
      %last = loop.for %k = 0 to {steps} carry(%sum = %first) -> {tile} {{
        %read = loop.load %x[(%thread * {_STREAMS} + row) * {stream} + %k * {lanes}] : {tile}
        %next = scalar.add %sum, %read : {tile}
        loop.yield %next
      }}
      loop.store %y[(%thread * {_STREAMS} + row) * {lanes}], %last"""
    size, result = threads * _STREAMS * stream, f"f32[{threads * _STREAMS * lanes}]"
    return Probe(_module(body, {"x": f"f32[{size}]"}, result, target, threads), 4 * size)


def _module(
    body: str, inputs: dict[str, str], result: str, target: Target, threads: int
) -> ModuleOp:
    """Every thread runs `body`, which writes to `%y`."""
    buffers = inputs | {"y": result}
    arguments = ", ".join(f"%{name}: !loop.buffer<{type_}>" for name, type_ in buffers.items())
    names = ", ".join(f'"{name}"' for name in inputs)
    module = parse_module(f"""
      loop.kernel @k({arguments}) {{
        loop.parallel %thread = 0 to {threads} {{ {body} }}
      }}
      func.func @main({arguments}) attributes {{inputs = [{names}], outputs = ["y"]}} {{
        loop.call @k({", ".join(f"%{name}" for name in buffers)})
        func.return
      }}""")
    set_target(module, target)
    return module


def _seconds(module: ModuleOp, threads: int) -> float:
    model = native_model(module, threads)
    inputs = {
        name: np.ones(tuple(map(expr.hint, spec.shape)), spec.dtype.numpy)
        for name, spec in model.inputs
    }
    return min(timeit.repeat(lambda: model.run(inputs), number=1, repeat=_TRIES))
