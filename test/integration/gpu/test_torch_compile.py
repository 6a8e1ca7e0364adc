"""`torch.compile` with CUDA tensors, against eager mode on the same GPU."""

import copy

import pytest
import torch
from support.gpu_target import TARGET
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import braze
from benchmarks.gpu.workloads import Bottleneck

pytestmark = pytest.mark.skipif(TARGET.endswith("-sim"), reason="it needs a GPU: see `make gpu`")
SLOW_CYCLES = 20_000_000
BACKENDS = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION


@pytest.fixture(autouse=True)
def afresh(monkeypatch):
    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def strict(function, dynamic=None, **options):
    options = {"fallback": False, **options}
    return torch.compile(function, backend="braze", dynamic=dynamic, options=options)


def random(*shape, **named):
    return torch.randn(shape, device="cuda", **named)


def assert_close(actual, expected, tolerance=2e-4):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


NETWORKS = {
    "mlp": lambda: (
        nn.Sequential(nn.Linear(24, 64), nn.GELU(), nn.Dropout(0.2), nn.Linear(64, 10)),
        (24,),
    ),
    "transformer": lambda: (nn.TransformerEncoderLayer(64, 2, 96, 0, batch_first=True), (20, 64)),
    "resnet": lambda: (Bottleneck(16, 8, 2), (16, 12, 12)),
    "norms": lambda: (
        nn.Sequential(nn.RMSNorm(8), nn.GroupNorm(2, 4), nn.LogSigmoid(), nn.Softmax(-1)),
        (4, 8),
    ),
}


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_inference_at_any_batch(name, frozen):
    network, shape = NETWORKS[name]()
    fast = strict(network.cuda().eval(), frozen=frozen)
    with torch.no_grad():
        for batch in (3, 5, 70, 5):
            x = random(batch, *shape)
            assert_close(fast(x), network(x))


@pytest.mark.parametrize(
    ("name", "mode", "dynamic"),
    [
        *((name, "train", False) for name in NETWORKS),
        *((name, "train", True) for name in ("mlp", "transformer")),
        ("resnet", "eval", False),
    ],
)
def test_training_follows_eager_mode(name, mode, dynamic):
    def trained(network, function):
        torch.manual_seed(1)
        optimizer, losses = torch.optim.SGD(network.parameters(), 0.05), []
        for step in range(4):
            optimizer.zero_grad()
            y = function(random(6 + step * dynamic, *shape))
            (loss := F.mse_loss(y, torch.rand(y.shape, device="cuda"))).backward()
            optimizer.step()
            losses.append(loss.detach())
        return losses, network.state_dict()

    network, shape = NETWORKS[name]()
    twin = copy.deepcopy(network.cuda().train(mode == "train"))
    assert_close(trained(twin, strict(twin, dynamic)), trained(network, network))


@pytest.mark.parametrize("backend", BACKENDS, ids=lambda backend: backend.name)
@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_and_its_gradient(backend, dynamic):
    def attend(q, k, v, dropout=0.0):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)

    def results(function, inputs):
        y = function(*inputs)
        return [x.float() for x in (y, *torch.autograd.grad(y, inputs, y.detach().cos()))]

    inputs = [random(2, 4, 100, 64, dtype=torch.half, requires_grad=True) for _ in range(3)]
    exact = results(attend, [x.double() for x in inputs])
    with sdpa_kernel(backend):
        fast = strict(attend, dynamic)
        assert_close(results(fast, inputs), exact, 1e-2)
        assert fast(*inputs).stride() == attend(*inputs).stride()
        assert not fast(*inputs, 0.5).equal(fast(*inputs, 0.5))


def test_masked_attention_under_autocast():
    layer = nn.TransformerEncoderLayer(64, 2, 96, 0, batch_first=True).cuda()
    x, padding = random(3, 13, 64, requires_grad=True), random(3, 13) > 0.5

    def results(function):
        with torch.autocast("cuda", torch.half):
            y = function(x, src_key_padding_mask=padding)
        return y, torch.autograd.grad(y, x, x.detach())

    assert_close(results(strict(layer)), results(layer), 1e-2)


@pytest.mark.parametrize("start", [0, 1])
def test_writes_go_in_place_wherever_a_tensor_starts(start):
    def step(cache, total, x, at):
        cache[at] = x
        total += x.sum(0)
        return cache.sum(1) + total[0]

    def results(function):
        memory = torch.arange(100.0, device="cuda")
        cache, total = memory[start:][:64].view(8, 8), memory[start + 72 :][:8]
        return [function(cache, total, x, at + n) for n in range(2)], memory

    x, at = random(2, 8), torch.tensor([5, 1], device="cuda")
    assert_close(results(strict(step)), results(step))


def test_numbers_and_tensors_of_the_host():
    def function(x, host, number, count):
        y = x * host[0].exp() + number + torch.arange(x.shape[1], device="cuda") * count
        return y, y.sum().cpu() + host

    fast = strict(function, True)
    for arguments in [(random(3, 4), torch.rand(2), 0.5, 2), (random(5, 6), torch.rand(3), 1.5, 3)]:
        assert_close(fast(*arguments), function(*arguments))


def test_sizes_from_the_data():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = strict(lambda x: x[x > 0].exp())
        for x in random(300), random(300):
            assert_close(fast(x), x[x > 0].exp())


def test_an_index_out_of_range_leaves_cuda_usable():
    fast, table = strict(lambda table, at: F.embedding(at, table) + 1), random(5, 8)
    with pytest.raises(braze.BrazeError, match="range"):
        fast(table, torch.tensor([1, 5], device="cuda"))
    assert_close(fast(table, torch.tensor([1, 4], device="cuda")), table[[1, 4]] + 1)


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_a_call_takes_its_place_in_the_current_stream(has_own_stream):
    fast = strict(lambda x: (x @ x).tanh() @ x)
    stream = torch.cuda.Stream() if has_own_stream else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        x, results = torch.zeros(2048, 2048, device="cuda"), []
        fast(x)
        torch.cuda._sleep(20 * SLOW_CYCLES)
        (slept := torch.cuda.Event()).record()
        for value in range(1, 4):
            results.append(fast(x.fill_(value)).mean())
        assert not slept.query()
        assert torch.stack(results).tolist() == [2048, 4096, 6144]


def test_what_cannot_work_gets_a_message():
    with pytest.raises(braze.BrazeError, match="'reference' cannot take tensors on cuda:0"):
        strict(lambda x: x + 1, target="reference")(random(4))
    fast, x = strict(lambda x: x + 2), random(4)
    fast(x)
    with (
        pytest.raises(braze.BrazeError, match="cannot be captured"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        fast(x.neg())
