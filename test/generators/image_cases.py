"""Random nodes of the operators on images, and their comparison with ONNX Runtime."""

import random
from typing import NamedTuple

import numpy as np
from models.oracle import assert_agree, run_onnxruntime
from onnx import helper, numpy_helper

FAMILIES = []
RULES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


class Case(NamedTuple):
    operator: str
    inputs: list
    """A shape for random floats, an array that is an input, a `Fixed` one, or None."""
    attributes: dict
    opset: int = 19
    outputs: int = 1
    open_axes: tuple = (0, 2, 3)
    """Of the first input. They are open in every other case."""


class Fixed(NamedTuple):
    """An initializer."""

    values: list
    dtype: type = np.int64


def family(cases):
    def register(function):
        function.cases = cases
        FAMILIES.append(function)
        return function

    return register


def model_and_inputs(case, seed=0):
    generator = np.random.default_rng(seed)
    names, infos, initializers, inputs = [], [], [], {}
    for position, given in enumerate(case.inputs):
        names.append(name := "" if given is None else f"x{position}")
        if isinstance(given, Fixed):
            initializers.append(numpy_helper.from_array(np.array(*given), name))
        elif given is not None:
            is_array = isinstance(given, np.ndarray)
            array = given if is_array else generator.standard_normal(given, np.float32)
            opened = case.open_axes if seed % 2 and position == 0 else ()
            shape = [f"n{axis}" if axis in opened else n for axis, n in enumerate(array.shape)]
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            infos.append(helper.make_tensor_value_info(name, kind, shape))
            inputs[name] = array
    results = [f"y{position}" for position in range(case.outputs)]
    node = helper.make_node(case.operator, names, results, **case.attributes)
    outputs = list(map(helper.make_empty_tensor_value_info, results))
    graph = helper.make_graph([node], "case", infos, outputs, initializers)
    opsets = [helper.make_opsetid("", case.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def check(family, seed, run):
    case = family(random.Random(seed))
    model, inputs = model_and_inputs(case, seed)
    try:
        assert_agree(run(model, inputs), run_onnxruntime(model, inputs), atol=1e-4)
    except Exception as error:
        error.add_note(f"seed {seed}: {case}")
        raise


def ints(r, low, high, count=2):
    return [r.randint(low, high) for _ in range(count)]


def uniform(r, low, high, shape):
    return np.random.default_rng(r.getrandbits(32)).uniform(low, high, shape).astype(np.float32)


def image(r, rank=2, channels=4):
    return (r.randint(1, 2), channels, *ints(r, 7, 10, rank))


def window(r, rank):
    sizes = ints(r, 1, 3, rank)
    pads = [r.randrange(size) for size in sizes * 2]
    return sizes, {"strides": ints(r, 1, 3, rank), "dilations": ints(r, 1, 3, rank), "pads": pads}


def target(r):
    """The inputs `scales` and `sizes` of a Resize of two axes."""
    if r.random() < 0.5:
        return [Fixed(r.choices([0.25, 0.5, 0.6, 1.5, 5 / 3, 2, 2.3], k=2), np.float32)]
    return [None, Fixed(r.choices([1, 2, 3, 5, 6, 11, 13, 21], k=2))]


@family(16)
def resize_nearest(r):
    rounding = r.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    rules = {"coordinate_transformation_mode": r.choice(RULES), "nearest_mode": rounding}
    # ONNX Runtime rounds places to f32, so only exact scales agree on ties.
    scales = Fixed(r.choices([0.25, 0.5, 1, 2, 4], k=2), np.float32)
    return Case("Resize", [image(r), None, scales], {"axes": [2, 3], **rules})


@family(24)
def resize_filtered(r):
    mode = r.choice(["linear", "cubic"])
    attributes = {
        "mode": mode,
        "axes": r.choice([[2, 3], [-1, 2]]),
        "coordinate_transformation_mode": r.choice(RULES),
        "antialias": r.randint(0, 1),
        "cubic_coeff_a": r.choice([-0.5, -0.75]),
        "exclude_outside": r.randint(0, mode == "cubic"),
    }
    return Case("Resize", [image(r), None, *target(r)], attributes)


@family(4)
def resize_keeping_aspect(r):
    policy = r.choice(["not_larger", "not_smaller"])
    attributes = {"mode": "linear", "axes": [2, 3], "keep_aspect_ratio_policy": policy}
    return Case("Resize", [image(r), None, None, Fixed(ints(r, 3, 20))], attributes, open_axes=(0,))


@family(4)
def resize_cropping(r):
    roi = np.array([0, 0, *uniform(r, -0.3, 0.5, 2), 1, 1, *uniform(r, 0.5, 1.3, 2)], np.float32)
    attributes = {
        "mode": r.choice(["linear", "nearest"]),
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 7.0,
    }
    shape = image(r)
    return Case("Resize", [shape, roi, None, Fixed([*shape[:2], *ints(r, 1, 6)])], attributes, 13)


@family(8)
def resize_from_corner(r):
    operator, opset = r.choice([("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
    scales = [1.0, 1.0, *r.choices([1.0, 1.5, 2.0, 3.0] if opset < 10 else [0.6, 0.75, 2.0], k=2)]
    attributes = {"mode": r.choice(["linear", "nearest"])}
    if opset == 7:
        return Case(operator, [image(r)], {"scales": scales, **attributes}, opset)
    return Case(operator, [image(r), Fixed(scales, np.float32)], attributes, opset)


@family(20)
def conv_transpose(r):
    rank, group = r.randint(1, 3), r.choice([1, 2, 4])
    sizes, attributes = window(r, rank)
    attributes["output_padding"] = [r.randrange(stride) for stride in attributes["strides"]]
    inputs = [image(r, rank), (4, 3, *sizes), (3 * group,)]
    return Case("ConvTranspose", inputs, {"group": group, **attributes})


@family(6)
def deform_conv(r):
    shape, (sizes, attributes) = image(r), window(r, 2)
    group, offset_group = r.choices([1, 2], k=2)
    points = offset_group * sizes[0] * sizes[1]
    space = positions(shape[2:], sizes, **attributes)
    offsets, mask = (shape[0], 2 * points, *space), r.choice([None, (shape[0], points, *space)])
    attributes |= {"group": group, "offset_group": offset_group}
    inputs = [shape, (6, 4 // group, *sizes), offsets, (6,), mask]
    return Case("DeformConv", inputs, attributes, open_axes=(0,))


def positions(space, sizes, strides, dilations, pads):
    padded = np.add(space, np.reshape(pads, (2, -1)).sum(0))
    return ((padded - np.subtract(sizes, 1) * dilations - 1) // strides + 1).tolist()


@family(6)
def col2im(r):
    rank = r.randint(1, 3)
    space, (sizes, attributes) = ints(r, 7, 9, rank), window(r, rank)
    if rank != 2:  # ONNX Runtime's dilations are right only in two dimensions
        attributes["dilations"] = [1] * rank
    shape = (2, 3 * int(np.prod(sizes)), int(np.prod(positions(space, sizes, **attributes))))
    return Case("Col2Im", [shape, Fixed(space), Fixed(sizes)], attributes, open_axes=(0,))


@family(20)
def grid_sample(r):
    rank = r.randint(2, 3)
    shape = image(r, rank)
    attributes = {
        "mode": r.choice(["nearest", "linear", "cubic"][: 5 - rank]),
        "padding_mode": r.choice(["zeros", "border", "reflection"]),
        "align_corners": r.randint(0, 1),
    }
    grid = uniform(r, -1, 1, (shape[0], *ints(r, 3, 6, rank), rank)) * r.choice([1.3, 5])
    return Case("GridSample", [shape, grid], attributes, 20)


@family(12)
def roi_align(r):
    # A region far larger than its image takes a step for every half pixel, so that image is small.
    space, reach = r.choice([((9, 11), 10), ((3, 4), 200)])
    corners = uniform(r, -4, 1.5 * space[1], (5, 2))
    rois = np.hstack([corners, corners + uniform(r, 0, reach, (5, 2))])
    attributes = {
        "mode": r.choice(["avg", "max"]),
        "coordinate_transformation_mode": r.choice(["half_pixel", "output_half_pixel"]),
        "sampling_ratio": r.choice([0, 0, 1, 2]),
        "spatial_scale": r.choice([0.5, 1.0]),
        "output_height": r.randint(1, 3),
        "output_width": r.randint(1, 3),
    }
    return Case("RoiAlign", [(2, 3, *space), rois, np.array(ints(r, 0, 1, 5))], attributes)


@family(4)
def max_roi_pool(r):
    images = np.array(ints(r, 0, 1, 5), np.float32)
    rois = np.column_stack([images, uniform(r, -4, 9, (5, 2)), uniform(r, 3, 20, (5, 2))])
    attributes = {"pooled_shape": ints(r, 1, 4), "spatial_scale": r.choice([0.5, 1.0])}
    return Case("MaxRoiPool", [(2, 3, 9, 11), rois], attributes)


@family(4)
def affine_grid(r):
    rank = r.randint(2, 3)
    inputs = [(2, rank, rank + 1), Fixed([2, 1, *ints(r, 2, 5, rank)])]
    return Case("AffineGrid", inputs, {"align_corners": r.randint(0, 1)}, 20, open_axes=(0,))


@family(6)
def blocks(r):
    size = r.randint(2, 3)
    if r.random() < 0.3:
        return Case("SpaceToDepth", [(2, 3, 6, 12)], {"blocksize": size})
    attributes = {"blocksize": size, "mode": r.choice(["DCR", "CRD"])}
    return Case("DepthToSpace", [image(r, channels=36)], attributes)


@family(10)
def max_pool_with_indices(r):
    rank = r.randint(1, 3)
    sizes, attributes = window(r, rank)
    attributes |= {"storage_order": r.randint(0, 1), "ceil_mode": r.randint(0, 1)}
    with_ties = uniform(r, -3, 3, image(r, rank)).round()
    return Case("MaxPool", [with_ties], {"kernel_shape": sizes, **attributes}, outputs=2)


@family(12)
def average_pool(r):
    rank = r.randint(1, 3)
    sizes, attributes = window(r, rank)
    attributes |= {"count_include_pad": r.randint(0, 1), "ceil_mode": r.randint(0, 1)}
    if attributes["count_include_pad"] and attributes["ceil_mode"]:
        del attributes["dilations"]  # with all three, ONNX Runtime differs from ONNX's tests
    return Case("AveragePool", [image(r, rank)], {"kernel_shape": sizes, **attributes})


@family(2)
def max_unpool(r):
    indices = np.reshape(r.sample(range(2 * 3 * 4 * 6), 2 * 3 * 2 * 3), (2, 3, 2, 3))
    return Case("MaxUnpool", [indices.shape, indices], {"kernel_shape": [2, 2], "strides": [2, 2]})


@family(4)
def lrn(r):
    attributes = {"size": r.choice([1, 3, 5]), "alpha": 0.5, "beta": r.choice([0.75, 0.6])}
    return Case("LRN", [image(r, channels=7)], attributes)


@family(4)
def lp_normalization(r):
    return Case("LpNormalization", [image(r)], {"axis": r.randint(-4, 3), "p": r.randint(1, 2)})


@family(2)
def mean_variance_normalization(r):
    return Case("MeanVarianceNormalization", [image(r)], {"axes": sorted(r.sample(range(4), 3))})


@family(2)
def batch_normalization_by_position(r):
    shape = image(r)
    inputs = [shape, *[shape[1:]] * 3, uniform(r, 0.5, 2, shape[1:])]
    return Case("BatchNormalization", inputs, {"spatial": 0}, 7, open_axes=(0,))


@family(2)
def batch_normalization_in_training(r):
    inputs = [image(r), *[(4,)] * 4]
    return Case("BatchNormalization", inputs, {"training_mode": 1, "momentum": 0.8}, outputs=3)
