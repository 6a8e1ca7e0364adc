"""Whole models, compiled once and run at many sizes."""

from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from llvmlite import binding
from models.oracle import assert_agree, onnxruntime_session
from torch.export._patches import register_lstm_while_loop_decomposition

import braze
from benchmarks.workloads import stateless
from benchmarks.workloads.exports import open_lstm
from braze.runtime.cpu import machines

LSTM_SIZES = [(1, 1), (1, 200), *[(batch, 3 * batch + 1) for batch in range(2, 15)], (70, 9)]


@pytest.fixture
def compile_once(monkeypatch):
    """After it has compiled a model, LLVM is gone."""

    def compiled(source):
        model = braze.compile(source, cache=False)
        monkeypatch.delattr(binding, "parse_assembly")
        monkeypatch.delattr(machines, "_parse")
        with pytest.raises(NameError, match="_parse"):
            braze.compile(Path(__file__).parents[2] / "examples" / "lstm_cell.mlir", cache=False)
        return model

    return compiled


def test_minilm(compile_once):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model, oracle = compile_once(path), onnxruntime_session(path)
    random = np.random.default_rng(0)
    sizes = [(1, length) for length in (*range(1, 35), 67, 193, 511, 512)]
    sizes += [(batch, length) for batch in range(2, 9) for length in (1, 71 - 7 * batch)]
    for size in [*sizes, (8, 512)]:
        ids = random.integers(1000, 20000, size)
        mask = (np.arange(size[1]) <= random.integers(0, size[1], (size[0], 1))).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
        assert_agree(model.run(inputs), oracle.run(None, inputs), atol=1e-4)


def test_an_lstm_from_onnx(compile_once, tmp_path):
    open_lstm(path := tmp_path / "lstm.onnx", features=40, width=100)
    model, oracle = compile_once(path), onnxruntime_session(path)
    for size in LSTM_SIZES:
        inputs = {"x": np.random.default_rng(0).standard_normal((*size, 40), np.float32)}
        assert_agree(model.run(inputs), oracle.run(None, inputs))


@pytest.mark.filterwarnings("ignore")
def test_an_lstm_from_pytorch(compile_once, monkeypatch):
    torch.manual_seed(0)
    network = torch.nn.LSTM(8, 24, 2, batch_first=True, bidirectional=True).eval()
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    # PyTorch remembers the decomposition that an LSTM was first traced with. Keep this one apart
    # from those of other tests, both earlier and later.
    monkeypatch.setattr(torch.ops.aten.lstm.input, "_dispatch_cache", {})
    with register_lstm_while_loop_decomposition():
        program = torch.export.export(network, (torch.zeros(2, 5, 8),), dynamic_shapes=(sizes,))
    model = compile_once(program)
    for size in LSTM_SIZES:
        steps, states = network(x := torch.randn(*size, 8))
        assert_agree(model(x), [each.detach().numpy() for each in (steps, *states)])


def test_distilgpt2_generates_with_a_growing_cache(compile_once, tmp_path):
    stateless.export(path := tmp_path / "step.onnx")
    model, oracle = compile_once(path), onnxruntime_session(path)
    prompt = [464, 3139, 286, 4881, 318]
    logits = list(stateless.generate(model.run, prompt, 32))
    expected = list(stateless.generate(lambda inputs: oracle.run(None, inputs), prompt, 32))
    assert_agree(logits, expected, atol=1e-3)
