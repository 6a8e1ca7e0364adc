"""A GPU's contractions in every precision, beside the same program in f64."""

import math
import random
from contextlib import contextmanager, nullcontext
from unittest.mock import PropertyMock, patch

import numpy as np
from fuzzing.attention import check_attention
from fuzzing.narrow import check_contraction, check_narrow_graph
from generators.random_products import INTEGER_KINDS, KINDS, NUMBERS, Program
from support.gpu_target import ARCHITECTURES, running

import braze
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.dtypes import DType
from braze.driver.targets import choose_target
from braze.passes.analysis import CostModel
from braze.passes.analysis.cost.gpu_tiles import families, tilings

# Among sums of about 1, the worst error is some 8 times that of rounding one operand. Tensor cores
# cut their f32 sums, and `--approximate-math` keeps 17 bits.
TOLERANCES = {"f64": 1e-13, "f32": 1e-5, "tf32x3": 1e-5, "sums": 4e-5, "i32": 0}
TOLERANCES |= {"tf32": 8 * 2.0**-11, "f16": 8 * 2.0**-11, "bf16": 8 * 2.0**-8}


def assert_within(got, want, tolerance):
    for actual, expected in zip(got, want, strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual.astype(expected.dtype), expected, tolerance, tolerance)


def check_products(seed):
    rng, kind = random.Random(seed), KINDS[seed % len(KINDS)]
    dtype, precision = rng.choice([n for n in NUMBERS if n[0].is_float or kind in INTEGER_KINDS])
    architecture = rng.choice(ARCHITECTURES)
    # Operands that no precision needs to round must give sums as exact as f32's.
    grid = DType.BF16 if dtype is DType.F32 and rng.random() < 0.5 else dtype
    program = Program(kind, seed, dtype, grid)
    oracle = Program(kind, seed, DType.F64 if dtype.is_float else dtype, grid)
    is_exact = program.rounds_once and grid is not dtype and precision in ("tf32", "bf16")
    coarsest = max(TOLERANCES[str(dtype)], TOLERANCES[precision] * (precision != "f32"))
    with any_tiles(rng) if rng.random() < 0.7 else nullcontext():
        module = lowered(program.module, architecture, precision, as_text=rng.random() < 0.15)
    model = braze.compile(module, target=running(architecture), cache=False)
    for inputs, wide in zip(program.calls(), oracle.calls(), strict=True):
        want = braze.evaluate(oracle.module, wide)
        assert_within(model.run(inputs), want, TOLERANCES["sums"] if is_exact else coarsest)


@contextmanager
def any_tiles(rng, most_results=math.inf):
    """Small programs, which a simulator can afford, get the tiles that large ones would."""

    def tiling(costs, operand, m, k, n, batch=1, *, can_split=True, **_):
        family = rng.choice(families(costs.target, operand))
        every = tilings(costs.target, family, operand)
        chosen = rng.choice([each for each in every if each.rows * each.columns <= most_results])
        steps = max(-(-k // chosen.depth), 1)
        length = -(-steps // rng.choice([1, 1, 2, 3, 8])) if can_split else steps
        return chosen._replace(parts=-(-steps // length))

    workers = PropertyMock(return_value=rng.choice([1, 2, 132]))
    with patch.multiple(CostModel, contraction_tiling=tiling, workers=workers, create=True):
        yield


def check_narrow(seed):
    """Every pair of narrow types, and chains of ONNX's quantised layers."""
    rng = random.Random(seed)
    architecture = rng.choice(ARCHITECTURES)

    def compiled(module, _):
        with any_tiles(rng):
            return braze.compile(lowered(module, architecture), target=running(architecture)).run

    (check_narrow_graph if seed % 2 else check_contraction)(seed, compiled)


def check_special_scores(seed):
    """Attention in every spelling, with infinities and NaN. tf32x3 is as exact as the test asks."""
    rng = random.Random(f"target {seed}")
    architecture, precision = rng.choice(ARCHITECTURES), rng.choice(["f32", "tf32x3"])

    def compiled(module, _):
        with any_tiles(rng):
            module = lowered(module, architecture, precision)
        return braze.compile(module, target=running(architecture), cache=False).run

    check_attention(seed, compiled)


def lowered(module, architecture, precision="f32", as_text=False):
    """With `as_text`, it is verified, printed and parsed after each pass."""
    choose_target(module, architecture)
    pipeline = braze.Pipeline.default(precision=precision).remaining(module)
    for passes in map(braze.Pipeline, pipeline) if as_text else [pipeline]:
        passes.run(module, verify=as_text)
        module = parse_module(print_ir(module)) if as_text else module
    return module
