"""Seeded property tests of the memory planner's arena."""

import itertools
import random

import pytest

from braze.dialects.core.sizes import expr
from braze.passes.loop.arena import Request, place

N, M = expr.symbol("n"), expr.symbol("m")
FIXED = [0, 1, 2, 3, 8, 20, 33]
OPEN = [*FIXED, N, N * 4, N * 6, N * M, N * N * 3, N + 1, N * 2 + 2, expr.ceildiv(M, 16)]


def random_requests(seed, sizes, lives=(0, 1, 1, 1, 2, 5, 20), count=60):
    chance = random.Random(seed)
    starts = [step // 2 for step in range(chance.randint(count // 2, count))]
    return [Request(chance.choice(sizes), at, at + chance.choice(lives)) for at in starts]


def assert_apart(requests, offsets, symbols):
    spans = [
        (expr.evaluate(offset, symbols), expr.evaluate(offset + request.size, symbols), request)
        for request, offset in zip(requests, offsets, strict=True)
    ]
    assert all(start >= 0 for start, _, _ in spans)
    for (start, stop, a), (other_start, other_stop, b) in itertools.combinations(spans, 2):
        if max(a.first, b.first) <= min(a.last, b.last):
            assert min(stop, other_stop) <= max(start, other_start)


@pytest.mark.parametrize("seed", range(20))
def test_live_requests_never_overlap(seed):
    requests = random_requests(seed, OPEN)
    offsets = place(requests)
    for n, m in [(0, 0), (1, 1), (7, 129), (100, 3)]:
        assert_apart(requests, offsets, {"n": n, "m": m})


def test_ragged_free_space():
    requests = random_requests(0, range(1, 100), lives=range(600), count=1200)
    assert_apart(requests, place(requests), {})


def test_the_arena_is_close_to_the_peak_of_live_memory():
    ratios = []
    for seed in range(50):
        requests = random_requests(seed, FIXED)
        height = max(o + r.size for r, o in zip(requests, place(requests), strict=True))
        peak = max(sum(r.size for r in requests if r.first <= t <= r.last) for t in range(30))
        ratios.append(height / peak)
    assert max(ratios) < 1.3
    assert sum(ratios) / len(ratios) < 1.03


@pytest.mark.parametrize("size", [lambda step: 5, lambda step: N * 5, lambda step: N + step])
def test_a_chain_needs_two_places_however_long(size):
    assert len(set(place([Request(size(step), step, step + 1) for step in range(500)]))) == 2
