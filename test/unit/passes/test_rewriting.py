import numpy as np
import pytest
from support.programs import module_of, operation_names

from braze.dialects.core import locations
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph import ReduceOp
from braze.errors import BrazeError
from braze.passes import constant, number, op, producer, rewrite, rewrite_pass, rule

X = np.zeros((2, 3), np.float32)


def rewritten(body, *rules):
    module = module_of(body, x=X, y=X)
    rewrite(module, rules)
    verify_module(module)
    return operation_names(module)


@rule(op("add", op("mul", "p", "q", single_use=True), "r"))
def contract(b, p, q, r):
    return b.fma(p, q, r)


@rule(op("neg", op("neg", "x")))
def cancel(b, x):
    return x


def test_commutative_operands_match_in_either_order():
    assert rewritten(lambda b, x, y: [x * y + x, y + y * x], contract) == ["fma", "fma"]


def test_other_operands_match_in_order():
    subtract_one = rule(op("sub", "x", 1))(lambda b, x: b.abs(x))
    assert rewritten(lambda b, x, y: [x - 1, 1 - x, x - 2], subtract_one) == ["abs", "sub", "sub"]


def test_a_refusal_tries_the_other_order_and_leaves_nothing_behind():
    @rule(op("add", "first", "_"))
    def keep_exp(b, first):
        b.sin(first)
        return b.cos(first) if first.value.owner.name == "graph.exp" else None

    names = rewritten(lambda b, x, y: b.abs(x) + b.exp(y), keep_exp)
    assert names == ["exp", "cos"]


def test_a_repeated_capture_is_one_value():
    square = rule(op("mul", "x", "x"))(lambda b, x: b.abs(x))
    assert rewritten(lambda b, x, y: [x * x, x * y], square) == ["abs", "mul"]


def test_single_use_guard():
    assert rewritten(lambda b, x, y: [(p := x * y) + x, p], contract) == ["mul", "add"]


def test_a_guard_is_tried_again_when_a_later_use_goes():
    forget = rule(op("sub", "x", "_"))(lambda b, x: x)
    assert rewritten(lambda b, x, y: [(p := x * y) + x, y - p], contract, forget) == ["fma"]


@pytest.mark.parametrize("axes", [[1], (1,), lambda axes: 0 not in axes])
def test_options_by_value_or_predicate(axes):
    @rule(op("abs", op("reduce", "x", combiner="max", axes=axes, name="peak")))
    def marked(b, peak):
        assert producer(peak, ReduceOp).axes.data == (1,)
        return b.exp(peak)

    def body(b, x, y):
        return [b.abs(b.reduce(how, x, [axis])) for how in ("max", "min") for axis in (1, 0)]

    assert rewritten(body, marked)[1::2] == ["exp", "abs", "abs", "abs"]


def test_constants_by_predicate():
    @rule(op("mul", "x", constant(lambda value: value < 0, name="factor")))
    def positive_factor(b, x, factor):
        return -(x * -number(factor))

    assert rewritten(lambda b, x, y: [x * -2, x * 2], positive_factor) == ["mul", "neg", "mul"]


@pytest.mark.parametrize("body", [lambda b, x, y: x * (x == 0), lambda b, x, y: x * (x != y)])
def test_equality_is_not_quietly_a_python_bool(body):
    with pytest.raises(TypeError, match=r"Builder\.eq"):
        module_of(body, x=X, y=X)


def test_an_array_on_the_left_is_one_constant():
    assert operation_names(module_of(lambda b, x: np.arange(3.0) * x, x=X)) == ["mul"]


def test_new_operations_take_the_location_and_the_name():
    module = module_of(lambda b, x, y: x * y + x, x=X, y=X)
    (add,) = [each for each in module.walk() if each.name == "graph.add"]
    add.location, add.result.name_hint = locations.named("node 7"), "total"
    rewrite_pass("contract", contract)().run(module)
    (fma,) = [each for each in module.walk() if each.name == "graph.fma"]
    assert (locations.describe(fma.location), fma.result.name_hint) == ("node 7", "total")


def test_work_is_linear_in_a_long_chain():
    attempts = []

    @rule(op("neg", "x"))
    def count(b, x):
        attempts.append(x)

    def chain(b, x, y):
        for _ in range(3000):
            x = -x
        return x

    assert rewritten(chain, count, cancel) == []
    assert len(attempts) == 3000


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (lambda b, x: b.cast(x, DType.F64), "gave tensor<2x3xf64> for tensor<2x3xf32>"),
        (lambda b, x: [x, x], "gave tensor<2x3xf32>, tensor<2x3xf32> for"),
        (lambda b, x: 0.0, "gave 0.0, not tensors or None"),
        (lambda b, y: b.abs(y), "uses the result that it replaces"),
        (lambda b, x: b.abs(b.exp(x)), "never stops applying"),
        (lambda x: x, "must take a builder first"),
        (lambda b, z: z, "takes 'z', which its pattern lacks"),
    ],
)
def test_a_faulty_rule_is_named(replace, message):
    replace.__name__ = "faulty"
    with pytest.raises(BrazeError, match=f"the rule faulty {message}"):
        rewritten(lambda b, x, y: b.exp(x), rule(op("exp", "x", name="y"))(replace))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: op("sigmod", "x"), "'sigmod', which is no operation"),
        (lambda: op("add", "x"), "graph.add has 2 operands, but the pattern gives 1"),
        (lambda: op("reduce", axis=1), "graph.reduce has no option axis"),
        (lambda: op("neg", ["x"]), "an operand is a pattern, a name or a number"),
        (lambda: constant("c"), "constant takes a number or a predicate"),
        (lambda: rewrite_pass(cancel), "a pass needs a name and rules"),
        (lambda: rewritten(lambda b, x, y: x, print), "rewrite needs rules"),
        (lambda: rule("sigmoid"), "a rule starts from an operation"),
        (lambda: rewrite_pass("mine", lambda b: None), "the pass mine needs rules"),
    ],
)
def test_a_mistake_in_a_definition_is_named(mistake, message):
    with pytest.raises(BrazeError, match=message):
        mistake()
