"""Packing straight from the weights that a global is made of.

A convolution's weights are first transposed in `@init`, and then packed. If the kernel that makes
a global only computes each element from others, the packing can do that itself. That saves a
kernel, and a pass over the weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...dialects import te
from ...dialects.core.sizes.bounds import flatten, unflatten
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Source, Term


def is_elementwise(kernel: te.Kernel) -> bool:
    """Whether its one stage fills its one result in order, and reads no index from the data."""
    if len(kernel.stages) != 1 or len(kernel.outputs) != 1:
        return False
    (stage,), (output,), (result,) = kernel.stages, kernel.outputs, kernel.results
    if stage.combiner or output.serial or len(stage.values) != 1:
        return False
    in_order = flatten(stage.index, output.source.shape)
    is_dense = stage.bounds().flatten(output.at, result.shape) == in_order
    return is_dense and not any(load.operands for load in stage.loads())


def composed(packing: te.Kernel, origins: Sequence[te.Kernel | None]) -> te.Kernel:
    """`packing` with each origin's work in it, and that one's arguments in place of its result."""
    (stage,), arguments = packing.stages, list[Source]()
    stage, bounds = replace(stage), stage.bounds()
    makers: dict[Source, te.Stage] = {}
    for source, origin in zip(packing.arguments, origins, strict=True):
        arguments += origin.arguments if origin else [source]
        makers |= {source: origin.stages[0]} if origin else {}

    def computed(load: Load) -> Term:
        if not (maker := makers.get(load.source)):
            return load
        index = unflatten(bounds.flatten(load.index, load.source.shape), maker.results[0].shape)
        return terms.reindex(maker.values, dict(zip(maker.axes, index, strict=True)), bounds)[0]

    stage.rewrite_loads(computed)
    return replace(packing, arguments=arguments, stages=[stage])
