"""Seeded ONNX models: chains of quantised and half layers, each with bounds on its result.

One flipped tie changes all later layers, so each layer is judged from the inputs that it really
got, and for that it must be an output of the model. But outputs hinder fusion. So scales are drawn
again until no element is near a tie, and a layer that then has only one result may stay hidden.
"""

import math
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np
from generators.narrow_arithmetic import (
    BF16,
    F16,
    F32,
    I8,
    I32,
    U8,
    Bounds,
    conv,
    extent,
    integers,
    product,
    windows,
)
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"
SCALE_TRIES = 20
STYLES = [*["qdq"] * 4, "operator", "operator", "dynamic", "weights", "weights", "half", "mixed"]


class Value(NamedTuple):
    name: str
    dtype: np.dtype
    scale: np.ndarray | None = None
    zero: np.ndarray | None = None

    def real(self, values):
        stored = values[self.name]
        return stored if self.scale is None else (stored - int(self.zero)) * float(self.scale)


class Layer(NamedTuple):
    value: Value
    bounds: Callable[[dict], Bounds]
    """From the earlier values by name."""
    is_output: bool


class Product(NamedTuple):
    """A matmul or a convolution."""

    kind: str
    contract: Callable
    shape: tuple[int, ...]
    """Of the weights."""
    axis: int
    """Theirs that has the result's channels."""
    options: dict

    def by_channel(self, numbers):
        """To broadcast against the result."""
        return np.reshape(numbers, (-1,) + (1,) * (len(self.shape) - 2)).astype(np.float64)


