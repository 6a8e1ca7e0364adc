"""Finding the open sizes from the shapes of inputs, when compiling or at a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ....errors import BrazeError
from ..types.spec import Port, Spec
from . import expr
from .expr import Size


def match_shapes(inputs: Sequence[Port], shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """The open sizes that these shapes decide. They may be those of only some inputs."""
    specs = dict(inputs)
    if unknown := [name for name in shapes if name not in specs]:
        raise BrazeError(f"there is no input {unknown[0]!r}: the inputs are {list(specs)}")
    axes = [axis for name in shapes for axis in zip(specs[name].shape, shapes[name], strict=False)]
    sizes = solve_sizes(axes)
    for name, shape in shapes.items():
        declared = specs[name].shape
        if with_sizes(specs[name], sizes).shape != tuple(shape):
            known = [f"{expr.symbol(s)} = {sizes[s]}" for s in expr.symbols(*declared) & set(sizes)]
            where = f", where {' and '.join(sorted(known))}" if known else ""
            raise BrazeError(f"the input {name!r} is {list(declared)}{where}, not {list(shape)}")
    return sizes


def with_sizes(spec: Spec, sizes: Mapping[str, Size]) -> Spec:
    shape = tuple(expr.substitute(size, sizes, of_symbols=True) for size in spec.shape)
    return Spec(shape, spec.dtype)


def solve_sizes(axes: Sequence[tuple[Size, int]]) -> dict[str, int]:
    """Find the open sizes, from pairs of a declared size and the real length of that axis.

    Each is solved from the first axis where it is the only unknown, and linear. If `@n` is 3, an
    axis `@n + @m` of length 10 gives `@m` = 7.
    """
    sizes: dict[str, int] = {}
    for size, extent in axes:
        if (name := expr.as_symbol(size)) is not None:
            sizes.setdefault(name, extent)
    while solved := next(filter(None, (_solve_linear(*axis, sizes) for axis in axes)), None):
        sizes.update(solved)
    return sizes


def _solve_linear(size: Size, extent: int, sizes: Mapping[str, int]) -> dict[str, int] | None:
    terms = dict(expr.terms_of(expr.substitute(size, sizes, of_symbols=True)))
    constant = terms.pop((), 0)
    if len(terms) != 1:
        return None
    ((monomial, coefficient),) = terms.items()
    if len(monomial) != 1 or monomial[0].kind != "symbol":
        return None
    return {monomial[0].name: max((extent - constant) // coefficient, 0)}
