"""Programs under torch.compile, beside eager PyTorch: results, writes, strides and gradients."""

import subprocess
import sys
import threading

import pytest
import torch
import transformers
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F
from torch.utils import _pytree as tree
from torch.utils.checkpoint import checkpoint

import braze
from braze.driver.torch_backend import parts

STRICT = {"fallback": False, "cache": False}


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """Braze's compilations during a test."""
    found, launcher_of = [], parts.launcher_of
    monkeypatch.setattr(parts, "launcher_of", lambda *it: found.append(1) or launcher_of(*it))
    torch.compiler.reset()
    return found


def strict(function, **options):
    return torch.compile(function, backend="braze", options=STRICT | options)


def swapped(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)
    return x + 2 * y


def shifted(x, y):
    x[1:] = x[:-1] * 2
    y.T.mul_(3)
    return x


def branched(x, y):
    return torch.cond(x.sum() > 0, lambda x, y: x.sin() * y, lambda x, y: x - y, (x, y))


def counted(x, y):
    count = (x > 0).sum().item()
    return y.flatten()[:1].expand(count) * count, x * y.max().item()


def with_gaps(x, y):
    wide = torch.empty_strided((3, 4), (8, 2)).copy_(x[:3])
    return wide.as_strided((2, 2), (8, 2)), y


