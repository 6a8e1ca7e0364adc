import copy
import threading
import warnings

import pytest
import torch
from support.torch_oracle import random
from torch import nn
from torch.nn import functional as F

import braze
from braze.driver import building
from braze.driver.torch_backend import parts


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """The text of each module that Braze compiles during a test."""
    modules, launcher_of = [], parts.launcher_of

    def recording(module, *how):
        modules.append(str(module))
        return launcher_of(module, *how)

    torch.compiler.reset()
    monkeypatch.setattr(parts, "launcher_of", recording)
    return modules


def strict(function, dynamic=None, fullgraph=False, **options):
    options = {"fallback": False, "cache": False, **options}
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=fullgraph, options=options
    )


def evaluated(function, **keywords):
    """For what does not depend on the code: this takes far less time."""
    return strict(function, target="reference", **keywords)


def test_new_sizes_compile_once_and_new_parameters_never(compiled):
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU()).eval()
    fast = strict(module, threads=1)
    with torch.no_grad():
        for rows in (2, 5, 7, 5, 300):
            torch.testing.assert_close(fast(random(rows, 4)), module(random(rows, 4)))
            module[0].weight.data.mul_(-1)
            module[1].running_mean += 1
    assert len(compiled) == 2  # Dynamo takes the first sizes to be fixed.


def test_numbers_and_graph_breaks():
    def function(x, scale, count):
        y = (x.T * scale)[:count].bfloat16()
        torch._dynamo.graph_break()
        return y.float().relu() + count, x.shape[0] * 2

    fast = evaluated(function, dynamic=True)
    for arguments in [(random(3, 4), 0.5, 2), (random(5, 6), 1.5, 3), (random(5, 6), 2.5, -2)]:
        torch.testing.assert_close(fast(*arguments), function(*arguments))


def test_strides_and_aliases_are_those_of_eager_mode(compiled):
    def function(x):
        y = x * 2
        y.contiguous().add_(1)  # a copy, unless `x` is contiguous
        return y, y.T, y[:, ::2], x[1]

    fast = evaluated(function, dynamic=False)
    for x in (random(3, 4), random(4, 3).T, random(4).expand(3, 4)):
        torch.testing.assert_close(results := fast(x), function(x), check_stride=True)
        assert len({each.data_ptr() for each in results[:3]}) == 1
        assert results[3].data_ptr() == x[1].data_ptr()
    assert "@main(%0: tensor<4x3xf32>)" in compiled[1]  # as it lies in memory


def test_writes_go_in_place(compiled):
    def step(cache, at, row, total):
        total += cache.sum()
        return cache.index_copy_(0, at, row).sum(0)

    fast = strict(step, dynamic=False)
    for whole in (random(5, 4), random(5, 8)):  # The second gives a cache with gaps.
        wholes, totals = [whole, whole.clone()], [torch.ones(()), torch.ones(())]
        ours, theirs = (
            function(each[:, :4], torch.tensor([2]), random(1, 4), total)
            for function, each, total in zip((fast, step), wholes, totals, strict=True)
        )
        torch.testing.assert_close([ours, wholes[0], totals[0]], [theirs, wholes[1], totals[1]])
    assert "donates" in compiled[0]


def test_autocast_around_the_call():
    module, x = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)), random(3, 4)
    with torch.no_grad(), torch.autocast("cpu"):
        y = evaluated(module)(x)
        torch.testing.assert_close(y, module(x), rtol=2**-6, atol=2**-6)  # bf16 rounds each layer


def test_gradients_and_dropout_follow_eager_mode(compiled):
    module = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Tanh(), nn.Linear(8, 2))

    def steps(function):
        torch.manual_seed(1)
        losses = [function(random(3, 4)).square().sum() for _ in range(2)]
        return losses, [torch.autograd.grad(each, list(module.parameters())) for each in losses]

    losses, gradients = steps(evaluated(module))
    torch.testing.assert_close((losses, gradients), steps(module))
    assert losses[0] != losses[1]
    assert len(compiled) == 2  # The draws do not cut the forward graph in two.


def test_sizes_from_the_data():
    def function(x):
        picked = x[x > 0]
        return picked * picked.shape[0], x.new_ones((x > 0).sum().item() + 1)

    fast = evaluated(function, fullgraph=True)
    for x in (random(9), -random(9), torch.zeros(9)):
        torch.testing.assert_close(fast(x), function(x))


