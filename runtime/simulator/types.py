"""PTX's types, as numpy holds them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BITS: dict[int, np.dtype[Any]] = {1: np.dtype(bool)} | {
    bits: np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)
}
"""The type that holds so many bits, whatever they mean."""

INTEGERS: dict[str, np.dtype[Any]] = {
    f"{letter}{bits}": np.dtype(f"{name}{bits}")
    for letter, name in (("b", "uint"), ("u", "uint"), ("s", "int"))
    for bits in (8, 16, 32, 64)
}

FLOATS: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "bf16": BITS[16],  # numpy has no such type, so its bits stand for it
    "tf32": np.dtype(np.float32),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}

PAIRS = {"f16x2": "f16", "bf16x2": "bf16", "s16x2": "s16", "u16x2": "u16"}
"""Two values in a 32-bit register, and the type of each."""

TYPES = {"pred": BITS[1]} | INTEGERS | FLOATS | dict.fromkeys(PAIRS, BITS[32])


def width(type_: str) -> int:
    return 1 if type_ == "pred" else 8 * TYPES[type_].itemsize


def raw(value: Array) -> Array:
    """The same bits, unsigned."""
    return value if value.dtype.kind in "bu" else value.view(BITS[8 * value.itemsize])


def split(value: Array, count: int) -> list[Array]:
    """Equal parts of the bits, the lowest first."""
    bits = 8 * value.itemsize // count
    return [(raw(value) >> bits * part).astype(BITS[bits]) for part in range(count)]


def join(*parts: Array) -> Array:
    """The inverse of `split`."""
    bits = 8 * parts[0].itemsize
    whole = raw(parts[0]).astype(BITS[bits * len(parts)])
    for position, part in enumerate(parts[1:], 1):
        whole = whole | raw(part).astype(whole.dtype) << bits * position
    return whole
