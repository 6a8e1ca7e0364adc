"""Which axes of different stages move together."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ...dialects.core.sizes import expr
from ...dialects.scalar.terms import Source
from ...dialects.te import Kernel, Stage

Axis = tuple[Stage, str]


@dataclass(eq=False)
class AxisClass:
    """Axes of one extent, at most one from each stage."""

    members: dict[Stage, str]


def axis_classes(kernel: Kernel) -> dict[Axis, AxisClass]:
    """An axis goes with the one that indexes it, and next with one that reads the same data."""
    classes = {(s, axis): AxisClass({s: axis}) for s in kernel.stages for axis in s.all_axes}

    def join(first: Axis, second: Axis) -> None:
        small, large = sorted((classes[first], classes[second]), key=lambda c: len(c.members))
        same_extent = first[0].all_axes[first[1]] == second[0].all_axes[second[1]]
        if same_extent and large.members.keys().isdisjoint(small.members):
            large.members.update(small.members)
            classes.update(dict.fromkeys(small.members.items(), large))

    producers = kernel.producers()
    readers_of_axis: dict[tuple[Source, int], list[Axis]] = defaultdict(list)
    for reader in kernel.stages:
        for load in reader.loads():
            for position, index in enumerate(load.index):
                axis = expr.as_variable(index)
                if axis is None or axis not in reader.all_axes:
                    continue
                if producer := producers.get(load.source):
                    join((producer, list(producer.axes)[position]), (reader, axis))
                else:
                    readers_of_axis[load.source, position].append((reader, axis))
    for first, *others in readers_of_axis.values():
        for other in others:
            join(first, other)
    return classes
