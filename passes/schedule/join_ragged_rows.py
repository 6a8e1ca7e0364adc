"""Injective kernels whose rows would start in the middle of a sector."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds, flatten, unflatten
from ...dialects.core.sizes.expr import Size
from ...dialects.scalar import terms
from ...dialects.targets.target import is_for_gpu
from ...dialects.te import Kernel, Output, Stage
from ..analysis.accesses import loads_of
from ..rewriting.base import Pass
from ..rewriting.kernels import transform_kernels
from .gpu.injective import MAX_ROWS, transposed_loads
from .gpu.spreading import SECTOR_ELEMENTS, store_order


@dataclass(frozen=True)
class JoinRaggedRows(Pass):
    """On a GPU, lay a kernel's rows end to end if they would start in the middle of a sector.

        %y = (i < 1024, j < 3) { %x[i, j] + %bias[j] }
        %y = (i < 128, j < 24) { %x[i * 8 + j floordiv 3, j mod 3] + %bias[j mod 3] }

    They become one axis, or longer rows if they share an operand such as a bias. There is then a
    stage for whole tiles of rows, one for the other rows, and one for the rest.
    """

    name = "join-ragged-rows"

    def run(self, module: ModuleOp) -> None:
        if is_for_gpu(module):
            transform_kernels(module, _join)


def _join(kernel: Kernel) -> None:
    if kernel.serial_outputs():
        return
    if len(kernel.stages) != 1 or (stage := kernel.stages[0]).combiner or len(stage.axes) < 2:
        return
    order = list(store_order(stage, dict.fromkeys(stage.axes, 0), kernel))
    outer, last = order[0], order[-1]
    sizes = [stage.axes[axis] for axis in order]
    is_ragged = not expr.symbols(*sizes[1:]) and sizes[-1] % SECTOR_ELEMENTS != 0
    if not is_ragged or 0 in sizes or transposed_loads(stage, kernel):
        return
    width = math.lcm(expr.fixed(sizes[-1]), SECTOR_ELEMENTS)
    loads = loads_of(stage.values, stage.bounds())
    has_bias = any(
        load.varies_along([last]) and not load.varies_along(order[:-1]) for load in loads
    )
    rows = stage.size // width if has_bias and expr.hint(stage.size) >= 2 * width else 0
    tiled = rows // MAX_ROWS * MAX_ROWS
    pieces: list[tuple[dict[str, Size], Size]] = [
        ({outer: tiled, last: width}, 0),
        ({outer: rows - tiled, last: width}, tiled * width),
        ({outer: stage.size - rows * width}, rows * width),
    ]
    joined = [_piece(kernel, order, *piece) for piece in pieces if 0 not in piece[0].values()]
    kernel.stages = [piece for piece, _ in joined]
    kernel.outputs = [output for _, outputs in joined for output in outputs]


def _piece(
    kernel: Kernel, order: list[str], axes: dict[str, Size], first: Size
) -> tuple[Stage, list[Output]]:
    """The lone stage's elements from number `first` on, along new axes."""
    (stage,) = kernel.stages
    number = first + flatten(tuple(map(expr.variable, axes)), tuple(axes.values()))
    digits = dict(zip(order, unflatten(number, tuple(stage.axes[a] for a in order)), strict=True))
    piece = Stage.of(axes, terms.reindex(stage.values, digits, Bounds(axes)), stage.results[0].name)
    piece.location = stage.location
    results = dict(zip(stage.results, piece.results, strict=True))
    return piece, [
        output._replace(
            source=results[output.source], at=tuple(expr.substitute(i, digits) for i in output.at)
        )
        for output in kernel.outputs
    ]
