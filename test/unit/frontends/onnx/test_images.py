"""Operators on images against ONNX Runtime, over seeded random attributes."""

import numpy as np
import pytest
from generators.image_cases import FAMILIES, Case, Fixed, check, model_and_inputs
from models.oracle import assert_agree, run_onnxruntime
from onnx.reference import ReferenceEvaluator

import braze
from braze.backends.reference import evaluate
from braze.frontends.onnx import import_model

IMAGE, EMPTY = (1, 4, 4, 6), (0, 4, 4, 6)
CUBIC = {"mode": "cubic"}


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_agrees_with_onnxruntime(family):
    for seed in range(family.cases):
        check(family, seed, lambda model, inputs: evaluate(import_model(model), inputs))


def test_places_that_depend_on_an_open_size_are_not_taken_for_weights():
    attributes = {"mode": "linear", "antialias": 1, "axes": [2]}
    attributes["coordinate_transformation_mode"] = "align_corners"
    case = Case("Resize", [(2, 4, 8, 1), None, None, Fixed([21])], attributes)
    model, inputs = model_and_inputs(case, seed=1)
    assert_agree(braze.compile(model).run(inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, np.float64])
def test_resize_rounds_and_saturates_to_the_type(dtype):
    x = np.array([[0, 0, 255, 255, 3, 9]], dtype)
    model, inputs = model_and_inputs(Case("Resize", [x, None, None, Fixed([1, 13])], CUBIC))
    expected = ReferenceEvaluator(model).run(None, inputs)
    assert_agree(braze.compile(model).run(inputs), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (Case("Resize", [EMPTY, None, Fixed([1, 1, 2, 0.5], np.float32)], CUBIC), (0, 4, 8, 3)),
        (Case("ConvTranspose", [EMPTY, (4, 3, 2, 2)], {"strides": [2, 2]}), (0, 3, 8, 12)),
        (Case("GridSample", [EMPTY, (0, 2, 3, 2)], {}), (0, 4, 2, 3)),
        (Case("RoiAlign", [IMAGE, (0, 4), np.zeros(0, np.int64)], {}), (0, 4, 1, 1)),
        (Case("DepthToSpace", [EMPTY], {"blocksize": 2}), (0, 1, 8, 12)),
        (Case("MaxPool", [EMPTY], {"kernel_shape": [2, 2]}, outputs=2), (0, 4, 3, 5)),
    ],
)
def test_an_empty_batch(case, shape):
    model, inputs = model_and_inputs(case)
    assert braze.compile(model).run(inputs)[-1].shape == shape


def test_a_dilated_average_counts_what_ceil_mode_adds_as_onnx_does():
    attributes = {"kernel_shape": [2], "dilations": [2], "strides": [2]}
    attributes |= {"ceil_mode": 1, "count_include_pad": 1}
    x = np.array([[[1, 2, 3, 4]]], np.float32)
    model, inputs = model_and_inputs(Case("AveragePool", [x], attributes))
    np.testing.assert_array_equal(evaluate(import_model(model), inputs), [[[[2, 1.5]]]])


def test_points_that_are_not_finite_read_nothing_outside_the_image():
    grid = np.array([[[[np.inf, 0], [0, -np.inf], [1e30, 0], [np.nan, 0]]]], np.float32)
    model, inputs = model_and_inputs(Case("GridSample", [(1, 1, 3, 3), grid], {}))
    np.testing.assert_array_equal(braze.compile(model).run(inputs)[0], [[[[0, 0, 0, np.nan]]]])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Resize", [IMAGE, None, Fixed([1, 1, 0, 2], np.float32)], {}), "an axis of 4 by 0"),
        (Case("Resize", [IMAGE, None, None, Fixed([2, 2])], {}), "expected 4 scales or sizes"),
        (Case("Resize", [IMAGE], {"mode": "area"}), "mode cannot be 'area'"),
        (Case("GridSample", [IMAGE, (1, 2, 2, 3)], {}), "does not hold points"),
        (Case("DepthToSpace", [IMAGE], {"blocksize": 3}), "do not make blocks of 3"),
        (Case("SpaceToDepth", [IMAGE], {"blocksize": 4}), "cannot reshape"),
        (Case("ConvTranspose", [IMAGE, (4, 1, 2, 2)], {"group": 3}), "into 3 groups"),
        (Case("LpNormalization", [IMAGE], {"p": 3}), "p must be 1 or 2"),
    ],
)
def test_mistakes_are_named(case, message):
    with pytest.raises(braze.BrazeError, match=message):
        import_model(model_and_inputs(case)[0])