def test_what_braze_lacks_runs_in_pytorch_with_one_warning(compiled):
    def function(x, total):
        total += x.sum()
        return torch.linalg.eigvalsh(torch.linalg.eigvalsh(x @ x.T).exp().diag()) + total

    x, totals = random(3, 3), [torch.zeros(()), torch.zeros(())]
    with pytest.warns(UserWarning, match="leaves aten._linalg_eigh.default to PyTorch") as found:
        fast = evaluated(function, fallback=True)
        for _ in range(2):
            torch.testing.assert_close(fast(x, totals[0]), function(x, totals[1]))
    assert sum("Braze" in str(each.message) for each in found) == 1
    assert len(compiled) == 3
    with pytest.raises(braze.BrazeError, match=r"aten\._linalg_eigh\.default: not supported"):
        evaluated(function)(x, totals[0])
    torch.testing.assert_close(*totals)


def test_a_custom_operator_that_breaks_its_word_is_caught():
    @torch.library.custom_op("braze_test::short", mutates_args=())
    def short(x: torch.Tensor) -> torch.Tensor:
        return x[:1].clone()

    short.register_fake(torch.empty_like)
    with warnings.catch_warnings(action="ignore"), pytest.raises(braze.BrazeError, match=r"\[9\]"):
        evaluated(lambda x: short(x) + 1, fallback=True)(random(9))


def test_frozen_parameters_are_constants_of_each_module(compiled):
    first = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)).eval()
    second, x = copy.deepcopy(first), random(2, 4)
    fast = evaluated(lambda module, x: module(x), frozen=True)
    with torch.no_grad():
        second[0].weight.neg_()
        for module in (first, second, first):
            torch.testing.assert_close(fast(module, x), module(x))
        assert len(compiled) == 2 and "@main(%0: tensor<2x4xf32>) ->" in compiled[0]
        first[1].running_mean += 1
        torch.testing.assert_close(fast(first, x), first(x))


def test_the_disk_cache_knows_graphs_and_frozen_values(monkeypatch):
    built, compile_, x = [], building._compile, random(2, 4)
    monkeypatch.setattr(building, "_compile", lambda *it: built.append(it) or compile_(*it))
    module = nn.Linear(4, 100)
    with torch.no_grad():
        for factor, count in ((1, 1), (1, 1), (2, 2)):
            torch.compiler.reset()
            module.weight[-1, -1] *= factor
            torch.testing.assert_close(strict(module, cache=True, frozen=True)(x), module(x))
            assert len(built) == count


def test_threads_share_a_compiled_function():
    fast, wrong = strict(lambda x: (x + 1).cumsum(0) * 2), []

    def work(number):
        x = torch.full((50_000,), number)
        wrong.extend(n for n in range(30) if fast(x)[-1] != (number + 1) * 100_000)

    work(0)
    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert not wrong


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}], ids=str)
def test_the_fused_inference_path_of_a_transformer(options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options).eval()
    hidden = torch.tensor([[False, False, False], [False, False, True]])
    arguments = random(2, 3, 8), torch.ones(3, 3).triu(1) > 0 if options else None, hidden
    with torch.no_grad():
        fast = evaluated(layer, dynamic=bool(options))
        torch.testing.assert_close(fast(*arguments), layer(*arguments))


def test_an_lstm_where_dynamo_may_trace_it():
    module, x = nn.LSTM(4, 6).eval(), random(5, 3, 4)
    fast = evaluated(lambda x: module(x), fullgraph=True)
    with torch._dynamo.config.patch(allow_rnn=True), torch.no_grad():
        torch.testing.assert_close(fast(x), module(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 11}, "there is no option 'speed'"),
        ({"fallback": "no"}, "fallback must be True or False"),
        ({"weights": "int8"}, "only if they never change"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(Exception, match=message):
        torch.compile(F.relu, backend="braze", options=options)(random(3))


def test_complex_tensors_pass_in_and_out_and_to_the_gradient():
    def function(x, turns):
        z = torch.fft.rfft(x).mT * turns
        return z.abs().sum(), z

    x, turns = random(3, 6).requires_grad_(), torch.polar(random(3, 4), random(3, 4)).mH
    (got, z), (expected, eager_z) = evaluated(function)(x, turns), function(x, turns)
    torch.testing.assert_close(z, eager_z)
    assert evaluated(torch.polar)(random(0, 3), random(0, 3)).shape == (0, 3)
    torch.testing.assert_close(torch.autograd.grad(got, x), torch.autograd.grad(expected, x))
