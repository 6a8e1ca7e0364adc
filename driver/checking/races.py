"""Whether a pass is to blame for a data race between CPU threads."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from xdsl.dialects.builtin import ModuleOp

from ...backends.reference.paths import find_race
from ...backends.signatures import signature_of
from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.values import spec_of
from ...dialects.targets.target import is_for_gpu
from ...passes.loop.place_barriers import PlaceBarriers

# A loop over a small open size has one iteration, so the sizes are also tried this many times over:
# the first of these that the model accepts, and that leaves its buffers this small.
_FACTORS = (4096, 1024, 256, 64, 16, 4)
_MOST_ELEMENTS = 2**16

# Stands for a count or a size that comes from the data.
_NUMBER = 5


class RaceWatch:
    """Follows one function. Kernels may race with each other until it has its barriers."""

    def __init__(self, module: ModuleOp, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._is_hopeless = self._find(module, across_barriers=False) is not None
        """A loop races with itself from the start, which is no pass's fault."""
        self._lacks_barriers = _has_barriers(module) and bool(self._find(module, True))
        """The module came with some barriers, but too few."""
        self._is_placed = _has_barriers(module)

    def after_pass(self, name: str, module: ModuleOp, later: Collection[str]) -> str | None:
        """`later` has the names of the passes still to come."""
        self._is_placed |= name == PlaceBarriers.name or _has_barriers(module)
        self._lacks_barriers &= name != PlaceBarriers.name
        is_due = self._is_placed and not self._lacks_barriers and PlaceBarriers.name not in later
        return None if self._is_hopeless else self._find(module, across_barriers=is_due)

    def in_code(self, module: ModuleOp) -> str | None:
        """Whatever the passes were, a module that becomes code needs its barriers."""
        return self._find(module, across_barriers=True)

    def _find(self, module: ModuleOp, across_barriers: bool) -> str | None:
        if program.level_of(module) != "loop" or is_for_gpu(module):
            return None
        larger = next((factor for factor in _FACTORS if self._can_grow(module, factor)), 1)
        for factor in sorted({1, larger}):
            sizes = {name: size * factor for name, size in self._sizes.items()}
            if race := find_race(module, sizes, _NUMBER * factor, across_barriers=across_barriers):
                return race
        return None

    def _can_grow(self, module: ModuleOp, factor: int) -> bool:
        main = program.main_function(module)
        sizes = {name: size * factor for name, size in self._sizes.items()}
        sizes |= dict.fromkeys(data_sizes(main), _NUMBER * factor)
        kernels = [op for op in module.ops if isinstance(op, loop.KernelOp)]
        counts = [spec_of(buffer).size for op in kernels for buffer in op.block.args]
        slacks = [_MOST_ELEMENTS - count for count in counts if expr.symbols(count)]
        return bool(slacks) and all(
            expr.evaluate(slack, sizes) >= 0
            for slack in (*slacks, *signature_of(main).slacks)
            if expr.symbols(slack) <= sizes.keys()
        )


def _has_barriers(module: ModuleOp) -> bool:
    return any(isinstance(op, loop.BarrierOp) for op in module.walk())
