"""A value inside a nest of loops, as one tensor with an axis for each loop that it depends on.

In loops over `i`, `j` and `k`, the element `x[k, i]` is the tensor `x` with the axes `(k, i)`, and
`x[i, 2 * j + 1]` is a slice of it. An index that is no slice becomes a gather.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Atom, Shape, Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.movement import slice_slacks
from ...common.builder import ImportBuilder
from .arithmetic import FUNCTIONS


class Varying(NamedTuple):
    x: Tensor
    loops: tuple[str, ...] = ()


class Nest:
    def __init__(
        self, b: ImportBuilder, extents: Mapping[str, Size], fixed: Mapping[str, Tensor] = {}
    ) -> None:
        """The `fixed` loops are not axes: each has one value, at a step of a scan."""
        self.b, self.extents, self.fixed = b, dict(extents), fixed

    def shape(self, loops: Sequence[str]) -> Shape:
        return tuple(self.extents[each] for each in loops)

    def arranged(self, value: Varying, groups: Sequence[Sequence[str]]) -> Tensor:
        """With an axis for each group of loops. A loop that the value lacks counts as 1."""
        x, loops = value
        groups = [[each for each in group if each in loops] for group in groups]
        order = [loops.index(each) for group in groups for each in group]
        x = x if order == sorted(order) else self.b.transpose(x, order)
        return self.b.reshape(x, [expr.product(self.shape(group)) for group in groups])

    def spread(self, value: Varying, loops: Sequence[str]) -> Varying:
        """Repeated along those of `loops` that it does not depend on."""
        every = (*[each for each in loops if each not in value.loops], *value.loops)
        return Varying(self.b.broadcast(value.x, self.shape(every)), every)

    def apply(self, function: Callable[..., Tensor], *values: Varying) -> Varying:
        """The result keeps the layout of its largest operand, if that has all the loops."""
        used = {each for value in values for each in value.loops}
        loops = max((value.loops for value in values), key=len)
        if len(loops) < len(used):
            loops = tuple(each for each in self.extents if each in used)

        def aligned(value: Varying) -> Tensor:
            first = min(map(loops.index, value.loops), default=len(loops))
            return self.arranged(value, [[each] for each in loops[first:]])

        return Varying(self.b.broadcast(function(*map(aligned, values)), self.shape(loops)), loops)

    def index(self, size: Size) -> Varying:
        """The values of an index expression, as i64."""
        if not expr.variables(size):
            return Varying(self.b.sizes([size], ()))
        products = [
            reduce(
                lambda a, b: self.apply(Tensor.__mul__, a, b),
                [*map(self._atom, atoms), *([] if atoms and n == 1 else [self.index(n)])],
            )
            for atoms, n in expr.terms_of(size).items()
        ]
        return reduce(lambda a, b: self.apply(Tensor.__add__, a, b), products)

    def _atom(self, atom: Atom) -> Varying:
        if not atom.variables:
            return self.index(expr.from_atom(atom))
        if atom in self.fixed:
            return Varying(self.fixed[atom])
        if not atom.args:
            return Varying(self.b.iota(self.extents[atom]), (atom.name,))
        if atom.kind in ("min", "max"):
            function = FUNCTIONS[f"arith.{atom.kind}si"]
        else:
            floor = FUNCTIONS[
                "arith.divsi" if expr.is_nonnegative(atom.args[0]) else "arith.floordivsi"
            ]
            function = floor if atom.kind == "floordiv" else lambda a, b: a - floor(a, b) * b
        return self.apply(function, *map(self.index, atom.args))

    def read(self, x: Tensor, index: Sequence[Size | Varying], may_leave: bool = False) -> Varying:
        """`x[index]`. With `may_leave`, an index out of range reads some other element."""
        b = self.b
        uses = [
            n for i in index for n in (i.loops if isinstance(i, Varying) else expr.variables(i))
        ]
        starts, steps, shape = list[Size]([0] * x.rank), [1] * x.rank, list(x.shape)
        walked: dict[int, str] = {}
        gathered: dict[int, Varying] = {}
        for axis, i in enumerate(index):
            line = None if isinstance(i, Varying) or may_leave else self._line(i, uses)
            if line is None:
                gathered[axis] = i if isinstance(i, Varying) else self.index(i)
                continue
            starts[axis], steps[axis], loop = line
            shape[axis] = self.extents[loop] if loop else 1
            walked |= {axis: loop} if loop else {}
        for slack in slice_slacks(x.shape, tuple(starts), steps, tuple(shape)):
            if any(starts):
                b.assumptions.require(slack)
        x = b.slice(x, starts, shape, steps)
        if not gathered:
            return Varying(b.reshape(x, self.shape(list(walked.values()))), tuple(walked.values()))
        position = None
        for axis, i in gathered.items():
            size = b.sizes([x.shape[axis]], ())
            i = Varying(b.cast(i.x, DType.I64), i.loops)
            i = i._replace(x=b.max(b.min(i.x, size - 1), 0)) if may_leave else i
            position = (
                self.apply(Tensor.__add__, position._replace(x=position.x * size), i)
                if position
                else i
            )
        assert position is not None
        before = [axis for axis in walked if axis < min(gathered)]
        after = [axis for axis in walked if axis not in before]
        order = [*before, *gathered, *after]
        x = b.transpose(x, order + [axis for axis in range(x.rank) if axis not in order])
        first, last = (tuple(walked[axis] for axis in each) for each in (before, after))
        merged = expr.product([shape[axis] for axis in gathered])
        x = b.reshape(x, (*self.shape(first), merged, *self.shape(last)))
        return Varying(b.gather(x, position.x, len(first)), (*first, *position.loops, *last))

    def _line(self, index: Size, uses: Sequence[str]) -> tuple[Size, int, str | None] | None:
        """The start, the step and the loop of an index that walks a loop of its own, or none."""
        if not (loops := expr.variables(index)):
            return index, 1, None
        loop = min(loops)
        step = expr.terms_of(index).get((Atom.of("variable", loop),), 0)
        start = index - expr.variable(loop) * step
        is_line = uses.count(loop) == 1 and loop not in self.fixed and not expr.variables(start)
        return (start, step, loop) if is_line else None
