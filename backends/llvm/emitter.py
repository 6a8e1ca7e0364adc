"""The walk over the body of a kernel or a function, which writes LLVM text for each operation.

Each value of loop IR maps to a `Tile`: rows of LLVM registers. An operation on tiles is written
once for each register. With 8 lanes in a register, a `scalar.add` of `vector<6x16xf32>` is 12
`fadd`s. A loop's carried tiles become one phi for each register.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import loop, scalar
from ...dialects.core.locations import error_at
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.control import Carrying, Counting
from ...dialects.loop.indexing import Indexed
from ...dialects.loop.memory import MemoryOp
from ...dialects.loop.tiles import TileOp
from . import arithmetic, memory, tiles
from .builder import Builder, Unit
from .carrying import carry
from .casts import HALVES
from .contract import contract
from .indices import Indices
from .tiles import Tile
from .values import I64, Type, Value, constant, listed, memory_element, poison, register_element
from .widths import lane_factors

RunRange = Callable[[Value, Value], object]
LoopBody = Callable[..., Sequence[Value]]


class Emitter:
    """Emits the operations that are alike on every processor.

    A back end derives from it, and supplies `symbol`, `share`, `require` and `emit_other`.
    """

    def __init__(self, unit: Unit) -> None:
        self.code = Builder(unit)
        self.buffers: dict[SSAValue, Value] = {}
        self.tiles: dict[SSAValue, Tile] = {}

    def symbol(self, name: str) -> Value:
        """The value of an open size."""
        raise NotImplementedError

    def share(self, op: loop.ParallelOp, start: Value, stop: Value, run: RunRange) -> None:
        """Call `run(first, stop)` for this thread's part of a parallel loop."""
        raise NotImplementedError

    def require(self, holds: Value, message: str) -> None:
        """Flag an error, and go on."""
        raise NotImplementedError

    def emit_other(self, op: Operation) -> None:
        """An operation that makes a buffer, calls a kernel or waits for other threads."""
        raise error_at(op, "native code cannot be made of this operation")

    def emit_block(self, block: Block) -> None:
        code, machine = self.code, self.code.machine
        factors = lane_factors(block) if machine.lanes > 1 else {}
        for op in block.ops:
            if op in factors:
                code.machine = replace(machine, lanes=machine.lanes * factors[op])
            self.emit_op(op)
            code.machine = machine

    def emit_op(self, op: Operation) -> None:
        match op:
            case scalar.ScalarOp():
                self.tiles[op.result] = self._compute(op)
            case MemoryOp():
                self._access(op)
            case Carrying():
                self._carry(op)
            case loop.ContractOp():
                self.code.unit.instructions.setdefault(op.using.data, op.location)
                operands = [self.tiles[operand] for operand in op.operands]
                self.tiles[op.result] = contract(self.code, op.instruction, *operands)
            case loop.IndexOp():
                self.tiles[op.result] = self._index(op)
            case TileOp() if not isinstance(op, loop.ApproximateOp):
                self.tiles[op.result] = self._rearrange(op)
            case loop.ApplyOp():
                self._apply(op)
            case loop.RequireOp():
                holds = tiles.all_true(self.code, self.tiles[op.condition])
                self.require(holds, op.message.data)
            case loop.ClockOp():
                call = self.code.declared_call(I64, "llvm.readcyclecounter", [])
                self._bind(op.results, [self.code.emit(I64, call)])
            case loop.YieldOp() | ReturnOp():
                pass
            case _:
                self.emit_other(op)

    def count(
        self, op: Counting, start: Value, stop: Value, initial: Sequence[Value], body: LoopBody
    ) -> list[Value]:
        """Emit a counted loop. The CPU overrides this, to poll for signals in a long one."""
        return self.code.loop(start, stop, initial, body)

    def emit_function(self, op: loop.FunctionOp) -> None:
        """Define a `loop.function`, which takes registers and returns a structure of them."""
        code = self.code
        types = [type_ for argument in op.block.args for type_ in self._types(argument)]
        parameters = [Value(type_, f"%x{number}") for number, type_ in enumerate(types)]
        self._bind(op.block.args, parameters)
        self.emit_block(op.block)
        registers = self._registers(op.terminator.operands)
        result = poison(_structure(register.type for register in registers))
        for number, register in enumerate(registers):
            result = code.pure(result.type, f"insertvalue {result}, {register}, {number}")
        name = code.unit.name_for(op.symbol_name)
        code.define(name, parameters, f"internal fastcc {result.type}", str(result))

    def indices(self, op: Indexed | None = None) -> Indices:
        """The evaluator of an operation's expressions, or of sizes alone."""
        values = self._registers(op.indices) if op else []
        variables = dict(zip(slot_names(len(values)), values, strict=True))
        return Indices(self.code, self.symbol, variables)

    def _compute(self, op: scalar.ScalarOp) -> Tile:
        code, operands = self.code, [self.tiles[operand] for operand in op.operands]
        if isinstance(op, scalar.ConstantOp):
            return Tile(op.dtype, 1, [[self._constant(op)]])
        if isinstance(op, scalar.CastOp):
            return tiles.convert(code, operands[0], op.dtype)
        if isinstance(op, scalar.FunctionOp):
            function = partial(arithmetic.apply, code, op.FUNCTION.name, operands[-1].dtype)
        else:
            function = partial(code.convert, "bitcast", element=register_element(op.dtype))
        return tiles.elementwise(code, function, operands, op.dtype, tile_shape(op.result))

    def _constant(self, op: scalar.ConstantOp) -> Value:
        array, type_ = op.value.data.array, Type(register_element(op.dtype))
        bits = int.from_bytes(array.tobytes(), "little")
        if op.dtype in HALVES:
            return constant(type_, bits)
        if math.isnan(number := array.item()):  # Python's float may not keep a NaN's bits.
            return Value(type_, f"bitcast (i{op.dtype.bits} {bits} to {type_})", 0, number)
        return constant(type_, number)

    def _index(self, op: loop.IndexOp) -> Tile:
        dtype, (rows, lanes) = spec_of(op.result).dtype, tile_shape(op.result)
        type_, indices = tiles.register_type(self.code, dtype, lanes), self.indices(op)
        registers = [
            indices.at_row(row).register(op.value.data, type_, span.start)
            for row in range(rows)
            for span in tiles.spans(self.code, lanes)
        ]
        return Tile.of(dtype, (rows, lanes), registers)

    def _rearrange(self, op: TileOp) -> Tile:
        code, tile = self.code, self.tiles[op.input]
        match op:
            case loop.BroadcastOp():
                return tiles.broadcast(code, tile, tile_shape(op.result))
            case loop.ShuffleOp():
                return tiles.shuffle(code, tile, op.lanes.data)
            case loop.TransposeOp():
                return tiles.transpose(code, tile)
            case loop.ReduceOp():
                return tiles.reduce(code, tile, op.combiner.data, op.axis.data)
            case _:
                return tiles.reshape(code, tile, tile_shape(op.result))

    def _access(self, op: MemoryOp) -> None:
        dtype, indices = spec_of(op.buffer).dtype, self.indices(op)
        moved = [*op.tiles, *op.results]
        rows, lanes = tile_shape(moved[0]) if moved else (1, 1)
        buffer, element = self.buffers[op.buffer], memory_element(dtype)
        starts = indices.row_addresses(buffer, element, op.offset.data, rows)
        active = None if op.active_lanes is None else indices.scalar(op.active_lanes)
        transfer = memory.Transfer(self.code, dtype, lanes, starts, active)
        operands = [self.tiles[tile] for tile in op.tiles]
        match op:
            case loop.LoadOp():
                self.tiles[op.result] = transfer.load()
            case loop.GatherOp():
                self.tiles[op.result] = transfer.gather(*operands)
            case loop.StoreOp():
                transfer.store(*operands)
            case loop.ScatterOp():
                transfer.scatter(*operands)
            case _:
                memory.prefetch(self.code, starts[0])

    def _carry(self, op: Carrying) -> None:
        carries = [carry(self.code, op, n, self.tiles[x]) for n, x in enumerate(op.initial)]
        initial = [each.first() for each in carries]

        def received(values: Sequence[Value]) -> list[Tile]:
            rest, pairs = iter(values), zip(carries, initial, strict=True)
            return [each.received(list(islice(rest, len(own)))) for each, own in pairs]

        def body(*arguments: Value) -> list[Value]:
            counters = len(op.block.args) - len(op.carried)
            self._bind(op.block.args[:counters], arguments)
            self.tiles.update(zip(op.carried, received(arguments[counters:]), strict=True))
            self.emit_block(op.block)
            pairs = zip(carries, op.yielded, strict=True)
            return [value for each, x in pairs for value in each.passed(self.tiles[x])]

        last = received(self._region(op, [value for own in initial for value in own], body))
        for result, each, tile in zip(op.results, carries, last, strict=True):
            self.tiles[result] = each.final(tile)

    def _region(self, op: Carrying, initial: Sequence[Value], body: LoopBody) -> list[Value]:
        """Emit a loop or a condition, and return the registers of its results."""
        code, indices = self.code, self.indices(op)
        if isinstance(op, loop.IfOp):
            low, high = indices.scalar(op.low.data), indices.scalar(op.high.data)
            holds = code.compare("icmp slt", low, high)
            return code.choose(holds, lambda: body(*initial), lambda: initial)
        assert isinstance(op, Counting)
        start, stop = indices.scalar(op.start.data), indices.scalar(op.stop.data)
        if isinstance(op, loop.ParallelOp):
            self.share(op, start, stop, lambda first, end: self.count(op, first, end, [], body))
            return []
        return self.count(op, start, stop, initial, body)

    def _apply(self, op: loop.ApplyOp) -> None:
        code, types = self.code, self._types(op.result)
        structure, name = _structure(types), code.unit.name_for(op.callee)
        arguments = listed(self._registers(op.operands))
        result = code.pure(structure, f"call fastcc {structure} @{name}({arguments})")
        parts = [code.pure(type_, f"extractvalue {result}, {n}") for n, type_ in enumerate(types)]
        self._bind(op.results, parts)

    def _types(self, value: SSAValue) -> list[Type]:
        """The type of each register of a tile."""
        rows, lanes = tile_shape(value)
        type_ = tiles.register_type(self.code, spec_of(value).dtype, lanes)
        return [type_] * (rows * len(tiles.spans(self.code, lanes)))

    def _registers(self, values: Iterable[SSAValue]) -> list[Value]:
        return [register for value in values for register in self.tiles[value].registers]

    def _bind(self, values: Iterable[SSAValue], registers: Sequence[Value]) -> None:
        remaining = iter(registers)
        for value in values:
            own = list(islice(remaining, len(self._types(value))))
            self.tiles[value] = Tile.of(spec_of(value).dtype, tile_shape(value), own)


def _structure(types: Iterable[Type]) -> Type:
    return Type(f"{{{listed(types)}}}")


def planned_offset(op: loop.AllocOp) -> Size:
    if op.offset is None:
        raise error_at(op, "the buffer has no offset; run plan-memory first")
    return op.offset.data
