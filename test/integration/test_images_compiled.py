"""Operators on images as native code, with fixed sizes and with open ones."""

import pytest
from generators.image_cases import FAMILIES, check

import braze


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_agrees_with_onnxruntime(family):
    for seed in range(max(family.cases // 4, 2)):
        check(family, seed, lambda model, inputs: braze.compile(model, cache=False).run(inputs))
