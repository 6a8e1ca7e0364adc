"""Typical values for the open sizes that a model divides."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import OPEN_SIZE_HINT, Expr
from ...dialects.core.types.values import spec_of
from ...dialects.graph import GraphOp
from ..rewriting.base import Pass

# So large that an extent which grows at all is then long, unlike a remainder or a clamped one.
_FAR = 2**30


@dataclass(frozen=True)
class GuessSizes(Pass):
    """Give a typical range to each open size that strides or windows shrink a lot.

    Estimates take an open size for about 128. Of 128 samples of sound, a network with a stride of
    320 makes no frame at all, and its matmuls would get tiles of one row and no threads. So

        %frames = graph.conv %sound, %w, strides = [320], ...

    gives the module `braze.typical = {samples = #braze.ints<[320, 5242880]>}`. The range starts
    where the shortest tensor has one position, and its geometric mean is where that has 128.
    What `--typical-sizes` has recorded stays.
    """

    name = "guess-sizes"

    def run(self, module: ModuleOp) -> None:
        ops = [op for op in program.main_function(module).walk() if isinstance(op, GraphOp)]
        shapes = {spec_of(result).shape for op in ops for result in op.results}
        ranges: dict[str, list[tuple[int, int]]] = {}
        for shape in shapes:
            made = [n for n in shape if isinstance(n, Expr) and not expr.as_symbol(n)]
            for extent in [n for n in made if len(n.symbols) == 1]:
                wanted = round(OPEN_SIZE_HINT ** (1 / len(made)))  # An image has several sides.
                if _at(extent, 2 * OPEN_SIZE_HINT) < wanted and _at(extent, _FAR) >= _FAR**0.5:
                    found = _size_for(extent, wanted), _size_for(extent, 1)
                    ranges.setdefault(min(extent.symbols), []).append(found)
        widest = {name: max(each) for name, each in ranges.items()}
        guessed = {name: (low, middle**2 // low) for name, (middle, low) in widest.items()}
        program.set_typical_sizes(module, {**guessed, **program.typical_sizes(module)})


def _size_for(extent: Expr, wanted: int) -> int:
    """The least value of its symbol at which an extent is so long."""
    return bisect_left(range(_FAR), wanted, lo=1, key=partial(_at, extent))


def _at(extent: Expr, size: int) -> int:
    return expr.fixed(expr.substitute(extent, dict.fromkeys(extent.symbols, size), of_symbols=True))
