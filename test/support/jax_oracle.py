"""JAX as the judge of the StableHLO that it prints."""

import jax
import numpy as np

import braze


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def lowered(function, *arguments):
    return jax.jit(function, keep_unused=True).lower(*arguments)


def imported(text, folder):
    (path := folder / "program.mlir").write_text(text)
    return braze.parse(path)


def assert_agrees(function, arguments, folder, compiled=False, tolerance=2e-5):
    """Evaluate the program with numpy, or compile it, and compare with `jax.jit`."""
    program = lowered(function, *arguments)
    module = imported(program.as_text(), folder)
    inputs = {f"arg{n}": np.asarray(x) for n, x in enumerate(jax.tree.leaves(arguments))}
    if compiled:
        results = braze.compile(module, cache=False).run(inputs)
    else:
        results = braze.evaluate(module, inputs)
    wanted = jax.tree.leaves(program.compile()(*arguments))
    for number, (result, want) in enumerate(zip(results, map(np.asarray, wanted), strict=True)):
        note = f"output {number}"
        assert (result.shape, result.dtype) == (want.shape, want.dtype), note
        if want.dtype.kind in "iub":
            np.testing.assert_array_equal(result, want, note)
        else:
            result, want = result.astype(np.float64), want.astype(np.float64)
            scale = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(result, want, tolerance, tolerance * scale, err_msg=note)
    return module
