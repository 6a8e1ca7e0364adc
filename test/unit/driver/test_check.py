"""`braze.check`. tools/test_check_each.py has what counts as a difference."""

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze import BrazeError, Pipeline
from braze.dialects.core import program
from braze.dialects.core.text import parse_module
from braze.dialects.graph import Builder, Tensor
from braze.driver.checking import running
from braze.passes import Pass, op, rewrite_pass, rule

X = np.zeros(16, np.float32)


@pytest.fixture(scope="module")
def sigmoid():
    return module_of(lambda b, x: b.sigmoid(x), x=X)


def test_equal_programs_give_a_row_for_each_kind_of_input(sigmoid):
    rows = braze.check(sigmoid, module_of(lambda b, y: 0.5 * b.tanh(0.5 * y) + 0.5, y=X))
    assert [row["inputs"] for row in rows] == ["ordinary", "large", "tiny", "non-finite"]
    assert all(row["agrees"] for row in rows) and 0 < rows[0]["largest_difference"] < 1e-6


def test_a_difference_is_an_error_unless_rows_are_asked_for():
    before, after = (module_of(f, x=X) for f in (lambda b, x: b.abs(x), lambda b, x: x + 0))
    with pytest.raises(BrazeError, match=r"second program changes the result .* ordinary inputs"):
        braze.check(before, after)
    (row,) = braze.check(before, after, inputs={"x": X - 3}, strict=False)
    assert (row["agrees"], row["largest_difference"]) == (False, 6)
    assert braze.check(before, after, inputs={"x": X - 3}, atol=6, rtol=0)


def test_a_compiled_model_is_checked_too(sigmoid):
    model = braze.compile(sigmoid)
    assert braze.check(sigmoid, model)
    with pytest.raises(BrazeError, match="changes the result"):
        braze.check(module_of(lambda b, x: b.tanh(x), x=X), model)


def test_a_pipeline_is_checked_as_far_as_its_first_wrong_pass(sigmoid):
    wrong = rewrite_pass("wrong", rule(op("sigmoid", "x"))(lambda b, x: b.tanh(x)))
    rows = braze.check(sigmoid, Pipeline("cse", wrong, "dce"), strict=False)
    assert [(row["pass"], row["agrees"]) for row in rows] == [("cse", True), ("wrong", False)]
    assert "graph.sigmoid" in str(sigmoid)


@pytest.mark.parametrize(
    ("after", "options", "message"),
    [
        (lambda b, x, y: x + y, {}, r"the inputs were \['x'\], and are \['x', 'y'\]"),
        (lambda b, x: [b.sigmoid(x), x + 1], {}, "changes the number of results"),
        (lambda b, x: x + 1, {"rtol": -1}, "rtol must be 0 or more"),
        (lambda b, x: x + 1, {"inputs": [X]}, "inputs must map names to arrays"),
    ],
)
def test_mistakes(sigmoid, after, options, message):
    arrays = dict.fromkeys(after.__code__.co_varnames[1:], X)
    with pytest.raises(BrazeError, match=message):
        braze.check(sigmoid, module_of(after, **arrays), **options)


def adding(spoils):
    class Add(Pass):
        """An input, and its product with the first result as the first result."""

        name = "add"

        def run(self, module):
            main = program.main_function(module)
            (x,), (y,) = program.signature(main)
            end = main.body.block.last_op
            b, new = Builder(end), main.body.block.insert_arg(end.operands[0].type, 1)
            old = Tensor(b, end.operands[0])
            end.operands = [(old * Tensor(b, new)).value, (old + 1 if spoils else old).value]
            main.update_function_type()
            program.set_port_names(main, [x.name, "seed"], ["added", y.name])

    return Add


@pytest.mark.parametrize("inputs", [None, {"x": X + 1}])
def test_a_pass_may_add_inputs_and_results_which_then_count(sigmoid, inputs):
    def differences(*passes):
        rows = braze.check(sigmoid, Pipeline(*passes), inputs=inputs, strict=False)
        return [row["difference"] for row in rows]

    wrong = rewrite_pass("wrong", rule(op("mul", "x", "y"))(lambda b, x, y: x + y))
    assert differences(adding(False), "fuse-ops") == [None, None]
    assert "the pass add changes the result y0" in differences(adding(True))[0]
    assert "the pass wrong changes the result added" in differences(adding(False), wrong)[1]


COUNTDOWN = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %go = graph.constant i1 true : tensor<i1>
  %start = graph.constant i64 3 : tensor<i64>
  %end, %left, %y = graph.while carry(%on = %go, %n = %start, %v = %x)
      -> tensor<i1>, tensor<i64>, tensor<4xf32> {
    %one = graph.constant i64 1 : tensor<i64>
    %next = graph.sub %n, %one : tensor<i64>
    %again = graph.gt %next, %one : tensor<i1>
    %w = graph.neg %v : tensor<4xf32>
    graph.yield %again, %next, %w
  }
  func.return %y : tensor<4xf32>
}"""


@pytest.mark.parametrize(("level", "most_elements"), [("te", 0), ("loop", 0), ("loop", 1000)])
def test_a_loop_that_never_ends_is_stopped_below_the_graph(level, most_elements, monkeypatch):
    """As native code, and with numpy."""
    monkeypatch.setattr(running, "_MOST_ELEMENTS_TO_INTERPRET", most_elements)
    monkeypatch.setattr(running, "_MOST_WHILE_STEPS", 50)
    ending, endless = map(parse_module, (COUNTDOWN, COUNTDOWN.replace("graph.sub", "graph.add")))
    for module in (ending, endless):
        Pipeline.default().up_to(level).run(module)
    assert braze.check(parse_module(COUNTDOWN), ending)
    with pytest.raises(BrazeError, match="a loop has not ended"):
        braze.check(parse_module(COUNTDOWN), endless)
