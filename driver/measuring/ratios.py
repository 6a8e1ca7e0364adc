"""Whether one thing is faster than another, on a machine that does other work too.

Two copies of one model differ by some percent for as long as they live, because of where their
memory happens to be. Timing them longer only measures that accident more exactly. So each round
times new copies, made and run in a random order, and counts as one observation. If the two things
are the same, a round's ratio is then as likely to be above 1 as below, whatever the noise is like.
That is all that Wilcoxon's signed-rank interval assumes.
"""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import accumulate, combinations_with_replacement
from random import Random
from typing import NamedTuple, TypeAlias

from .timing import calls_in, time_batch

Call: TypeAlias = Callable[[], object]
Maker: TypeAlias = Callable[[], Call]
"""Makes a new copy of the thing to time, in new memory."""

CONFIDENCE = 0.99
# Code that only moves by a few bytes changes by as much as this, so it is not called a difference.
NEGLIGIBLE = 0.01

# With fewer rounds, one that is disturbed would hide any difference at this confidence.
_FEWEST_ROUNDS = 12
_MOST_ROUNDS = 40

# Calls are timed in batches this long: far above the clock's cost, and below a time slice.
_BATCH_SECONDS = 5e-4
# A call shorter than this is made once more before a batch, to refill the caches with its data.
_WARMED_BELOW_SECONDS = 1e-2
# An interruption can make a short batch many times longer. The median of these survives two.
_FEWEST_SHORT_PAIRS = 5


class Ratio(NamedTuple):
    """A time over the baseline's, with its confidence interval."""

    estimate: float
    low: float
    high: float
    seconds: float
    baseline_seconds: float
    """The medians of one call."""
    rounds: int

    @property
    def is_faster(self) -> bool:
        return self.high < 1 and self.estimate < 1 - NEGLIGIBLE

    @property
    def is_slower(self) -> bool:
        return self.low > 1 and self.estimate > 1 + NEGLIGIBLE

    @property
    def verdict(self) -> str:
        unclear = "no measurable difference"
        return "faster" if self.is_faster else "slower" if self.is_slower else unclear

    def __str__(self) -> str:
        interval = f"{self.low:.3f} to {self.high:.3f}, with {CONFIDENCE:.0%} confidence"
        if self.is_faster or self.is_slower:
            return f"{self.verdict}: {self.estimate:.3f} of the baseline's ({interval})"
        return f"{self.verdict} ({interval})"


def compare(
    subject: Maker,
    baseline: Maker,
    seconds: float,
    *,
    most_rounds: int = _MOST_ROUNDS,
    on_progress: Callable[[], None] = lambda: None,
    clock: Callable[[], float] = time.perf_counter,
    seed: int | None = None,
) -> Ratio:
    """Only the clock decides when to stop. Stopping at a clear result would find false ones."""
    random, start = Random(seed), clock()
    length, fewest = seconds / most_rounds, min(_FEWEST_ROUNDS, most_rounds)
    rounds: list[list[tuple[float, float]]] = []
    while clock() - start < seconds or len(rounds) < fewest:
        on_progress()
        if random.getrandbits(1):
            rounds.append(_time_round(subject(), baseline(), length, clock))
        else:
            pairs = _time_round(baseline(), subject(), length, clock)
            rounds.append([(b, a) for a, b in pairs])
    logs = [statistics.median(math.log(a / b) for a, b in pairs) for pairs in rounds]
    estimate, low, high = map(math.exp, signed_rank_interval(logs))
    own, other = map(statistics.median, zip(*[p for pairs in rounds for p in pairs], strict=True))
    return Ratio(estimate, low, high, own, other, len(rounds))


def signed_rank_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """Hodges and Lehmann's estimate of the centre, and its limits. Too few values set none."""
    means = sorted((a + b) / 2 for a, b in combinations_with_replacement(values, 2))
    # The chance of each sum of ranks, when each rank counts or not at the toss of a coin.
    chances = [1.0] + [0.0] * len(means)
    for rank in range(1, len(values) + 1):
        chances = [(a + b) / 2 for a, b in zip(chances, [0.0] * rank + chances, strict=False)]
    outside = sum(total <= (1 - CONFIDENCE) / 2 for total in accumulate(chances))
    limits = (means[outside - 1], means[-outside]) if outside else (-math.inf, math.inf)
    return statistics.median(means), *limits


def _time_round(
    first: Call, second: Call, seconds: float, clock: Callable[[], float]
) -> list[tuple[float, float]]:
    """Pairs of times from neighbouring batches, which take turns to go first."""

    def batch(call: Call, calls: int, is_warmed: bool) -> float:
        if is_warmed:
            call()
        return time_batch(call, calls, clock)

    end = clock() + seconds
    # The first call pays for page faults and for waking the threads.
    once = min(batch(first, 1, False), batch(second, 1, False))
    if is_warmed := once < _WARMED_BELOW_SECONDS:
        once = min(batch(first, 1, True), batch(second, 1, True))
    calls = calls_in(_BATCH_SECONDS, once)
    fewest = _FEWEST_SHORT_PAIRS if once < 2 * _BATCH_SECONDS else 1
    pairs: list[tuple[float, float]] = []
    while len(pairs) < fewest or clock() < end:
        order = -1 if len(pairs) % 2 else 1
        a, b = [batch(call, calls, is_warmed) for call in (first, second)[::order]][::order]
        pairs.append((a, b))
    return pairs
