"""Whole small models against ONNX Runtime, with numpy and as native code."""

import braze
import pytest
from models import workloads
from models.oracle import assert_agree, random_inputs, run_onnxruntime

MODELS = {
    "cell of one row": workloads.lstm_cell(1, 32),
    "cell of five rows": workloads.lstm_cell(5, 24),
    "matmul of primes": workloads.matmul(13, 31, 67),
    "matmul by weights": workloads.matmul(17, 40, 100, constant=True),
    "skinny matmul": workloads.matmul(1001, 1, 4),
    "injective row": workloads.injective(1, 1, 1, 1003),
    "injective column": workloads.injective(337, 3),
    "heads": workloads.transpose((1, 9, 3, 16), (0, 2, 1, 3)),
    "transpose": workloads.transpose((37, 50), (1, 0)),
    "diamonds": workloads.diamonds(40),
    "tree walk": workloads.tree_walk(rows=19, trees=21, depth=4),
}

OPEN_MODELS = {
    "cell": workloads.lstm_cell("rows", 8),
    "classifier": workloads.classifier("rows", 12, "columns"),
    "tree walk": workloads.tree_walk("rows", trees=5, depth=3),
}


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnxruntime(name, target):
    model = MODELS[name]
    inputs = random_inputs(model)
    results = braze.compile(model, target=target).run(inputs)
    assert_agree(results, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", OPEN_MODELS)
def test_one_compilation_runs_every_size(name, target):
    model = OPEN_MODELS[name]
    compiled = braze.compile(model, target=target)
    for rows, columns in [(1, 1), (7, 129), (129, 7), (1, 129), (7, 1)]:
        inputs = random_inputs(model, rows=rows, columns=columns)
        assert_agree(compiled.run(inputs), run_onnxruntime(model, inputs))
