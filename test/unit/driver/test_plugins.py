"""Plug-ins from files: dialects, ONNX operators, and what the cache makes of them."""

import numpy as np
import onnx.parser
import pytest

import braze
from braze.dialects.core import extensions
from braze.driver import building
from braze.extend import load_plugin, onnx_operator, register
from braze.tools import cli

X = np.array([1, -2], np.float32)

OPERATION = """
from braze.extend import onnx_operator, operation
FACTOR = 2.0
@operation("mine.scale")
def scale(e, x):
    return e.compute(x.shape, lambda i: x[i] * FACTOR)
@onnx_operator("Scale", domain="mine")
def import_scale(b, x):
    return b.scale(x) + 0.0
"""


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    for table in ("OPERATIONS", "DIALECTS", "ONNX_OPERATORS", "VERSIONS"):
        getattr(extensions, table).clear()


def model_text(node, opset=1):
    return f"""<ir_version: 9, opset_import: ["" : 20, "mine" : {opset}]>
        g (float[2] x) => (float[2] y) {{ [node] y = {node} }}"""


def result_of(node, opset=1):
    return braze.compile(onnx.parser.parse_model(model_text(node, opset)), target="reference")(X)


def test_a_converter_gets_attributes_and_is_chosen_by_opset():
    @onnx_operator("Mix", domain="mine")
    def early(b, x, absent, last, *, by, names, table, shift=1.0):
        assert (absent, names) == (None, ("a", "b"))
        return x * sum(by) + table + shift

    onnx_operator("Mix", domain="mine", since=3)(lambda b, x: -x)
    node = 'mine.Mix <by = [1, 2], names = ["a", "b"], table = float[2] {10, 20}> (x, "", x)'
    assert result_of(node, opset=2).tolist() == [14, 15]
    assert result_of("mine.Mix(x)", opset=4).tolist() == [-1, 2]


def test_a_converter_replaces_ours_and_gets_the_defaults_that_it_names():
    onnx_operator("HardSigmoid")(lambda b, x, beta: x + beta)
    assert result_of("HardSigmoid(x)").tolist() == [1.5, -1.5]


@pytest.mark.parametrize(
    ("node", "converter", "message"),
    [
        ("mine.Op <size = 1> (x)", lambda b, x: x, "does not fit the converter.*'size'"),
        ("mine.Op(x, x)", lambda b, x: x, "does not fit the converter.*too many"),
        ("mine.Op(x)", lambda b, x: 1 / 0, r"converter failed: ZeroDivisionError.*plugins.py:\d+"),
        ("mine.Op(x)", lambda b, x: None, "its converter gave None, not tensors"),
        ("mine.Op(x)", lambda b, x: [], "it does not give the output 'y'"),
        ("mine.Op(x)", lambda b, x: x @ b.constant([[1.0]], x.dtype), "cannot multiply"),
    ],
)
def test_a_faulty_converter_is_named_with_its_node(node, converter, message):
    onnx_operator("Op", domain="mine")(converter)
    with pytest.raises(braze.BrazeError, match=f"node: error: Op: .*{message}"):
        result_of(node)


def test_the_cache_follows_the_plugin(tmp_path, monkeypatch):
    compiled, compile_anew = [], building._compile
    monkeypatch.setattr(building, "_compile", lambda *r: compiled.append(r) or compile_anew(*r))
    model, plugin = tmp_path / "model.onnxtxt", tmp_path / "plugin.py"
    model.write_text(model_text("mine.Scale(x)"))

    def first_result(source):
        plugin.write_text(source)
        load_plugin(plugin)
        return braze.compile(model)(X)[0]

    assert (first_result(OPERATION), first_result(OPERATION), len(compiled)) == (2, 2, 1)
    assert first_result(OPERATION.replace("2.0", "3.0")) == 3
    assert first_result(OPERATION.replace("0.0", "5.0")) == 7
    first_result(OPERATION)
    load_plugin(plugin).FACTOR = 4.0  # the file is the same
    assert braze.compile(model)(X)[0] == 4
    extensions.ONNX_OPERATORS.clear()
    with pytest.raises(braze.BrazeError, match=r"unsupported operator: mine\.Scale"):
        braze.compile(model)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n1 / 0", r"plugin.py:2: the plug-in failed to load: ZeroDivisionError"),
        (
            "from braze.extend import instruction\ninstruction('x', ['i8'], llvm='', lanes=4)(abs)",
            r"plugin.py:2: the plug-in failed to load: the instruction x: (?!.*plugin.py)",
        ),
        ("from xdsl.ir import Dialect; D = Dialect('te')", "already has a dialect called te"),
        (
            "from xdsl.ir import Dialect\nfrom xdsl.dialects.func import CallOp\n"
            "D = Dialect('mine', [CallOp])",
            "the dialect mine holds func.call",
        ),
    ],
)
def test_a_broken_plugin_is_one_error(tmp_path, source, message):
    (tmp_path / "plugin.py").write_text(source)
    with pytest.raises(braze.BrazeError, match=message):
        load_plugin(tmp_path / "plugin.py")


def test_only_passes_and_dialects_are_registered():
    with pytest.raises(braze.BrazeError, match="expected a pass class"):
        register(print)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--insert-before", "fuse-op=cse"], "--insert-before: the pipeline has no pass fuse-op;"),
        (["--insert-after", "cse=cze"], "--insert-after: unknown pass cze"),
        (["--insert-after", "cse"], "expected PASS=NEW, not 'cse'"),
        (["--remove-pass", "lower-to-loop", "--remove-pass", "lower-to-loop"], "has no pass"),
    ],
)
def test_a_pass_that_cannot_be_placed(flags, message, capsys):
    assert cli.main(["run", "model.mlir", *flags]) == 1
    assert message in capsys.readouterr().err
