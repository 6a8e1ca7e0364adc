"""linalg in and out, judged by upstream: mlir-opt lowers a text and mlir-cpu-runner runs it."""

from pathlib import Path

import numpy as np
import pytest
from generators import small_networks
from generators.linalg_programs import PROGRAMS, example, scalar_program
from generators.random_control import RandomControl
from generators.random_graphs import random_module
from generators.random_layers import random_layer
from generators.random_scans import RandomScans
from generators.random_updates import random_updates
from models.oracle import assert_agree, run_onnxruntime
from support.linalg import as_linalg, assert_reads_back
from support.lit_files import ROOT
from support.programs import module_of, operation_names
from support.upstream import mlir_opt, run_upstream

import braze
from braze.dialects.core.types.dtypes import DType
from braze.dialects.scalar.functions import FUNCTIONS
from braze.tools.opt import main as opt_tool


def lstm_cell():
    path = ROOT / "examples" / "lstm_cell.mlir"
    random = np.random.default_rng(0)
    ports = braze.compile(path, target="reference").inputs
    return path, {p.name: random.standard_normal(p.spec.shape, np.float32) / 4 for p in ports}


def kernel_count(source):
    module = braze.Pipeline.default().up_to("te")(source)
    return sum(op.name == "graph.call" for op in list(module.ops)[-1].walk())


@pytest.mark.parametrize(
    "make",
    [
        lstm_cell,
        small_networks.transformer_block,
        lambda: small_networks.transformer_block("length"),
        small_networks.residual_block,
        small_networks.stacked_bidirectional_lstm,
    ],
    ids=["cell", "transformer", "open_transformer", "residual", "lstm"],
)
def test_a_network_runs_upstream_and_reads_back(make, tmp_path):
    source, inputs = make()
    if isinstance(source, Path):
        expected = braze.evaluate(source, inputs)
    else:
        expected = run_onnxruntime(source, inputs)
        (tmp_path / "model.onnx").write_bytes(source.SerializeToString())
        source = tmp_path / "model.onnx"
    out = tmp_path / "out.mlir"
    assert opt_tool(["--compile-to=linalg", str(source), "-o", str(out)]) == 0
    text = out.read_text()
    assert_agree(run_upstream(text, list(inputs.values()), expected), expected)
    assert_agree(braze.compile(out, cache=False).run(inputs), expected)
    for flags in (
        ["--mlir-print-op-generic", "--mlir-print-debuginfo"],
        ["--linalg-generalize-named-ops", "--linalg-fuse-elementwise-ops", "--canonicalize"],
        ["--linalg-fold-unit-extent-dims", "--cse", "--mlir-print-debuginfo"],
    ):
        assert_reads_back(mlir_opt(text, *flags), inputs, expected)


@pytest.mark.parametrize("make", [small_networks.transformer_block, small_networks.residual_block])
def test_generics_fuse_as_well_as_the_model_that_they_came_from(make):
    model, _ = make()
    generics = mlir_opt(as_linalg(model), "--linalg-generalize-named-ops")
    assert "matmul" not in generics and "conv" not in generics
    assert kernel_count(generics) <= kernel_count(model)


def assert_both_agree(module, inputs, **tolerances):
    expected, text = braze.evaluate(braze.parse(module), inputs), as_linalg(module)
    assert_agree(run_upstream(text, list(inputs.values()), expected), expected, **tolerances)
    assert_reads_back(text, inputs, expected, **tolerances)


