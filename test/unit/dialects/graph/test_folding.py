"""What folds, and what is left for the model to compute."""

import itertools

import numpy as np
import pytest
from xdsl.ir import Block

from braze.dialects import graph
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.literal import FileSpan, Literal
from braze.dialects.graph.folding import FOLD_LIMIT, fold, known_value, splat_value

N, M = expr.symbol("n"), expr.symbol("m")


@pytest.fixture
def b():
    return graph.Builder(Block())


def folded(tensor):
    """The result of folding; `None` must come with nothing built."""
    before = len(tensor.builder.created)
    results = fold(tensor.value.owner, tensor.builder)
    assert results or len(tensor.builder.created) == before
    assert not results or results[0].spec == tensor.spec
    return results and results[0]


def stays(tensor):
    return folded(tensor) is None


def elements(tensor):
    return known_value(folded(tensor).value).tolist()


def test_shape_arithmetic(b):
    shape = b.sizes([N, 6, M])
    assert elements(b.gather(shape, b.constant([-1, 1]))) == [M, 6]
    assert elements(b.concat([shape, b.constant([2])], 0)) == [N, 6, M, 2]
    assert elements(b.reduce("mul", shape, [0])) == N * M * 6
    assert elements(b.eq(shape, -1)) == [False] * 3
    assert elements(b.select(b.constant([True, False, False]), 1, shape)) == [1, 6, M]
    assert isinstance(folded(b.slice(shape, [1], [1])).value.owner, graph.ConstantOp)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "div", "rem", "min", "max", "eq", "ne", "lt", "le", "gt", "ge"]
)
def test_folded_sizes_equal_what_the_operation_computes(name, b):
    sizes = [N, N + 1, N - 2, M * 2, -N, 0, 3, -1]
    for x, y in itertools.product(sizes, sizes):
        result = b.apply(name, b.sizes([x]), b.sizes([y]))
        if stays(result):
            continue
        (value,) = elements(result)
        for n, m in itertools.product([1, 2, 5], [1, 4]):
            numbers = {"n": n, "m": m}
            operands = [np.array([expr.evaluate(each, numbers)]) for each in (x, y)]
            assert expr.evaluate(value, numbers) == result.value.owner.evaluate(operands, {})[0]


def test_what_depends_on_an_open_size_stays(b):
    n = b.sizes([N])
    assert stays(n)
    assert stays(b.eq(n, 1))
    assert stays(b.cast(n, DType.F32))
    assert stays(b.gather(b.constant([1, 2]), n))
    assert stays(b.slice(b.constant([1, 2]), [N], [1]))
    assert stays(b.sizes([N * 2**62]) * 2)


def test_a_splat_of_any_size_stays_one_number(b):
    huge = b.constant(3.0, shape=(N, 10**12))
    assert known_value(huge.value) is None
    for result in (huge * huge, b.transpose(b.constant(9.0, shape=huge.shape), [1, 0])):
        assert splat_value(folded(result).value) == 9
    assert stays(b.pad(huge, [1, 1], [0, 0], 0.0))


def test_weights_are_neither_read_nor_written(b):
    unreadable = Literal(DType.F32, FileSpan("no such file", 0, 6))
    weights = b.constant(unreadable, shape=(6,))
    assert stays(-weights)
    assert folded(b.reshape(weights, (2, 3))).value.owner.value.data is unreadable
    assert stays(-b.constant(np.arange(FOLD_LIMIT + 1)))
    assert stays(b.broadcast(b.constant([1, 2]), (FOLD_LIMIT, 2)))


def test_an_index_out_of_range_is_left_to_fail_when_the_model_runs(b):
    assert stays(b.gather(b.constant([1, 2]), b.constant([2])))
    assert stays(b.gather(b.sizes([N, M]), b.constant([-3])))
