"""Gathering a kernel's outputs into as few loop nests as their shapes allow.

A sink is a stage that only copies results out. Once its loads are inlined, the results in it share
their common work.
"""

from __future__ import annotations

from collections import Counter
from itertools import combinations

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds, flatten, unflatten
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.scalar.terms import Load, Source
from ...dialects.te import Kernel, Output, Stage
from ...dialects.te.definition import numbered_axes


def given_sink(kernel: Kernel) -> list[Stage]:
    """The last stage, if it stores just the kernel's results and so can stand for their sink."""
    stored = [output.source for output in kernel.outputs]
    return [last for last in kernel.stages[-1:] if not last.combiner and last.results == stored]


def add_sinks(kernel: Kernel) -> list[Stage]:
    """Make every output come from a sink, and return the sinks."""
    producers = kernel.producers()
    sinks: list[Stage] = []
    for position, (source, number, at, _) in enumerate(kernel.outputs):
        producer = producers[source]
        sink = next((s for s in sinks if _can_share(tuple(s.axes.values()), source.shape)), None)
        if sink is None:
            sink = Stage(numbered_axes("i", source.shape), [], [], location=producer.location)
            sinks.append(sink)
        shape, bounds = tuple(sink.axes.values()), Bounds(sink.axes)
        is_same = shape == source.shape
        index = sink.index if is_same else unflatten(flatten(sink.index, shape), source.shape)
        index = tuple(map(bounds.simplify, index))
        sink.values.append(source[index])
        sink.results.append(Source(source.spec._replace(shape=shape), source.name))
        bindings = dict(zip(producer.axes, index, strict=True))
        moved = tuple(bounds.simplify(expr.substitute(i, bindings)) for i in at)
        kernel.outputs[position] = Output(sink.results[-1], number, moved)
    kernel.stages += sinks
    return sinks


def remove_needless_sinks(kernel: Kernel, sinks: list[Stage]) -> None:
    """Let a stage that was kept store its own result, and compute equal results once."""
    producers = kernel.producers()
    pieces = Counter(output.number for output in kernel.outputs)
    standalone = {
        result
        for stage, reads in kernel.reads().items()
        if not _belongs_in_reader(stage, reads)
        for result in stage.results
    }
    first_with_value: dict[tuple[Stage, object], Source] = {}
    for position, (source, number, at, _) in enumerate(kernel.outputs):
        sink = producers[source]
        value = sink.values[sink.results.index(source)]
        source = first_with_value.setdefault((sink, value), source)
        if isinstance(value, Load) and value.source in standalone and pieces[number] == 1:
            renamed = _inverse(value, producers[value.source], sink)
            if renamed is not None:
                source, at = value.source, tuple(expr.substitute(i, renamed) for i in at)
        kernel.outputs[position] = Output(source, number, at)
    stored = {output.source for output in kernel.outputs}
    for sink in sinks:
        sink.values = [v for v, r in zip(sink.values, sink.results, strict=True) if r in stored]
        sink.results = [result for result in sink.results if result in stored]
    kernel.stages = [stage for stage in kernel.stages if stage.results]


def _belongs_in_reader(stage: Stage, reads: list[tuple[Stage, Load]]) -> bool:
    """A reduction that one stage reads at one place is best in its loops, beside its other work."""
    if not stage.combiner or len({(reader, load.index) for reader, load in reads}) != 1:
        return False
    return reads[0][0].values != [load for _, load in reads]


def _inverse(load: Load, producer: Stage, reader: Stage) -> dict[str, Size] | None:
    """The reader's axes in terms of the producer's, if the load pairs their elements one to one."""
    renamed: dict[str, Size] = {name: 0 for name, size in reader.axes.items() if size == 1}
    for (name, size), index in zip(producer.axes.items(), load.index, strict=True):
        if size != 1:
            axis = expr.as_variable(index)
            if axis is None or axis in renamed or reader.axes.get(axis) != size:
                return None
            renamed[axis] = expr.variable(name)
    return renamed if len(renamed) == len(reader.axes) and not load.operands else None


def _can_share(first: Shape, second: Shape) -> bool:
    """Whether both shapes are groupings of one list of axes."""
    if first == second:
        return True
    if expr.product(first) != expr.product(second) or 0 in first:
        return False
    strides = {*expr.strides(first), *expr.strides(second)}
    return all(a % b == 0 or b % a == 0 for a, b in combinations(strides, 2))