class Rounded(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 3


WRITING = {
    "swapped": swapped,
    "shifted": shifted,
    "only_writes": lambda x, y: x.add_(y).shape[0],
    "filled": lambda x, y: (x.zero_(), y.fill_(2)),
    "drawn_into": lambda x, y: x.normal_() + y.uniform_(),
    "counted": counted,
    "gaps": with_gaps,
    "nonzero": lambda x, y: x.mul_(2)[x > y],
}
PURE = {
    "identity": lambda x, y: (x, y.T, x.clone(), x.detach()),
    "repeated": lambda x, y: (z := x * y, z, z + 0),
    "constants": lambda x, y: x * torch.tensor([1.0, 2, 3, 4]) + torch.ones(3, 1, 1),
    "empty": lambda x, y: torch.cat([x[:0] * 2, y]) + x[:0].sum(),
    "sizes": lambda x, y: (x.reshape(-1)[: x.shape[0] // 2 + 1] / x.numel(), x.shape[0] * 3),
    "rounded": lambda x, y: (x + y, int(x.shape[0] * 1.5), x.shape[0] > 5, max(x.shape[0], 6)),
    "ratio": lambda x, y: F.interpolate(x.T[None], scale_factor=1.5) * x.shape[0] ** 0.5,
    "complex": lambda x, y: (z := torch.complex(x, y).T * 1j, (z * z.conj()).real),
    "strided": lambda x, y: (x * y).as_strided((2, 2), (1, 2), 1) * 2,
    "bits": lambda x, y: x + (y * 2).view(torch.int32) % 2,
    "random": lambda x, y: x * torch.rand_like(y) + torch.randn(4) + F.dropout(y, 0.3),
    "no_draws": lambda x, y: F.dropout(x, 1.0) + F.dropout(y, 0.5),
    "compared_size": lambda x, y: x + (x.shape[0] > 5),
    "sampled": lambda x, y: x + torch.bernoulli(y.sigmoid().detach()) * y,
    "branched": branched,
    "custom_gradient": lambda x, y: Rounded.apply(x) * y,
    "chunks": lambda x, y: (*(x * y).chunk(2, 1), (x + y).unbind(1)[2].exp()),
}
TRAINED = {
    **PURE,
    "checkpointed": lambda x, y: checkpoint(F.dropout, x * y, use_reentrant=False).sin(),
    "replayed": lambda x, y: checkpoint(lambda x: x * torch.rand_like(x), x, use_reentrant=False),
}


def outcome(function, rows, is_transposed, is_trained):
    torch.manual_seed(rows)
    inputs = [torch.randn(4, rows).T if is_transposed else torch.randn(rows, 4) for _ in range(2)]
    results = tree.tree_leaves(function(*[each.requires_grad_(is_trained) for each in inputs]))
    tensors = [each for each in results if isinstance(each, torch.Tensor)]
    if wanted := [each.abs().square().sum() for each in tensors if each.requires_grad]:
        results += torch.autograd.grad(wanted, inputs, materialize_grads=True)
    return results, inputs, [each.requires_grad for each in tensors]


@pytest.mark.filterwarnings("ignore:Braze compiles again")
@pytest.mark.parametrize(
    ("name", "is_trained"),
    [(name, False) for name in WRITING | PURE] + [(name, True) for name in TRAINED],
)
def test_a_program(name, is_trained):
    function = (WRITING | TRAINED)[name]
    fast = torch.compile(function, backend="braze", fullgraph=True, options=STRICT)
    for case in (3, False), (5, True), (6, True):
        torch.testing.assert_close(*[outcome(each, *case, is_trained) for each in (fast, function)])


def test_one_tensor_given_twice_and_written():
    def function(x, y):
        x.add_(1)
        return y * 2

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    fast = torch.compile(function, backend="braze", options=STRICT)
    torch.testing.assert_close(
        (fast(ours[:4], ours[2:]), ours), (function(theirs[:4], theirs[2:]), theirs)
    )


def test_a_result_can_be_written_to_and_differentiated():
    layer = nn.Conv2d(2, 3, 1).to(memory_format=torch.channels_last)
    x = torch.randn(1, 2, 4, 4).to(memory_format=torch.channels_last)
    results = [each(x) for each in (torch.compile(layer, backend="braze", options=STRICT), layer)]
    torch.testing.assert_close(*results, check_stride=True)
    torch.testing.assert_close(
        *[torch.autograd.grad(y.relu_().sum(), layer.weight) for y in results]
    )


def test_a_failed_assertion_has_its_message():
    def function(x):
        torch._assert_async(x.min() > 0, "not all are positive")
        return x.log()

    fast = torch.compile(function, backend="braze", fullgraph=True, options=STRICT)
    assert fast(torch.ones(3)).tolist() == [0, 0, 0]
    with pytest.raises(braze.BrazeError, match="not all are positive"):
        fast(torch.zeros(3))


def test_inference_mode_and_another_default_type():
    layer, x = nn.Linear(4, 3), torch.randn(2, 4)
    with torch.inference_mode():
        for frozen in (False, True):
            fast = torch.compile(layer, backend="braze", options={**STRICT, "frozen": frozen})
            torch.testing.assert_close(fast(x * 2), layer(x * 2))


def test_frozen_leaves_what_is_trained():
    net, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2)), torch.randn(3, 4)
    net[0].requires_grad_(False)
    fast = torch.compile(net, backend="braze", options={**STRICT, "frozen": True})
    for _ in range(2):
        found = [torch.autograd.grad(each(x).square().sum(), net[2].weight) for each in (fast, net)]
        torch.testing.assert_close(*found)
        net[2].weight.data -= found[0][0]


def test_frozen_leaves_a_static_cache_and_sees_writes_beside_an_inference_tensor(compiled):
    layer, cache = nn.Linear(4, 3), torch.zeros(4)
    torch._dynamo.mark_static_address(cache)
    with torch.inference_mode():
        layer.bias = nn.Parameter(torch.randn(3), requires_grad=False)
    fast = strict(layer, frozen=True)
    with torch.no_grad():
        for changed, count in (cache, 1), (cache, 1), (layer.weight, 2):
            changed += 1
            torch.testing.assert_close(fast(cache), layer(cache))
            assert len(compiled) == count


def test_gradients_that_are_zero_or_negated_by_a_flag():
    x, fast = torch.randn(50, requires_grad=True), strict(lambda x: x.sin())
    for gradient in torch._efficientzerotensor(50), torch._neg_view(torch.randn(50)):
        torch.testing.assert_close(
            *[torch.autograd.grad(each(x), x, gradient)[0] for each in (fast, torch.sin)]
        )


def test_a_saved_tensor_that_changed_its_type_is_refused():
    x = torch.randn(50, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.half, lambda x: x):
        y = strict(lambda x: x * x)(x)
    with pytest.raises(braze.BrazeError, match=r"is torch.float16 \[50\]"):
        y.sum().backward()


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_a_tensor_without_memory_is_refused():
    x, fast = torch.randn(50), strict(lambda x: x + 1)
    fast(x)
    x.untyped_storage().resize_(0)
    with pytest.raises(braze.BrazeError, match="has no memory"):
        fast(x)
    with FakeTensorMode(), pytest.raises(braze.BrazeError, match="has no memory"):
        fast(torch.randn(50))


def test_an_offset_counts_from_the_start_of_the_storage():
    def function(x):
        return x.as_strided((2,), (1,), 4) * 2

    whole, fast = torch.randn(20), strict(function)
    for x in whole[3:12], whole[2:11]:
        torch.testing.assert_close(fast(x), function(x))


def test_subclasses_and_nested_tensors():
    class Image(torch.Tensor):
        pass

    x, fast = torch.randn(3, 4), strict(lambda x: x * 2)
    y = fast(x.T.as_subclass(Image))
    assert type(y) is Image
    torch.testing.assert_close(y.as_subclass(torch.Tensor), x.T * 2)
    nested = torch.nested.nested_tensor([x[:1], x[1:]], layout=torch.jagged)
    torch.testing.assert_close(fast(nested).values(), x * 2)


def test_results_share_the_memory_of_a_reshaped_copy():
    def function(x):
        line = x.T.flatten().add_(1)
        return line, line[2:]

    line, rest = strict(function)(torch.zeros(2, 3))
    rest += 1
    assert line.tolist() == [1, 1, 2, 2, 2, 2]


def test_a_result_of_a_batched_layer_can_be_written_to():
    layer, x = nn.Linear(4, 3, bias=False), torch.randn(2, 5, 4)
    results = [each(x).relu_().sum() for each in (strict(layer), layer)]
    torch.testing.assert_close(*[torch.autograd.grad(y, layer.weight) for y in results])


def test_a_long_chain_of_views():
    def function(x):
        x = x * 2
        for _ in range(300):
            x = x[1:]
        return x

    x = torch.randn(303)
    torch.testing.assert_close(strict(function)(x), function(x))


def test_threads_make_their_first_calls_together():
    functions = [lambda x: F.hardswish(x).var(0), lambda x: F.glu(x).std(0), lambda x: F.celu(x)]
    x, found = torch.randn(5, 4, requires_grad=True), {}

    def gradients(function):
        return [torch.autograd.grad(function(x[:rows]).sum(), x) for rows in (3, 4)]

    def work(function):
        found[function] = gradients(strict(function, target="reference"))

    threads = [threading.Thread(target=work, args=(each,)) for each in functions]
    for act in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            act(thread)
    torch.testing.assert_close(found, {each: gradients(each) for each in functions})


def test_training_an_lstm_where_pytorch_may_help():
    lstm, x = nn.LSTM(4, 3), torch.randn(2, 3, 4)
    with torch._dynamo.config.patch(allow_rnn=True):
        results = [each(x)[0] for each in (strict(lstm, fallback=True, target="reference"), lstm)]
    torch.testing.assert_close(*[torch.autograd.grad(y.sum(), lstm._flat_weights) for y in results])


def test_a_pointwise_convolution_is_trained_with_open_sizes(compiled):
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.MaxPool2d(2), nn.Conv2d(3, 2, 1))
    options = STRICT | {"target": "reference"}
    fast = torch.compile(net, backend="braze", dynamic=True, options=options)
    for x in torch.randn(4, 2, 12, 6), torch.randn(4, 2, 16, 6):
        torch.testing.assert_close(
            *[torch.autograd.grad(each(x).sum(), net[2].weight) for each in (fast, net)]
        )
    assert len(compiled) == 2


