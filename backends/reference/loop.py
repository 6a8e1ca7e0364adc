"""The interpreter for the loop level, which is also its checker.

Each operation is turned once into a closure over a frame of values. Buffers lie where the memory
plan puts them, so a plan that overlaps two live ones is an error, as is any access out of bounds or
to memory that was never written. It runs as one thread: `paths.py` checks the barriers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter_ns
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...dialects import loop, scalar
from ...dialects.core import program
from ...dialects.core.locations import LocatedError, error_at
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import room_for
from ...dialects.core.sizes.open_sizes import data_sizes, own_sizes
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.loop.control import Counting
from ...dialects.loop.grid import GridOp
from ...dialects.loop.tiles import TileOp
from ...errors import BrazeError
from ...runtime.capacities import Capacities
from . import tiles
from .block import private_memory, thread_block
from .decisions import resized_step, size_step, while_step
from .frame import Body, Frame, Step, index_function
from .grid import ANY_NUMBER_OF_BLOCKS, grid_step
from .memory import Buffer, Memory, WatchedBuffer
from .warps import copy_step


def evaluate_buffers(
    module: ModuleOp, inputs: Sequence[Array], sizes: dict[str, int]
) -> list[Array]:
    """The sizes that the data gives are added to `sizes`."""

    def attempt(room: Mapping[str, int]) -> list[Array]:
        outputs = _evaluate(module, inputs, last := {**sizes, **room})
        sizes.update(last)
        return outputs

    return Capacities(data_sizes(program.main_function(module))).run(attempt)


def _evaluate(module: ModuleOp, inputs: Sequence[Array], sizes: dict[str, int]) -> list[Array]:
    main = program.main_function(module)
    names, ports = data_sizes(main), program.signature(main)[1]
    interpreter = _Interpreter(module, sizes, names)
    if init := program.init_function(module):
        interpreter.routine(init.body.block)([])
    interpreter.freeze_globals()
    rooms = [room_for(spec, names) for _, spec in ports]
    buffers = [Buffer.alone(expr.evaluate(room.size, sizes), room.dtype) for room in rooms]
    for result, given in program.donations(main).items():
        buffers[result].write(np.arange(inputs[given].size), inputs[given].reshape(-1))
    interpreter.routine(main.body.block)([*map(Buffer, inputs), *buffers])
    outputs: list[Array] = []
    for (name, spec), buffer in zip(ports, buffers, strict=True):
        shape = [expr.evaluate(size, sizes) for size in spec.shape]
        try:
            outputs.append(buffer.view(0, math.prod(shape)).read_all().reshape(shape))
        except BrazeError as error:
            raise error_at(main, f"in the output {name}, {error}") from None
    return outputs


class _Interpreter:
    def __init__(self, module: ModuleOp, sizes: dict[str, int], data_sizes: Sequence[str]) -> None:
        """The sizes that come from the data are added to `sizes`, and kept up to date there."""
        self.sizes = sizes
        self.data_sizes = set(data_sizes)
        sizes.update(dict.fromkeys(data_sizes, 0))
        self.definitions = program.definitions(module)
        self.routines: dict[Block, Callable[[Sequence[Any]], list[Any]]] = {}
        self.globals: dict[str, Buffer] = {}

    def freeze_globals(self) -> None:
        """Make those that are complete read-only. In the others, the gaps stay errors to read."""
        for buffer in self.globals.values():
            if buffer.writers is not None and buffer.writers.all():
                buffer.writers = None

    def routine(self, block: Block) -> Callable[[Sequence[Any]], list[Any]]:
        """Runs the body of a function or a kernel, with a frame and an arena of its own."""
        if block not in self.routines:
            if isinstance(first := block.first_op, loop.ThreadOp):
                body = thread_block(block, first, self)
            else:
                body = self._body(block)
            allocs = [op for op in block.walk() if isinstance(op, loop.AllocOp)]
            self.routines[block] = lambda arguments: body(self._allocate(allocs), arguments)
        return self.routines[block]

    def _allocate(self, allocs: Sequence[loop.AllocOp]) -> Frame:
        def number(size: expr.Size) -> int:
            return expr.evaluate(size, self.sizes)

        if not allocs:
            return {}
        starts = {op: number(op.offset.data) for op in allocs if op.offset}
        ends: dict[str, int] = {}
        for op, start in starts.items():
            end = start + number(spec_of(op.result).nbytes)
            ends[op.memory_space] = max(ends.get(op.memory_space, 0), end)
        arenas = {space: Memory(end) for space, end in ends.items()}
        frame: Frame = {}
        for op in allocs:
            size, dtype = number(spec_of(op.result).size), spec_of(op.result).dtype
            if op not in starts:
                frame[op.result] = Buffer.alone(size, dtype)
            elif starts[op] < 0:
                raise error_at(op, f"the offset {starts[op]} is outside the arena")
            else:
                frame[op.result] = Buffer.inside(arenas[op.memory_space], starts[op], size, dtype)
        return frame

    def _body(self, block: Block) -> Body:
        ops, parameters = list(block.ops), block.args
        yielded = tuple(ops.pop().operands) if ops and ops[-1].has_trait(IsTerminator) else ()
        sequence = self.sequence(ops)

        def run(frame: Frame, arguments: Sequence[Any]) -> list[Any]:
            frame.update(zip(parameters, arguments, strict=True))
            sequence(frame)
            return [frame[value] for value in yielded]

        return run

    def sequence(self, ops: Sequence[Operation]) -> Step:
        steps = [(op, step) for op in ops if (step := self._resizable_step(op))]

        def run(frame: Frame) -> None:
            for op, step in steps:
                try:
                    step(frame)
                except LocatedError:
                    raise
                except BrazeError as error:
                    raise error_at(op, str(error)) from None

        return run

    def _resizable_step(self, op: Operation) -> Step | None:
        names = sorted(own_sizes(op) & self.data_sizes) if self.data_sizes else []
        return resized_step(lambda: self._step(op), names, self.sizes) if names else self._step(op)

    def _step(self, op: Operation) -> Step | None:
        match op:
            case scalar.ScalarOp():
                return tiles.scalar_step(op)
            case TileOp():
                return tiles.tile_step(op)
            case loop.ContractOp():
                return tiles.contract_step(op)
            case loop.IndexOp():
                return tiles.index_step(op, self.sizes)
            case loop.LoadOp() | loop.GatherOp():
                return tiles.read_step(op, self.sizes)
            case loop.StoreOp() | loop.ScatterOp():
                return tiles.write_step(op, self.sizes)
            case GridOp():
                return grid_step(op, self.sizes)
            case loop.ResidentOp():
                return lambda frame: frame.update({op.result: ANY_NUMBER_OF_BLOCKS})
            case loop.ForOp() | loop.IfOp():
                return self._sequential(op)
            case loop.WhileOp():
                return while_step(op, self._body(op.block))
            case loop.ReadOp():
                return lambda frame: frame.update({op.result: frame[op.buffer].read_all()[0]})
            case loop.SizeOp():
                return size_step(op, self.sizes)
            case loop.StopOp():
                return lambda _: _require(False, op.message.data)
            case loop.ParallelOp():
                return self._parallel(op)
            case loop.CallOp() | loop.ApplyOp():
                return self._call(op)
            case loop.RequireOp():
                return lambda frame: _require(frame[op.condition].all(), op.message.data)
            case loop.ClockOp():
                return lambda frame: frame.update({op.result: np.array([[perf_counter_ns()]])})
            case loop.ConstantOp():
                return _define(op.result, Buffer(op.value.data.array))
            case loop.GlobalOp():
                return _define(op.result, self._global(op))
            case loop.ViewOp():
                return self._view(op)
            case loop.AllocOp():  # In a loop, each iteration gets it uninitialised.
                return lambda frame: frame[op.result].forget()
            case loop.CopyAsyncOp():
                return copy_step(op, self.sizes)
            case loop.WaitMmaOp():
                return lambda frame: frame.update({op.result: frame[op.input]})
            case loop.PrefetchOp() | loop.BarrierOp() | loop.CommitCopiesOp() | loop.WaitCopiesOp():
                return None
            case _:
                raise error_at(op, "this operation cannot be evaluated among buffers")

    def _global(self, op: loop.GlobalOp) -> Buffer:
        if op.symbol.data not in self.globals:
            spec = spec_of(op.result)
            self.globals[op.symbol.data] = Buffer.alone(expr.fixed(spec.size), spec.dtype)
        return self.globals[op.symbol.data]

    def _view(self, op: loop.ViewOp) -> Step:
        offset = index_function(op, op.offset.data, self.sizes)
        size = expr.evaluate(spec_of(op.result).size, self.sizes)
        return lambda frame: frame.update({op.result: frame[op.buffer].view(offset(frame), size)})

    def _call(self, op: loop.CallOp | loop.ApplyOp) -> Step:
        callee = self.definitions[op.callee]
        routine, operands = self.routine(callee.block), tuple(op.operands)
        written = callee.written if isinstance(callee, loop.KernelOp) else []

        def step(frame: Frame) -> None:
            arguments = [frame[operand] for operand in operands]
            interleaved = _interleaved(arguments[: len(written)], written)
            for position in {position for pair in interleaved for position in pair}:
                arguments[position] = WatchedBuffer(arguments[position])
            frame.update(zip(op.results, routine(arguments), strict=True))
            for one, other in interleaved:
                if arguments[one].touched & arguments[other].touched:
                    raise _overlap(one, other)

        return step

    def iterations(self, op: loop.IfOp | Counting) -> Callable[[Frame], list[list[Array]]]:
        """For each time that the body runs, its arguments before the carried ones."""
        bounds = (op.low, op.high) if isinstance(op, loop.IfOp) else (op.start, op.stop)
        low, high = (index_function(op, bound.data, self.sizes) for bound in bounds)
        if isinstance(op, loop.IfOp):
            return lambda frame: [[]] if low(frame) < high(frame) else []
        return lambda frame: [[np.array(i)] for i in range(low(frame), high(frame))]

    def _sequential(self, op: loop.ForOp | loop.IfOp) -> Step:
        iterations, body, initial = self.iterations(op), self._body(op.block), tuple(op.initial)

        def step(frame: Frame) -> None:
            carried = [frame[value] for value in initial]
            for counters in iterations(frame):
                carried = body(frame, counters + carried)
            frame.update(zip(op.results, carried, strict=True))

        return step

    def _parallel(self, op: loop.ParallelOp) -> Step:
        iterations, body = self.iterations(op), self._body(op.block)
        forgetting = private_memory(op)

        def step(frame: Frame) -> None:
            forget = forgetting(frame)
            for counters in iterations(frame):
                body(frame, counters)
                forget()

        return step


def _define(value: SSAValue, buffer: Buffer) -> Step:
    return lambda frame: frame.update({value: buffer})


def _require(condition: object, message: str) -> None:
    if not condition:
        raise BrazeError(message)


def _interleaved(buffers: Sequence[Buffer], written: Sequence[bool]) -> list[tuple[int, int]]:
    """The pairs of written parts of one buffer whose ranges overlap, as columns of a matrix do."""
    pairs: list[tuple[int, int]] = []
    for one in [position for position, flag in enumerate(written) if flag]:
        for other, buffer in enumerate(buffers):
            if other != one and np.may_share_memory(buffers[one].elements, buffer.elements):
                if not written[other] or buffer.identity != buffers[one].identity:
                    raise _overlap(one, other)
                pairs.append((one, other))
    return pairs


def _overlap(written: int, other: int) -> BrazeError:
    return BrazeError(f"argument {written} is written, and overlaps argument {other}")
