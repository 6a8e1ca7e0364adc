"""Seeded inputs of the kinds that wrong rewrites get wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array

Inputs = Mapping[str, Array]

# exp overflows on large inputs and an epsilon outweighs tiny ones, but their squares still fit.
_LARGE, _LARGE_F16 = 1e3, 30.0
_TINY, _TINY_F16 = 1e-12, 1e-2
_SPECIAL = (np.nan, np.inf, 0.0, -np.inf, -0.0)
_LARGEST_INTEGER = 1000


def variations(ordinary: Inputs, may_be_sizes: bool) -> Iterator[tuple[str, Inputs]]:
    """Other inputs of the same shapes, with what to call them. A model may refuse some.

    Integers that may be sizes stay small, so that no tensor outgrows the memory.
    """
    dtypes = {name: DType.of(array.dtype) for name, array in ordinary.items()}
    random = np.random.default_rng(1)

    def vary(
        kind: str, names: list[str], change: Callable[[Array, DType], Array]
    ) -> Iterator[tuple[str, Inputs]]:
        changed = {
            name: np.asarray(change(ordinary[name], dtypes[name]), dtypes[name].numpy)
            for name in names
        }
        if changed:
            yield kind, {**ordinary, **changed}

    def scaled(usual: float, for_f16: float) -> Callable[[Array, DType], Array]:
        return lambda x, dtype: x.astype(np.float64) * (for_f16 if dtype is DType.F16 else usual)

    def with_specials(x: Array, _: DType) -> Array:
        """Only a few, so that not every result is NaN."""
        flat = x.flatten()
        places = random.permutation(flat.size)[: len(_SPECIAL)]
        flat[places] = _SPECIAL[: len(places)]
        return flat.reshape(x.shape)

    def wide_integers(x: Array, dtype: DType) -> Array:
        least, most = dtype.limits
        bounds = int(max(least, -_LARGEST_INTEGER)), int(min(most, _LARGEST_INTEGER))
        return random.integers(*bounds, x.shape, endpoint=True)

    floats = [name for name in dtypes if dtypes[name].is_float]
    integers = [name for name in dtypes if dtypes[name].is_integer and not may_be_sizes]
    yield from vary("large", floats, scaled(_LARGE, _LARGE_F16))
    yield from vary("tiny", floats, scaled(_TINY, _TINY_F16))
    yield from vary("non-finite", floats, with_specials)
    yield from vary("wide integer", integers, wide_integers)