class Chain(random.Random):
    """`worlds` has the values for each choice of the open sizes. The last is the largest."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.constants, self.layers, self.values = [], [], [], []
        self.is_certain, self.is_image = True, self.random() < 0.5
        self.style = self.choice(STYLES)
        dtypes = {"qdq": [U8, I8, F32], "operator": [U8, I8, F32], "half": [F16, BF16]}
        dtype = self.choice(dtypes.get(self.style, [F32, F32, F32, F16]))
        if self.style == "dynamic":
            dtype = F32
        self.is_image &= self.style != "weights" or self.random() < 0.3
        shape, opened = self.input_shape()
        shapes = [shape]
        if self.random() < 0.25:
            opened = self.sample(opened, self.randint(1, len(opened)))
            shapes += [
                [n + more * (axis in opened) for axis, n in enumerate(shape)] for more in (1, 6)
            ]
        declared = [n if n == shapes[-1][axis] else f"n{axis}" for axis, n in enumerate(shape)]
        self.input = helper.make_tensor_value_info("x", onnx_type(dtype), declared)
        self.feeds = [{"x": self.data(each, dtype)} for each in shapes]
        self.worlds = [{"x": feed["x"].astype(np.float64)} for feed in self.feeds]
        parameters = (self.scales(()), self.zeros((), dtype)) if dtype in (U8, I8) else ()
        self.values.append(Value("x", dtype, *parameters))

    def input_shape(self):
        """And the axes that may be open."""
        if self.is_image:
            space = [self.randint(1, 9) for _ in range(self.choice([1, 2, 2, 2]))]
            return [self.choice([1, 1, 2]), self.extent(40), *space], [0, 2]
        batch = [self.randint(1, 3)] * (self.random() < 0.4)
        rows = self.choice([1, self.extent(40), self.extent(40)])
        return [*batch, rows, self.extent(200) + self.choice([0, 0, 16])], [0]

    def extent(self, most):
        return extent(self.numbers, most)

    def shape(self, x):
        """The smallest."""
        return self.worlds[0][x.name].shape

    def data(self, shape, dtype):
        if dtype in (U8, I8, np.dtype(ml_dtypes.int4), np.dtype(ml_dtypes.uint4)):
            limits = ml_dtypes.iinfo(dtype)
            return integers(self.numbers, shape, limits.min, limits.max).astype(dtype)
        return np.asarray(self.numbers.normal(self.choice([0, 0, 1]), 1, shape)).astype(dtype)

    def scales(self, shape, size=0.02):
        return np.asarray(size * np.exp(self.numbers.uniform(-1, 1, shape))).astype(F32)

    def zeros(self, shape, dtype):
        limits = ml_dtypes.iinfo(dtype)
        usual = [limits.min, limits.max, 0, *[(limits.min + limits.max + 1) // 2] * 2]
        if self.random() < 0.6:
            return np.full(shape, self.choice(usual)).astype(dtype)
        return np.asarray(self.data(shape, dtype))

    def node(self, kind, *operands, outputs=1, domain="", **options):
        """An operand is a name, an array for a new constant, or `None`."""
        names = []
        for operand in operands:
            if isinstance(operand, np.ndarray | np.generic):
                name = f"c{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
                operand = name
            names.append(operand or "")
        results = [f"{kind}_{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, domain=domain, **options))
        return results if outputs > 1 else results[0]

    def dequantized(self, x):
        return x.name if x.scale is None else self.node("DequantizeLinear", x.name, *x[2:])

    def layer(self, value, bounds):
        found = [bounds(world) for world in self.worlds]
        self.is_certain &= all(each.is_exact for each in found)
        for world, each in zip(self.worlds, found, strict=True):
            stored = each.low if value.dtype.kind in "iu" else each.middle
            world[value.name] = stored.astype(value.dtype).astype(np.float64)
        self.layers.append(Layer(value, bounds, not self.is_certain or self.random() < 0.15))
        self.values.append(value)

    def float_layer(self, name, dtype, bounds):
        self.layer(Value(name, dtype), lambda values: bounds(values).rounded_to(dtype))

    def quantized_layer(self, build, bounds, dtype=None, parameters=None):
        """`build` makes the last node, from the result's scale and zero point."""
        scale, zero = parameters or self.calibrated(bounds, dtype or self.choice([U8, I8]))
        value = Value(build(scale, zero), zero.dtype, scale, zero)
        self.layer(value, lambda values: bounds(values).quantized(scale, zero))

    def calibrated(self, bounds, dtype):
        """Most values fit, and some saturate."""
        found = [bounds(world) for world in self.worlds]
        low, high = min(found[-1].low.min(), 0), max(found[-1].high.max(), 0)
        size = (high - low) / 255 or 1.0
        zero = np.asarray(np.iinfo(dtype).min + round(-low / size)).astype(dtype)
        zero = self.zeros((), dtype) if self.random() < 0.3 else zero
        for _ in range(SCALE_TRIES):
            scale = np.float32(size * self.uniform(0.7, 1.3))
            if all(each.quantized(scale, zero).is_exact for each in found):
                break
        return scale, zero

    def requantize(self, name, bounds, parameters=None):
        build = partial(self.node, "QuantizeLinear", name)
        self.quantized_layer(build, bounds, parameters=parameters)

    def activated(self, name, bounds, dtype=F32):
        kind = self.choice(["Relu", "Clip", None, None])
        if kind is None:
            return name, bounds
        limits = np.array([0, 6], dtype) if kind == "Clip" else ()
        most = 6 if kind == "Clip" else None
        clipped = lambda values: bounds(values).map(lambda y: np.clip(y, 0, most))  # noqa: E731
        return self.node(kind, name, *limits), clipped

    def window(self, x, may_dilate=True):
        """Of a size that fits."""
        axes = []
        for size in self.shape(x)[2:]:
            length = self.choice([1, 2, 3, 3, 3, 5])
            before, after = (self.choice([length // 2, self.randrange(length)]) for _ in range(2))
            dilation = self.choice([1, 1, 1, 2]) if may_dilate else 1
            fits = (length - 1) * dilation < size + before + after
            stride = self.choice([1, 1, 2])
            axes.append((length, stride, dilation, before, after) if fits else (1, stride, 1, 0, 0))
        lengths, strides, dilations, before, after = zip(*axes, strict=True)
        return lengths, {"strides": strides, "dilations": dilations, "pads": before + after}

    def product(self, x):
        if not self.is_image:
            return Product("MatMul", np.matmul, (self.shape(x)[-1], self.extent(100)), 1, {})
        channels, (lengths, options) = self.shape(x)[1], self.window(x)
        divisors = [n for n in range(1, channels + 1) if channels % n == 0]
        group = options["group"] = self.choice([1, 1, channels, self.choice(divisors)])
        each = self.choice([1, 1, 2]) if 1 < group == channels else self.extent(-(-40 // group))
        shape = (group * each, channels // group, *lengths)
        return Product("Conv", partial(conv, **options), shape, 0, options)

    def weights(self, p, dtypes=(I8, I8, U8), blocked=False):
        """Integers, their scale and zero point, the options that say how those apply, and the
        weights that they stand for."""
        dtype = np.dtype(self.choice(dtypes))
        stored = self.data(p.shape, dtype)
        if dtype in (U8, I8) and self.random() < 0.4:
            stored >>= 1  # 7 bits, which allow faster instructions
        shape, options = (), {}
        if blocked:
            axis, block = 1 - p.axis, self.choice([4, 16, 32])
            shape = tuple(-(-n // block) if a == axis else n for a, n in enumerate(p.shape))
            options = {"axis": axis, "block_size": block}
        elif self.random() < 0.6:
            shape, options = (p.shape[p.axis],), {"axis": p.axis}

        def spread(each):
            each = each.astype(np.float64)
            if blocked:
                return np.repeat(each, block, axis).take(range(p.shape[axis]), axis)
            return each.reshape((-1,) + (1,) * (len(p.shape) - 1 - p.axis))

        depth = math.prod(p.shape) // p.shape[p.axis]
        scale = self.scales(shape, 2 / ml_dtypes.iinfo(dtype).max / depth**0.5)
        is_symmetric = ml_dtypes.iinfo(dtype).min < 0 and self.random() < 0.6
        zero = np.zeros(shape, dtype) if is_symmetric else self.zeros(shape, dtype)
        centred = stored.astype(np.float64) - spread(zero)
        return Weights(stored, scale, zero, options, centred, centred * spread(scale))

    def integer_bias(self, p, unit):
        stored = self.numbers.integers(-5000, 5000, p.shape[p.axis]).astype(I32)
        return (
            (stored, p.by_channel(stored * unit.astype(np.float64)))
            if self.random() < 0.7
            else (None, 0)
        )

    def model(self):
        self.layers[-1] = self.layers[-1]._replace(is_output=True)
        outputs = [
            helper.make_tensor_value_info(value.name, onnx_type(value.dtype), None)
            for value, _, is_output in self.layers
            if is_output
        ]
        graph = helper.make_graph(self.nodes, "chain", [self.input], outputs, self.constants)
        opsets = [helper.make_opsetid("", 22), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class Weights(NamedTuple):
    stored: np.ndarray
    scale: np.ndarray
    zero: np.ndarray
    options: dict
    centred: np.ndarray
    real: np.ndarray

    def dequantized(self, g):
        return g.node("DequantizeLinear", self.stored, self.scale, self.zero, **self.options)


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(dtype)


def random_chain(seed):
    g = Chain(seed)
    for _ in range(g.randint(2, 5)):
        x = g.values[-1]
        style = (
            g.choice(["qdq", "operator", "dynamic", "weights"]) if g.style == "mixed" else g.style
        )
        g.choice(steps_for(g, x, style))(g, x)
    if g.values[-1].dtype in (U8, I8) and g.random() < 0.3:
        dequantize(g, g.values[-1])
    return g


def steps_for(g, x, style):
    if x.dtype == I32:
        return [scale_sums]
    if x.dtype in (F16, BF16):
        return [half_product, half_product, *[nbits] * (x.dtype == F16 and not g.is_image)]
    if x.dtype == F32:
        only_weights = [weight_only, *[nbits] * 2 * (not g.is_image)]
        return {"dynamic": [dynamic], "weights": only_weights}.get(style, [quantize])
    if style == "qdq":
        return [*[qdq_product] * 3, add, *[pool] * g.is_image]
    if style == "operator":
        others = [partial(add, as_operator=True), *[partial(pool, as_operator=True)] * g.is_image]
        return [qlinear_product, qlinear_product, integer_product, *others]
    return [dequantize]


# Steps. Each adds one layer after `x`.


def exactly(x):
    return lambda values: Bounds.around(x.real(values), 0).plus(0)


def quantize(g, x):
    g.requantize(x.name, exactly(x))


def dequantize(g, x):
    g.float_layer(g.dequantized(x), F32, exactly(x))


def scale_sums(g, x):
    scale = np.float32(1 / (1 + np.abs(g.worlds[-1][x.name]).max()))
    name = g.node("Mul", g.node("Cast", x.name, to=onnx_type(F32)), scale)
    g.float_layer(name, F32, lambda v: Bounds.around(v[x.name] * float(scale), 0).plus(0))


def with_bias(g, p, x, w, bias):
    """A float product, in each of the ways that exporters write one."""
    if p.kind == "Conv":
        return g.node("Conv", x, w, *[bias] * (bias is not None), **p.options)
    if bias is not None and len(g.shape(g.values[-1])) == 2 and g.random() < 0.5:
        return g.node("Gemm", x, w, bias)
    name = g.node("MatMul", x, w)
    return name if bias is None else g.node("Add", name, bias)


def qdq_product(g, x):
    w = g.weights(p := g.product(x))
    unit = x.scale * w.scale
    bias, real_bias = g.integer_bias(p, unit)
    if bias is not None:
        bias = g.node("DequantizeLinear", bias, unit, np.zeros(unit.shape, I32), axis=0)
    name = with_bias(g, p, g.dequantized(x), w.dequantized(g), bias)
    name, bounds = g.activated(
        name, lambda v: product(p.contract, x.real(v), w.real).plus(real_bias)
    )
    if g.random() < 0.85:
        g.requantize(name, bounds)
    else:
        g.float_layer(name, F32, bounds)


def qlinear_product(g, x):
    w = g.weights(p := g.product(x))
    operands = (x.name, x.scale, x.zero, w.stored, w.scale, w.zero)
    bias, real_bias = g.integer_bias(p, x.scale * w.scale)
    is_gemm = len(g.shape(x)) == 2 and g.random() < 0.5
    real_bias = real_bias if is_gemm or p.kind == "Conv" else 0

    def build(*result):
        if is_gemm:
            return g.node("QGemm", *operands, bias, *result, domain=MICROSOFT)
        biases = [bias] * (p.kind == "Conv" and bias is not None)
        return g.node(f"QLinear{p.kind}", *operands, *result, *biases, **p.options)

    g.quantized_layer(
        build, lambda v: product(p.contract, x.real(v), w.real).plus(real_bias), x.dtype
    )


def integer_product(g, x):
    w = g.weights(p := g.product(x))
    name = g.node(f"{p.kind}Integer", x.name, w.stored, x.zero, w.zero, **p.options)
    g.layer(
        Value(name, I32), lambda v: Bounds.around(p.contract(v[x.name] - int(x.zero), w.centred), 0)
    )


def dynamic(g, x):
    w = g.weights(p := g.product(x))
    bias = g.data(p.shape[p.axis], F32)

    def per_channel(numbers):
        return p.by_channel(numbers).astype(F32) if numbers.ndim else numbers

    if p.kind == "MatMul" and g.random() < 0.2:
        operands = (x.name, w.stored, w.scale, w.zero, bias)
        name = g.node("DynamicQuantizeMatMul", *operands, domain=MICROSOFT)
    elif (parts := g.node("DynamicQuantizeLinear", x.name, outputs=3)) and (
        p.kind == "MatMul" and g.random() < 0.2
    ):
        operands = (parts[0], w.stored, parts[1], w.scale, parts[2], w.zero, bias)
        name = g.node("MatMulIntegerToFloat", *operands, domain=MICROSOFT)
    else:
        sums = g.node(f"{p.kind}Integer", parts[0], w.stored, parts[2], w.zero, **p.options)
        unit = g.node("Mul", parts[1], per_channel(w.scale))
        scaled = g.node("Mul", g.node("Cast", sums, to=onnx_type(F32)), unit)
        name = g.node("Add", scaled, per_channel(bias))

    def bounds(values):
        rounded = dynamically_rounded(values[x.name])
        slack = (rounded.high - rounded.low) / 2
        return product(p.contract, rounded.middle, w.real, slack).plus(p.by_channel(bias))

    name, activated = g.activated(name, bounds)
    g.float_layer(name, F32, activated)


def dynamically_rounded(x):
    """What DynamicQuantizeLinear's results stand for. Its zero point may be a tie too."""
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = (high - low) / 255 or 1.0
    zeros = Bounds.around(np.float64(-low), 0).quantized(scale, np.uint8(0))
    ends = [
        (end - zero) * scale
        for zero in zeros
        for end in Bounds(x, x).quantized(scale, np.uint8(zero))
    ]
    return Bounds(np.min(ends, 0), np.max(ends, 0))


def weight_only(g, x):
    p = g.product(x)
    w = g.weights(p, (I8, U8, ml_dtypes.int4, ml_dtypes.uint4), blocked=g.random() < 0.6)
    bias = g.data(p.shape[p.axis], F32)
    name = with_bias(g, p, x.name, w.dequantized(g), bias)
    g.float_layer(
        name, F32, lambda v: product(p.contract, v[x.name], w.real).plus(p.by_channel(bias))
    )


def nbits(g, x):
    depth, columns = g.shape(x)[-1], g.extent(100)
    bits, block = g.choice([2, 4, 4, 8]), g.choice([16, 32, 32, 64, 128])
    blocks, level = -(-depth // block), g.choice([0, 1, 4, 4])
    stored = integers(g.numbers, (columns, blocks, block), 0, 2**bits - 1)
    scale = g.scales((columns, blocks), 4 / 2**bits / depth**0.5) * g.choice([1, -1])
    scale, zero = scale.astype(x.dtype), integers(g.numbers, (columns, blocks), 0, 2**bits - 1)
    given = g.choice([None, packed(zero, bits), packed(zero, bits), zero.astype(x.dtype)])
    zero = np.full_like(zero, 2 ** (bits - 1)) if given is None else zero
    real = (stored - zero[..., None]) * scale.astype(np.float64)[..., None]
    real = real.reshape(columns, -1)[:, :depth].T
    bias = g.data(columns, x.dtype) if g.random() < 0.3 else None
    options = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    operands = (x.name, packed(stored, bits), scale, given, None, bias)
    name = g.node("MatMulNBits", *operands, domain=MICROSOFT, **options)

    def bounds(values):
        """At level 4 the activations may be rounded to 8 bits, with a scale for each block."""
        left = values[x.name]
        slack = np.abs(left).max(-1, keepdims=True) / 250 if level == 4 else 0
        w_error = float(ml_dtypes.finfo(x.dtype).eps)
        found = product(np.matmul, left, real, slack, w_error).rounded_to(x.dtype)
        return found if bias is None else found.plus(bias.astype(np.float64))

    g.float_layer(name, x.dtype, bounds)


def packed(fields, bits):
    """Along the last axis, with the first field in a byte's lowest bits."""
    each = 8 // bits
    fields = np.pad(fields, [*[(0, 0)] * (fields.ndim - 1), (0, -fields.shape[-1] % each)])
    return sum(fields[..., n::each] << n * bits for n in range(each)).astype(U8)


def half_product(g, x):
    p = g.product(x)
    depth = math.prod(p.shape) // p.shape[p.axis]
    w = (g.numbers.standard_normal(p.shape) / depth**0.5).astype(x.dtype)
    bias = g.data(p.shape[p.axis], x.dtype)

    def bounds(values):
        found = product(p.contract, values[x.name], w.astype(np.float64))
        return found.rounded_to(x.dtype).plus(p.by_channel(bias))

    name, activated = g.activated(with_bias(g, p, x.name, w, bias), bounds, x.dtype)
    g.float_layer(name, x.dtype, activated)


def add(g, x, as_operator=False):
    """A residual connection: to an earlier value of this shape, or else around a requantisation."""

    def is_like(y):
        fits = all(world[y.name].shape == world[x.name].shape for world in g.worlds)
        return fits and y.scale is not None and (y.dtype == x.dtype or not as_operator)

    if len(alike := list(filter(is_like, g.values))) == 1:
        g.quantized_layer(partial(g.node, "QuantizeLinear", g.dequantized(x)), exactly(x), x.dtype)
        alike = [x, g.values[-1]]
    y, x = g.choice(alike[:-1]), alike[-1]

    def bounds(values):
        return exactly(x)(values).plus(y.real(values))

    if as_operator:
        operands = (x.name, x.scale, x.zero, y.name, y.scale, y.zero)
        build = partial(g.node, "QLinearAdd", *operands, domain=MICROSOFT)
        g.quantized_layer(build, bounds, x.dtype)
    else:
        g.requantize(*g.activated(g.node("Add", g.dequantized(x), g.dequantized(y)), bounds))


def pool(g, x, as_operator=False):
    kind = g.choice(["MaxPool", "MaxPool", "AveragePool", "GlobalAveragePool"])
    lengths, steps = g.window(x, may_dilate=False)
    options = {"kernel_shape": lengths, "strides": steps["strides"], "pads": steps["pads"]}
    counts_padding = g.randint(0, 1)
    if kind != "MaxPool":
        options = {**options, "count_include_pad": counts_padding} if kind == "AveragePool" else {}

    def stacked(array, fill=0):
        return np.stack([part for _, part in windows(array, lengths, fill=fill, **steps)])

    def mean(array):
        if kind == "GlobalAveragePool":
            return array.mean(tuple(range(2, array.ndim)), keepdims=True)
        return stacked(array).sum(0) / stacked(np.ones_like(array), counts_padding).sum(0)

    def bounds(values):
        real = x.real(values)
        if kind == "MaxPool":
            return Bounds.around(stacked(real, -np.inf).max(0), 0).plus(0)
        return product(lambda array, _: mean(array), real, 1)

    same = (x.scale, x.zero)
    if not as_operator:
        name = g.node(kind, g.dequantized(x), **options)
        g.requantize(name, bounds, same if g.random() < 0.5 else None)
    elif kind == "MaxPool":
        g.quantized_layer(lambda *_: g.node(kind, x.name, **options), bounds, parameters=same)
    else:
        build = partial(g.node, f"QLinear{kind}", x.name, *same, domain=MICROSOFT, **options)
        g.quantized_layer(build, bounds, x.dtype)