def test_an_optimizer_step():
    def steps(compile_):
        torch.manual_seed(0)
        layer = nn.Linear(4, 3)
        optimizer = torch.optim.AdamW(layer.parameters(), 0.1)
        step = compile_(optimizer.step)
        for _ in range(3):
            layer(torch.ones(4)).square().sum().backward()
            step()
        return list(layer.parameters())

    ours = steps(lambda step: torch.compile(step, backend="braze", options=STRICT))
    torch.testing.assert_close(ours, steps(lambda step: step))


@pytest.mark.parametrize(("cache", "graphs"), [(None, 3), ("static", 2)])
def test_generate(cache, graphs, compiled):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 2048}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    net, ids = transformers.LlamaForCausalLM(config).eval(), torch.randint(2048, (1, 7))
    settings = {"min_new_tokens": 12, "max_new_tokens": 12, "cache_implementation": cache}
    want = net.generate(ids, pad_token_id=0, **settings)
    net.forward = torch.compile(net.forward, backend="braze", options=STRICT)
    assert net.generate(ids, pad_token_id=0, **settings).tolist() == want.tolist()
    assert len(compiled) == graphs


SHARING_THREADS = """
import os, threading, torch
torch.set_num_threads(2)
x = torch.full((512, 512), 2.0 ** -70)
want = (x.double() @ x.double()).float()
assert want.min() > 0
torch.set_flush_denormal(True)  # OpenMP's threads inherit this, if they start now.
torch.set_num_threads(4)
(x + x).sum()
fast = torch.compile(lambda x: (x @ x).view(torch.int32), backend="braze")
native = lambda: len(os.listdir("/proc/self/task")) - threading.active_count()
before = native()
assert fast(x).equal(want.view(torch.int32))
assert native() == before, "Braze started threads of its own"
if not (child := os.fork()):
    os._exit(0 if (fast(x).numpy() == want.numpy().view("i4")).all() else 1)
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_it_runs_on_pytorch_s_threads_but_not_after_a_fork():
    subprocess.run([sys.executable, "-c", SHARING_THREADS], check=True, timeout=200)
