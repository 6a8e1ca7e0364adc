from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import braze
from braze import BrazeError, Pipeline
from braze.dialects.core.text import parse_module, print_ir
from braze.passes.pipelines import LOOP, TE

CELL = Path(__file__).resolve().parents[3] / "examples" / "lstm_cell.mlir"

LAYER = """
<ir_version: 8, opset_import: ["" : 17]>
layer (float[rows, 8] x_1, float[8, columns] w) => (float[rows, columns] y) {
  z = MatMul(x_1, w)
  y = Softmax(z)
}
"""


@pytest.fixture
def layer():
    return onnx.parser.parse_model(LAYER)


def layer_inputs(rows=3, columns=21):
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in [(rows, 8), (8, columns)])
    return {"x_1": x, "w": w}


def assert_is_layer(outputs, inputs):
    exp = np.exp(inputs["x_1"].astype(float) @ inputs["w"])
    np.testing.assert_allclose(outputs[0], exp / exp.sum(1, keepdims=True), rtol=2e-5)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_every_kind_of_source_gives_the_same_model(layer, target, tmp_path):
    (tmp_path / "a.onnx").write_bytes(layer.SerializeToString())
    (tmp_path / "a.onnxtxt").write_text(LAYER)
    (tmp_path / "a.mlir").write_text(print_ir(braze.parse(layer)))
    paths = [tmp_path / "a.onnx", tmp_path / "a.onnxtxt", str(tmp_path / "a.mlir")]
    inputs = layer_inputs()
    for source in (layer, braze.parse(layer), *paths):
        assert_is_layer(braze.compile(source, target=target).run(inputs), inputs)


@pytest.mark.parametrize("shapes", [None, {"x_1": (3, 8), "w": (8, 21)}])
def test_text_after_any_pass_compiles_to_the_same_bits(layer, shapes):
    module, inputs, texts = braze.parse(layer, shapes=shapes), layer_inputs(), {}
    (expected,) = braze.compile(module).run(inputs)
    Pipeline.default().run(module, after_each=lambda ran, ir: texts.setdefault(print_ir(ir), ran))
    for text, ran in texts.items():
        (result,) = braze.compile(parse_module(text)).run(inputs)
        assert result.tobytes() == expected.tobytes(), ran.name


@pytest.mark.parametrize("level", ["graph", "te", "loop"])
def test_shapes_fix_open_sizes_at_any_level(layer, level):
    module, inputs = braze.parse(layer), layer_inputs()
    Pipeline.default().up_to(level).run(module)
    assert "@rows" in (text := print_ir(module))
    fixed = braze.parse(module, shapes={"x_1": (3, 8)})
    assert "@rows" not in print_ir(fixed) and "@columns" in print_ir(fixed)
    assert_is_layer(braze.evaluate(fixed, inputs), inputs)
    assert_is_layer(braze.compile(fixed).run(inputs), inputs)
    assert print_ir(module) == text


def test_shapes_are_solved_and_checked_as_a_call_does():
    module = parse_module("""
        func.func @main(%x: tensor<?xf32, #braze.sizes<[2 * @n + 1]>>)
            attributes {requires = #braze.sizes<[@n - 2]>} { func.return }""")
    fixed = print_ir(braze.parse(module, shapes={"x": [7]}))
    assert "tensor<7xf32>" in fixed and "requires" not in fixed
    with pytest.raises(BrazeError, match=r"not \[8\]"):
        braze.parse(module, shapes={"x": [8]})
    with pytest.raises(BrazeError, match="needs @n - 2 >= 0"):
        braze.parse(module, shapes={"x": [3]})


def test_compiling_leaves_a_module_as_it_was():
    module = braze.parse(CELL)
    text = print_ir(module)
    braze.compile(module)
    assert print_ir(module) == text


def test_fusion_options_reach_the_pipeline():
    fused, shallow, unfused = (
        braze.compile(CELL, **options).stats.kernels
        for options in ({}, {"max_depth": 4}, {"fuse": False})
    )
    assert fused < shallow < unfused
    assert braze.compile(CELL, pipeline=Pipeline.default(max_depth=4)).stats.kernels == shallow


def test_a_module_keeps_its_target():
    module = parse_module("""
        module attributes {braze.target = #braze.target<arch = "aarch64", cpu = "other",
            features = "", vector_bits = 128, registers = 32, l1_bytes = 4096, l2_bytes = 4096>} {
          func.func @main() { func.return }
        }""")
    with pytest.raises(BrazeError, match=r"names a target \(aarch64, other\) that is not cpu"):
        braze.compile(module, target="cpu")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing.mlir", {}, "missing.mlir: cannot read the file"),
        ("missing.onnx", {}, "missing.onnx"),
        ("model.pth", {}, "model.pth: this kind of file is not supported"),
        ("", {}, "neither the path of a source nor IR text"),
        (b"bytes", {}, "bytes is not supported"),
        (parse_module("module {}"), {}, "no function @main"),
        (parse_module("func.func @main() {}"), {}, "func.func"),
        (CELL, {"target": "opencl"}, "the target 'opencl' is unknown"),
        (CELL, {"target": "gpu"}, "the target 'gpu' is unknown: choose from cpu"),
        (CELL, {"threads": 0}, "threads must be an integer of at least 1"),
        (CELL, {"threads": 2.0}, "threads must be an integer"),
        (CELL, {"max_depth": 0}, "max_depth must be an integer of at least 1"),
        (CELL, {"max_depth": True}, "max_depth must be an integer"),
        (CELL, {"fuse": "no"}, "fuse must be True or False"),
        (CELL, {"cache": "folder"}, "cache must be True or False"),
        (CELL, {"shapes": [(1, 128)]}, "shapes must map names to shapes"),
        (CELL, {"shapes": {"x": (1, -1)}}, "the shape of 'x' must be integers"),
        (CELL, {"shapes": {"x": (1.5, 128)}}, "the shape of 'x' must be integers"),
        (CELL, {"shapes": {"x": "1x128"}}, "the shape of 'x' must be integers"),
        (CELL, {"shapes": {"y": (1, 128)}}, "there is no input 'y'"),
        (CELL, {"shapes": {"x": (128,)}}, r"the input 'x' is \[1, 128\], not \[128\]"),
        (CELL, {"pipeline": ["cse"]}, "pipeline must be a braze.Pipeline"),
        (CELL, {"pipeline": Pipeline("cse"), "fuse": False}, "give fuse and max_depth to"),
        (CELL, {"pipeline": Pipeline("cse")}, "the pipeline stops at the graph level"),
    ],
)
def test_a_bad_argument_is_named(source, options, message):
    with pytest.raises(BrazeError, match=message):
        braze.compile(source, **options)


@pytest.mark.parametrize("name", ["fuse-ops", *TE, *LOOP])
def test_a_pipeline_without_some_pass_is_right_or_refused(layer, name):
    inputs = layer_inputs()
    try:
        model = braze.compile(layer, pipeline=Pipeline.default().remove(name))
    except BrazeError:
        return
    assert_is_layer(model.run(inputs), inputs)
