"""Whole networks and random programs give the same results on a GPU as elsewhere."""

import numpy as np
import pytest
from fuzzing.gpu_schedules import check_schedule
from generators.random_graphs import random_module
from generators.random_layers import random_layer
from generators.small_networks import NETWORKS
from support.gpu_target import TARGET

import braze
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.targets.target import GPU_TARGETS, set_target


def check(source, inputs, want):
    module = braze.parse(source)
    set_target(module, GPU_TARGETS["sm_80"])
    braze.Pipeline.default().remaining(module).up_to("te").run(module)
    verify_module(module)
    got = braze.compile(module, target=TARGET, cache=False).run(inputs)
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_agree_with_the_cpu(name):
    model, inputs = NETWORKS[name]()
    check(model, inputs, braze.compile(model, cache=False).run(inputs))


@pytest.mark.parametrize("seed", range(49))
def test_random_layers(seed):
    module, inputs = random_layer(seed)
    check(module, inputs, braze.evaluate(module, inputs))


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(seed):
    module, inputs = random_module(seed, operations=12, open_sizes=seed % 3 == 0)
    check(module, inputs, braze.evaluate(module, inputs))


@pytest.mark.parametrize("seed", range(6, 22))
def test_random_schedules(seed):
    check_schedule(seed)
