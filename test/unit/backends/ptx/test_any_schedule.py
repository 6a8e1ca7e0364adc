"""A GPU schedule that the verifier accepts gives the right numbers."""

import pytest
from fuzzing.gpu_schedules import check_schedule, check_varied


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 19, 183])
def test_random_schedules(seed):
    check_schedule(seed)


@pytest.mark.parametrize("seed", [4, 5])
def test_varied_products(seed):
    check_varied(seed)