@pytest.mark.parametrize("seed", range(7))
def test_a_layer_of_each_kind_runs_upstream_and_reads_back(seed):
    assert_both_agree(*random_layer(seed), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_run_upstream_and_read_back(seed):
    assert_both_agree(*random_module(seed, open_sizes=seed % 2 == 1), rtol=1e-3, atol=1e-3)
    assert_both_agree(*random_updates(seed))
    scans, control = RandomScans(seed), RandomControl(seed)
    assert_both_agree(scans.module, scans.example(batch=3, steps=4)[0])
    assert_both_agree(control.model, control.example(3))


@pytest.mark.parametrize("dtype", [DType.F32, DType.I32, DType.U8], ids=str)
def test_every_function_and_cast_keeps_its_edge_cases(dtype):
    low, high = dtype.limits
    edges = [np.nan, -0.0, 0.5, 2.5, -3e9, 300] if dtype.is_float else [-1 if low else 2, 7, 40]
    x, y = np.meshgrid(*[np.array([low, high, 0, 1, *edges], dtype.numpy)] * 2)
    domains = ("any", "number", *(["float"] if dtype.is_float else ["integer", "integer or bool"]))
    functions = [f for f in FUNCTIONS.values() if f.domain in domains and f.name != "select"]

    def body(b, x, y):
        casts = [b.cast(x, to) for to in DType if not to.is_half]
        return [*[b.apply(f.name, *(x, y, x)[: f.arity]) for f in functions], *casts]

    assert_both_agree(module_of(body, x=x, y=y), {"x": x, "y": y})


def assert_imports(text, inputs=None, *forms):
    given, like = example(text)
    inputs = inputs or given
    expected = run_upstream(text, inputs, like)
    for form in (text, *[mlir_opt(text, *flags) for flags in forms]):
        module = braze.parse(form)
        names = "abcdef" if form is text else [f"arg{n}" for n in range(6)]
        assert_agree(braze.evaluate(module, dict(zip(names, inputs, strict=False))), expected)
        yield module


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_upstream_program_means_what_it_does_upstream(name):
    operation, text = PROGRAMS[name]
    forms = ["--mlir-print-op-generic"], ["--linalg-generalize-named-ops"]
    for module in assert_imports(text, None, *forms):
        assert operation in operation_names(module)


_FLOATS = np.array([np.nan, np.inf, -np.inf, -0.0, 0.5, -2.5, 0.49999997, 3], np.float32)
_INTEGERS = np.array([-100, 100, -7, -2, -1, 1, 2, 7], np.int8)
_SCALARS = {
    "f32": [
        *[f"arith.{name}f %p, %q" for name in ("rem", "maxnum", "minnum", "maximum")],
        *[f"math.{name} %p, %q" for name in ("atan2", "copysign", "powf")],
        *[f"math.{name} %p" for name in ("round", "trunc", "rsqrt", "cbrt", "exp2", "log2")],
        *[f"math.{name} %p" for name in ("log10", "log1p", "expm1")],
        *[f"arith.cmpf {x}{y}, %p, %q" for x in "ou" for y in ("eq", "ne", "lt", "le", "gt", "ge")],
        *[f"arith.cmpf {name}, %p, %q" for name in ("ord", "uno")],
    ],
    "i8": [
        *[f"arith.{x}{y}i %p, %q" for x in ("div", "rem", "min", "max", "ceildiv") for y in "su"],
        "arith.floordivsi %p, %q",
        *[f"arith.cmpi {name}, %p, %q" for name in ("ult", "sge", "ne")],
        *["arith.extui %p -> i32", "arith.uitofp %p -> f32", "arith.trunci %p -> i1"],
    ],
    "i1": ["arith.addi %p, %q", "arith.extsi %p -> i32", "arith.cmpi slt, %p, %q"],
}  # fmt: skip


@pytest.mark.parametrize("element", _SCALARS)
def test_arith_and_math_mean_what_they_do_upstream(element):
    values = {"f32": _FLOATS, "i8": _INTEGERS, "i1": _INTEGERS > 0}[element]
    pair = [each.ravel() for each in np.meshgrid(values, values)]
    for each in _SCALARS[element]:
        operation, _, result = each.partition(" -> ")
        text = scalar_program(operation, element, "i1" if "cmp" in each else result)
        assert list(assert_imports(text, [*pair, example(text)[0][2]])), each


def test_an_assertion_on_data_is_checked_in_a_function_and_in_a_generic():
    model = braze.compile("""
    #each = affine_map<(i) -> (i)>
    func.func @main(%x: tensor<4xf32>, %limit: f32) -> tensor<4xf32> {
      %zero = arith.constant 0.0 : f32
      %positive = arith.cmpf ogt, %limit, %zero : f32
      cf.assert %positive, "no limit"
      %y = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
          ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
        ^bb0(%a: f32, %out: f32):
          %below = arith.cmpf olt, %a, %limit : f32
          cf.assert %below, "over the limit"
          %share = arith.divf %a, %limit : f32
          linalg.yield %share : f32
      } -> tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    x = np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(model(x, np.float32(4)), x / 4)
    for limit, message in ((3, "over the limit"), (-1, "no limit")):
        with pytest.raises(braze.BrazeError, match=message):
            model(x, np.float32(limit))
