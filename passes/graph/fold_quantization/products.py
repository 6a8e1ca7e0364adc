"""Matmuls and convolutions read the integers behind their dequantised operands.

If both operands have 8 bits, and their parameters do not vary along the sum, then

    sum((x - zx) * (w - zw)) = sum(x * w) - zw * sum(x) - zx * sum(w - zw)

The first sum is a contraction of bytes. The last depends only on the weights, and the middle one
vanishes if their zero point is 0. Each term may wrap round in i32: the total is still right if it
fits. If only the weights are quantised, the product stays in floats, and widens them as it reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, ConvOp, MatMulOp, ScaledMatMulOp, Tensor
from ....dialects.graph.folding import splat_value
from ...analysis.ranges import Range
from ...rewriting.patterns import op
from ...rewriting.rules import Rule, rule
from .operands import Facts, Quantized

Product: TypeAlias = MatMulOp | ConvOp

_BYTES = Range.of_type(DType.I8)


def rules(facts: Facts) -> list[Rule]:
    @rule(op(("matmul", "conv"), "left", "right"))
    def multiply_integers(b: Builder, root: Product, left: Tensor, right: Tensor) -> Tensor | None:
        x, w = Quantized.behind(left), Quantized.behind(right)
        if not x or not w or not _is_integer_product(root, x, w, facts):
            return None
        total = _centred_product(root, x, _as_i8(w, facts) if w.x.value in facts.weights else w)
        if root.spec.dtype is DType.I32:
            return total
        scale = b.cast(_squeezed(x.scale), DType.F32) * b.cast(_squeezed(w.scale), DType.F32)
        return Quantized(total, scale, None, root.spec.dtype).build()

    @rule(op(("matmul", "conv"), "left", "right"))
    def read_narrow_weights(
        b: Builder, root: Product, left: Tensor, right: Tensor
    ) -> Tensor | None:
        w = _narrow_weights(root, right, facts)
        product = w and _weights_only(root, left, w)
        return None if product is None else b.cast(product, root.spec.dtype)

    @rule(op("matmul", "left", "right"))
    def read_narrow_weights_on_the_left(
        b: Builder, root: MatMulOp, left: Tensor, right: Tensor
    ) -> Tensor | None:
        if not (w := _narrow_weights(root, left, facts)) or w.zero is not None or w.block:
            return None
        if not w.is_uniform_along([left.rank - 1]) or right.value in facts.weights:
            return None
        return b.cast(_widening(root, w.x, right) * b.cast(w.scale, DType.F32), root.spec.dtype)

    @rule(op("add", op("add", "x", "first", single_use=True), "second"))
    def merge_biases(b: Builder, x: Tensor, first: Tensor, second: Tensor) -> Tensor | None:
        """An i32 bias joins the zero point's term."""
        if x.dtype is not DType.I32 or x.value in facts.weights:
            return None
        are_biases = all(each.value in facts.weights and each.rank == 1 for each in (first, second))
        return x + (first + second) if are_biases else None

    return [multiply_integers, read_narrow_weights, read_narrow_weights_on_the_left, merge_biases]


def _summed_axes(root: Product, w: Tensor) -> Sequence[int]:
    """The axes of the right operand that the product sums over."""
    return range(w.rank - 1) if isinstance(root, ConvOp) else [w.rank - 2]


def _depth(root: Product) -> Size:
    return expr.product(root.reduction().extents)


def _squeezed(x: Tensor) -> Tensor:
    """Without its leading axes of size 1."""
    ones = next((axis for axis, size in enumerate(x.shape) if size != 1), x.rank)
    return x.builder.reshape(x, x.shape[ones:])


def _is_integer_product(root: Product, x: Quantized, w: Quantized, facts: Facts) -> bool:
    mixed = range(x.x.rank) if isinstance(root, ConvOp) else [x.x.rank - 1]
    if not x.is_uniform_along(mixed) or not w.is_uniform_along(_summed_axes(root, w.x)):
        return False
    if any(q.x.dtype.bits != 8 or q.block or q.dtype is DType.F64 for q in (x, w)):
        return False
    if DType.I32 in (x.dtype, w.dtype):  # it wraps round as the original does
        return all(q.dtype is DType.I32 and splat_value(q.scale.value) == 1 for q in (x, w))
    largest = _depth(root) * _largest_step(x, facts) * _largest_step(w, facts)
    return isinstance(largest, int) and largest <= DType.I32.limits[1]


def _largest_step(q: Quantized, facts: Facts) -> int:
    """A bound on `abs(x - zero)`."""
    zero = Range(0, 0) if q.zero is None else facts.ranges.of(q.zero.value)
    x = Range.of_type(q.x.dtype)
    return max(x.high - zero.low, zero.high - x.low)


def _shifted(q: Quantized, shift: int, facts: Facts) -> Quantized:
    """The same numbers as i8, with `shift` taken off the integers and off their zero point."""
    b = q.x.builder

    def lowered(x: Tensor) -> Tensor:
        return b.cast(b.cast(x, DType.I32) - shift if shift else x, DType.I8)

    zero = b.constant(0, q.x.dtype) if q.zero is None else q.zero
    vanishes = facts.number(zero) == shift
    return q._replace(x=lowered(q.x), zero=None if vanishes else lowered(zero))


