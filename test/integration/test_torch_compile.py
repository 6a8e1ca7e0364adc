"""Programs under torch.compile, beside eager PyTorch: results, writes, strides and gradients."""

import pytest
import torch
import transformers
from torch import nn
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
    "nonzero": lambda x, y: x.mul_(2)[x > y],
}
PURE = {
    "identity": lambda x, y: (x, y.T, x.clone(), x.detach()),
    "repeated": lambda x, y: (z := x * y, z, z + 0),
    "constants": lambda x, y: x * torch.tensor([1.0, 2, 3, 4]) + torch.ones(3, 1, 1),
    "empty": lambda x, y: torch.cat([x[:0] * 2, y]) + x[:0].sum(),
    "sizes": lambda x, y: (x.reshape(-1)[: x.shape[0] // 2 + 1] / x.numel(), x.shape[0] * 3),
    "ratio": lambda x, y: F.interpolate(x.T[None], scale_factor=1.5) * x.shape[0] ** 0.5,
    "complex": lambda x, y: (z := torch.complex(x, y).T * 1j, (z * z.conj()).real),
    "strided": lambda x, y: (x * y).as_strided((2, 2), (1, 2), 1) * 2,
    "bits": lambda x, y: x + (y * 2).view(torch.int32) % 2,
    "random": lambda x, y: x * torch.rand_like(y) + torch.randn(4) + F.dropout(y, 0.3),
    "sampled": lambda x, y: x + torch.bernoulli(y.sigmoid().detach()) * y,
    "branched": branched,
    "custom_gradient": lambda x, y: Rounded.apply(x) * y,
    "chunks": lambda x, y: (*(x * y).chunk(2, 1), (x + y).unbind(1)[2].exp()),
}
TRAINED = {
    **PURE,
    "checkpointed": lambda x, y: checkpoint(F.dropout, x * y, use_reentrant=False).sin(),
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
