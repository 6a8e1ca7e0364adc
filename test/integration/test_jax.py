"""Programs from JAX agree with `jax.jit`: whole models compiled, single operations in numpy."""

import pytest
from generators.jax_programs import MODELS, OPERATIONS, random_convolution
from support.jax_oracle import assert_agrees


@pytest.mark.parametrize("name", MODELS)
def test_a_compiled_model(name, tmp_path):
    function, *arguments = MODELS[name]
    assert_agrees(function, arguments, tmp_path, compiled=True)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations(name, tmp_path):
    function, *arguments = OPERATIONS[name]
    assert_agrees(function, arguments, tmp_path)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_convolution(seed, tmp_path):
    function, *arguments = random_convolution(seed)
    assert_agrees(function, arguments, tmp_path)
