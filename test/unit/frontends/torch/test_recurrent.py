import re

import pytest
import torch
from support.torch_oracle import assert_agrees, check, export, random
from torch import nn

import braze
from braze.dialects.core.text import print_ir

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

STEPS, BATCH, FEATURES, HIDDEN = 5, 3, 4, 6

ALL = {"num_layers": 2, "bidirectional": True, "batch_first": True, "bias": False}
NETWORKS = [
    *[(kind, options) for kind in (nn.LSTM, nn.GRU, nn.RNN) for options in ({}, ALL)],
    *[(nn.LSTM, {name: value}) for name, value in ALL.items()],
    (nn.LSTM, {"proj_size": 2}),
    (nn.LSTM, {"proj_size": 2, **ALL}),
    (nn.GRU, {"num_layers": 3, "dropout": 0.5}),
    (nn.RNN, {"nonlinearity": "relu"}),
]


def seeded(kind, **options):
    torch.manual_seed(0)
    return kind(FEATURES, HIDDEN, **options).eval()


@pytest.mark.parametrize(("kind", "options"), NETWORKS, ids=str)
def test_each_option(kind, options):
    check(seeded(kind, **options), random(STEPS, BATCH, FEATURES))


@pytest.mark.parametrize("batch", [(), (BATCH,)], ids=["unbatched", "batched"])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_initial_states(kind, batch):
    options = {"proj_size": 2} if kind is nn.LSTM else {}
    network = seeded(kind, num_layers=2, bidirectional=True, **options)
    state = random(4, *batch, HIDDEN)
    states = (random(4, *batch, 2), state) if kind is nn.LSTM else state
    check(network, random(STEPS, *batch, FEATURES), states)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(nn.LSTMCell, {}), (nn.GRUCell, {}), (nn.RNNCell, {}), (nn.RNNCell, {"nonlinearity": "relu"})],
    ids=str,
)
def test_cells(kind, options):
    state = random(BATCH, HIDDEN)
    states = (state, -state) if kind is nn.LSTMCell else state
    check(seeded(kind, **options), random(BATCH, FEATURES), states)
    check(seeded(kind, bias=False, **options), random(FEATURES))


def test_an_open_batch():
    network = seeded(nn.LSTM, bidirectional=True)
    dynamic = ({1: torch.export.Dim("batch")},)
    model = braze.compile(export(network, random(STEPS, BATCH, FEATURES), dynamic=dynamic))
    for batch in (1, 9):
        assert_agrees(model, network, random(STEPS, batch, FEATURES))


def kernels_of_main(source):
    """The text of the kernel behind each call in `@main`, without names and locations."""
    module = braze.parse(source)
    braze.Pipeline.default().up_to("te").run(module)
    defined = {getattr(op, "symbol_name", None): op for op in module.ops}
    main = braze.dialects.core.program.main_function(module)
    called = re.findall(r"graph\.call @(\w+)", print_ir(main))
    return [re.sub(r"@\w+| loc\(.*\)", "", print_ir(defined[name])) for name in called]


@pytest.mark.filterwarnings("ignore")  # PyTorch warns about its own exporter
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True}], ids=str)
def test_an_lstm_gives_the_same_kernels_by_way_of_onnx(options, tmp_path):
    network, x = nn.LSTM(32, 64, **options).eval(), random(STEPS, BATCH, 32)
    torch.onnx.export(network, (x,), tmp_path / "lstm.onnx", dynamo=False)
    kernels = kernels_of_main(export(network, x))
    assert kernels
    assert kernels == kernels_of_main(tmp_path / "lstm.onnx")
