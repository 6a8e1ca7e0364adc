"""When two results count as the same."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array

# A pass may reorder sums and contract multiply-adds. An element may move by this share of its own
# size and the typical size of its tensor: enough for rounding through a deep model.
_SHARES = {DType.F64: 1e-9, DType.F32: 2e-4, DType.F16: 2e-2, DType.BF16: 1e-1}

# Below these, numbers are denormal and have lost digits.
_LEAST_NORMAL = {DType.F64: 2e-308, DType.F32: 1e-38, DType.F16: 6e-5, DType.BF16: 1e-38}


class Tolerance(NamedTuple):
    """A float may move by `atol + rtol * |before|`. `None` asks for the type's default."""

    rtol: float | None = None
    atol: float | None = None

    def allowed(self, before: Array) -> Array:
        """How far each element may move."""
        dtype = DType.of(before.dtype)
        if not dtype.is_float:
            return np.zeros(before.shape)
        sizes = np.nan_to_num(np.abs(before.astype(np.float64)), posinf=0)
        rtol = _SHARES[dtype] if self.rtol is None else self.rtol
        typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
        atol = rtol * (typical + _LEAST_NORMAL[dtype]) if self.atol is None else self.atol
        return np.asarray(atol + rtol * sizes)


def distance(a: Array, b: Array) -> Array:
    """Zero between two NaNs, and infinite between a NaN or an infinity and anything else."""
    with np.errstate(all="ignore"):
        x, y = a.astype(np.float64), b.astype(np.float64)
        gap = np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf)
        if not DType.of(a.dtype).is_float:  # f64 cannot tell large neighbours apart
            return np.where(a == b, 0, np.maximum(gap, 1))
        return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, gap)


def largest_gap(a: Array, b: Array) -> float | None:
    """Between finite elements. There is none between two shapes."""
    if a.shape != b.shape:
        return None
    gaps = distance(a, b)
    return float(gaps[np.isfinite(gaps)].max(initial=0))
