"""StableHLO from JAX. test/integration/test_jax.py compiles these programs, and tries many more."""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from generators.jax_programs import CELL, HEADS, MODELS, X, causal_attention, gru, summed
from support.jax_oracle import assert_agrees, floats, imported, lowered

import braze
from braze.dialects.core.locations import describe


def names(module):
    return [op.name for op in module.walk()]


def main(body, signature="(%x: tensor<4xf32>) -> tensor<4xf32>"):
    return f"func.func @main{signature} {{\n{body}\n}}\n"


@pytest.mark.parametrize("name", ["mlp", "convolutional", "attention", "gru", "while", "loss"])
def test_a_model_agrees_with_jax(name, tmp_path):
    function, *arguments = MODELS[name]
    assert_agrees(function, arguments, tmp_path)


@pytest.mark.parametrize("debug_info", [False, True])
def test_the_generic_form_gives_the_same_graph(debug_info, tmp_path):
    program = lowered(gru, *CELL)
    generic = program.compiler_ir().operation.get_asm(
        print_generic_op_form=True, enable_debug_info=debug_info
    )
    assert '"stablehlo.while"' in generic
    assert names(imported(generic, tmp_path)) == names(imported(program.as_text(), tmp_path))


def test_locations_are_pythons_with_debug_information_and_else_the_texts(tmp_path):
    def function(x):
        return jnp.tanh(x)

    def place(text):
        (tanh,) = [op for op in imported(text, tmp_path).walk() if op.name == "graph.tanh"]
        return describe(tanh.location)

    program, line = lowered(function, X), function.__code__.co_firstlineno + 1
    assert place(program.as_text(debug_info=True)).startswith(f"{__file__}:{line}:")
    assert place(program.as_text()).startswith(f"{tmp_path / 'program.mlir'}:3:")


@pytest.mark.parametrize("function", [gru, lambda *a: gru(*a, reverse=True), summed(gru)])
def test_a_scan_arrives_as_one_with_slices_and_stacks(function, tmp_path):
    found = set(names(imported(lowered(function, *CELL).as_text(), tmp_path)))
    assert "graph.scan" in found
    assert not found & {"graph.while", "graph.gather", "graph.update_slice"}


def test_the_inputs_product_leaves_a_scan(tmp_path):
    module = imported(lowered(gru, *CELL).as_text(), tmp_path)
    (scan,) = [op for op in after("hoist-from-scan", module).walk() if op.name == "graph.scan"]
    assert names(scan).count("graph.matmul") == 1


@pytest.mark.parametrize(
    "function",
    [
        *(jnp.log1p, jnp.arcsinh, jnp.arctanh, jnp.sign, jax.lax.erfc, jax.lax.erf_inv),
        *(jax.nn.softplus, jax.nn.silu, lambda x: jnp.arctan2(x + 1, x)),
    ],
)
def test_a_function_made_of_selects_has_jaxs_gradient(function):
    x = np.float32([-100, -20, -1, -0.5, -1e-3, 0, 1e-6, 0.3, 20, 100])
    module = braze.grad(lowered(function, x).as_text())
    y, slope = braze.evaluate(module, {"arg0": x, "cotangent_output0": np.ones_like(x)})
    expected = np.asarray(jax.jit(jax.vmap(jax.grad(function)))(x))
    exists = np.isfinite(y)
    np.testing.assert_allclose(slope[exists], expected[exists], rtol=1e-3, atol=1e-6)


def plain_attention(q, k, v):
    return jax.nn.softmax(q[:, :, 0] @ k[:, :, 0].mT) @ v[:, :, 0]


def library_attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


@pytest.mark.parametrize("function", [causal_attention, plain_attention, library_attention])
def test_attention_stores_no_scores(function, tmp_path):
    length, heads = 2048, [floats(1, 2048, 2, 16)] * len(HEADS)
    module = after("schedule", imported(lowered(function, *heads).as_text(), tmp_path))
    assert not re.search(f"{length}x(1x)*{length}", str(module))
    is_causal = function is not plain_attention
    assert ("skipping" in str(module)) == is_causal


