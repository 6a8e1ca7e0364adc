"""Computing one tile of a stage, and handing it to its readers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import Block, Region, SSAValue

from ....dialects import loop
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import flatten
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.sizes.expr_syntax import slot, slot_names
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import BufferType
from ....dialects.loop.builder import Builder, Value, Values
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Source
from ....dialects.te import Kernel, Loop, Merge, Output, Stage
from ....dialects.te.combiners import running_merge
from ....dialects.te.halos import localized
from ....dialects.te.instruction_legality import accumulated, depth_of
from ....dialects.te.kernel import Path
from ....dialects.te.legality import register_loops
from ....dialects.te.parallel_legality import has_phases
from . import reductions
from .accumulators import add_accumulators
from .elements import Elements
from .iteration import Span, step_of
from .memory import TileAccess
from .serial import scatter
from .storage import Storage
from .tile import Tile, tile_loops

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
        self.halos = localized(kernel)
        self.kernel = kernel = self.halos.kernel
        self.builder = Builder(block, kernel.location, checked=False)
        self.spans: dict[Loop, Span] = {}
        self.accumulators: dict[Total, Values] = {}
        in_phases = has_phases(kernel)
        self._starts = add_accumulators(kernel)
        self._producers = kernel.producers()
        self._rings = {ring.stage: ring for ring in self.halos.rings.values()}
        self.storage = Storage(kernel, self._starts, in_phases)
        self.reducing: dict[Loop, list[Stage]] = defaultdict(list)
        """For each loop, the stages whose accumulators it carries."""
        for stage, path in self.storage.paths.items():
            for each in register_loops(stage, path):
                self.reducing[each].append(stage)
        self._flat: dict[Source, Source] = {}
        self._registers: dict[Source, Value] = {}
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

    @property
    def private_buffers(self) -> list[SSAValue]:
        """Those that no two phases use."""
        windows = self.storage.windows.items()
        own = [stage for stage, each in windows if not self.storage.is_between_phases(each.within)]
        return [self._buffers[result] for stage in own for result in stage.results]

    def halo_starts(self) -> dict[str, Size]:
        """The values that the variables in the origins of halos have here."""
        return {
            name: expr.minimum(self.spans[each].start, last) if step > 1 else self.spans[each].start
            for name, (each, step, last) in self.halos.starts.items()
            if each in self.spans
        }

    def compute(self, stage: Stage) -> None:
        if stage.combiner and stage not in self.accumulators:  # No loop of its own carries them.
            if self._is_one_term(stage):
                self.builder.location, tile = stage.location, self._tile(stage)
                values = self._elements(stage, tile).write(accumulated(stage))
                return self._accumulate(stage, tile, values)
            self.start_reduction(stage)
            self.compute(stage)
            return self.finish_reduction(stage)
        self.builder.location = stage.location
        group = elements = self._elements(stage, self._tile(stage))
        if not stage.combiner:
            return self._publish(stage, elements.tile, elements.write(stage.values))
        if depth_of(stage) > 1:
            path = self.storage.paths[stage]
            path = tuple(o for o in path if o.kind != "lanes" or o.axis not in stage.axes)
            group = self._elements(stage, self._tile_in(stage, path))
        self.accumulators[stage] = reductions.step(stage, elements, group, self.accumulators[stage])

    def start_reduction(self, stage: Stage) -> None:
        """An accumulator has the stage's kept tile, times the tile of its reduced loops."""
        self.builder.location = stage.location
        rows, lanes = (
            size * self._reduced_size(stage, kind)
            for size, kind in zip(self._kept_tile(stage).shape, _TILE_KINDS, strict=True)
        )
        shapes = [(rows, lanes if varies else 1) for varies in self._varies_in_lanes(stage)]
        self.accumulators[stage] = reductions.identities(self.builder, stage.merge(), shapes)

    def finish_reduction(self, stage: Stage) -> None:
        totals, tile = self._total(stage), self._kept_tile(stage)
        if stage in self._starts:
            return self._accumulate(stage, tile, totals)
        pairs = zip(totals, stage.values, strict=True)
        self._publish(stage, tile, [total.cast(value.dtype) for total, value in pairs])

    def start_running_totals(self, node: Loop) -> list[Output]:
        """Those that the loop is the serial axis of."""
        outputs: list[Output] = []
        for output, serial in self.kernel.serial_outputs():
            stage = self._producers[output.source]
            if self.storage.paths[stage][-1] is node and not serial.positions:
                merge = running_merge(str(serial.combiner), output.source.spec.dtype)
                shape = self._tile(stage).shape
                self.accumulators[output] = reductions.identities(self.builder, merge, [shape])
                outputs.append(output)
        return outputs

    def prefetch(self, source: Source, offset: Size) -> None:
        self.builder.prefetch(self._buffers[source], offset)

    def carried(self, totals: Sequence[Total]) -> Values:
        return [value for total in totals for value in self.accumulators[total]]

    def restore(self, totals: Sequence[Total], carried: Values) -> None:
        values = iter(carried)
        for total in totals:
            self.accumulators[total] = [next(values) for _ in self.accumulators[total]]

    def _is_one_term(self, stage: Stage) -> bool:
        """Whether a merge's tile has a single term for each result, to merge into memory."""
        loops = [each for each in self.storage.paths[stage] if each.axis in stage.reduced]
        is_single = all(each.kind in ("each", "by") and each.threads == 1 for each in loops)
        return isinstance(stage.combiner, Merge) and stage in self._starts and is_single

    def _elements(self, stage: Stage, tile: Tile) -> Elements:
        return Elements(self.builder, tile, partial(self._read, stage, tile))

    def _allocate(self) -> None:
        for stage in self.storage.windows:
            for result in stage.results:
                self._buffers[result] = self._new_buffer(stage, result)

    def _new_buffer(self, stage: Stage, result: Source) -> SSAValue:
        return self.builder.alloc(self._buffer_shape(stage), result.spec.dtype)

    def _buffer_shape(self, stage: Stage) -> Shape:
        return self._kept_shape(stage)

    def _kept_shape(self, stage: Stage) -> Shape:
        ring, sizes = self._rings.get(stage), self.storage.windows[stage].shape
        pairs = zip(stage.axes, sizes, strict=True)
        return tuple(ring.size if ring and axis == ring.axis else size for axis, size in pairs)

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
                values = reductions.folded(self.builder, stage, values, axis)
        return values

    def _flattened(self, stage: Stage, load: Load) -> Load:
        """The digits of a merged axis join up again only before a tile's variables go into them."""
        is_clamped = any(_is_clamped(load, axis) for axis in range(len(load.index)))
        if is_clamped or load.source in self._producers:
            return load
        if load.source not in self._flat:
            flat = self._flat[load.source] = Source(Spec((load.source.spec.size,), load.dtype))
            self._buffers[flat] = self._buffers[load.source]
        offset = stage.bounds().flatten(load.index, load.source.shape)
        return terms.load(self._flat[load.source], (offset,), load.operands)

    def _tile(self, stage: Stage) -> Tile:
        return self._tile_in(stage, self.storage.paths[stage])

    def _kept_tile(self, stage: Stage) -> Tile:
        path = self.storage.paths[stage]
        return self._tile_in(stage, tuple(each for each in path if each.axis in stage.axes))

    def _tile_in(self, stage: Stage, path: Path) -> Tile:
        tile = Tile(stage, path, self.spans, self.builder.extents)
        tile.at.update(self.halo_starts())
        return tile

    def _reduced_size(self, stage: Stage, kind: str) -> int:
        """How many accumulators one result has along the rows or the lanes."""
        loops = tile_loops(stage, self.storage.paths[stage], kind)
        size = math.prod(step_of(each) for each in loops if each.axis in stage.reduced)
        return size // depth_of(stage) if kind == "lanes" else size

    def _publish(self, stage: Stage, tile: Tile, values: Values) -> None:
        self._registers.update(zip(stage.results, values, strict=True))
        for result in stage.results if stage in self.storage.windows else ():
            store = partial(self._in_window(result, tile).store, self._registers[result])
            self._once(stage, self.storage.windows[stage].within, store)
        for output in self.kernel.outputs_of(stage):
            self._store(output, self._in_output(output, tile))

    def _accumulate(self, stage: Stage, tile: Tile, totals: Values) -> None:
        """Merge a tile's totals with those that wait in memory."""
        start = self._starts[stage]
        window = self.storage.windows.get(start)
        places = [self._in_output(output, tile) for output in self.kernel.outputs_of(start)]
        places = places or [self._in_window(result, tile) for result in start.results]

        def narrowed(states: Values) -> Values:
            pairs = zip(states, self._varies_in_lanes(stage), strict=True)
            return [x if v or x.shape[1] == 1 else self.builder.shuffle(x, [0]) for x, v in pairs]

        def update() -> None:
            old = narrowed([place.load() for place in places])
            new = reductions.merged(self.builder, stage.merge(), old, narrowed(totals))
            for place, value in zip(places, new, strict=True):
                place.store(value)

        self._once(stage, window.within if window else (), update)

    def _varies_in_lanes(self, stage: Stage) -> list[bool]:
        """For each state of a reduction. One that is the same in every lane is merged only once."""
        lanes = {each.axis for each in tile_loops(stage, self.storage.paths[stage], "lanes")}
        is_plain = not isinstance(stage.combiner, Merge) or not lanes <= stage.axes.keys()
        return [is_plain or not axes.isdisjoint(lanes) for axes in reductions.state_axes(stage)]

    def _in_window(self, result: Source, tile: Tile) -> TileAccess:
        index = tuple(tile.at[axis] for axis in self._producers[result].axes)
        return TileAccess(self.builder, tile, self._buffers[result], self._offset(result, index))

    def _in_output(self, output: Output, tile: Tile) -> TileAccess:
        bounds = self._producers[output.source].bounds()
        offset = bounds.flatten(output.at, self.kernel.results[output.number].shape)
        offset = expr.substitute(offset, tile.at)
        return TileAccess(self.builder, tile, self._outputs[output.number], offset)

    def _store(self, output: Output, access: TileAccess) -> None:
        value, serial = self._registers[output.source], output.serial
        once = partial(self._once, self._producers[output.source], ())
        if serial and serial.positions:
            size = self.kernel.results[output.number].shape[output.at.index(slot(0))]
            positions = self._registers[serial.positions]
            return once(partial(scatter, access, value, positions, size, serial.combiner))
        if serial:
            dtype, old = output.source.spec.dtype, self.accumulators[output]
            merge = running_merge(str(serial.combiner), dtype)
            new = reductions.merged(self.builder, merge, old, [value.cast(old[0].dtype)])
            self.accumulators[output], value = new, new[0].cast(dtype)
        once(partial(access.store, value))

    def _read(self, reader: Stage, tile: Tile, load: Load, computed: Values) -> Value:
        if (self._producers.get(load.source), reader) in self.storage.in_registers:
            return self._registers[load.source]
        offset = self._offset(load.source, load.index)
        access = TileAccess(self.builder, tile, self._buffers[load.source], offset)
        if producer := self._producers.get(load.source):
            access.has_gaps = any(each.pad for each in self.storage.paths[producer])
        for axis, size in enumerate(load.source.shape):
            if not expr.symbols(size) or not _is_clamped(load, axis):
                continue
            # A tile's place may bring in a size with a `max`, which clamps nothing.
            written = [each for each in reader.loads() if each.source is load.source]
            if not written or any(_is_clamped(each, axis) for each in written):
                access.is_filled *= expr.minimum(size, 1)
        return access.load(computed)

    def _offset(self, source: Source, index: Shape) -> Size:
        if source not in self._producers:
            return flatten(index, source.shape)
        stage = self._producers[source]
        at = [
            self.spans[each].place(i) if each else i
            for i, each in zip(index, self.storage.windows[stage].loops, strict=True)
        ]
        if ring := self._rings.get(stage):
            position = list(stage.axes).index(ring.axis)
            whole = at[position] + expr.substitute(ring.origin, self.halo_starts())
            at[position] = whole % ring.size
        return self._buffer_offset(stage, tuple(at))


def _is_clamped(load: Load, axis: int) -> bool:
    """Whether an index comes from the data or is clamped, and so is 0 even along an empty axis."""
    index = load.index[axis]
    if not isinstance(index, expr.Expr):
        return False
    from_data = expr.variables(index).intersection(slot_names(len(load.operands)))
    return bool(from_data) or any(atom.kind == "max" for atom in expr.atoms_of(index))
