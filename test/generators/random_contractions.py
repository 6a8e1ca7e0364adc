"""Seeded modules of one contraction on narrow operands, with bounds on its result."""

import itertools
from functools import partial

import numpy as np
from generators.narrow_arithmetic import (
    BF16,
    F16,
    F32,
    I8,
    I16,
    I32,
    SUM_ERROR,
    U8,
    U16,
    Bounds,
    conv,
    extent,
    integers,
    product,
)
from support.programs import returning
from xdsl.ir import Block

from braze.dialects import graph
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type

TYPES = (U8, I8, U16, I16, I32, F16, BF16, F32)
# Any pair, and more often those that instructions take.
PAIRS = [
    *itertools.product(TYPES, repeat=2),
    *[*itertools.product((U8, I8), repeat=2), (U8, I8), (BF16, BF16), (I16, I16)] * 12,
]


def random_contraction(seed):
    """The module, and pairs of its inputs and the bounds on its result."""
    random = np.random.default_rng(seed)
    left_type, right_type = PAIRS[random.integers(len(PAIRS))]
    kind = (matmul, convolution, scaled_matmul)[random.integers(3)]
    operation, operands, options, bounds = kind(random, left_type, right_type)
    right = operands["right"]
    if right.dtype.kind in "iu" and random.random() < 0.3:
        options["right_range"] = (int(right.min()), int(right.max()))

    # The left operand and its scale are inputs, and may have an open first axis.
    by_row = [name for name in operands if name.startswith("left")]
    given = list(operands) if random.random() < 0.25 else by_row
    is_open = random.random() < 0.25 and not (kind is matmul and right.ndim > 2)

    def type_of(name):
        first, *rest = operands[name].shape
        first = expr.symbol("n") if is_open and name in by_row else first
        return tensor_type(Spec((first, *rest), DType.of(operands[name].dtype)))

    block = Block(arg_types=map(type_of, given))
    b = graph.Builder(block)
    inputs = dict(zip(given, map(b.tensor, block.args), strict=True))
    tensors = [inputs[name] if name in given else b.constant(x) for name, x in operands.items()]
    module = returning(block, given, [b.build(operation, *tensors, **options).value])

    rows = len(operands["left"])
    cases = []
    for count in {1, -(-rows // 2), rows} if is_open else [rows]:
        cut = {name: x[:count] if name in by_row else x for name, x in operands.items()}
        exact = {
            name: x.astype(np.int64 if x.dtype.kind in "iu" else float) for name, x in cut.items()
        }
        cases.append(({name: cut[name] for name in given}, bounds(**exact)))
    return module, cases


def numbers(random, shape, dtype, may_narrow=False):
    if dtype.kind not in "iu":
        return random.standard_normal(shape).astype(dtype)
    bits = random.choice([2, 4, 7, 8, 32, 32]) if may_narrow else 32
    shift = max(8 * dtype.itemsize - int(bits), 0)
    limits = np.iinfo(dtype)
    return integers(random, shape, limits.min >> shift, limits.max >> shift).astype(dtype)


def widened(contract, left, right):
    """Integer sums wrap."""
    if left.dtype == right.dtype == np.int64:
        return Bounds.around(contract(left, right).astype(I32), 0)
    return product(contract, left.astype(float), right.astype(float))


def rows_of(random):
    batch = [int(random.integers(1, 4))] * (random.random() < 0.3)
    return [*batch, 1 if random.random() < 0.25 else extent(random, 70)]


def matmul(random, left_type, right_type):
    rows, depth = rows_of(random), extent(random, 300) + int(random.choice([0, 16]))
    batch = rows[:-1] if random.random() < 0.5 else []
    operands = {
        "left": numbers(random, (*rows, depth), left_type),
        "right": numbers(random, (*batch, depth, extent(random, 150)), right_type, True),
    }
    return graph.MatMulOp, operands, {"widen": True}, partial(widened, np.matmul)


def convolution(random, left_type, right_type):
    rank = int(random.choice([1, 2, 2, 2]))
    window, strides, dilations = (
        tuple(map(int, random.choice(sizes, rank)))
        for sizes in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 2])
    )
    space = [(n - 1) * d + extent(random, 12) for n, d in zip(window, dilations, strict=True)]
    groups, depth, filters = (
        int(random.choice([1, 1, 2, 3])),
        extent(random, 40),
        extent(random, 40),
    )
    if random.random() < 0.2:  # depthwise
        groups, depth, filters = extent(random, 40), 1, int(random.choice([1, 1, 2]))
    operands = {
        "left": numbers(random, (int(random.integers(1, 3)), *space, groups * depth), left_type),
        "right": numbers(random, (*window, depth, groups * filters), right_type, True),
    }

    def contract(x, w):
        x, w = np.moveaxis(x, -1, 1), np.moveaxis(w, (-1, -2), (0, 1))
        return np.moveaxis(conv(x, w, strides, dilations, (0,) * 2 * rank, groups), 1, -1)

    options = {"strides": strides, "dilations": dilations, "groups": groups, "widen": True}
    return graph.ConvOp, operands, options, partial(widened, contract)


def scaled_matmul(random, left_type, right_type):
    left_type = F32 if random.random() < 0.3 else left_type
    block, blocks = int(random.choice([1, 3, 4, 6, 16, 32, 32, 64])), int(random.integers(1, 6))
    rows, columns = rows_of(random), extent(random, 100)
    scale_type = (F32, F32, F16, BF16)[random.integers(4)]
    operands = {
        "left": numbers(random, (*rows, blocks * block), left_type),
        "right": numbers(random, (blocks * block, columns), right_type, True),
        "scale": numbers(random, (blocks, columns), scale_type),
    }
    if random.random() < 0.6:
        zero_type = right_type if random.random() < 0.7 else scale_type
        operands["zero"] = numbers(random, (blocks, columns), zero_type, True)
    if random.random() < 0.6:
        operands["left_scale"] = numbers(random, (*rows, blocks), F32)

    def bounds(left, right, scale, zero=None, left_scale=None):
        """The zero point's share may be summed apart, so it adds to the error."""
        left = left * (1.0 if left_scale is None else np.repeat(left_scale, block, -1))
        zero = 0 if zero is None else np.repeat(zero, block, 0)
        scale = np.repeat(scale, block, 0)
        magnitude = np.abs(left) @ ((np.abs(right) + np.abs(zero)) * np.abs(scale))
        return Bounds.around(left @ ((right - zero) * scale), SUM_ERROR * magnitude)

    given = tuple(operands)[3:]
    return graph.ScaledMatMulOp, operands, {"given": given} if given else {}, bounds
