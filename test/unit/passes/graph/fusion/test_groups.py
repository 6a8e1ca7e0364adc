"""The groups that small programs get."""

import pytest
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from braze.dialects.core.program import new_module
from braze.dialects.core.sizes.expr import symbol
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph import Builder, FusionOp
from braze.errors import BrazeError
from braze.passes.graph.fusion import FuseOps

either_policy = pytest.mark.parametrize("policy", ["shared-rows", "post-dominator"])


def groups(build, *shapes, **options):
    """The names of the operations in each group of `build(builder, *inputs)`."""
    block = Block(arg_types=[tensor_type(Spec(shape, DType.F32)) for shape in shapes])
    b = Builder(block)
    built = build(b, *map(b.tensor, block.args))
    results = [each.value for each in (built if isinstance(built, list) else [built])]
    block.add_op(ReturnOp(*results))
    types = (block.arg_types, [result.type for result in results])
    module = new_module(FuncOp("main", types, Region(block)))
    FuseOps(**options).run(module)
    verify_module(module)
    fusions = [op for op in block.ops if isinstance(op, FusionOp)]
    return [[op.name.removeprefix("graph.") for op in each.block.ops][:-1] for each in fusions]


def sizes(build, *shapes, **options):
    return [len(group) for group in groups(build, *shapes, **options)]


def chain(b, x, length):
    for _ in range(length):
        x = b.tanh(x)
    return x


def diamonds(b, x, count):
    for _ in range(count):
        x = chain(b, x, 5) + chain(b, x, 5)
    return x


def mean(b, x, axis):
    return b.reduce("add", x, [axis], keepdims=True) * 0.1


def softmax(b, x, axis=-1):
    e = b.exp(x - b.reduce("max", x, [axis], keepdims=True))
    return e / b.reduce("add", e, [axis], keepdims=True)


def layer_norm(b, x, axis=-1):
    centred = x - mean(b, x, axis)
    return centred / b.sqrt(mean(b, centred * centred, axis) + 1e-5)


def layer_norm_from_moments(b, x, axis=-1):
    first, second = mean(b, x, axis), mean(b, x * x, axis)
    return (x - first) / b.sqrt(second - first * first)


def layer_norm_with_statistics(b, x, axis=-1):
    centre = mean(b, x, axis)
    scale = 1 / b.sqrt(mean(b, (x - centre) ** 2, axis))
    return [(x - centre) * scale, centre, scale]


def rms_norm(b, x, axis=-1):
    return x * b.broadcast(1 / b.sqrt(mean(b, x * x, axis)), x.shape)


@either_policy
def test_a_chain_is_cut_at_the_limit(policy):
    assert sizes(lambda b, x: chain(b, x, 300), (8,), policy=policy) == [256, 44]
    assert sizes(lambda b, x: chain(b, x, 20), (8,), policy=policy, max_depth=10) == [10, 10]


@either_policy
def test_a_chain_of_movement_is_cut_at_the_limit(policy):
    def build(b, x):
        for _ in range(150):
            x = b.transpose(b.tanh(x), [1, 0])
        return x

    assert sizes(build, (4, 8), policy=policy) == [256, 44]


@either_policy
@pytest.mark.parametrize(
    ("limit", "expected"),
    [(11, [11, 11, 11]), (15, [11, 11, 11]), (21, [11, 11, 11]), (22, [22, 11]), (33, [33])],
)
def test_diamonds_stay_whole(policy, limit, expected):
    assert sizes(lambda b, x: diamonds(b, x, 3), (8,), policy=policy, max_depth=limit) == expected


@either_policy
def test_a_short_group_keeps_the_next_diamond_whole(policy):
    def build(b, x):
        return diamonds(b, chain(b, x, 2), 1)

    assert sizes(build, (8,), policy=policy, max_depth=11) == [2, 11]


def test_a_fan_out_beyond_the_limit_gives_large_groups():
    def build(b, x):
        head = b.exp(x)
        return [head + float(number) for number in range(99)]

    assert sizes(build, (8,), max_depth=20) == [20] * 5


