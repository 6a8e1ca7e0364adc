"""Combining elements one after another, with numpy: running totals and scattered updates."""

from __future__ import annotations

import math

import numpy as np

from ..core.operation import require
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from . import functions

COMBINERS: dict[str, np.ufunc] = {
    "add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum,
    "logaddexp": np.logaddexp,
}  # fmt: skip
"""The functions that a running total can combine with."""


def check_combiner(combiner: str, dtype: DType) -> None:
    require(combiner in COMBINERS, f"expected one of {', '.join(COMBINERS)}, not {combiner}")
    functions.FUNCTIONS[combiner].result_dtype([dtype, dtype])


def identity(combiner: str, dtype: DType) -> float:
    """The total before the first element."""
    return -math.inf if combiner == "logaddexp" else functions.identity(combiner, dtype)


def accumulate(combiner: str, array: Array, axis: int) -> Array:
    """The running totals. Floats are combined in f64, as a reduction's are."""
    wide = np.dtype(np.float64) if DType.of(array.dtype).is_float else array.dtype
    with np.errstate(all="ignore"):
        return COMBINERS[combiner].accumulate(array.astype(wide), axis, wide).astype(array.dtype)


def scatter(combiner: str | None, into: Array, places: tuple[Array, ...], updates: Array) -> None:
    """Apply the updates in the order of their elements."""
    offsets = np.ravel_multi_index(places, into.shape) if updates.size else 0
    offsets = np.broadcast_to(offsets, updates.shape).reshape(-1)
    flat, values = into.reshape(-1), updates.reshape(-1)
    if combiner is None:
        # numpy does not say which of two assignments to one element wins.
        offsets, last = np.unique(offsets[::-1], return_index=True)
        flat[offsets] = values[::-1][last]
    else:
        with np.errstate(all="ignore"):
            COMBINERS[combiner].at(flat, offsets, values)
