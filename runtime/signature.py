"""What a model takes and gives, and the checks of a caller's arrays against it."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..dialects.core.sizes import expr
from ..dialects.core.sizes.expr import Size
from ..dialects.core.sizes.input_shapes import solve_sizes
from ..dialects.core.sizes.requirements import requirement
from ..dialects.core.types.spec import Port
from ..dialects.core.types.state import State
from ..errors import BrazeError
from .arrays import host_array
from .float_environment import default_float_environment


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


ArrayT = TypeVar("ArrayT", bound=_Shaped)


@dataclass(frozen=True)
class Signature:
    """`constraints` are expressions in the open sizes that must be at least 0."""

    inputs: Sequence[Port]
    outputs: Sequence[Port]
    constraints: Sequence[Size] = ()
    data_sizes: Sequence[str] = ()
    """The open sizes that a run finds in the data. Outputs may have them, but inputs do not."""
    reasons: Mapping[Size, str] = field(default_factory=dict, hash=False)
    """A user's own words for some of the constraints."""
    state: Sequence[State] = ()
    """The inputs and outputs that a session keeps."""
    donations: Mapping[int, int] = field(default_factory=dict, hash=False)
    """For each output that may share its memory with an input, the number of that input."""

    def __post_init__(self) -> None:
        counts = Counter(port.name for port in self.inputs)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise BrazeError(f"several inputs are called {_quoted(repeated)}")

    def bind(self, inputs: Mapping[str, Any]) -> tuple[list[NDArray[Any]], dict[str, int]]:
        """The inputs in order, as contiguous and aligned arrays, and each open size's value."""
        return self.bind_as(inputs, as_array)

    def bind_as(
        self, inputs: Mapping[str, Any], convert: Callable[[Port, Any], ArrayT]
    ) -> tuple[list[ArrayT], dict[str, int]]:
        """The same for another kind of array. `convert` checks each one's type and rank."""
        arrays = self.arrays(inputs, convert)
        return arrays, self.check_sizes(arrays)

    def arrays(
        self, inputs: Mapping[str, Any], convert: Callable[[Port, Any], ArrayT]
    ) -> list[ArrayT]:
        """The inputs in order, with all but their sizes checked."""
        if type(inputs) is not dict or inputs.keys() != self._names:
            self.check_names(inputs)
        return [convert(port, inputs[port.name]) for port in self.inputs]

    @cached_property
    def _names(self) -> set[str]:
        return {port.name for port in self.inputs}

    def check_names(self, inputs: Mapping[str, Any]) -> None:
        names = dict.fromkeys(port.name for port in self.inputs)
        if not isinstance(inputs, Mapping):
            problem = f"expected a mapping from names to arrays, not {type(inputs).__name__}"
        elif unknown := [name for name in inputs if name not in names]:
            problem = f"there is no input {_quoted(unknown)}"
        elif missing := [name for name in names if name not in inputs]:
            problem = f"missing input {_quoted(missing)}"
        else:
            return
        raise BrazeError(f"{problem}; the model takes {_quoted(names) or 'no inputs'}")

    def solve(self, arrays: Sequence[_Shaped]) -> dict[str, int]:
        axes = [
            (size, extent)
            for port, array in zip(self.inputs, arrays, strict=True)
            for size, extent in zip(port.spec.shape, array.shape, strict=True)
            if not isinstance(size, int)
        ]
        return solve_sizes(axes)

    @cached_property
    def slacks(self) -> tuple[Size, ...]:
        """All that must be at least 0 before a run: the constraints, and the ports' extents."""
        extents = [size for port in (*self.inputs, *self.outputs) for size in port.spec.shape]
        early = [size for size in extents if expr.symbols(size).isdisjoint(self.data_sizes)]
        return tuple(dict.fromkeys((*self.constraints, *early)))

    def complaint(self, slack: Size) -> str:
        """What to say when it is negative."""
        return requirement(slack, self.reasons.get(slack))

    def origins(self, values: Sequence[Size]) -> str:
        """The end of a message: the input that gives each open size in `values`."""
        axes = [(size, port.name) for port in self.inputs for size in port.spec.shape]
        text = ""
        for name in sorted(expr.symbols(*values)):
            whole = [port for size, port in axes if size == expr.symbol(name)]
            if ports := whole or [port for size, port in axes if name in expr.symbols(size)]:
                text += f"; {expr.symbol(name)} comes from input {ports[0]!r}"
        return text

    def check_sizes(self, arrays: Sequence[_Shaped]) -> dict[str, int]:
        """Gives each open size's value."""
        sizes = self.solve(arrays)
        check_bound(expr.symbols(*self.slacks), sizes)
        for port, array in zip(self.inputs, arrays, strict=True):
            shape = port.spec.shape
            if array.shape != tuple(expr.evaluate(size, sizes) for size in shape):
                raise BrazeError(wrong_shape(port, array.shape) + self.where(shape, sizes))
        for slack in self.slacks:
            if expr.evaluate(slack, sizes) < 0:
                raise BrazeError(self.complaint(slack) + self.where([slack], sizes))
        for name, spec in self.outputs:
            shape = [size for size in spec.shape if expr.symbols(size).isdisjoint(self.data_sizes)]
            # Strides must fit in 64 bits too, so an empty array is no exception.
            extents = [max(expr.evaluate(size, sizes), 1) for size in shape]
            if math.prod(extents) * spec.dtype.itemsize > sys.maxsize:
                where = self.where(shape, sizes)
                raise BrazeError(f"output {name!r} is too large to allocate{where}")
        return sizes

    def where(self, values: Sequence[Size], sizes: Mapping[str, int]) -> str:
        """The end of a message: each open size in `values`, and the input that gave it."""
        known = [f"{expr.symbol(name)} is {sizes[name]}" for name in sorted(expr.symbols(*values))]
        return f" ({', '.join(known)}){self.origins(values)}" if known else ""


