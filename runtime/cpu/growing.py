"""Running a program in which the data gives sizes."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import room_for
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Port, Spec
from ...errors import BrazeError
from ..capacities import Capacities, Outgrown, OutOfMemory, check_fit
from ..destinations import Offer
from .program import Program
from .runner import Runner
from .shim import Slot


def main_runner(program: Program, threads: int) -> Runner:
    if program.signature.data_sizes:
        return _GrowingRunner(program, threads)
    return Runner(program, program.main, threads)


class _GrowingRunner(Runner):
    """Gives the code outputs with room to spare, and an extra output for the sizes it finds."""

    def __init__(self, program: Program, threads: int) -> None:
        names = program.signature.data_sizes
        rooms = [room_for(spec, names) for _, spec in program.signature.outputs]
        flat = [room._replace(shape=(room.size,)) for room in rooms]
        super().__init__(program, program.main, threads, [*flat, Spec((len(names),), DType.I64)])
        self._capacities = Capacities(names)

    def run(self, inputs: Mapping[str, Any], offer: Offer = None) -> list[NDArray[Any]]:
        """It takes no offer: whether an array fits is known only after the run."""
        plan = self._latest
        if plan is not None and isinstance(result := self._launch(plan, inputs), list):
            with suppress(Outgrown):
                return self._at_true_size(result, plan.sizes)
        return self._capacities.run(partial(self._attempt, *self.signature.bind(inputs)))

    def output_slots(self, sizes: Mapping[str, int], numbers: Iterable[int]) -> list[Slot]:
        slots = super().output_slots(sizes, numbers)
        if (most := max(math.prod(slot.shape) for slot in slots)) > sys.maxsize:
            raise OutOfMemory(f"the model needs {most} elements at once, and cannot get them")
        return slots

    def _attempt(
        self, arrays: Sequence[NDArray[Any]], given: Mapping[str, int], room: Mapping[str, int]
    ) -> list[NDArray[Any]]:
        sizes = {**given, **room}
        return self._at_true_size(self._outputs(self._launch_bound(arrays, sizes)), sizes)

    def _at_true_size(
        self, results: Sequence[NDArray[Any]], given: Mapping[str, int]
    ) -> list[NDArray[Any]]:
        return at_true_size(self.signature.outputs, self.signature.data_sizes, results, dict(given))


def at_true_size(
    ports: Sequence[Port],
    data_sizes: Sequence[str],
    results: Sequence[NDArray[Any]],
    sizes: dict[str, int],
) -> list[NDArray[Any]]:
    """The outputs, from their roomy blocks and the table after them, which is added to `sizes`."""
    *blocks, table = results
    found = dict(zip(data_sizes, table.tolist(), strict=True))
    check_fit(found, sizes)
    sizes.update(found)
    return [
        _leading(block, [expr.evaluate(size, sizes) for size in spec.shape])
        for block, (_, spec) in zip(blocks, ports, strict=True)
    ]


def _leading(block: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """A small result must not keep a much larger block alive."""
    if min(shape, default=0) < 0:
        raise BrazeError(f"the data gives an output the shape {list(shape)}")
    part = block[: math.prod(shape)].reshape(shape)
    return part if 2 * part.size >= block.size else part.copy()
