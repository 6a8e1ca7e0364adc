"""Programs from JAX agree with `jax.jit`: whole models compiled, single operations in numpy."""

import jax
import numpy as np
import pytest
from generators.jax_programs import MODELS, OPERATIONS, random_convolution
from support.jax_oracle import assert_agrees

import braze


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


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_arrays_go_in_and_out_without_a_copy(dtype):
    model = braze.compile(braze.function(x=f"{dtype}[n]")(lambda x: -x))
    for size in (*range(1, 9), 100_000):
        x = jax.numpy.arange(size).astype(dtype)
        shared = jax.dlpack.from_dlpack(y := model(x), copy=False)
        assert shared.unsafe_buffer_pointer() == y.ctypes.data
        np.testing.assert_array_equal(shared, -x, strict=True)
    with pytest.raises(braze.BrazeError, match="is read-only"):
        model(x, out=x + 1)
