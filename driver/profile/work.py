"""What a kernel is asked to do, counted from its stages. Padding and repeated work do not count.

Operations are counted by kind, as each kind has a peak rate of its own. A kind is the name of an
instruction, or else of the type that plain arithmetic works in.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...dialects import te
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.input_shapes import with_sizes
from ...dialects.core.types.dtypes import DType
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Apply, Source, Term
from ...dialects.targets.instructions import Instruction
from ...dialects.targets.rows import FMA, find_instruction


class Work(NamedTuple):
    """The work of one call of a kernel."""

    operations: dict[str, int]
    """By kind. A function such as `exp` counts as one. Integers count only in sums of products."""
    nbytes: int
    """Each element that is read or written counts once, at the size that it is stored in."""
    extents: str
    """The extents of the largest stage, as in `128x3072 sum 768`."""
    written: int = 0
    """The part of `nbytes` that is written."""

    @property
    def flops(self) -> int:
        """The operations of all kinds."""
        return sum(self.operations.values())


def work_of(
    kernel: te.Kernel, instructions: Container[str] = (), sizes: Mapping[str, int] = {}
) -> Work:
    """`instructions` are those that the code runs. Any other counts as plain arithmetic.

    `sizes` has values for open sizes. Any other is guessed.
    """

    def bound(axes: Mapping[str, expr.Size]) -> dict[str, expr.Size]:
        return {axis: expr.substitute(n, sizes, of_symbols=True) for axis, n in axes.items()}

    stages = [replace(x, axes=bound(x.axes), reduced=bound(x.reduced)) for x in kernel.stages]
    operations, reads = Counter[str](), Counter[Source]()
    for stage in stages:
        operations += _operations(stage, instructions)
        for load in stage.loads():
            reads[load.source] += _points(stage)
    # A gather reads only a few rows of its table.
    read = sum(
        min(reads[x], expr.hint(with_sizes(x.spec, sizes).size)) * x.spec.dtype.itemsize
        for x in kernel.arguments
    )
    written = sum(expr.hint(with_sizes(spec, sizes).nbytes) for spec in kernel.results)
    return Work(dict(operations), read + written, _extents(max(stages, key=_points)), written)


def operations_per_term(row: Instruction) -> int:
    """Those of its meaning, and one to combine that with an accumulator."""
    return 1 + sum(map(_count, terms.in_order([row.term])))


def _operations(stage: te.Stage, instructions: Container[str]) -> Counter[str]:
    found, points = Counter[str](), _points(stage)
    name = stage.instruction
    row = find_instruction(name) if name and name in instructions else None
    plain: list[Term] = []
    for value in stage.values:
        if row and row not in FMA.values() and (operands := row.match(value)):
            found[row.name] += points * operations_per_term(row)
            plain += operands
            continue
        plain.append(value)
        if value.dtype.is_float and isinstance(stage.combiner, str):
            found[_kind(value.dtype)] += points
        elif stage.combiner == "add" and isinstance(value, Apply) and value.function == "mul":
            found[_kind(value.dtype)] += 2 * points
    # A weight that is decoded for many rows counts once.
    axes = terms.dependencies(plain)
    for term in _float_arithmetic(plain):
        sizes = (size for axis, size in stage.all_axes.items() if axis in axes[term])
        found[_kind(term.dtype)] += _count(term) * expr.hint(expr.product(sizes))
    for term in _float_arithmetic(stage.merge_terms()):
        found[_kind(term.dtype)] += _count(term) * points
    return found


def _float_arithmetic(roots: Sequence[Term]) -> Iterable[Term]:
    return (term for term in terms.in_order(roots) if term.dtype.is_float and _count(term))


def _count(term: Term) -> int:
    """Choosing an element, as a concat or padding does, is no arithmetic."""
    return {"fma": 2, "select": 0}.get(term.function, 1) if isinstance(term, Apply) else 0


def _kind(dtype: DType) -> str:
    """Half floats are computed in f32."""
    return str(DType.F32 if dtype.is_float and dtype.bits < 32 else dtype)


def _points(stage: te.Stage) -> int:
    return expr.hint(expr.product(stage.all_axes.values()))


def _extents(stage: te.Stage) -> str:
    kept, reduced = ("x".join(map(str, axes.values())) for axes in (stage.axes, stage.reduced))
    combiner = "sum" if stage.combiner == "add" else stage.combiner
    return f"{kept or 1} {combiner} {reduced}" if reduced else kept or "1"
