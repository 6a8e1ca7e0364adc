"""Instructions on integers, bits and predicates."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .faults import unknown_instruction
from .meaning import Meaning, allow
from .types import TYPES, Array, join, raw, split, width


def _bits(x: Array) -> int:
    return 8 * x.itemsize


def _wide(x: Array) -> Array:
    return x.astype(f"{x.dtype.kind}{2 * x.itemsize}")


def _high_product(a: Array, b: Array) -> Array:
    if _bits(a) < 64:
        return (_wide(a) * _wide(b) >> _bits(a)).astype(a.dtype)
    (a0, a1), (b0, b1) = (map(_wide, split(x, 2)) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & 0xFFFFFFFF) >> 32)
    return high.view(a.dtype) - b * (a < 0) - a * (b < 0)


def _divide(a: Array, b: Array) -> Array:
    """PTX does not say what dividing by zero gives. All ones shows that it was not guarded."""
    quotient = a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b
    return np.where(b == 0, ~b, quotient)


def _shift(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """In numpy as in PTX, shifting by the width or more shifts every bit out."""
    return lambda x, count: function(x, np.minimum(count, _bits(x)).astype(x.dtype))


_left, _right = _shift(np.left_shift), _shift(np.right_shift)


def _low_ones(like: Array, count: Array) -> Array:
    return ~_left(~np.zeros((1, 1), like.dtype), count)


def _extract_field(x: Array, start: Array, length: Array) -> Array:
    start, length = start & 0xFF, length & 0xFF
    field, mask = _right(x, start), _low_ones(x, length)
    if x.dtype.kind == "u":
        return field & mask
    return np.where(_right(field, length - 1) & 1 & (length > 0), field | ~mask, field & mask)


def _insert_field(field: Array, x: Array, start: Array, length: Array) -> Array:
    mask = _left(_low_ones(x, length & 0xFF), start & 0xFF)
    return x & ~mask | _left(field, start & 0xFF) & mask


def _permute(a: Array, b: Array, selectors: Array) -> Array:
    pool, chosen = join(a, b), []
    for position in range(4):
        selector = selectors >> 4 * position
        byte = (pool >> 8 * (selector & 7)).astype(np.int8)
        chosen.append(np.where(selector & 8, byte >> 7, byte))
    return join(*chosen)


def _look_up(a: Array, b: Array, c: Array, table: Array) -> Array:
    result = a & b & c & 0
    for row in range(8):
        matches = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result |= matches * (table >> row & 1)
    return result


def _length(x: Array) -> Array:
    """The position of the highest set bit, plus one."""
    for step in range(_bits(x).bit_length() - 1):
        x = x | x >> (1 << step)
    return np.bitwise_count(x).astype(np.uint32)


def _reverse(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x.byteswap()).view(np.uint8), axis=-1)
    return np.packbits(bits, axis=-1, bitorder="little").view(x.dtype)


def _highest_bit(x: Array) -> Array:
    return _length(raw(np.where(x < 0, ~x, x))) - 1


def _extend(x: Array, length: Array) -> Array:
    return _extract_field(x, length & 0, length)


def _funnel(left: bool, count: Callable[[Array], Array]) -> Callable[..., Array]:
    if left:
        return lambda low, high, by: split(join(low, high) << count(by), 2)[1]
    return lambda low, high, by: split(join(low, high) >> count(by), 2)[0]


def _saturating(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda a, b: np.clip(function(_wide(a), _wide(b)), -(2**31), 2**31 - 1).astype(a.dtype)


# A letter for the result and for each source: T is the instruction's type, W is twice as wide, and
# U is u32.
_INSTRUCTIONS: dict[str, tuple[str, Callable[..., Array]]] = {
    "add": ("TTT", np.add),
    "sub": ("TTT", np.subtract),
    "add.sat": ("TTT", _saturating(np.add)),
    "sub.sat": ("TTT", _saturating(np.subtract)),
    "mul.lo": ("TTT", np.multiply),
    "mul.hi": ("TTT", _high_product),
    "mul.wide": ("WTT", lambda a, b: _wide(a) * _wide(b)),
    "mad.lo": ("TTTT", lambda a, b, c: a * b + c),
    "mad.hi": ("TTTT", lambda a, b, c: _high_product(a, b) + c),
    "mad.wide": ("WTTW", lambda a, b, c: _wide(a) * _wide(b) + c),
    "sad": ("TTTT", lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c),
    "div": ("TTT", _divide),
    "rem": ("TTT", lambda a, b: np.where(b == 0, ~b, np.fmod(a, b))),
    "neg": ("TT", np.negative),
    "abs": ("TT", np.abs),
    "min": ("TTT", np.minimum),
    "max": ("TTT", np.maximum),
    "min.relu": ("TTT", lambda a, b: np.maximum(np.minimum(a, b), 0)),
    "max.relu": ("TTT", lambda a, b: np.maximum(np.maximum(a, b), 0)),
    "and": ("TTT", np.bitwise_and),
    "or": ("TTT", np.bitwise_or),
    "xor": ("TTT", np.bitwise_xor),
    "not": ("TT", np.invert),
    "cnot": ("TT", lambda x: (x == 0).astype(x.dtype)),
    "lop3": ("TTTTT", _look_up),
    "shl": ("TTU", _left),
    "shr": ("TTU", _right),
    "shf.l.wrap": ("TTTU", _funnel(True, lambda count: count & 31)),
    "shf.r.wrap": ("TTTU", _funnel(False, lambda count: count & 31)),
    "shf.l.clamp": ("TTTU", _funnel(True, lambda count: np.minimum(count, 32))),
    "shf.r.clamp": ("TTTU", _funnel(False, lambda count: np.minimum(count, 32))),
    "bfe": ("TTUU", _extract_field),
    "bfi": ("TTTUU", _insert_field),
    "szext.wrap": ("TTU", lambda x, length: _extend(x, length & 31)),
    "szext.clamp": ("TTU", lambda x, length: _extend(x, np.minimum(length, 32))),
    "prmt": ("TTTT", _permute),
    "popc": ("UT", lambda x: np.bitwise_count(x).astype(np.uint32)),
    "clz": ("UT", lambda x: _bits(x) - _length(x)),
    "bfind": ("UT", _highest_bit),
    "brev": ("TT", _reverse),
}


def integer_meaning(name: str, flags: Sequence[str], type_: str) -> Meaning:
    spelling = ".".join([name, *flags])
    allow([spelling], *_INSTRUCTIONS)
    letters, function = _INSTRUCTIONS[spelling]
    types = {"T": type_, "W": f"{type_[0]}{2 * width(type_)}", "U": "u32"}
    result, *sources = (types[letter] for letter in letters)
    if result not in TYPES or (type_ == "pred" and name not in ("and", "or", "xor", "not")):
        raise unknown_instruction()
    return Meaning(result, sources, function)
