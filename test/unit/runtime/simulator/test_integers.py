"""Instructions on integers and bits, against the PTX ISA's definitions in Python's integers."""

import numpy as np
import pytest
from support.ptx_programs import apply

COUNT = 256


def bit(x, position):
    return x >> position & 1


def from_bits(bits):
    return sum(value << position for position, value in enumerate(bits))


def field(x, start, length, width, signed):
    top = bit(x, min(start + length - 1, width - 1)) if signed and length else 0
    return from_bits(
        bit(x, start + n) if n < length and start + n < width else top for n in range(width)
    )


def permuted(a, b, selectors):
    pool = (b << 32 | a).to_bytes(8, "little")
    picks = [selectors >> 4 * n & 15 for n in range(4)]
    chosen = [255 * bit(pool[n & 7], 7) if n & 8 else pool[n] for n in picks]
    return int.from_bytes(bytes(chosen), "little")


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def cases():
    """Opcode, result type, operand types and definition. `n` is a small count."""
    for width in (16, 32, 64):
        for t in (f"s{width}", f"u{width}"):
            yield f"mul.hi.{t}", t, [t, t], lambda a, b, w=width: a * b >> w
            yield f"mad.hi.{t}", t, [t, t, t], lambda a, b, c, w=width: (a * b >> w) + c
            yield f"mad.lo.{t}", t, [t, t, t], lambda a, b, c: a * b + c
            yield f"div.{t}", t, [t, t], lambda a, b: quotient(a, b) if b else -1
            yield f"rem.{t}", t, [t, t], lambda a, b: a - b * quotient(a, b) if b else -1
            yield f"shr.{t}", t, [t, "n"], lambda a, n: a >> n
            if width < 64:
                wide = f"{t[0]}{2 * width}"
                yield f"mul.wide.{t}", wide, [t, t], lambda a, b: a * b
                yield f"mad.wide.{t}", wide, [t, t, wide], lambda a, b, c: a * b + c
            if width > 16:
                kind = width, t[0] == "s"
                yield f"bfe.{t}", t, [t, "n", "n"], lambda *x, kind=kind: field(*x, *kind)
                yield f"bfind.{t}", "u32", [t], lambda a: max(a, ~a).bit_length() - 1
    for width in (32, 64):
        t = f"u{width}"
        yield f"shl.b{width}", t, [t, "n"], lambda a, n: a << n
        yield f"popc.b{width}", "u32", [t], int.bit_count
        yield f"clz.b{width}", "u32", [t], lambda a, w=width: w - a.bit_length()
        yield f"brev.b{width}", t, [t], lambda a, w=width: int(f"{a:0{w}b}"[::-1], 2)
        yield (
            f"bfi.b{width}",
            t,
            [t, t, "n", "n"],
            lambda f, x, at, n: x & ~((1 << n) - 1 << at) | f % (1 << n) << at,
        )
    u = "u32"
    yield "prmt.b32", u, [u, u, u], permuted
    yield "shf.l.wrap.b32", u, [u, u, "n"], lambda a, b, n: (b << 32 | a) << n % 32 >> 32
    yield "shf.r.clamp.b32", u, [u, u, "n"], lambda a, b, n: (b << 32 | a) >> min(n, 32)
    yield "szext.clamp.s32", "s32", ["s32", "n"], lambda a, n: field(a, 0, min(n, 32), 32, True)
    yield "add.sat.s32", "s32", ["s32"] * 2, lambda a, b: min(max(a + b, -(2**31)), 2**31 - 1)
    yield "cvt.s32.s8", "s32", ["s32"], lambda a: (a + 128) % 256 - 128
    yield "cvt.u64.s16", "u64", ["s16"], lambda a: a
    yield "cvt.sat.u16.s32", "u16", ["s32"], lambda a: min(max(a, 0), 65535)
    yield "add.s16x2", u, [u, u], lambda a, b: (a >> 16) + (b >> 16) << 16 | (a + b) % 65536
    yield (
        "lop3.b32",
        u,
        [u, u, u, "n"],
        lambda a, b, c, table: from_bits(
            bit(table, 4 * bit(a, n) + 2 * bit(b, n) + bit(c, n)) for n in range(32)
        ),
    )


def dtype_of(type_):
    return np.dtype(f"{'u' if type_[0] == 'u' else ''}int{type_[1:]}")


def samples(type_, random):
    if type_ == "n":
        return random.integers(70, size=COUNT, dtype=np.uint32)
    limits = np.iinfo(dtype_of(type_))
    x = random.integers(limits.min, limits.max, COUNT, limits.dtype)
    x[::3] >>= random.integers(limits.bits, size=len(x[::3]), dtype=limits.dtype)
    edges = np.array([0, 1, limits.min, limits.max, limits.min + limits.max], limits.dtype)
    x[1::3] = random.choice(edges, len(x[1::3]))
    return x


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case[0])
def test_instructions(case):
    opcode, result, types, definition = case
    random = np.random.default_rng(0)
    operands = [samples(type_, random) for type_ in types]
    modulus = 1 << int(result[1:])
    expected = map(definition, *(operand.tolist() for operand in operands))
    actual = apply(opcode, dtype_of(result), *operands).tolist()
    assert [each % modulus for each in actual] == [each % modulus for each in expected]
