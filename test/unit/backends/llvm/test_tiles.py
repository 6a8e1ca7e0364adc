"""Tiles of any shape on registers of any width, and the code that the important ones get."""

import re

import numpy as np
import pytest
from support.loop_programs import RUNNABLE, assembly_for, assert_same, one_kernel, run, tile

from braze.dialects.core.types.dtypes import DType
from braze.dialects.scalar import functions
from braze.driver.model import native_model
from braze.errors import BrazeError

SHAPES = [(1, 1), (1, 7), (5, 1), (3, 2), (8, 8), (2, 31), (17, 18)]


def apply_to_tile(x, operations, target, preamble=""):
    """`operations` maps the text of each operation on `%t` to its result's shape."""
    dtype = DType.of(x.dtype)
    body = f"%t = loop.load %x[row * {x.shape[1]}] : {tile(*x.shape, dtype)}"
    outputs = {}
    for n, (operation, (rows, lanes)) in enumerate(operations.items()):
        body += f" %r{n} = {operation} : {tile(rows, lanes, dtype)}"
        body += f" loop.store %y{n}[row * {lanes}], %r{n}"
        outputs[f"y{n}"] = f"{dtype}[{rows}, {lanes}]"
    return one_kernel({"x": f"{dtype}{list(x.shape)}"}, outputs, body, target, preamble)


def check(x, expected, target, preamble=""):
    shapes = {operation: result.shape for operation, result in expected.items()}
    outputs = run(apply_to_tile(x, shapes, RUNNABLE[target], preamble), x=x)
    for (operation, wanted), actual in zip(expected.items(), outputs, strict=True):
        assert_same(actual, wanted, operation)


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_rearranging(shape, target):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    expected = {"loop.transpose %t": x.T}
    for count in (1, 5, 21):
        picks = np.random.default_rng(count).integers(shape[1], size=count).tolist()
        expected[f"loop.shuffle %t, lanes = {picks}"] = x[:, picks]
    wider = [9 if extent == 1 else extent for extent in shape]
    expected["loop.broadcast %t"] = np.broadcast_to(x, wider)
    check(x, expected, target)


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [*zip(SHAPES[:-1], ["f32", "ui8", "f16", "i1", "i64", "f32"], strict=True)],
    ids=str,
)
def test_reducing(shape, dtype, target):
    # Powers of two with no zeros: every order gives the same bits, and padding would show.
    x = np.random.default_rng(1).choice([1, 2, 4], shape).astype(DType(dtype).numpy)
    x[-1] = -x[-1] if dtype != "i1" else [True, False]
    expected = {
        f"loop.reduce %t, combiner = {name}, axis = {axis}": functions.reduce(name, x, [axis], True)
        for name in (("min", "max") if dtype == "i1" else functions.COMBINERS)
        for axis in (0, 1)
    }
    check(x, expected, target)


@pytest.mark.parametrize("target", RUNNABLE)
def test_a_function_of_many_registers(target):
    preamble = """
        loop.function @"a/b"(%a: vector<4x20xf32>, %b: vector<4x20xf32>) -> vector<4x20xf32> {
          %sums = loop.reduce %a, combiner = add, axis = 1 : vector<4x1xf32>
          %y = scalar.mul %sums, %b : vector<4x20xf32>
          loop.yield %y
        }"""
    x = np.arange(80, dtype=np.float32).reshape(4, 20)
    check(x, {'loop.apply @"a/b"(%t, %t)': x.sum(1, keepdims=True) * x}, target, preamble)


@pytest.mark.parametrize("target", RUNNABLE)
def test_a_requirement_sees_every_element_and_no_padding(target):
    body = """
        %t = loop.load %x[row * 11] : vector<2x11xi1>
        loop.require %t, message = "a \\"lane\\" is {0} %s"
        loop.store %y[row * 11], %t"""
    model = native_model(one_kernel({"x": "i1[22]"}, {"y": "i1[22]"}, body, RUNNABLE[target]), 1)
    for place in range(22):
        with pytest.raises(BrazeError, match=re.escape('a "lane" is {0} %s')):
            model(np.arange(22) != place)
        assert model(np.ones(22, bool)).all()


def matmul_tile(rows, lanes, operands):
    """`operands` separate tiles of accumulators share one column of scalars."""
    each, type_ = range(operands), tile(rows, lanes, "f32")
    steps = " ".join(
        f"%b{n} = loop.load %w[%k * {lanes * operands} + {lanes * n}] : {tile(1, lanes, 'f32')} "
        f"%next{n} = scalar.fma %a, %b{n}, %acc{n} : {type_}"
        for n in each
    )
    width = lanes * operands
    stores = " ".join(f"loop.store %y[row * {width} + {lanes * n}], %sum{n}" for n in each)

    def listed(pattern):
        return ", ".join(pattern.format(n) for n in each)

    body = f"""
        %zero = scalar.constant f32 0.0 : f32
        %zeros = loop.broadcast %zero : {type_}
        {listed("%sum{}")} = loop.for %k = 0 to 100
            carry({listed("%acc{} = %zeros")}) -> {listed(type_)} {{
          %a = loop.load %x[row * 100 + %k] : {tile(rows, 1, "f32")}
          {steps}
          loop.yield {listed("%next{}")}
        }}
        {stores}"""
    inputs = {"x": f"f32[{rows}, 100]", "w": f"f32[100, {width}]"}
    return one_kernel(inputs, {"y": f"f32[{rows}, {width}]"}, body)


@pytest.mark.parametrize(
    ("name", "rows", "lanes", "operands", "instruction", "count"),
    [
        ("x86-64-v3", 6, 16, 1, r"vfmadd231ps.*%ymm", 12),
        ("x86-64-v3", 3, 8, 4, r"vfmadd231ps.*%ymm", 12),
        ("x86-64-v4", 8, 48, 1, r"vfmadd231ps.*%zmm", 24),
        ("aarch64", 5, 16, 1, r"fmla.*4s", 20),
    ],
)
def test_register_tiles_do_not_spill(name, rows, lanes, operands, instruction, count):
    module = matmul_tile(rows, lanes, operands)
    random = np.random.default_rng(0)
    x = random.integers(9, size=(rows, 100)).astype(np.float32)
    w = random.integers(9, size=(100, lanes * operands)).astype(np.float32)
    assert_same(run(module, x=x, w=w)[0], x @ w)
    loop = re.search(r"^(\S+):.*?^\s+(j\w+|b\.\w+)\s+\1$", assembly_for(module, name), re.S | re.M)[
        0
    ]
    assert len(re.findall(instruction, loop)) == count
    assert not re.search(r"%rsp|\[sp", loop)


@pytest.mark.parametrize(("name", "width"), [("x86-64-v3", 8), ("x86-64-v4", 16), ("aarch64", 4)])
def test_a_transpose_is_a_shuffle_network(name, width):
    x = np.zeros((width, width), np.float32)
    module = apply_to_tile(x, {"loop.transpose %t": x.shape}, RUNNABLE["256"])
    text = assembly_for(module, name)
    shuffles = re.findall(
        r"^\s+(?:vunpck|vshuf|vperm|vinsertf|vblend|vmov[lh]|zip|trn)", text, re.M
    )
    assert 0 < len(shuffles) <= width * width.bit_length()
    assert not re.search("insertps|extractps|movss", text)