@pytest.mark.parametrize(
    "norm", [softmax, layer_norm, layer_norm_from_moments, layer_norm_with_statistics, rms_norm]
)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((64, 64), 1), ((64, 64), 0), ((1, 1000), 1), ((3, 5, 7), 1), ((symbol("m"), symbol("n")), 1)],
)
def test_a_normalization_is_one_group(norm, shape, axis):
    assert len(groups(lambda b, x: norm(b, x, axis), shape)) == 1
    assert len(groups(lambda b, x, y: norm(b, b.tanh(x) + y, axis), shape, shape)) == 1


@pytest.mark.parametrize("norm", [softmax, layer_norm, rms_norm])
def test_a_computed_number_does_not_part_a_normalization(norm):
    assert len(groups(lambda b, x, heat: norm(b, x * (1 / heat)), (64, 384), ())) == 1


def test_the_baseline_ends_a_group_at_each_reduction():
    assert len(groups(softmax, (64, 64), policy="post-dominator")) == 4


def test_shared_axes_are_followed_through_reshapes():
    def group_norm(b, x, scale):
        return b.reshape(layer_norm(b, b.reshape(x, (2, 4, 75))), x.shape) * scale

    assert len(groups(group_norm, (2, 12, 5, 5), (12, 1, 1))) == 1


def test_normalizations_along_different_axes_stay_apart():
    assert len(groups(lambda b, x: softmax(b, softmax(b, x, 1), 0), (64, 64))) == 2


def test_independent_contractions_share_an_epilogue():
    def swiglu(b, x, gate, up):
        g = x @ gate
        return g * b.sigmoid(g) * (x @ up)

    assert len(groups(swiglu, (4, 512), (512, 2048), (512, 2048))) == 1


def test_slices_of_a_product_fuse_as_a_split_does():
    def glu(b, x, w, bias):
        z = x @ w + bias
        return b.slice(z, (0, 0), (1, 256)) * b.sigmoid(b.slice(z, (0, 256), (1, 256)))

    assert len(groups(glu, (1, 512), (512, 512), (512,))) == 1


def test_movement_between_contractions_joins_the_first():
    found = groups(lambda b, x: b.transpose(x @ x, [1, 0]) @ x, (64, 64))
    assert found == [["matmul", "transpose"], ["matmul"]]


def test_a_large_product_stores_only_what_its_norm_reads():
    first, second = groups(lambda b, x, w: rms_norm(b, x @ w + x), (128, 768), (768, 768))
    assert first == ["matmul", "add"]
    assert second[:2] == ["mul", "reduce"]


def test_layers_that_differ_only_in_size_are_decided_apart():
    def build(b, *inputs):
        return [softmax(b, x) for x in inputs]

    assert sizes(build, (1, 100), (1, 10**6), (1, 100)).count(5) == 2


def test_a_reshape_stays_a_view_rather_than_being_stored():
    def build(b, x, w):
        y = b.tanh(x)
        return [y, b.reshape(y, (8, 8)) @ w, b.reshape(x, (8, 8))]

    assert groups(build, (64,), (8, 8)) == [["tanh"], ["reshape"], ["matmul"], ["reshape"]]


def test_a_cheap_producer_is_repeated_under_a_broadcast():
    assert len(groups(lambda b, x, bias: x + (1 - bias), (64, 32), (32,))) == 1


def test_a_costly_value_for_each_row_is_computed_in_the_loop_over_rows():
    assert len(groups(lambda b, x, scale: x * b.exp(scale), (64, 32), (64, 1))) == 1


@either_policy
def test_empty_tensors_and_unused_results(policy):
    def build(b, x, y):
        b.exp(y)
        return softmax(b, b.concat([x, x], 1) @ b.transpose(b.concat([x, x], 1), [1, 0]))

    for shape in [(0, 4), (4, 0), (0, 0)]:
        assert ["exp"] in groups(build, shape, (3,), policy=policy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_depth": 0}, "max-depth must be"),
        ({"max_depth": 2.5}, "max-depth must be"),
        ({"max_args": -1}, "max-args must be"),
        ({"policy": "greedy"}, "no fusion policy called 'greedy'.*post-dominator"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(BrazeError, match=message):
        groups(lambda b, x: x, (8,), **options)
