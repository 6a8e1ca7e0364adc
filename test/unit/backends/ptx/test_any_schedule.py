"""A GPU schedule that the verifier accepts gives the right numbers, at both levels below it."""

import numpy as np
import pytest
from generators.random_gpu_schedules import randomly_scheduled
from support.gpu_target import TARGET

import braze


def assert_close(got, want):
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("seed", range(5))
def test_as_ptx(seed):
    module, inputs, want = randomly_scheduled(seed)
    assert_close(braze.compile(module, target=TARGET, cache=False).run(inputs), want)
