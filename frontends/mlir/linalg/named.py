"""Any structured operation as a generic one: an index for each operand, and a body.

A named contraction is written as in einsum, and a convolution's name gives its letters. In
`linalg.conv_2d_nhwc_hwcf` the input's `h` stands for `h * stride + H * dilation`, where `H` walks
the window.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from ....dialects.core.operation import require
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.types.dense import dtype_of
from ....dialects.core.types.literal import Literal, LiteralAttr
from .syntax import element_of, node, option

_CONTRACTIONS = {
    "matmul": "mk kn mn", "matmul_transpose_a": "km kn mn", "matmul_transpose_b": "mk nk mn",
    "batch_matmul": "bmk bkn bmn", "batch_matmul_transpose_a": "bkm bkn bmn",
    "batch_matmul_transpose_b": "bmk bnk bmn", "batch_reduce_matmul": "bmk bkn mn",
    "matvec": "mk k m", "vecmat": "k kn n", "batch_matvec": "bmk bk bm",
    "batch_vecmat": "bk bkn bn", "dot": "k k ", "mmt4d": "mkac nkbc mnab", "contract": "",
    "quantized_matmul": "mk kn   mn", "quantized_batch_matmul": "bmk bkn   bmn",
}  # fmt: skip
_CONVOLUTION = re.compile(r"(depthwise_)?conv_([123])d(?:_(n[gcdhw]+)_([fgcdhwm]+))?(_q)?")
_POOLING = re.compile(r"pooling_(n[cdhw]+)_(sum|max|min)(_unsigned)?")

# The operation for floats, and for integers.
_FUNCTIONS = {
    **{name: (f"arith.{name}f", f"arith.{name}i") for name in ("add", "sub", "mul")},
    **{name: (f"arith.{name}imumf", f"arith.{name}si") for name in ("max", "min")},
    **{f"{name}_signed": (f"arith.{name}imumf", f"arith.{name}si") for name in ("max", "min")},
    **{f"{name}_unsigned": (f"arith.{name}imumf", f"arith.{name}ui") for name in ("max", "min")},
    **{
        name: (f"math.{name}",) * 2
        for name in ["exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf", "powf"]
    },
    "abs": ("math.absf", "math.absi"),
    "div": ("arith.divf", "arith.divsi"),
    "div_unsigned": ("arith.divf", "arith.divui"),
    "negf": ("arith.negf",) * 2,
    "select": ("arith.select",) * 2,
}
_OTHERS = [
    "generic", "map", "reduce", "fill", "copy", "transpose", "broadcast", "square", "reciprocal",
    "elementwise", "elemwise_unary", "elemwise_binary",
]  # fmt: skip


class Generic(NamedTuple):
    maps: list[Shape]
    """The index of each operand, the outs too. A loop that the outs lack is reduced."""
    body: Block


def is_structured(name: str) -> bool:
    dialect, _, name = name.partition(".")
    is_listed = name in _CONTRACTIONS or name in _FUNCTIONS or name in _OTHERS
    return dialect == "linalg" and bool(
        is_listed or _CONVOLUTION.fullmatch(name) or _POOLING.fullmatch(name)
    )


def loop(number: int) -> Size:
    return expr.variable(f"d{number}")


def size_of(affine: AffineExpr, dims: Sequence[Size], symbols: Sequence[Size] = ()) -> Size:
    if isinstance(affine, AffineDimExpr | AffineSymExpr):
        return (dims if isinstance(affine, AffineDimExpr) else symbols)[affine.position]
    if isinstance(affine, AffineConstantExpr):
        return affine.value
    assert isinstance(affine, AffineBinaryOpExpr)
    a, b = (size_of(each, dims, symbols) for each in (affine.lhs, affine.rhs))
    kind = affine.kind.name.lower()
    return a + b if kind == "add" else a * b if kind == "mul" else getattr(expr, kind)(a, b)


def generalize(op: Operation, ranks: Sequence[int]) -> Generic:
    name = op.name.removeprefix("linalg.")
    maps = [
        tuple(size_of(each, [loop(n) for n in range(map_.num_dims)]) for each in map_.results)
        for map_ in option(op, "indexing_maps", [])
    ] or _maps(op, name, ranks)
    if name in ("generic", "map", "reduce"):
        return Generic(maps, op.regions[0].block)
    block = Block(arg_types=[element_of(each.type) for each in op.operands])
    block.add_op(node("linalg.yield", [_body(op, name, block)]))
    return Generic(maps, block)


def _maps(op: Operation, name: str, ranks: Sequence[int]) -> list[Shape]:
    loops = tuple(map(loop, range(max(ranks))))
    if name in _CONTRACTIONS:
        return [tuple(map(expr.variable, each)) for each in _CONTRACTIONS[name].split(" ")]
    if match := _CONVOLUTION.fullmatch(name):
        space = "dhw"[-int(match[2]) :]
        image, weights = match[3] or space, match[4] or space
        out = image + "m" * ("m" in weights) if match[1] else image.replace("c", "f")
        return _windows(op, image, weights, *[""] * 2 * bool(match[5]), out)
    if match := _POOLING.fullmatch(name):
        return _windows(op, match[1], re.sub("[nc]", "", match[1]), match[1])
    if name == "transpose":
        permutation = option(op, "permutation")
        require(
            sorted(permutation) == [*range(ranks[0])], f"{permutation} does not permute the axes"
        )
        return [tuple(loops[permutation.index(axis)] for axis in range(ranks[0])), loops]
    if name in ("broadcast", "reduce"):
        kept = tuple(each for n, each in enumerate(loops) if n not in option(op, "dimensions"))
        return (
            [kept, loops] if name == "broadcast" else [x for x in (loops, kept) for _ in op.results]
        )
    return [loops if rank else () for rank in ranks]


def _windows(op: Operation, image: str, window: str, *others: str) -> list[Shape]:
    space = [letter for letter in image if letter in "dhw"]
    strides, dilations = (
        np.broadcast_to(option(op, key, Literal.of(1)).array, len(space)).tolist()
        for key in ("strides", "dilations")
    )
    places = {
        letter: expr.variable(letter) * stride + expr.variable(letter.upper()) * dilation
        for letter, stride, dilation in zip(space, strides, dilations, strict=True)
    }
    return [
        tuple(places.get(letter) or expr.variable(letter) for letter in image),
        tuple(expr.variable(x.upper() if x in space else x) for x in window),
        *[tuple(map(expr.variable, each)) for each in others],
    ]


def _body(op: Operation, name: str, block: Block) -> SSAValue:
    def add(name: str, *operands: SSAValue, **attributes: Attribute) -> SSAValue:
        block.add_op(inner := node(name, operands, [out.type], **attributes))
        return inner.results[0]

    def apply(function: str, *operands: SSAValue) -> SSAValue:
        return add(_FUNCTIONS[function][not dtype.is_float], *operands)

    def cast(x: SSAValue) -> SSAValue:
        sign = "ui" if "unsigned" in name + option(op, "cast", "") else "si"
        if x.type == out.type:
            return x
        if dtype_of(x.type).is_float:
            return add("arith.extf" if dtype.is_float else f"arith.fpto{sign}", x)
        return add(f"arith.ext{sign}", x)  # which here also narrows, and makes floats

    *ins, out = block.args
    dtype = dtype_of(out.type)
    name = option(op, "fun", option(op, "kind", name))
    if name == "select":
        return apply(name, *ins)
    if match := _POOLING.fullmatch(name):
        return apply("add" if match[2] == "sum" else match[2] + (match[3] or ""), out, cast(ins[0]))
    ins = [cast(each) for each in ins]
    if name in _CONTRACTIONS or _CONVOLUTION.fullmatch(name):
        factors = map(partial(apply, "sub"), ins[:2], ins[2:]) if ins[2:] else ins
        return apply("add", out, apply("mul", *factors))
    if name == "reciprocal":
        return apply("div", add("arith.constant", value=LiteralAttr(Literal.of(1, dtype))), *ins)
    if name == "square":
        return apply("mul", *ins, *ins)
    return ins[0] if name in ("fill", "copy", "transpose", "broadcast") else apply(name, *ins)
