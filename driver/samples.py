"""Seeded random inputs that a model accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..dialects.core.sizes import expr
from ..dialects.core.sizes.expr import Shape
from ..dialects.core.sizes.input_shapes import match_shapes
from ..dialects.core.types.literal import Array
from ..dialects.core.types.spec import Port, Spec
from ..errors import BrazeError
from .arguments import Shapes
from .interface import run_of

if TYPE_CHECKING:
    from .interface import Model

T = TypeVar("T")

# Integers are often indices, into tables that may have as few as two rows or one.
_INTEGER_LIMITS = (8, 2, 1)

# Open sizes are tried small and unequal first, then larger, for models that need a least size.
_SIZE_SCALES = (1, 4, 16, 64)
_TRIES_AT_EACH_SCALE = 50
# The first try at each scale starts here, since sizes of 1 and 2 hide mistakes in indexing.
_FIRST_LEAST_SIZE = 3
# Sizes are drawn from about this many numbers more than there are sizes, so that tries differ.
_SPARE_SIZES = 6


def choose_sizes(inputs: Sequence[Port], constraints: Shape) -> dict[str, int]:
    """Values for the open sizes that meet the model's constraints."""
    sizes = [size for port in inputs for size in port.spec.shape]
    names = sorted(expr.symbols(*sizes))
    slacks = (*sizes, *constraints)
    for may_repeat in (False, True):
        for values in _unequal_sizes(names):
            for slack in slacks if may_repeat else ():
                if expr.evaluate(slack, values) < 0:  # Most often, two sizes must be equal.
                    involved = expr.symbols(slack)
                    values |= dict.fromkeys(
                        involved, max(map(values.__getitem__, involved), default=0)
                    )
            if all(expr.evaluate(slack, values) >= 0 for slack in slacks):
                return values
    raise BrazeError("found no values for the open sizes that the model accepts: give --shape")


def _unequal_sizes(names: Sequence[str]) -> Iterator[dict[str, int]]:
    random = np.random.default_rng(0)
    for scale in _SIZE_SCALES:
        for attempt in range(_TRIES_AT_EACH_SCALE):
            least = 1 if attempt else _FIRST_LEAST_SIZE
            end = (len(names) + _SPARE_SIZES) * scale
            drawn = random.permutation(np.arange(least, end)).tolist()
            yield dict(zip(names, drawn, strict=False))


def try_inputs(
    inputs: Sequence[Port], sizes: dict[str, int], run: Callable[[dict[str, Array]], T]
) -> tuple[dict[str, Array], T]:
    """The first sample that `run` does not refuse, and what it gave."""
    *generous, least = _INTEGER_LIMITS
    for limit in generous:
        sample = _sample(inputs, sizes, limit)
        with suppress(BrazeError):
            return sample, run(sample)
    sample = _sample(inputs, sizes, least)
    return sample, run(sample)


def _sample(inputs: Sequence[Port], sizes: dict[str, int], limit: int) -> dict[str, Array]:
    random = np.random.default_rng(0)

    def draw(spec: Spec) -> Array:
        shape = [expr.evaluate(size, sizes) for size in spec.shape]
        if spec.dtype.is_float:
            return np.asarray(random.standard_normal(shape), spec.dtype.numpy)
        high = limit if spec.dtype.is_integer else 2
        return np.asarray(random.integers(0, high, shape), spec.dtype.numpy)

    return {name: draw(spec) for name, spec in inputs}


def random_inputs(model: Model, shapes: Shapes) -> dict[str, Array]:
    """A saved model may still have open sizes, which `shapes` then decide."""
    sizes = match_shapes(model.inputs, shapes)
    for name, spec in model.inputs:
        if expr.symbols(*spec.shape) - sizes.keys():
            advice = "give its --shape, or give --inputs (in Python, shapes= or inputs=)"
            raise BrazeError(f"the input {name!r} is {spec}: {advice}")
    return try_inputs(model.inputs, sizes, run_of(model))[0]