def check_bound(symbols: Iterable[str], sizes: Mapping[str, int]) -> None:
    if unbound := [name for name in symbols if name not in sizes]:
        raise BrazeError(f"no input's shape gives the size {expr.symbol(min(unbound))}")


def as_array(port: Port, value: Any) -> NDArray[Any]:
    dtype, array = port.spec.dtype, host_array(value, "input", port.name)
    if array.dtype != dtype.numpy and array.dtype.name != dtype.numpy_name:
        if type(value) not in (list, tuple, int, float):
            raise wrong_type(port, array.dtype.name)
        array = _from_numbers(port, value, array)
    check_rank(port, array.shape)
    if array.dtype == dtype.numpy and array.flags.c_contiguous and array.flags.aligned:
        return array
    try:
        return np.array(array, dtype.numpy, order="C")
    except MemoryError:  # A broadcast view can have any shape.
        shape = list(array.shape)
        raise BrazeError(f"input {port.name!r} is too large to allocate: it is {shape}") from None


def wrong_type(port: Port, given: str) -> BrazeError:
    wanted = port.spec.dtype.numpy_name
    return BrazeError(f"input {port.name!r} must have the type {wanted}, not {given}")


def check_rank(port: Port, shape: tuple[int, ...]) -> None:
    if len(shape) != port.spec.rank:
        raise BrazeError(wrong_shape(port, shape))


@default_float_environment()
def _from_numbers(port: Port, value: Any, guess: NDArray[Any]) -> NDArray[Any]:
    """Python's numbers have no width, so they take any type of their kind that can hold them.

    `guess` is what numpy makes of them.
    """
    dtype, numbers, kind = port.spec.dtype, guess, guess.dtype.kind
    if guess.size == 0:
        return np.empty(guess.shape, dtype.numpy)
    if kind == "O" or (kind == "f" and dtype.is_integer):  # Integers beyond int64 end up so.
        numbers = np.array(value, object)
        if all(isinstance(number, Real) for number in numbers.flat):
            kind = "i" if all(isinstance(number, Integral) for number in numbers.flat) else "f"
    if kind not in ("iuf" if dtype.is_float else "iu" if dtype.is_integer else ""):
        raise wrong_type(port, guess.dtype.name)
    if dtype.is_integer:
        if dtype.limits[0] <= int(numbers.min()) and int(numbers.max()) <= dtype.limits[1]:
            return numbers.astype(dtype.numpy)
    else:
        with suppress(OverflowError), np.errstate(over="ignore"):
            exact = numbers.astype(np.float64) if numbers.dtype == object else numbers
            rounded = exact.astype(dtype.numpy)
            if np.array_equal(np.isfinite(rounded), np.isfinite(exact)):
                return rounded
    raise BrazeError(f"{wrong_type(port, guess.dtype.name)}: a number is out of its range")


def wrong_shape(port: Port, shape: tuple[int, ...]) -> str:
    wanted, given = list(port.spec.shape), list(shape)
    return f"input {port.name!r} must have the shape {wanted}, not {given}"


def _quoted(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names))
