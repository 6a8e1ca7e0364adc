"""Doing once what depends only on the weights."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Size
from ...dialects.core.structural import block_key
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Source, Term
from ...dialects.targets.target import target_of
from ...dialects.te.convert import reread
from ...dialects.te.definition import numbered_axes
from ...dialects.te.kernel import Path, common_loops, placements, without_stages
from ..rewriting.base import Pass
from ..rewriting.in_place import in_place
from ..rewriting.kernels import (
    Names,
    add_kernel,
    call_before,
    call_sites,
    constant_arguments,
    is_known,
    replace_kernel,
    storage_of,
)
from ..rewriting.rules import erase_if_unused
from ..te.align_axes import align_axes
from .bit_fields import BitFields
from .default import schedule_kernel
from .packed_origins import composed, is_elementwise
from .packed_tables import index_in, is_only_gathered, strides_of
from .primitives import Schedule

Origins = tuple[te.KernelOp | None, ...]
"""For each argument of a packing, the elementwise kernel in `@init` that makes it, if one does."""


@dataclass(frozen=True)
class HoistPacking(Pass):
    """Move a scheduled stage that reads only weights to `@init`, laid out as its loops read it.

        te.for j lanes 16 {
          te.for k { te.run %panel }       @init:  %packed = graph.call @pack0(%w)
          ... %panel[k, j] ...             kernel: ... %packed[j floordiv 16, k, j mod 16] ...

    The last panel is padded, so that all have the same shape. Integers with a range of 4 or 2 bits
    are stored two or four to a byte, and unpacked at each load. A stage that decodes weights into
    more bytes stays. So does a copy to a GPU's shared memory. Elementwise work on the weights, such
    as a transpose, joins the packing. A gather from weights that are packed reads the packed copy,
    so that only one is kept. On a CPU, weights that are inputs of the model are packed before a
    scan of 8 steps or more that reads them.
    """

    name = "hoist-packing"
    needs_target: ClassVar[bool] = True

    def run(self, module: ModuleOp) -> None:
        sites, init = call_sites(module), _Init(module)
        main = program.main_function(module) if sites else None
        for op in [op for op in module.ops if isinstance(op, te.KernelOp) and op.is_scheduled]:
            calls = sites[op.symbol_name]
            if main and (known := constant_arguments(calls, main)):
                _hoist(op, known, calls, init)
        _gather_from_copies(module, init)
        init.drop_unread_globals()


def _hoist(op: te.KernelOp, known: set[int], calls: list[graph.CallOp], init: _Init) -> None:
    kernel = op.read()
    arguments = list(kernel.arguments)
    constants = {arguments[position] for position in known}
    paths = dict(placements(kernel.schedule or []))
    packs = {
        stage: _Pack(stage, kernel)
        for stage in kernel.stages
        if not (stage.combiner or kernel.outputs_of(stage) or _has_open_size(stage))
        and not any(loop.shared for loop in paths[stage])
        and stage.loads()
        and all(load.source in constants for load in stage.loads())
        and not _is_decoding(stage)
    }
    if not packs:
        return
    kernel.stages = [stage for stage in kernel.stages if stage not in packs]
    kernel.schedule = without_stages(kernel.schedule or [], set(packs))
    for stage in kernel.stages:
        for pack in packs.values():
            stage.rewrite_loads(pack.redirect)
    read = {load.source for stage in kernel.stages for load in stage.loads()}
    read |= {s for _, path in placements(kernel.schedule) for p in path for s, _ in p.prefetches}
    packed = [source for pack in packs.values() for source in pack.packed.values()]
    kernel.arguments = [source for source in arguments if source in read] + packed
    for call in calls:
        values: dict[Source, SSAValue] = dict(zip(arguments, call.operands, strict=True))
        for pack in packs.values():
            operands = [values[source] for source in pack.takes]
            if not all(map(is_known, operands)):
                results = _before_scan(init.kernel_for(pack.kernel), operands, call)
            else:
                results = init.compute(pack.kernel, operands, call)
                if pack.strides:
                    init.packed.setdefault(_identity(operands[0]), (pack, results[0]))
            values.update(zip(pack.packed.values(), results, strict=True))
        new = call_before(call, kernel, [values[source] for source in kernel.arguments])
        old_operands = list(call.operands)
        Rewriter.replace_op(call, [], new.results)
        _erase_unused(old_operands)
    replace_kernel(op, [kernel])


def _before_scan(kernel: te.Kernel, operands: list[SSAValue], user: Operation) -> list[SSAValue]:
    """Call `kernel` before the scan that `user` is in."""
    scan = user.parent_op()
    assert scan is not None

    def outside(value: SSAValue) -> SSAValue:
        if not (isinstance(op := value.owner, Operation) and scan.is_ancestor(op)):
            return value
        clone = op.clone({operand: outside(operand) for operand in op.operands})
        return graph.Builder(scan, op.location).insert(clone)[0].value

    return list(call_before(scan, kernel, list(map(outside, operands))).results)


def _gather_from_copies(module: ModuleOp, init: _Init) -> None:
    sites, main = call_sites(module), program.main_function(module)
    for op in [op for op in module.ops if isinstance(op, te.KernelOp)] if init.packed else ():
        calls = sites[op.symbol_name]
        tables = {
            position: init.packed[table]
            for position in sorted(constant_arguments(calls, main))
            if (table := _identity(calls[0].operands[position])) in init.packed
            and all(_identity(call.operands[position]) == table for call in calls)
        }
        kernel = op.read() if tables else None
        tables = {
            n: t
            for n, t in tables.items()
            if kernel and is_only_gathered(kernel, kernel.arguments[n])
        }
        if not (kernel and tables):
            continue
        for position, (pack, copy) in tables.items():
            kernel.arguments[position] = pack.serve(kernel, kernel.arguments[position])
            assert isinstance(copy.owner, graph.GlobalOp)
            for call in calls:
                old = call.operands[position]
                call.operands[position] = graph.Builder(call).insert(copy.owner.clone())[0].value
                _erase_unused([old])
        replace_kernel(op, [kernel])


def _identity(weight: SSAValue) -> Hashable:
    """Equal for the views of one constant or global."""
    op = storage_of(weight).owner
    return op.symbol.data if isinstance(op, graph.GlobalOp) else op


def _has_open_size(stage: te.Stage) -> bool:
    """Among its axes or in its arithmetic. Open sizes have no value in `@init`."""
    used = [each for term in terms.in_order(stage.values) for each in terms.expressions(term)]
    return bool(expr.symbols(*stage.axes.values(), *used))


def _is_decoding(stage: te.Stage) -> bool:
    read = sum(expr.hint(source.spec.nbytes) for source in {load.source for load in stage.loads()})
    written = sum(expr.hint(result.spec.nbytes) for result in stage.results)
    return terms.cost(stage.values) > 0 and written >= 2 * read


class _Pack:
    """A stage as a kernel, with an axis for each loop that it shared with its readers."""

    def __init__(self, stage: te.Stage, kernel: te.Kernel) -> None:
        paths = dict(placements(kernel.schedule or []))
        shared = common_loops(paths[stage], *[paths[reader] for reader, _ in kernel.reads()[stage]])
        self.stage, self.steps = stage, _steps(stage, shared)
        counts = tuple(expr.ceildiv(stage.axes[axis], step) for axis, step in self.steps.items())
        outer = dict(zip(self.steps, numbered_axes("o", counts).items(), strict=True))
        inner = {axis: self.steps.get(axis, size) for axis, size in stage.axes.items()}
        axes = dict(outer.values()) | inner
        bindings = {
            axis: expr.minimum(
                expr.variable(name) * inner[axis] + expr.variable(axis), stage.axes[axis] - 1
            )
            for axis, (name, _) in outer.items()
        }
        self.takes = list(dict.fromkeys(load.source for load in stage.loads()))
        values = terms.reindex(stage.values, bindings, Bounds(axes))
        own = [loop for loop in paths[stage][len(shared) :] if loop.axis not in self.steps]
        self.fields = BitFields.of(stage, own)
        # A bit field's place in its byte cannot come from the data.
        self.strides = None if self.fields else strides_of(stage)
        if self.fields:
            axes, values = self.fields.packed(axes, values[0])
        whole = te.Stage.of(axes, values, "packed")
        whole.location = stage.location
        specs = [result.spec for result in whole.results]
        outputs = [te.Output(result, n, whole.index) for n, result in enumerate(whole.results)]
        self.kernel = te.Kernel("", self.takes, specs, [whole], outputs, None, stage.location)
        self.packed = {
            old: Source(s, "packed") for old, s in zip(stage.results, specs, strict=True)
        }

    def redirect(self, load: Load) -> Term:
        if load.source not in self.packed:
            return load
        at = dict(zip(self.stage.axes, load.index, strict=True))
        outer = [at[axis] // step for axis, step in self.steps.items()]
        inner = {axis: i % self.steps[axis] if axis in self.steps else i for axis, i in at.items()}

        def read(index: Mapping[str, Size]) -> Term:
            return terms.load(self.packed[load.source], (*outer, *index.values()), load.operands)

        return self.fields.unpacked(read, inner) if self.fields else read(inner)

    def serve(self, kernel: te.Kernel, table: Source) -> Source:
        """Let another kernel read the packed tensor in place of the one that it is a copy of."""
        ((copy, packed),) = self.packed.items()

        def moved(reader: te.Stage, load: Load) -> Term:
            if load.source is not table or not self.strides:
                return load
            index = index_in(self.stage, self.strides, load, reader)
            return self.redirect(terms.load(copy, index, load.operands))

        for stage in kernel.stages:
            stage.rewrite_loads(partial(moved, stage))
        return packed


def _steps(stage: te.Stage, shared: Path) -> dict[str, int]:
    steps = {loop.axis: loop.step for loop in shared if loop.axis in stage.axes}
    return {axis: max(min(step, expr.fixed(stage.axes[axis])), 1) for axis, step in steps.items()}


class _Init:
    """Adds work to `@init`, each piece once."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.names = Names(module)
        self.kernels: dict[object, te.Kernel] = {}
        self.made: dict[tuple[te.Kernel, Origins | None], te.Kernel] = {}
        self.globals: dict[tuple[object, ...], list[graph.SetGlobalOp]] = {}
        self.copies: dict[SSAValue, SSAValue] = {}
        self.packed: dict[Hashable, tuple[_Pack, SSAValue]] = {}
        """The weights that have a whole packed copy, with that copy."""
        init = program.init_function(module)
        setters = [op for op in init.walk() if isinstance(op, graph.SetGlobalOp)] if init else []
        self.setters = {op.symbol.data: op for op in setters}
        # An update in place might overwrite what an origin reads before the packing has run.
        has_updates = init and any(map(in_place, program.statements(init)))
        kernels = [op for op in module.ops if isinstance(op, te.KernelOp) and not has_updates]
        self.elementwise = {op.symbol_name: op for op in kernels if is_elementwise(op.peek())}

    def kernel_for(self, packing: te.Kernel, origins: Origins | None = None) -> te.Kernel:
        """The module's kernel that does this, after the work of `origins` if it is for `@init`."""
        if (packing, origins) not in self.made:
            read = [op and op.read() for op in origins or ()]
            kernel = reread(composed(packing, read) if any(read) else packing)
            align_axes(kernel)
            runs_once = origins is not None
            key = (block_key(te.KernelOp.of(kernel).block), tuple(kernel.results), runs_once)
            if key not in self.kernels:
                kernel.name = self.names.fresh("pack")
                schedule_kernel(Schedule(kernel, target_of(self.module), runs_once=runs_once))
                add_kernel(self.module, kernel)
                self.kernels[key] = kernel
            self.made[packing, origins] = self.kernels[key]
        return self.made[packing, origins]

    def compute(
        self, packing: te.Kernel, operands: list[SSAValue], user: Operation
    ) -> list[SSAValue]:
        """Pack in `@init`, and return the results as globals read before `user`."""
        is_direct = not any(load.operands for load in packing.stages[0].loads())
        makers = [self._maker(value) if is_direct else None for value in operands]
        kernel = self.kernel_for(packing, tuple(m and self.elementwise[m.callee] for m in makers))
        key = (kernel, *operands)
        if key not in self.globals:
            place, given = self._place(operands), list[SSAValue]()
            for value, maker in zip(operands, makers, strict=True):
                given += maker.operands if maker else [self._copy(value)]
            call = call_before(place, kernel, given)
            call.location = user.location
            self.globals[key] = [
                graph.SetGlobalOp.make([result], symbol=self.names.fresh("packed"))
                for result in call.results
            ]
            for setter in self.globals[key]:
                graph.Builder(place, user.location).insert(setter)
        readers = [
            graph.GlobalOp.make([], [setter.input.type], symbol=setter.symbol.data)
            for setter in self.globals[key]
        ]
        return [graph.Builder(user).insert(reader)[0].value for reader in readers]

    def drop_unread_globals(self) -> None:
        """A global that was only packed need not outlive `@init`."""
        if self.globals:
            main = program.main_function(self.module)
            read = {op.symbol.data for op in main.walk() if isinstance(op, graph.GlobalOp)}
            for name in self.setters.keys() - read:
                maker = self.setters[name].input.owner
                Rewriter.erase_op(self.setters[name])
                erase_if_unused([maker] if isinstance(maker, Operation) else [])
            sites = call_sites(self.module)
            for op in {op for _, origins in self.made for op in origins or ()}:
                if op and not sites[op.symbol_name]:
                    Rewriter.erase_op(op)

    def _maker(self, value: SSAValue) -> graph.CallOp | None:
        """The call that makes a global, if its kernel is elementwise."""
        if not isinstance(op := storage_of(value).owner, graph.GlobalOp):
            return None
        call = storage_of(self.setters[op.symbol.data].input).owner
        return call if isinstance(call, graph.CallOp) and call.callee in self.elementwise else None

    def _place(self, operands: Sequence[SSAValue]) -> Operation:
        """A global is packed as soon as it is made, so that the next one can reuse its memory."""
        sources = {storage_of(value).owner for value in operands}
        if len(sources) == 1 and isinstance(source := sources.pop(), graph.GlobalOp):
            return self.setters[source.symbol.data]
        last = program.ensure_init_function(self.module).body.block.last_op
        assert last is not None
        return last

    def _copy(self, value: SSAValue) -> SSAValue:
        """A constant, a global or a view of one, as `@init` sees it."""
        op = value.owner
        if isinstance(op, graph.GlobalOp):
            return self.setters[op.symbol.data].input
        if value not in self.copies:
            assert isinstance(op, Operation)
            clone = op.clone({operand: self._copy(operand) for operand in op.operands})
            builder = graph.Builder(self._place([value]), op.location)
            self.copies[value] = builder.insert(clone)[0].value
        return self.copies[value]


def _erase_unused(values: list[SSAValue]) -> None:
    while values:
        op = values.pop().owner
        is_leaf = isinstance(op, graph.ConstantOp | graph.GlobalOp | graph.ReshapeOp)
        if is_leaf and op.parent is not None and op.results[0].first_use is None:
            values += op.operands
            Rewriter.erase_op(op)
