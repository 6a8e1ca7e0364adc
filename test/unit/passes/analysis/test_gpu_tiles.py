"""The model of a GPU's contractions, against times that were measured on an H200."""

import math
import random
import statistics

import pytest

from benchmarks.fit_gpu_tiles import Timings
from braze import BrazeError
from braze.dialects.targets.target import GPU_TARGETS, KIB
from braze.passes.analysis.cost.gpu_tiles import (
    FIT,
    OPERAND_BYTES,
    choose_family,
    choose_tiling,
    estimate,
    families,
    resident_blocks,
    tilings,
)

SM_80, SM_90, SM_90A = (GPU_TARGETS[name] for name in ("sm_80", "sm_90", "sm_90a"))
TIMINGS = Timings()
MEASURED = ["f32", "tf32x3", "tf32", "bf16"]


def least_time(target, family, operand, *sizes, batch=1):
    tiling = choose_tiling(target, family, operand, *sizes, batch)
    return estimate(target, family, operand, *sizes, batch, tiling)


@pytest.mark.parametrize("operand", MEASURED)
def test_the_choice_was_timed_within_a_fifth_of_the_best(operand):
    assert len(TIMINGS.shapes) == 10
    for shape in TIMINGS.shapes:
        tiling = choose_tiling(SM_90A, choose_family(SM_90A, operand, *shape), operand, *shape)
        assert TIMINGS.time(shape, operand, tiling) <= 1.2 * TIMINGS.best(shape, operand), shape


@pytest.mark.parametrize("operand", ["tf32", "bf16"])
def test_without_wgmma_the_choice_is_near_the_best_of_mma(operand):
    for shape in TIMINGS.shapes:
        assert choose_family(SM_90, operand, *shape) == "mma"
        time = TIMINGS.time(shape, operand, choose_tiling(SM_90, "mma", operand, *shape))
        assert time <= 1.2 * TIMINGS.best(shape, operand, "mma"), shape


def test_estimates_are_near_the_measured_times():
    rows = [row for row in TIMINGS.rows if not row.variant]
    errors = [abs(math.log(row.estimate(FIT) / row.microseconds)) for row in rows]
    assert statistics.median(errors) < 0.05
    assert max(errors) < math.log(2)


def test_as_many_blocks_are_resident_as_the_driver_said():
    said = {(r.operand, r.tiling): r.resident for r in TIMINGS.rows if not r.variant}
    ratios = [resident_blocks(SM_90A, *key) / resident for key, resident in said.items()]
    assert statistics.mean(ratio == 1 for ratio in ratios) > 0.9
    assert 0.75 <= min(ratios) <= max(ratios) <= 1.25


@pytest.mark.parametrize(("target", "limit"), [(SM_80, 99), (SM_90, 227), (SM_90A, 227)])
def test_every_tiling_can_be_launched(target, limit):
    for operand, itemsize in OPERAND_BYTES.items():
        for family in families(target, operand):
            every = list(tilings(target, family, operand))
            assert every
            for each in every:
                assert each.threads in (32, 64, 128, 256, 512)
                assert each.shared_bytes <= limit * KIB
                assert each.rows % each.warp_rows == each.columns % each.warp_columns == 0
                for lines in each.rows, each.columns:
                    assert lines * each.depth * itemsize % (16 * each.threads) == 0


def test_any_extents_get_parts_that_are_not_empty():
    rng = random.Random(0)
    for _ in range(200):
        m, k, n = (int(2 ** rng.uniform(0, 16)) for _ in range(3))
        target, operand = rng.choice([SM_80, SM_90A]), rng.choice(list(OPERAND_BYTES))
        family, batch = rng.choice(families(target, operand)), rng.choice([1, 1, 12, 700])
        tiling = choose_tiling(target, family, operand, m, k, n, batch)
        steps = math.ceil(k / tiling.depth)
        assert (tiling.parts - 1) * math.ceil(steps / tiling.parts) < steps
        assert 0.5 < estimate(target, family, operand, m, k, n, batch, tiling) < math.inf


def test_k_is_split_only_where_that_is_allowed_and_tiles_are_few():
    def parts(k, **options):
        return choose_tiling(SM_90A, "fma", "f32", 64, k, 256, **options).parts

    assert parts(4096) > 4
    assert parts(127 * 32 - 5) > 4  # A prime number of steps, of which the last is ragged.
    assert parts(4096, can_split=False) == parts(4096, batch=256) == 1


def test_one_long_tile_is_spread_over_the_chip():
    assert choose_tiling(SM_90A, "fma", "f32", 16, 1 << 18, 32).parts >= 128


def test_no_estimate_beats_the_memory():
    m, k, n = 1 << 22, 32, 32
    assert least_time(SM_90A, "wgmma", "bf16", m, k, n) > 2 * m * (k + n) / 4.8e6
    assert least_time(SM_90A, "mma", "bf16", 1, 1 << 14, 1 << 14) > (2 << 28) / 4.8e6


def test_a_batch_costs_what_as_many_rows_do():
    batched = least_time(SM_90A, "fma", "f32", 512, 512, 512, batch=32)
    assert batched == pytest.approx(least_time(SM_90A, "fma", "f32", 512 * 32, 512, 512), rel=0.05)


@pytest.mark.parametrize(
    ("target", "family", "operand"),
    [(SM_90, "wgmma", "bf16"), (SM_90A, "wgmma", "i8"), (SM_80, "fma", "tf32")],
)
def test_a_family_that_cannot_do_it_is_refused(target, family, operand):
    with pytest.raises(BrazeError, match=f"cannot multiply {operand} by {family}"):
        choose_tiling(target, family, operand, 64, 64, 64)
