"""The statistics of a comparison, on a machine that is made up. Nothing here is timed."""

import itertools
import math
from random import Random

import pytest

from braze.driver.measuring.ratios import CONFIDENCE, compare, signed_rank_interval


class Machine:
    """Its clock moves only when a model runs, and it has each vice of a real one."""

    def __init__(self, seed, vices=True):
        self.random, self.now, self.made, self.last = Random(seed), 0.0, 0, None
        self.vices = vices

    def model(self, seconds):
        def make():
            self.made += 1
            # Memory placement: a copy is lucky or not for life, and every other one is worse off.
            luck = self.random.lognormvariate(0, 0.03) * (1.04 if self.made % 2 else 1)

            def call():
                drift = 1.3 + 0.3 * math.sin(self.now * 20)
                cold = 1.5 if self.last is not call else 1
                interrupted = 4 if self.random.random() < 0.05 else 1
                self.now += seconds * (luck * drift * cold * interrupted if self.vices else 1)
                self.last = call

            return call

        return make

    def compare(self, own, other, seconds=0.6):
        seed = self.random.random()
        return compare(
            self.model(own), self.model(other), seconds, clock=lambda: self.now, seed=seed
        )


@pytest.mark.parametrize("call", [1e-3, 0.05])
def test_equal_models_are_nearly_never_told_apart(call):
    verdicts = [Machine(seed).compare(call, call).verdict for seed in range(150)]
    assert verdicts.count("no measurable difference") >= 146


@pytest.mark.parametrize(("truth", "verdict"), [(0.9, "faster"), (1.1, "slower")])
def test_a_real_difference_is_mostly_found_and_lies_in_the_interval(truth, verdict):
    ratios = [Machine(seed).compare(truth * 1e-3, 1e-3, 1) for seed in range(40)]
    assert sum(ratio.verdict == verdict for ratio in ratios) >= 36
    assert sum(ratio.low <= truth <= ratio.high for ratio in ratios) >= 38


def test_a_sure_but_tiny_difference_is_none():
    ratio = Machine(0, vices=False).compare(1.005e-3, 1e-3)
    assert ratio.low == pytest.approx(1.005) and ratio.verdict == "no measurable difference"


def test_no_time_at_all_still_gives_an_interval():
    ratio = Machine(0, vices=False).compare(2.0, 4.0, seconds=0)
    assert ratio == pytest.approx((0.5, 0.5, 0.5, 2, 4, 12))


def test_the_interval_is_the_narrowest_that_has_its_confidence():
    """Every pattern of signs is as likely as any other, if the true centre is 0."""
    sizes = [1.7**power for power in range(10)]
    misses = 0
    for signs in itertools.product((-1, 1), repeat=len(sizes)):
        _, low, high = signed_rank_interval([s * x for s, x in zip(signs, sizes, strict=True)])
        misses += not low <= 0 <= high
    # Wilcoxon's table has 3 as the critical sum for ten values, which five patterns reach.
    assert misses == 2 * 5 and misses / 2 ** len(sizes) <= 1 - CONFIDENCE


def test_too_few_values_set_no_limits():
    assert signed_rank_interval([1.0] * 7) == (1, -math.inf, math.inf)
