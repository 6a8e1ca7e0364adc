"""The simplifying passes keep results, as the reference evaluator computes them."""

import itertools
import random

import numpy as np
import pytest
from generators.random_graphs import random_module
from support.programs import module_of, operation_names

from braze.backends.reference import evaluate
from braze.dialects.core.text import print_ir
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.verification.verify import verify_module
from braze.passes.graph.canonicalize import Canonicalize
from braze.passes.graph.cse import Cse
from braze.passes.graph.dce import Dce
from braze.passes.graph.decompose import Decompose
from braze.passes.graph.fold_constants import FoldConstants
from braze.passes.graph.fusion import FuseOps
from braze.passes.graph.hoist_constants import HoistConstants
from braze.passes.graph.narrow_indices import NarrowIndices
from braze.passes.graph.outline_kernels import OutlineKernels

PASSES = [Canonicalize, FoldConstants, Cse, Dce, Decompose, NarrowIndices, HoistConstants]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.3, -7.7, 300.0, 1e-7, 1e-40, 3e38]


def run(kind, module):
    kind().run(module)
    verify_module(module)


def assert_same_bits(actual, expected):
    """Any NaN stands for any other."""
    for have, want in zip(actual, expected, strict=True):
        assert (have.dtype, have.shape) == (want.dtype, want.shape)
        assert repr(have.tolist()) == repr(want.tolist())


def check_exact(kind, body, **inputs):
    module = module_of(body, **inputs)
    expected = evaluate(module, inputs)
    run(kind, module)
    assert_same_bits(evaluate(module, inputs), expected)
    return module


@pytest.mark.parametrize("seed", range(40))
def test_passes_in_any_order_keep_results(seed):
    module, inputs = random_module(seed, open_sizes=seed % 3 == 0)
    expected = evaluate(module, inputs)
    order = random.Random(seed).sample([*PASSES, FuseOps], len(PASSES) + 1)
    for kind in [*order, OutlineKernels, *order]:
        run(kind, module)
        for have, want in zip(evaluate(module, inputs), expected, strict=True):
            np.testing.assert_allclose(have, want, rtol=1e-5, atol=1e-6, err_msg=kind.name)


@pytest.mark.parametrize("seed", range(20))
def test_a_second_run_changes_nothing(seed):
    module, _ = random_module(seed)
    for kind in [*PASSES, OutlineKernels]:
        run(kind, module)
        once = print_ir(module)
        run(kind, module)
        assert print_ir(module) == once, kind.name


@pytest.mark.parametrize("dtype", [DType.F16, DType.F32, DType.F64])
def test_arithmetic_identities_hold_for_special_values(dtype):
    constants = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 3.0, -4.0, 2.0**-14, 2.0**-24, 2.0**15, np.inf]

    def body(b, x):
        names = ("add", "sub", "mul", "div")
        results = [b.apply(f, *xy) for f in names for c in constants for xy in ((x, c), (c, x))]
        return results + [x**power for power in (0, 1)]

    with np.errstate(over="ignore"):
        check_exact(Canonicalize, body, x=np.array(SPECIAL).astype(dtype.numpy))


@pytest.mark.parametrize("power", [-1, 0.5, 2, 3, 4])
def test_powers_stay_within_two_ulp_and_keep_signs(power):
    x = np.concatenate([SPECIAL, np.random.default_rng(0).normal(0, 9, 999)]).astype(np.float32)
    module = module_of(lambda b, x: x**power, x=x)
    (want,) = evaluate(module, {"x": x})
    run(Canonicalize, module)
    (have,) = evaluate(module, {"x": x})
    assert "pow" not in operation_names(module)
    ordinary = np.isfinite(want) & (want != 0)
    np.testing.assert_array_max_ulp(have[ordinary], want[ordinary], 2)
    assert_same_bits([have[~ordinary]], [want[~ordinary]])


@pytest.mark.parametrize("dtype", DType)
def test_every_pair_of_casts(dtype):
    if dtype.is_float:
        with np.errstate(over="ignore"):
            x = np.array(SPECIAL).astype(dtype.numpy)
    else:
        edges = [sign * 2**bit + off for sign in (1, -1) for bit in range(65) for off in (-1, 1)]
        low, high = dtype.limits
        x = np.array([n for n in [low, high, *edges] if low <= n <= high], dtype.numpy)
    pairs = list(itertools.product(DType, repeat=2))
    check_exact(Canonicalize, lambda b, x: [b.cast(b.cast(x, p), q) for p, q in pairs], x=x)


def random_movement(choose, b, x):
    """One step on a tensor of rank 3, with sizes of 0 and 1 and identities made likely."""
    axis = choose.randrange(3)
    size, shape = x.shape[axis], list(x.shape)
    match choose.randrange(7):
        case 0:
            return b.transpose(x, choose.sample(range(3), 3))
        case 1:
            return b.reshape(x, choose.sample(shape, 3))
        case 2:
            return b.broadcast(x, [choose.choice([1, 2]) if n == 1 else n for n in shape])
        case 3:
            taken = range(size)[choose.choice([None, None, 1, 2]) :: choose.choice([1, 1, -1, 2])]
            starts, steps = [0, 0, 0], [1, 1, 1]
            starts[axis], steps[axis], shape[axis] = max(taken.start, 0), taken.step, len(taken)
            return b.slice(x, starts, shape, steps)
        case 4:
            first = choose.randint(0, size)
            pieces = [*b.split(x, [first, size - first], axis), -x]
            return b.concat(choose.choice([pieces[:2], choose.sample(pieces, 2)]), axis)
        case 5 if size:
            indices = [choose.randrange(-size, size) for _ in range(choose.randint(1, 3))]
            return b.gather(x, b.constant(indices, DType.I64), axis)
    return b.pad(x, [int(choose.random() < 0.2) for _ in shape], [0, 0, 0], 5)


def test_chains_of_movement():
    def body(b, x):
        results = []
        for seed in range(400):
            choose, moved = random.Random(seed), x
            for _ in range(4):
                moved = random_movement(choose, b, moved)
            results.append(moved)
        return results

    check_exact(Canonicalize, body, x=np.arange(12, dtype=np.float32).reshape(4, 1, 3))
