"""Whole small models against ONNX Runtime, with numpy and as native code."""

import pytest
from models import workloads
from models.oracle import assert_agree, random_inputs, run_onnxruntime

import braze
from benchmarks.workloads import graphs

MODELS = {
    "cell of one row": graphs.lstm_cell(1, 32),
    "cell of five rows": graphs.lstm_cell(5, 24),
    "matmul of primes": graphs.matmul(13, 31, 67),
    "matmul by weights": graphs.matmul(17, 40, 100, constant=True),
    "skinny matmul": graphs.matmul(1001, 1, 4),
    "injective row": graphs.injective(1, 1, 1, 1003),
    "injective column": graphs.injective(337, 3),
    "heads": graphs.transpose((1, 9, 3, 16), (0, 2, 1, 3)),
    "transpose": graphs.transpose((37, 50), (1, 0)),
    "diamonds": graphs.diamonds(40, (6, 50)),
    "convolution": graphs.conv(side=9, ins=5, outs=19, window=3, stride=2, groups=1),
    "softmax": graphs.softmax(5, 37),
    "layer norm": graphs.layer_norm(5, 37),
    "RMS norm": graphs.rms_norm(5, 37),
    "tree walk": workloads.tree_walk(rows=19, trees=21, depth=4),
}

OPEN_MODELS = {
    "cell": graphs.lstm_cell("rows", 8),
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