def _without_uniform_zero(w: Quantized, facts: Facts) -> Quantized | None:
    """The weights less their one zero point, if that leaves them within i8."""
    if w.zero is None or (zero := facts.number(w.zero)) is None:
        return None
    every = Range.of_type(w.x.dtype)
    if not Range(every.low - zero, every.high - zero).within(_BYTES):
        low, high = facts.ranges.of(w.x.value)
        if not Range(low - zero, high - zero).within(_BYTES):
            return None
    return _shifted(w, zero, facts)


def _as_i8(w: Quantized, facts: Facts) -> Quantized:
    """Processors multiply unsigned activations by signed weights."""
    if centred := _without_uniform_zero(w, facts):
        return centred
    if w.x.dtype is DType.I8:
        return w
    stored = [w.x] if w.zero is None else [w.x, w.zero]
    fits = all(facts.ranges.fits(each.value, DType.I8) for each in stored)
    return _shifted(w, 0 if fits else -_BYTES.low, facts)


def _widening(root: Product, left: Tensor, right: Tensor) -> Tensor:
    options = root.options | {"widen": True, "right_range": None}
    return left.builder.build(type(root), left, right, **options)


def _centred_product(root: Product, x: Quantized, w: Quantized) -> Tensor:
    """The product of `x.x - x.zero` and `w.x - w.zero`, in i32."""
    b, total = x.x.builder, _widening(root, x.x, w.x)
    x_zero, w_zero = _zero(x), _zero(w)
    if w_zero is not None:
        total = total - w_zero * _input_sums(root, b.cast(x.x, DType.I32))
    if x_zero is None:
        return total
    sums = _squeezed(b.reduce("add", b.cast(w.x, DType.I32), _summed_axes(root, w.x), True))
    if w_zero is not None:
        sums = sums - w_zero * b.cast(b.sizes([_depth(root)], ()), DType.I32)
    return total + -x_zero * sums


def _zero(q: Quantized) -> Tensor | None:
    return None if q.zero is None else q.x.builder.cast(_squeezed(q.zero), DType.I32)


def _input_sums(root: Product, x: Tensor) -> Tensor:
    """For each result, the sum of the left operand's elements that it reads."""
    b = x.builder
    if isinstance(root, MatMulOp):
        return b.reduce("add", x, [-1], keepdims=True)
    *window, depth, filters = spec_of(root.weights).shape
    groups = root.groups.data
    channels = b.reduce("add", b.reshape(x, [*x.shape[:-1], groups, depth]), [-1])
    fields = (map(expr.fixed, window), root.strides.data, root.dilations.data)
    sums = b.pool("add", channels, *[(1, *field, 1) for field in fields])
    if groups == 1:
        return sums
    repeated = b.broadcast(b.reshape(sums, [*sums.shape, 1]), [*sums.shape, filters // groups])
    return b.reshape(repeated, root.spec.shape)


def _narrow_weights(root: Product, operand: Tensor, facts: Facts) -> Quantized | None:
    """The weights behind an operand, if a product in f32 can read them."""
    w = Quantized.behind(operand)
    if not w or w.x.dtype.bits > 16 or w.x.value not in facts.weights:
        return None
    if root.spec.dtype is DType.F64 or not all(spec_of(x).dtype.is_float for x in root.operands):
        return None
    return _without_uniform_zero(w, facts) or w


def _weights_only(root: Product, left: Tensor, w: Quantized) -> Tensor | None:
    """The product in f32, if there is a form that keeps the weights narrow."""
    b, is_matrix = left.builder, isinstance(root, MatMulOp) and w.x.rank == 2
    if w.block:
        return _by_blocks(left, w) if is_matrix and w.axis == 0 else None
    by_column = w.is_uniform_along(_summed_axes(root, w.x))
    if by_column and is_matrix and w.zero is not None:
        return _by_blocks(left, w)
    right, scale = w.x, b.cast(_squeezed(w.scale), DType.F32)
    if w.zero is not None:
        if right.dtype.bits > 8:
            return None
        right = b.cast(right, DType.I16) - b.cast(w.zero, DType.I16)
    if by_column:
        return _widening(root, left, right) * scale
    if is_matrix and w.is_uniform_along([1]):  # a scale for each row belongs to the left operand
        return _widening(root, b.cast(left, DType.F32) * b.reshape(scale, scale.shape[:1]), right)
    return None


def _by_blocks(left: Tensor, w: Quantized) -> Tensor | None:
    b, (depth, columns) = left.builder, w.x.shape
    if depth == 0:
        return None
    block = w.block or depth
    blocks = expr.ceildiv(depth, block)
    scale, *zero = (b.broadcast(each, (blocks, columns)) for each in w.parameters)
    others = {"zero": zero[0]} if zero else {}
    x = Quantized.behind(left)
    if x and x.x.dtype is DType.I8 and x.zero is None and _has_blocks(x, block):
        left, others["left_scale"] = x.x, b.broadcast(x.scale, (*left.shape[:-1], blocks))
    if DType.F64 in [each.dtype for each in (scale, *others.values())]:
        return None
    right = w.x
    if missing := blocks * block - depth:
        left = b.pad(left, [0] * left.rank, [0] * (left.rank - 1) + [missing])
        right = b.pad(right, [0, 0], [missing, 0])
    given = tuple(others) or None
    return b.build(ScaledMatMulOp, left, right, scale, *others.values(), given=given)


def _has_blocks(x: Quantized, block: Size) -> bool:
    """Whether its scale is the same throughout each such block of a row."""
    last = x.x.rank - 1
    return (x.axis, x.block) == (last, block) if x.block else x.is_uniform_along([last])
