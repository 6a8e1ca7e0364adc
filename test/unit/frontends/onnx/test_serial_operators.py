"""Scatters, running totals and TopK against ONNX Runtime, or numpy where it lacks them."""

import numpy as np
import pytest
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime

import braze

CONSTANTS = {
    "ids": np.array([[2, 0, -1], [2, 3, 1]]),
    "pairs": np.array([[[1, -1], [0, 2], [3, 0]], [[2, 2], [-4, 0], [1, 1]]]),
    "rows": np.array([[3], [0], [3]]),
    "starts": np.array([3, 1]),
    "zero": np.array(0),
    "last": np.array(-1, np.int32),
    "two": np.array([2]),
    "none": np.array([0]),
}

# fmt: off
CASES = [
    (9, "float[4,5] x, float[2,3] u", "y = Scatter(x, ids, u)"),
    (11, "float[3,4] x, float[2,3] u", "y = ScatterElements<axis=-1>(x, ids, u)"),
    (13, "float[n,m] x, float[2,3] u", "y = ScatterElements(x, ids, u)"),
    (16, "bool[4,3] x, bool[2,3] u", 'y = ScatterElements<reduction="add">(x, ids, u)'),
    *[(18, "int32[4,3] x, int32[2,3] u", f'y = ScatterElements<reduction="{name}">(x, ids, u)')
      for name in ("add", "mul", "min", "max")],
    (11, "float[n,3,m] x, float[2,3,m] u", "y = ScatterND(x, pairs, u)"),
    (18, "double[4,3] x, double[3,3] u", 'y = ScatterND<reduction="add">(x, rows, u)'),
    (24, "float[2,2,5,3] x, float[2,2,2,3] u", "y = TensorScatter(x, u, starts)"),
    (24, "float[2,n,3] x, float[2,3,3] u", 'y = TensorScatter<mode="circular">(x, u, starts)'),
    (24, "float[2,5,3] x, float[2,2,3] u", "y = TensorScatter(x, u)"),
    (11, "int64[n,3] x", "y = CumSum<exclusive=1, reverse=1>(x, zero)"),
    (14, "float[2,m] x", "y = CumSum(x, last)"),
    (7, "float[3,4] x", "y, z = TopK<k=3, axis=0>(x)"),
    (10, "float[n,m] x", "y, z = TopK(x, two)"),
    (11, "int32[30,2] x", "y, z = TopK<axis=0, largest=0>(x, two)"),
    (11, "float[3,4] x", "y, z = TopK(x, none)"),
]
# fmt: on


def model_of(opset, inputs, node):
    constants = {name: array for name, array in CONSTANTS.items() if f" {name}" in node}
    outputs = node.partition(" =")[0]
    return model_from_text(f"case ({inputs}) => ({outputs}) {{ {node} }}", opset, **constants)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_onnxruntime(case):
    model = model_of(*case)
    inputs = random_inputs(model, n=4, m=6)
    assert_agree(braze.compile(model, cache=False).run(inputs), run_onnxruntime(model, inputs))


def test_a_16_bit_total_does_not_stall():
    model = braze.compile(model_of(14, "float16[4000] x", "y = CumSum(x, zero)"), cache=False)
    assert model(np.ones(4000, np.float16))[-1] == 4000


def test_log_cum_sum_exp_spans_any_range():
    inf, nan = np.inf, np.nan
    x = np.array([-inf, -inf, -1000, -1000, 0, 1000, inf, inf, nan, 0], np.float32)
    model = braze.compile(model_of(29, "float[10] x", "y = LogCumSumExp(x)"), cache=False)
    want = [-inf, -inf, -1000, -1000 + np.log(2), 0, 1000, inf, inf, nan, nan]
    np.testing.assert_allclose(model(x), want, rtol=1e-6)


def test_each_part_of_an_index_is_checked_against_its_own_axis():
    source = model_of(18, "float[3,4] x, int64[1,2] at, float[1] u", "y = ScatterND(x, at, u)")
    with pytest.raises(braze.BrazeError, match="out of range for a size of 4"):
        braze.compile(source, cache=False)(
            np.ones((3, 4), "f4"), np.array([[0, 4]]), np.ones(1, "f4")
        )


@pytest.mark.parametrize(
    ("inputs", "node", "message"),
    [
        ("float[1] x", "y, z = TopK(x, two)", "cannot take 2 of 1"),
        ("float[4,2] x, float[2,3] u", "y = ScatterElements(x, ids, u)", "do not fit"),
        ("float[4,3] x, float[2,1] u", "y = ScatterElements(x, ids, u)", "updates must have"),
        ("float[4] x, float[2,3] u", "y = ScatterND(x, pairs, u)", "a size up to 1"),
        ("float[4] x, float[3] u", 'y = ScatterND<reduction="or">(x, rows, u)', "'or' is not"),
    ],
)
def test_refusals(inputs, node, message):
    with pytest.raises(braze.BrazeError, match=message):
        braze.parse(model_of(18, inputs, node))
