"""Random sequences of schedule primitives."""

import pytest
from fuzzing.primitives import check_primitives
from support.gpu_target import TARGET


@pytest.mark.parametrize(
    ("target", "seeds"),
    [("cpu", range(40)), ("cpu", range(40, 80)), (TARGET, range(80, 100))],
)
def test_random_primitives_are_refused_or_right(target, seeds):
    outcomes = [o for seed in seeds for _, o in check_primitives(seed, target).elements()]
    assert outcomes.count("accepted") >= len(outcomes) / 2 > 0
