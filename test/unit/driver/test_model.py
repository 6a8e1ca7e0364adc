"""Calling a model: the same arrays are accepted, and the same errors given, by every back end."""

import pickle
import re
from types import MappingProxyType

import numpy as np
import pytest
from support.loop_programs import one_kernel

from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Port, Spec
from braze.driver.model import native_model, reference_model
from braze.errors import BrazeError
from braze.runtime.signature import Signature

BODY = """
    %n = loop.load %self[0] : i64
    %scale = scalar.cast %n : f32
    loop.store %same[0], %n
    loop.for %i = 0 to @rows {
      %a = loop.load %x[%i * 3] : vector<1x3xf32>
      %b = scalar.mul %a, %scale : vector<1x3xf32>
      loop.store %y[%i * 3], %b
    }"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
TWO = np.array(2)


@pytest.fixture(scope="module", params=["native", "reference"])
def model(request):
    inputs = {"x": "f32[@rows, 3]", "self": "i64[]"}
    module = one_kernel(inputs, {"y": "f32[@rows, 3]", "same": "i64[]"}, BODY)
    return native_model(module, 1) if request.param == "native" else reference_model(module)


def test_ways_to_call(model):
    by_mapping = model.run(MappingProxyType({"self": TWO, "x": X}))
    assert type(by_mapping) is list
    for y, same in (by_mapping, model(X, TWO), model(X, self=TWO), model(self=TWO, x=X)):
        np.testing.assert_array_equal(y, X * 2, strict=True)
        np.testing.assert_array_equal(same, TWO, strict=True)
    assert type(model(X, TWO)) is tuple
    assert [port.name for port in model.inputs + model.outputs] == ["x", "self", "y", "same"]


def test_outputs_are_new_and_writable(model):
    first, second = model(X, TWO)[0], model(X, TWO)[0]
    first[:] = 0
    np.testing.assert_array_equal(second, X * 2)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
        np.frombuffer(b"x" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        X.astype(">f4"),
        X.view(np.recarray),
        pickle.loads(pickle.dumps(X)),
        X.tolist(),
    ],
    ids=["fortran", "strided", "read-only", "unaligned", "swapped", "subclass", "pickled", "list"],
)
@pytest.mark.parametrize("two", [TWO, 2, np.int64(2), np.array(2, np.longlong)])
def test_any_layout_works(model, x, two):
    model(X, TWO)  # so that the fast path is ready for these shapes
    np.testing.assert_array_equal(model(x, two)[0], X * 2, strict=True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X}, "missing input 'self'; the model takes 'x', 'self'"),
        ({"x": X, "slef": TWO}, "there is no input 'slef'"),
        ({"x": X, "self": TWO, 3: X}, "there is no input 3"),
        ([X, TWO], "expected a mapping from names to arrays, not list"),
        ({"x": X.T.copy(), "self": TWO}, "'x' must have the shape [@rows, 3], not [3, 2]"),
        ({"x": X.ravel(), "self": TWO}, "'x' must have the shape [@rows, 3], not [6]"),
        ({"x": X.view(np.int32), "self": TWO}, "'x' must have the type float32, not int32"),
        ({"x": X, "self": 2.5}, "'self' must have the type int64, not float64"),
        ({"x": X, "self": 1 << 63}, "'self' must have the type int64, not uint64"),
        ({"x": None, "self": TWO}, "'x' must have the type float32, not object"),
        ({"x": [[1], [2, 3]], "self": TWO}, "'x' is not an array"),
    ],
)
def test_bad_inputs(model, inputs, message):
    model(X, TWO)
    with pytest.raises(BrazeError, match=re.escape(message)):
        model.run(inputs)


def test_bad_calls(model):
    with pytest.raises(BrazeError, match="3 inputs given, but the model takes 2"):
        model(X, TWO, X)
    with pytest.raises(BrazeError, match="'x' is given both by position and by name"):
        model(X, x=X)


def test_open_sizes_are_solved_and_checked():
    n, m = expr.symbol("n"), expr.symbol("m")
    shapes = {"a": (2 * m + n,), "b": (n, n)}
    ports = [Port(name, Spec(shape, DType.F64)) for name, shape in shapes.items()]

    def bind(a, b):
        return Signature(ports, [], [m - 1]).bind({"a": np.zeros(a), "b": np.zeros(b)})[1]

    assert bind(11, (3, 3)) == {"n": 3, "m": 4}
    for a, b, message in [
        (11, (3, 4), "'b' must have the shape [@n, @n], not [3, 4] (@n is 3)"),
        (10, (3, 3), "'a' must have the shape [@m * 2 + @n], not [10]"),
        (3, (3, 3), "the model needs @m - 1 >= 0 (@m is 0)"),
    ]:
        with pytest.raises(BrazeError, match=re.escape(message)):
            bind(a, b)
