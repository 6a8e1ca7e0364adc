"""Models written as ONNX text, for the tests too. A size may be a name, to leave it open."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import ModelProto

Size = int | str


def model_from_text(text: str, opset: int = 20, **weights: NDArray) -> ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]>\n{text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def normal(*shape: int, scale: float = 1.0) -> NDArray[np.float32]:
    """The same numbers every time, for a given shape."""
    random = np.random.default_rng([len(shape), *shape])
    return (random.standard_normal(shape) * scale).astype(np.float32)


def lstm_cell(batch: Size, width: int) -> ModelProto:
    """One step in primitive operators, with its state packed as TensorFlow packs it."""
    row, state = _tensor([batch, width]), _tensor([1, 2, batch, width])
    rows = batch if isinstance(batch, int) else -1
    text = f"""
    cell ({row} x, {state} state) => ({row} h1, {state} state1) {{
        flat = Constant<value=int64[3] {{2,{rows},{width}}}>()
        row = Constant<value=int64[2] {{{rows},{width}}}>()
        packed = Constant<value=int64[4] {{1,2,{rows},{width}}}>()
        one = Constant<value=float {{1.0}}>()
        s = Reshape(state, flat)
        c3, h3 = Split<axis=0, num_outputs=2>(s)
        c = Reshape(c3, row)
        h = Reshape(h3, row)
        xh = Concat<axis=1>(x, h)
        z = MatMul(xh, w)
        gates = Add(z, b)
        i, j, f, o = Split<axis=1, num_outputs=4>(gates)
        f1 = Add(f, one)
        sf = Sigmoid(f1)
        si = Sigmoid(i)
        so = Sigmoid(o)
        tj = Tanh(j)
        keep = Mul(c, sf)
        write = Mul(si, tj)
        c1 = Add(keep, write)
        tc = Tanh(c1)
        h1 = Mul(so, tc)
        both = Concat<axis=0>(c1, h1)
        state1 = Reshape(both, packed)
    }}"""
    w, b = normal(2 * width, 4 * width, scale=width**-0.5), normal(4 * width, scale=0.1)
    return model_from_text(text, w=w, b=b)


def matmul(rows: int, depth: int, columns: int, constant: bool = False) -> ModelProto:
    """With `constant`, the right operand is a weight."""
    right = "" if constant else f", float[{depth},{columns}] b"
    text = f"""
    mm (float[{rows},{depth}] a{right}) => (float[{rows},{columns}] c) {{ c = MatMul(a, b) }}"""
    if constant:
        return model_from_text(text, b=normal(depth, columns, scale=depth**-0.5))
    return model_from_text(text)


def conv(side: int, ins: int, outs: int, window: int, stride: int, groups: int) -> ModelProto:
    """A padded convolution of a square image, with a bias and a ReLU."""
    out = (side - 1) // stride + 1
    text = f"""
    layer (float[1,{ins},{side},{side}] x) => (float[1,{outs},{out},{out}] y) {{
        c = Conv<group={groups}, strides={[stride] * 2}, pads={[window // 2] * 4}>(x, w, b)
        y = Relu(c)
    }}"""
    return model_from_text(text, w=normal(outs, ins // groups, window, window), b=normal(outs))


def injective(*shape: int) -> ModelProto:
    tensor = _tensor(shape)
    return model_from_text(f"""
    chain ({tensor} x, {tensor} y) => ({tensor} z) {{
        a = Mul(x, y)  b = Add(a, x)  c = Relu(b)  d = Sigmoid(y)  z = Mul(c, d)
    }}""")


def transpose(shape: Sequence[int], perm: Sequence[int]) -> ModelProto:
    result = _tensor(shape[axis] for axis in perm)
    return model_from_text(f"""
    permute ({_tensor(shape)} x, {result} y) => ({result} z) {{
        t = Transpose<perm={list(perm)}>(x)  z = Add(t, y)
    }}""")


def diamonds(count: int, shape: Sequence[int]) -> ModelProto:
    """Each step reads the one before twice: 2**count terms, if it were inlined as a tree."""
    steps = "\n".join(
        f"a{i} = Tanh(v{i})  b{i} = Mul(a{i}, step)  v{i + 1} = Add(v{i}, b{i})"
        for i in range(count)
    )
    return model_from_text(f"""
    ladder ({_tensor(shape)} v0) => ({_tensor(shape)} v{count}) {{
        step = Constant<value=float {{0.02}}>()
        {steps}
    }}""")


def softmax(rows: int, width: int) -> ModelProto:
    """In primitive operators, as are the two norms below."""
    body = """
        top = ReduceMax(x, last)  shifted = Sub(x, top)  e = Exp(shifted)
        total = ReduceSum(e, last)  y = Div(e, total)"""
    return _along_rows(rows, width, body)


def layer_norm(rows: int, width: int) -> ModelProto:
    body = f"""
        mean = ReduceMean(x, last)  centred = Sub(x, mean)
        {_over_root_mean_square("centred")}
        scaled = Mul(unit, gain)  y = Add(scaled, bias)"""
    return _along_rows(rows, width, body, gain=1 + normal(width, scale=0.1), bias=normal(width))


def rms_norm(rows: int, width: int) -> ModelProto:
    body = f"{_over_root_mean_square('x')}  y = Mul(unit, gain)"
    return _along_rows(rows, width, body, gain=1 + normal(width, scale=0.1))


def _over_root_mean_square(name: str) -> str:
    return f"""
        epsilon = Constant<value=float {{0.00001}}>()
        squares = Mul({name}, {name})  power = ReduceMean(squares, last)
        padded = Add(power, epsilon)  root = Sqrt(padded)  unit = Div({name}, root)"""


def _along_rows(rows: int, width: int, body: str, **weights: NDArray) -> ModelProto:
    tensor = _tensor([rows, width])
    text = f"norm ({tensor} x) => ({tensor} y) <int64[1] last = {{1}}> {{ {body} }}"
    return model_from_text(text, 20, **weights)


def _tensor(shape: Iterable[Size]) -> str:
    return f"float[{','.join(map(str, shape))}]"
