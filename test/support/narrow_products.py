"""Matmuls of narrow operands by weights, with numbers at the ends of their ranges, and numpy's
results for them. The table says which instruction each target is to use for which."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from braze.dialects.core.types.dtypes import DType

BYTES, SMALL, NIBBLES, CRUMBS = (-128, 127), (-64, 64), (-8, 7), (0, 3)


class Product(NamedTuple):
    left: str
    right: str
    limits: tuple[int, int] | None = None
    """Of the weights."""
    block: int | None = None
    """With this, both operands have scales."""
    has_zero: bool = False


# fmt: off
CHOICES = [
    ("avx2.vpmaddwd", "x86-64-v3", Product("ui8", "i8", BYTES)),
    ("avx2.vpmaddwd", "x86-64-v3", Product("i16", "i16", (-32768, 32767))),
    ("avx2.vpmaddubsw", "x86-64-v3", Product("ui8", "i8", SMALL)),
    ("avx2.vpmaddubsw", "x86-64-v3", Product("i8", "ui8", (64, 192))),
    ("avx2.vpmaddubsw.u4", "x86-64-v3", Product("i8", "i8", NIBBLES, 32)),
    ("avx2.vpmaddubsw.u4", "x86-64-v3", Product("i8", "ui8", (0, 15), 64, has_zero=True)),
    ("avx2.vpmaddubsw.u4", "x86-64-v3", Product("ui8", "ui8", CRUMBS)),
    ("avx512.vpmaddwd", "x86-64-v4", Product("i8", "i8", BYTES)),
    ("avx512.vpmaddubsw", "x86-64-v4", Product("ui8", "i8", SMALL)),
    ("avx512.vpmaddubsw.u4", "x86-64-v4", Product("i8", "i8", NIBBLES, 32)),
    ("avxvnni.vpdpbusd", "alderlake", Product("ui8", "i8", BYTES)),
    ("avxvnni.vpdpbusd", "alderlake", Product("ui8", "ui8", (0, 255))),
    ("avx512.vpdpbusd", "znver4", Product("i8", "i8", BYTES)),
    ("avx512.vpdpbusd", "znver4", Product("i8", "i8", BYTES, 32)),
    ("avx512.vdpbf16ps", "znver4", Product("bf16", "bf16")),
    ("neon.sdot", "neoverse-n1", Product("ui8", "i8", BYTES)),
    ("neon.sdot", "neoverse-n1", Product("i8", "ui8", (0, 15), 16, has_zero=True)),
    ("neon.smmla", "neoverse-v1", Product("ui8", "ui8", (0, 255))),
    ("neon.smmla", "neoverse-v1", Product("i8", "i8", NIBBLES, 32)),
    ("neon.bfdot", "neoverse-v1", Product("bf16", "bf16")),
]
# fmt: on


def drawn(random, dtype, shape, limits=None):
    """Integers are often at an end, and the first two rows and columns wholly so. Floats are small
    integers, so that every order of adding them gives the same."""
    dtype = DType(dtype)
    if dtype.is_float:
        return random.integers(-9, 9, shape).astype(np.float32).astype(dtype.numpy)
    ends = limits or tuple(map(int, dtype.limits))
    plain = random.integers(*ends, shape, endpoint=True)
    values = np.where(random.random(shape) < 0.3, random.choice(ends, shape), plain)
    for n, end in enumerate(ends):
        values[(slice(None), slice(n, n + 1)) if limits else slice(n, n + 1)] = end
    return values.astype(dtype.numpy)


def case(product, sizes, rows=None):
    """The text, inputs and the result. `rows` is the name of an open size for the rows."""
    (m, k, n), random = sizes, np.random.default_rng(sizes[1:])
    k = -(-k // product.block) * product.block if product.block else k
    weights = {"w": drawn(random, product.right, (k, n), product.limits)}
    right, options = weights["w"].astype(np.float64), "widen = true"
    if product.block:
        blocks = (k // product.block, n)
        weights["scale"] = random.choice([-0.5, 0.25, 1], blocks).astype(np.float16)
        if product.has_zero:
            weights["zero"] = drawn(random, product.right, blocks, product.limits)
            right -= np.repeat(weights["zero"], product.block, 0)
        right *= np.repeat(weights["scale"], product.block, 0)
        options = f"given = [{'zero, ' * product.has_zero}left_scale]"
    inputs = {"x": drawn(random, product.left, (m, k))}
    left = inputs["x"].astype(np.float64)
    if product.block:
        inputs["left_scale"] = random.choice([1, 2], (m, blocks[0])).astype(np.float32)
        left *= np.repeat(inputs["left_scale"], product.block, 1)
    is_float = product.block or DType(product.left).is_float
    result = left @ right
    result = result.astype(np.float32) if is_float else result.astype(np.int64).astype(np.int32)
    arguments = ", ".join(f"%{name}: {_type(x, rows)}" for name, x in inputs.items())
    operands = ", ".join(f"%{name}" for name in ["x", *weights, *list(inputs)[1:]])
    name, y = "scaled_matmul" if product.block else "matmul", _type(result, rows)
    is_bf16 = inputs["x"].dtype == ml_dtypes.bfloat16
    text = f"""
        builtin.module {'attributes {braze.precision = "bf16"}' * is_bf16} {{
          func.func @main({arguments}) -> {y} {{
            {" ".join(f"%{name} = {_constant(w)}" for name, w in weights.items())}
            %y = graph.{name} {operands}, {options} : {y}
            func.return %y : {y}
          }}
        }}"""
    return text, inputs, result


def _type(array, rows=None):
    first, sizes = ("?", f", #braze.sizes<[@{rows}]>") if rows else (len(array), "")
    return f"tensor<{first}x{array.shape[1]}x{DType.of(array.dtype)}{sizes}>"


def _constant(array):
    dtype = DType.of(array.dtype)
    numbers = array.astype(float if dtype.is_float else int).ravel().tolist()
    return f"graph.constant {dtype} {numbers} : {_type(array)}"
