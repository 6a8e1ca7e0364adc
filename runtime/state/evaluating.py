"""A session's calls for the reference target, which makes new arrays and then copies them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ..capacities import check_fit
from ..destinations import Offer
from .layout import Layout
from .machine import Block, HostMemory, Shapes, Step

Evaluate = Callable[[Mapping[str, Any]], tuple[list[NDArray[Any]], Mapping[str, int]]]
"""From all inputs to all outputs, and the sizes that the run ended with."""


class NumpyMachine(HostMemory):
    def __init__(self, evaluate: Evaluate, layout: Layout) -> None:
        self._evaluate, self._layout = evaluate, layout

    def step(self, held: Mapping[int, Block]) -> Step:
        return partial(self._run, held)

    def prepared(self, step: Step, shapes: Shapes, sizes: Mapping[str, int]) -> None:
        return None

    def _run(
        self, held: Mapping[int, Block], arrays: Sequence[Any], sizes: dict[str, int], _: Offer
    ) -> list[NDArray[Any]]:
        whole = self._layout.whole
        inputs = {whole.inputs[n].name: x for n, x in zip(self._layout.inputs, arrays, strict=True)}
        for state in whole.state:
            shape, dtype = whole.inputs[state.input].spec
            extents = [expr.evaluate(size, sizes) for size in shape]
            inputs[state.name] = np.ndarray(extents, dtype.numpy, held[state.input])
        outputs, last = self._evaluate(inputs)
        found = {name: last.get(name, 0) for name in whole.data_sizes}
        check_fit(found, sizes)
        sizes.update(found)
        for place, output in enumerate(outputs, len(whole.inputs)):
            if place in held:
                self.write(held[place], output)
        return [outputs[number] for number in self._layout.outputs]
