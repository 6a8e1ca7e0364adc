import pytest
import torch
from support.torch_oracle import random
from torch import nn

import braze
from braze.driver import api


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """Each program that Braze compiles during a test."""
    programs, compile_ = [], api.compile

    def recording(program, **options):
        programs.append(program)
        return compile_(program, **options)

    torch.compiler.reset()
    monkeypatch.setattr(api, "compile", recording)
    return programs


def test_it_follows_new_shapes_and_new_parameters(compiled):
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU()).eval()
    fast = torch.compile(module, backend="braze", options={"threads": 1})
    with torch.no_grad():
        for rows in (2, 5, 7, 5):
            torch.testing.assert_close(fast(random(rows, 4)), module(random(rows, 4)))
            module[0].weight.data.mul_(-1)
            module[1].running_mean += 1
    assert len(compiled) == 3


def test_numbers_and_graph_breaks():
    def function(x, scale, count):
        y = (x.T * scale)[:count].bfloat16()
        torch._dynamo.graph_break()
        return y.float().relu(), x.shape[0] * 2

    fast = torch.compile(function, backend="braze", dynamic=True)
    for arguments in [(random(3, 4), 0.5, 2), (random(5, 6), 1.5, 3)]:
        torch.testing.assert_close(fast(*arguments), function(*arguments))


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}], ids=str)
def test_the_fused_inference_path_of_a_transformer(options, compiled):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options).eval()
    hidden = torch.tensor([[False, False, False], [False, False, True]])
    arguments = random(2, 3, 8), torch.ones(3, 3).triu(1) > 0 if options else None, hidden
    with torch.no_grad():
        fast = torch.compile(layer, backend="braze", dynamic=bool(options))
        torch.testing.assert_close(fast(*arguments), layer(*arguments))
    assert "_transformer_encoder_layer_fwd" in str(compiled[0].graph)


def test_strides_matter_as_they_do_in_pytorch():
    def function(x):
        y = x * 2
        y.contiguous().add_(1)  # a copy, unless `x` is contiguous
        return y, y.T

    fast = torch.compile(function, backend="braze")
    for x in (random(3, 4), random(4, 3).T, random(4).expand(3, 4)):
        torch.testing.assert_close(fast(x), function(x), check_stride=True)


def test_autocast_around_the_call():
    module, x = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)), random(3, 4)
    with torch.no_grad(), torch.autocast("cpu"):
        y = torch.compile(module, backend="braze")(x)
        torch.testing.assert_close(y, module(x), rtol=2**-6, atol=2**-6)  # bf16 rounds each layer


def test_a_gradient_is_refused():
    module, x = nn.Linear(4, 2), random(3, 4)
    y = torch.compile(module, backend="braze")(x)
    torch.testing.assert_close(y, module(x))
    with pytest.raises(braze.BrazeError, match="cannot compute gradients"):
        (y.sum() + module.bias.sum()).backward()


def test_an_lstm_where_dynamo_may_trace_it(compiled):
    module, x = nn.LSTM(4, 6).eval(), random(5, 3, 4)
    fast = torch.compile(lambda x: module(x), backend="braze", fullgraph=True)
    with torch._dynamo.config.patch(allow_rnn=True), torch.no_grad():
        for _ in range(2):
            torch.testing.assert_close(fast(x), module(x))
            module.weight_hh_l0.data.mul_(2)
    assert "aten.lstm" in str(compiled[0].graph)


def test_a_write_to_an_input_is_refused():
    with pytest.raises(braze.BrazeError, match="input mutation"):
        torch.compile(lambda x: x.add_(1) * 2, backend="braze")(random(3))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="there is no option 'speed'"):
        torch.compile(lambda x: x + 1, backend="braze", options={"speed": 11})(random(3))
