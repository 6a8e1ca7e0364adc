"""Computing one tile of a stage, and handing it to its readers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import Block, Region, SSAValue

from ....dialects import loop
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import flatten
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.sizes.expr_syntax import slot, slot_names
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import BufferType, spec_of, tile_shape
from ....dialects.scalar import terms
from ....dialects.scalar.running import identity
from ....dialects.scalar.terms import Load, Source
from ....dialects.te import Kernel, Loop, Output, Stage
from ....dialects.te.kernel import Path
from .elements import Elements, contract, is_product
from .iteration import Span, step_of
from .memory import TileAccess
from .serial import scatter
from .storage import Storage
from .tile import Tile, tile_loops
from .writer import TileShape, Values, Writer

_TILE_KINDS = ("rows", "lanes")

Total = Stage | Output
"""What a loop carries a value for: a reduction, or a `te.cumulate`."""


class Stages:
    """A loop kernel being written, and the state of the loops around the current place in it."""

    def __init__(self, kernel: Kernel) -> None:
        specs = [source.spec for source in kernel.arguments] + kernel.results
        block = Block(arg_types=[BufferType(spec) for spec in specs])
        self.op = loop.KernelOp.make([], [], [Region(block)], symbol=kernel.name)
        self.op.location = kernel.location
        self.kernel = kernel
        self.writer = Writer(block, kernel.location)
        self.spans: dict[Loop, Span] = {}
        self.accumulators: dict[Total, Values] = {}
        self._producers = kernel.producers()
        self._storage = Storage(kernel)
        self._flat: dict[Source, Source] = {}
        self._registers: dict[Source, SSAValue] = {}
        self._buffers: dict[Source, SSAValue] = dict(
            zip(kernel.arguments, block.args, strict=False)
        )
        self._outputs = block.args[len(kernel.arguments) :]
        self._allocate()
        for source, buffer in self._buffers.items():
            buffer.name_hint = source.name
        for buffer in self._outputs:
            buffer.name_hint = "out"
        for stage in kernel.stages:
            stage.rewrite_loads(partial(self._flattened, stage))
        self._values = {stage: contract(stage.values) for stage in kernel.stages}

    def compute(self, stage: Stage) -> None:
        self.writer.location = stage.location
        tile = self._tile(stage)
        elements = Elements(self.writer, tile, partial(self._read, stage, tile))
        values = terms.reindex(self._values[stage], tile.at, tile.bounds)
        if stage not in self.accumulators:
            return self._publish(stage, tile, elements.write(values))
        for position, (value, old) in enumerate(zip(values, self.accumulators[stage], strict=True)):
            if stage.combiner == "add" and is_product(value):
                function, operands = "fma", [*elements.write(value.operands), old]
            else:
                function, operands = str(stage.combiner), [old, *elements.write([value])]
            dtype = spec_of(old).dtype
            new = self.writer.apply(function, *[self.writer.cast(v, dtype) for v in operands])
            for slack in tile.slacks:
                new = self.writer.apply("select", elements.holds(slack), new, old)
            self.accumulators[stage][position] = new

    def start_reduction(self, stage: Stage) -> None:
        """An accumulator has the stage's kept tile, times the tile of the loops still to come."""
        self.writer.location = stage.location
        rows, lanes = (
            size * self._reduced_size(stage, kind)
            for size, kind in zip(self._tile(stage).shape, _TILE_KINDS, strict=True)
        )
        self.accumulators[stage] = [
            self._start(str(stage.combiner), value.dtype, (rows, lanes)) for value in stage.values
        ]

    def finish_reduction(self, stage: Stage) -> None:
        totals = zip(self._total(stage), stage.values, strict=True)
        values = [self.writer.cast(total, value.dtype) for total, value in totals]
        self._publish(stage, self._tile(stage), values)

    def start_running_totals(self, node: Loop) -> list[Output]:
        """Those that the loop is the serial axis of."""
        outputs: list[Output] = []
        for output, serial in self.kernel.serial_outputs():
            stage, dtype = self._producers[output.source], output.source.spec.dtype
            if self._storage.paths[stage][-1] is node and not serial.positions:
                start = self._start(str(serial.combiner), dtype, self._tile(stage).shape)
                self.accumulators[output] = [start]
                outputs.append(output)
        return outputs

    def prefetch(self, source: Source, offset: Size) -> None:
        self.writer.indexed(loop.PrefetchOp, [self._buffers[source]], offset=offset)

    def carried(self, totals: Sequence[Total]) -> Values:
        return [value for total in totals for value in self.accumulators[total]]

    def restore(self, totals: Sequence[Total], carried: Values) -> None:
        values = iter(carried)
        for total in totals:
            self.accumulators[total] = [next(values) for _ in self.accumulators[total]]

    def _start(self, combiner: str, dtype: DType, shape: TileShape) -> SSAValue:
        """A 16-bit float's sum or product is kept in f32, where it neither stalls nor overflows."""
        if dtype in (DType.F16, DType.BF16) and combiner in ("add", "mul"):
            dtype = DType.F32
        return self.writer.broadcast(self.writer.constant(identity(combiner, dtype), dtype), shape)

    def _allocate(self) -> None:
        for stage in self._storage.windows:
            for result in stage.results:
                type_ = BufferType(result.spec._replace(shape=self._buffer_shape(stage)))
                self._buffers[result] = self.writer.value(loop.AllocOp.make([], [type_]))

    def _buffer_shape(self, stage: Stage) -> Shape:
        return self._storage.windows[stage].shape

    def _buffer_offset(self, stage: Stage, index: Shape) -> Size:
        """`index` counts from the start of the stage's window."""
        return flatten(index, self._buffer_shape(stage))

    def _once(self, stage: Stage, within: Path, store: Callable[[], object]) -> None:
        """Store a tile, if it is this thread's, in memory that lasts one iteration of `within`."""
        store()

    def _total(self, stage: Stage) -> Values:
        values = self.accumulators.pop(stage)
        for axis, kind in enumerate(_TILE_KINDS):
            if self._reduced_size(stage, kind) > 1:
                rows, lanes = tile_shape(values[0])
                shape = (rows, 1) if axis else (1, lanes)
                reduce = partial(self.writer.reshaped, combiner=stage.combiner, axis=axis)
                values = [reduce(loop.ReduceOp, value, shape) for value in values]
        return values

    def _flattened(self, stage: Stage, load: Load) -> Load:
        """The digits of a merged axis join up again only before a tile's variables go into them."""
        is_clamped = any(_is_clamped(index, load) for index in load.index)
        if is_clamped or load.source in self._producers:
            return load
        if load.source not in self._flat:
            flat = self._flat[load.source] = Source(Spec((load.source.spec.size,), load.dtype))
            self._buffers[flat] = self._buffers[load.source]
        offset = stage.bounds().flatten(load.index, load.source.shape)
        return terms.load(self._flat[load.source], (offset,), load.operands)

    def _tile(self, stage: Stage) -> Tile:
        return Tile(stage, self._storage.paths[stage], self.spans, self.writer.extents)

    def _reduced_size(self, stage: Stage, kind: str) -> int:
        loops = tile_loops(stage, self._storage.paths[stage], kind)
        return expr.fixed(
            expr.product([step_of(each) for each in loops if each.axis in stage.reduced])
        )

    def _publish(self, stage: Stage, tile: Tile, values: Values) -> None:
        index = tuple(tile.at[axis] for axis in stage.axes)
        self._registers.update(zip(stage.results, values, strict=True))
        for result in stage.results if stage in self._storage.windows else ():
            access = TileAccess(
                self.writer, tile, self._buffers[result], self._offset(result, index)
            )
            within = self._storage.windows[stage].within
            self._once(stage, within, partial(access.store, self._registers[result]))
        for output in self.kernel.outputs_of(stage):
            offset = stage.bounds().flatten(output.at, self.kernel.results[output.number].shape)
            offset = expr.substitute(offset, tile.at)
            self._store(output, TileAccess(self.writer, tile, self._outputs[output.number], offset))

    def _store(self, output: Output, access: TileAccess) -> None:
        value, serial = self._registers[output.source], output.serial
        once = partial(self._once, self._producers[output.source], ())
        if serial and serial.positions:
            size = self.kernel.results[output.number].shape[output.at.index(slot(0))]
            positions = self._registers[serial.positions]
            return once(partial(scatter, access, value, positions, size, serial.combiner))
        if serial:
            (old,), cast = self.accumulators[output], self.writer.cast
            total = self.writer.apply(str(serial.combiner), old, cast(value, spec_of(old).dtype))
            self.accumulators[output], value = [total], cast(total, output.source.spec.dtype)
        once(partial(access.store, value))

    def _read(self, reader: Stage, tile: Tile, load: Load, computed: Values) -> SSAValue:
        if (self._producers.get(load.source), reader) in self._storage.in_registers:
            return self._registers[load.source]
        offset = self._offset(load.source, load.index)
        access = TileAccess(self.writer, tile, self._buffers[load.source], offset)
        for index, size in zip(load.index, load.source.shape, strict=True):
            if expr.symbols(size) and _is_clamped(index, load):
                access.is_filled *= expr.minimum(size, 1)
        return access.load(computed)

    def _offset(self, source: Source, index: Shape) -> Size:
        if source not in self._producers:
            return flatten(index, source.shape)
        stage = self._producers[source]
        starts = [
            self.spans[each].start if each else 0 for each in self._storage.windows[stage].loops
        ]
        return self._buffer_offset(stage, tuple(i - n for i, n in zip(index, starts, strict=True)))


def _is_clamped(index: Size, load: Load) -> bool:
    """Whether an index may be 0 only because it had to be something."""
    from_data = expr.variables(index).intersection(slot_names(len(load.operands)))
    return bool(from_data) or any(atom.kind == "max" for atom in expr.atoms_of(index))