def after(last, module):
    pipeline = braze.Pipeline.default()
    pipeline[: pipeline.names.index(last) + 1].run(module)
    return module


@pytest.mark.parametrize("debug_info", [False, True])
def test_one_error_lists_all_that_is_lacking_with_its_line(debug_info, tmp_path):
    def function(x):
        return jnp.abs(jnp.fft.rfft(x)), jnp.linalg.cholesky(x @ x.T)

    text = lowered(function, X).as_text(debug_info=debug_info)
    with pytest.raises(braze.BrazeError) as error:
        imported(text, tmp_path)
    for name in ("stablehlo.fft", "stablehlo.abs", "stablehlo.custom_call @lapack_spotrf"):
        line = text[: text.index(name)].count("\n") + 1
        assert re.search(rf"{name}[^(]*\(line {line}\)", str(error.value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (main("%y = stablehlo.add %x, %z : tensor<4xf32>"), r":2:24: .*malformed.*undeclared"),
        (main("%y = stablehlo.abs %x : tensor<4xf32>")[:-3], "malformed StableHLO: expected"),
        (
            main(
                "%y = stablehlo.reshape %x : (tensor<4xf32>) -> tensor<5xf32>\n"
                "return %x : tensor<4xf32>"
            ),
            r":2:6: .*malformed.*number of output elements",
        ),
        (
            main(
                "%y = stablehlo.abs %x : tensor<?xf32>\nreturn %y : tensor<?xf32>",
                "(%x: tensor<?xf32>) -> tensor<?xf32>",
            ),
            r"stablehlo.abs of tensor<\?xf32> \(line 2\)",
        ),
        (
            main(
                "%y = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>\n"
                "return %y : tensor<4xf32>"
            ),
            ":2:6: .*lacks this constant's elements",
        ),
        (
            main(
                "%y = stablehlo.abs %x : tensor<4xf32>\n"
                "%z = call @main(%y) : (tensor<4xf32>) -> tensor<4xf32>\nreturn %z : tensor<4xf32>"
            ),
            ":3:6: .*calls itself",
        ),
    ],
)
def test_bad_text_is_named(text, message, tmp_path):
    with pytest.raises(braze.BrazeError, match=message):
        imported(text, tmp_path)


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    text = lowered(jnp.tanh, X).as_text()
    monkeypatch.setitem(sys.modules, "jaxlib", None)
    with pytest.raises(braze.BrazeError, match=re.escape("pip install 'braze[jax]'")):
        imported(text, tmp_path)


def test_what_jax_does_not_print_itself(tmp_path):
    """`if`, a resource, `dot` and a falling sort."""
    body = """
      %w = stablehlo.constant dense_resource<w> : tensor<4xf32>
      %d = stablehlo.dot %x, %w : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %c = stablehlo.compare GT, %d, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %y = "stablehlo.if"(%c) ({
        %s = "stablehlo.sort"(%x) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %g = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
          stablehlo.return %g : tensor<i1>
        }) : (tensor<4xf32>) -> tensor<4xf32>
        stablehlo.return %s : tensor<4xf32>
      }, {
        stablehlo.return %w : tensor<4xf32>
      }) : (tensor<i1>) -> tensor<4xf32>
      return %y : tensor<4xf32>"""
    w, x = np.float32([1, 2, 3, 4]), np.float32([2, 9, 4, 7])
    blob = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{w.tobytes().hex()}" }} }} #-}}'
    module = imported(main(body) + blob, tmp_path)
    assert braze.evaluate(module, {"arg0": x})[0].tolist() == [9, 7, 4, 2]
    assert braze.evaluate(module, {"arg0": -x})[0].tolist() == w.tolist()
