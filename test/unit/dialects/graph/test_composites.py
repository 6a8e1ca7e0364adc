"""A composite's numpy meaning and its decomposition are written apart, and must agree."""

import numpy as np
import pytest
from xdsl.ir import Block

from braze import BrazeError
from braze.dialects import graph
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type

SIZES = {"rows": 5, "columns": 7}


def builder_for(*specs):
    b = graph.Builder(block := Block(arg_types=map(tensor_type, specs)))
    return b, [b.tensor(argument) for argument in block.args]


def whole_and_decomposed(kind, arrays, **options):
    shape = tuple(map(expr.symbol, SIZES))
    b, operands = builder_for(*[Spec(shape[-a.ndim :], DType.of(a.dtype)) for a in arrays])
    whole = b.build(kind, *operands, **options)
    decomposed = whole.value.owner.decompose(*operands, **options)
    assert decomposed.spec == whole.spec
    values = dict(zip(b.place.args, arrays, strict=True))
    for op in b.created:
        op.verify()
        (values[op.results[0]],) = op.evaluate([values[each] for each in op.operands], SIZES)
    return values[whole.value], values[decomposed.value]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (graph.SoftmaxOp, {"axis": 0}),
        (graph.LogSoftmaxOp, {"axis": 1}),
        (graph.GeluOp, {}),
        (graph.GeluOp, {"approximate": True}),
        (graph.LayerNormOp, {"axis": 1, "epsilon": 1e-5}),
        (graph.LayerNormOp, {"axis": 0, "epsilon": 0.5}),
    ],
)
def test_float_composites(kind, options, dtype):
    random = np.random.default_rng(0)
    # The last row overflows a naive exp, and a variance in f16.
    x = random.standard_normal((5, 7)) * [[0.01], [1], [1], [3], [1000]]
    arrays = [x, *random.standard_normal((2 * (kind is graph.LayerNormOp), 7))]
    whole, decomposed = whole_and_decomposed(kind, [a.astype(dtype) for a in arrays], **options)
    assert whole.dtype == decomposed.dtype == dtype
    assert np.isfinite(whole).all()
    tolerance = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(decomposed, whole, tolerance, tolerance)


@pytest.mark.parametrize("kind", [graph.ArgMaxOp, graph.ArgMinOp])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("last", [False, True])
def test_ties_infinities_and_nan(kind, axis, last):
    random = np.random.default_rng(0)
    for values in ([1, 2], [0.0, -0.0], [-np.inf], [np.nan, 0, 1, np.inf, -np.inf], [False, True]):
        x = random.choice(values, (5, 7))
        results = whole_and_decomposed(kind, [x], axis=axis, keepdims=last, last=last)
        np.testing.assert_array_equal(*results, strict=True)


@pytest.mark.parametrize(
    ("kind", "specs", "options", "message"),
    [
        (graph.SoftmaxOp, [Spec((3,), DType.I32)], {"axis": 0}, "expected float operands"),
        (graph.SoftmaxOp, [Spec((3,), DType.F32)], {"axis": 1}, "has no axis 1"),
        (graph.ArgMaxOp, [Spec((0,), DType.F32)], {"axis": 0, "keepdims": True}, "nothing to"),
        (
            graph.LayerNormOp,
            [Spec(shape, DType.F32) for shape in [(3,), (2, 3), (3,)]],
            {"axis": 0, "epsilon": 0.1},
            "cannot scale or shift",
        ),
    ],
)
def test_refusal(kind, specs, options, message):
    b, operands = builder_for(*specs)
    with pytest.raises(BrazeError, match=message):
        b.build(kind, *operands, **options)
