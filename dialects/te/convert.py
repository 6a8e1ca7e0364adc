"""Between a `te.kernel` operation and a `Kernel`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from .. import scalar
from ..core.types.values import scalar_type, spec_of, tensor_type
from ..graph.structure import TensorKernel
from ..scalar import terms
from ..scalar.merges import Merge
from ..scalar.terms import Source, Term
from . import ops
from .kernel import Kernel, Loop, Output, Serial, Stage
from .schedule_ops import ForOp, PrefetchOp, RunOp, ScheduleOp
from .serial_ops import CumulateOp, ScatterOp, SerialOutputOp

_LOOP_OPTIONS = (
    *("tails", "peel", "parallel", "balanced", "shared", "pad", "work"),
    *("threads", "unroll", "sliding", "joined", "streaming", "skipping"),
    *("interleaved", "pipelined", "swizzled"),
)


def read_kernel(op: TensorKernel) -> Kernel:
    sources: dict[SSAValue, Source] = {
        value: Source(spec_of(value), value.name_hint) for value in op.block.args
    }
    results = [spec_of(type_) for type_ in op.output_types]
    kernel = Kernel(op.symbol_name, list(sources.values()), results, [], [], None, op.location)
    stages: dict[Operation | Block, Stage] = {}
    for inner in op.block.ops:
        if isinstance(inner, ops.ComputeOp):
            stages[inner] = _read_stage(inner, sources)
        elif isinstance(inner, ops.OutputOp):
            kernel.outputs.append(Output(sources[inner.input], inner.number.data, inner.index.data))
        elif isinstance(inner, SerialOutputOp):
            kernel.outputs.append(_read_serial_output(inner, sources))
        elif isinstance(inner, ScheduleOp):
            kernel.schedule = _read_loops(inner.block, stages, sources)
    kernel.stages = list(stages.values())
    return kernel


def write_block(kernel: Kernel) -> Block:
    block = Block(arg_types=[tensor_type(source.spec) for source in kernel.arguments])
    values: dict[Source, SSAValue] = dict(zip(kernel.arguments, block.args, strict=True))
    for stage in kernel.stages:
        op = _add(block, _write_stage(stage, values), stage.location)
        values.update(zip(stage.results, op.results, strict=True))
    for source, value in values.items():
        value.name_hint = source.name
    for output in kernel.outputs:
        _add(block, _write_output(output, values), kernel.location)
    if kernel.schedule is not None:
        region = _write_loops(kernel.schedule, values, Block())
        _add(block, ScheduleOp.make([], [], [region]), kernel.location)
    return block


def reread(kernel: Kernel) -> Kernel:
    """What writing a kernel and reading it again would give. It shares nothing that can change."""
    results = [result for stage in kernel.stages for result in stage.results]
    sources = {
        old: Source(old.spec, old.name and SSAValue.extract_valid_name(old.name))
        for old in (*kernel.arguments, *results)
    }
    stages = {
        stage: Stage(
            dict(stage.axes),
            terms.with_sources(stage.values, sources),
            [sources[result] for result in stage.results],
            stage.combiner,
            dict(stage.reduced) if stage.combiner else {},
            stage.location,
            None if kernel.schedule is None else stage.instruction,
        )
        for stage in kernel.stages
    }
    outputs = [
        Output(sources[source], number, at, serial and _reread_serial(serial, sources))
        for source, number, at, serial in kernel.outputs
    ]

    def node(old: Loop | Stage) -> Loop | Stage:
        if isinstance(old, Stage):
            return stages[old]
        new = Loop(**vars(old))
        new.step, new.body = 1 if old.kind == "each" else old.step, list(map(node, old.body))
        new.prefetches = [(sources[source], offset) for source, offset in old.prefetches]
        return new

    arguments = [sources[source] for source in kernel.arguments]
    schedule = None if kernel.schedule is None else list(map(node, kernel.schedule))
    specs = list(kernel.results)
    return Kernel(
        kernel.name, arguments, specs, [*stages.values()], outputs, schedule, kernel.location
    )


def _reread_serial(serial: Serial, sources: dict[Source, Source]) -> Serial:
    return serial._replace(positions=serial.positions and sources[serial.positions])


def _read_serial_output(op: SerialOutputOp, sources: dict[SSAValue, Source]) -> Output:
    serial = Serial(op.axis.data, op.options.get("combiner"), *[sources[v] for v in op.positions])
    return Output(sources[op.input], op.number.data, op.index.data, serial)


def _write_output(output: Output, values: dict[Source, SSAValue]) -> Operation:
    operands = [values[output.source]]
    options: dict[str, Any] = {"number": output.number, "index": output.at}
    if (serial := output.serial) is None:
        return ops.OutputOp.make(operands, **options)
    options.update(axis=serial.axis, combiner=serial.combiner)
    if serial.positions is None:
        return CumulateOp.make(operands, **options)
    return ScatterOp.make([*operands, values[serial.positions]], **options)


def _read_stage(op: ops.ComputeOp, sources: dict[SSAValue, Source]) -> Stage:
    values, *merging = (_read_terms(region.block, sources) for region in op.regions)
    sources.update({value: Source(spec_of(value), value.name_hint) for value in op.results})
    return Stage(
        dict(op.axes.data),
        values,
        [sources[value] for value in op.results],
        Merge(*map(tuple, merging)) if merging else op.options.get("combiner"),
        dict(op.reduced.data if op.reduced else ()),
        op.location,
    )


def _read_terms(block: Block, sources: dict[SSAValue, Source]) -> list[Term]:
    """Those that the block yields."""
    known: dict[SSAValue, Term] = {
        value: terms.parameter(value.index, spec_of(value).dtype) for value in block.args
    }
    *inner, last = block.ops
    for op in inner:
        known[op.results[0]] = _read_term(op, known, sources)
    return [known[value] for value in last.operands]


def _read_term(op: Operation, known: dict[SSAValue, Term], sources: dict[SSAValue, Source]) -> Term:
    match op:
        case scalar.FunctionOp():
            return terms.apply(op.FUNCTION.name, *[known[value] for value in op.operands])
        case ops.LoadOp():
            return terms.load(
                sources[op.source], op.index.data, tuple(known[v] for v in op.computed)
            )
        case scalar.ConstantOp():
            return terms.constant(op.value.data.array, op.dtype)
        case scalar.CastOp():
            return terms.cast(known[op.input], op.dtype)
        case scalar.BitcastOp():
            return terms.bitcast(known[op.input], op.dtype)
        case ops.IndexOp():
            return terms.index(op.value.data)
        case ops.AssumeOp():
            return terms.assumed(known[op.input], op.range.data)
        case ops.GuardOp():
            return terms.below(-1, op.margin.data)
        case _:
            assert isinstance(op, ops.CheckOp)
            return terms.checked(known[op.input], op.size.data)


def _write_stage(stage: Stage, values: dict[Source, SSAValue]) -> Operation:
    regions = [_write_terms(stage.values, [], values, stage.location)]
    if isinstance(merge := stage.combiner, Merge):
        regions.append(_write_terms(merge.identities, [], values, stage.location))
        regions.append(_write_terms(merge.values, merge.parameters, values, stage.location))
    return ops.ComputeOp.make(
        [],
        [tensor_type(result.spec) for result in stage.results],
        regions,
        axes=tuple(stage.axes.items()),
        combiner=stage.combiner and str(stage.combiner),
        reduced=tuple(stage.reduced.items()) if stage.combiner else None,
    )


def _write_terms(
    roots: Sequence[Term],
    parameters: Sequence[Term],
    values: dict[Source, SSAValue],
    location: LocationAttr,
) -> Region:
    block = Block(arg_types=[scalar_type(each.dtype) for each in parameters])
    known: dict[Term, SSAValue] = dict(zip(parameters, block.args, strict=True))
    for term in terms.in_order(roots):
        if term not in known:
            op = _write_term(term, [known[operand] for operand in term.operands], values)
            known[term] = _add(block, op, location).results[0]
    _add(block, ops.YieldOp.make([known[root] for root in roots]), location)
    return Region(block)


def _write_term(term: Term, operands: list[SSAValue], values: dict[Source, SSAValue]) -> Operation:
    types = [scalar_type(term.dtype)]
    match term:
        case terms.Apply():
            return scalar.apply(term.data.name, *operands)
        case terms.Load():
            return ops.LoadOp.make([values[term.source], *operands], types, index=term.index)
        case terms.Constant():
            return scalar.ConstantOp.make([], types, value=term.data)
        case terms.Cast():
            return scalar.CastOp.make(operands, types)
        case terms.Bitcast():
            return scalar.BitcastOp.make(operands, types)
        case terms.Index():
            return ops.IndexOp.make([], types, value=term.data)
        case terms.Assumed():
            return ops.AssumeOp.make(operands, types, range=term.data)
        case terms.Guard():
            return ops.GuardOp.make([], types, margin=term.data)
        case _:
            return ops.CheckOp.make(operands, types, size=term.data)


def _read_loops(
    block: Block, stages: dict[Operation | Block, Stage], sources: dict[SSAValue, Source]
) -> list[Loop | Stage]:
    body: list[Loop | Stage] = []
    for op in block.ops:
        if isinstance(op, RunOp):
            body.append(stage := stages[op.stage.owner])
            stage.instruction = op.options.get("using")
        elif isinstance(op, ForOp):
            loop = Loop(**op.options, body=_read_loops(op.block, stages, sources))
            fetches = [inner for inner in op.block.ops if isinstance(inner, PrefetchOp)]
            loop.prefetches = [(sources[each.source], each.offset.data) for each in fetches]
            loop.location = op.location
            body.append(loop)
    return body


def _write_loops(
    body: Sequence[Loop | Stage], values: dict[Source, SSAValue], into: Block
) -> Region:
    for node in body:
        if isinstance(node, Stage):
            _add(into, RunOp.make([values[node.results[0]]], using=node.instruction), node.location)
            continue
        block = Block()
        for source, offset in node.prefetches:
            _add(block, PrefetchOp.make([values[source]], offset=offset), node.location)
        plain = Loop(node.axis)
        options: dict[str, Any] = {
            name: getattr(node, name)
            for name in _LOOP_OPTIONS
            if getattr(node, name) != getattr(plain, name)
        }
        if node.kind != "each":
            options.update(kind=node.kind, step=node.step)
        region = _write_loops(node.body, values, block)
        _add(into, ForOp.make([], [], [region], axis=node.axis, **options), node.location)
    return Region(into)


def _add(block: Block, op: Operation, location: LocationAttr) -> Operation:
    op.location = location
    block.add_op(op)
    return op
