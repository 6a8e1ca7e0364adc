"""The numpy meaning of attention and its decomposition are written apart, and must agree."""

import numpy as np
import pytest
from xdsl.ir import Block

from braze.dialects import graph
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type


def random_case(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    dtype, (heads, groups) = pick("f2", "f4", "f8"), pick((6, 6), (6, 2), (6, 3), (6, 1), (1, 1))
    shapes = [(2, heads, 4, 3), (*pick((), (1,), (2,)), groups, 5, 3), (2, groups, 5, 2)]
    arrays = [random.standard_normal(shape).astype(dtype) for shape in shapes]
    seen = random.random(pick((), (5,), (4, 1), (heads, 4, 5), (2, 1, 1, 5))) < 0.6
    bias = np.where(seen, random.standard_normal(seen.shape), -np.inf).astype(dtype)
    sink = random.standard_normal((heads, 1, 1)).astype(dtype)
    others = pick({}, {"mask": np.asarray(seen)}, {"mask": bias}) | pick({}, {}, {"sink": sink})
    options = {
        "given": tuple(others) or None,
        "scale": pick(None, 0.3),
        "softcap": pick(None, 0.5),
        "offset": pick(None, 1, -2),
        "before": pick(None, None, 0, 2),
        "after": pick(None, 0, 1),
        "safe": pick(None, True),
    }
    return [*arrays, *others.values()], options


@pytest.mark.parametrize("seed", range(100))
def test_the_decomposition_has_the_meaning(seed):
    arrays, options = random_case(seed)
    block = Block(arg_types=[tensor_type(Spec(a.shape, DType.of(a.dtype))) for a in arrays])
    b = graph.Builder(block)
    operands = [b.tensor(each) for each in block.args]
    whole = b.build(graph.AttentionOp, *operands, **options)
    decomposed = whole.value.owner.decompose(*operands, **options)
    values = dict(zip(block.args, arrays, strict=True))
    for op in b.created:
        op.verify()
        (values[op.results[0]],) = op.evaluate([values[each] for each in op.operands], {})
    assert values[whole.value].shape == whole.shape
    tolerance = 16 * np.finfo(arrays[0].dtype).eps
    np.testing.assert_allclose(
        values[decomposed.value], values[whole.value], tolerance, tolerance, strict=True
    )
