"""A sample of PyTorch's own operator tests, the OpInfo database, as native code against eager.

Results come through `torch.export`, and gradients through `torch.compile`. A name's suffix after
`:` is its variant.
"""

import functools
import itertools
import random

import pytest
import torch
from support.torch_oracle import Function, check
from torch.utils import _pytree as pytree

pytestmark = pytest.mark.filterwarnings("ignore")  # the samples use deprecated arguments on purpose

RESULTS = [
    "addbmm", "as_strided", "cdist", "cummax", "diagonal_scatter", "fft.irfft", "histogramdd",
    "index_reduce:mean", "isin", "kthvalue", "lgamma", "masked.median", "masked_scatter",
    "nanquantile", "nonzero_static", "put", "searchsorted", "std_mean", "take_along_dim", "unique",
    "_segment_reduce:lengths", "_upsample_bilinear2d_aa", "adaptive_max_pool3d", "bilinear",
    "conv_transpose2d", "max_unpool2d", "pad:reflect", "pdist",
]  # fmt: skip
GRADIENTS = [
    "cdist", "cumsum", "index_put", "logsumexp", "masked_scatter", "median", "scatter_reduce:amax",
    "sort", "unfold", "_segment_reduce:offsets", "adaptive_avg_pool2d", "adaptive_max_pool2d",
    "conv2d", "cross_entropy", "embedding_bag", "grid_sample", "group_norm", "interpolate:bicubic",
    "multi_margin_loss", "multilabel_margin_loss", "pad:replicate", "silu", "softshrink",
]  # fmt: skip
CLOSE = {"rtol": 1e-3, "atol": 1e-4}
# An operator may have thousands of samples. The choice is among so many first ones.
CANDIDATES = 40


@functools.cache
def database():
    """Imported only when a test needs it, since that takes seconds."""
    with torch.backends.__allow_nonbracketed_mutation():  # or it freezes flags that others set
        from torch.testing._internal.common_methods_invocations import op_db

    named = {f"{op.name}:{op.variant_test_name}".removesuffix(":"): op for op in op_db}
    return {name.removeprefix("nn.functional."): op for name, op in named.items()}


def sample(name, requires_grad):
    """A function of tensors alone, and those tensors, of which none is empty or a scalar."""
    op = database()[name]
    torch.manual_seed(0)
    samples = op.sample_inputs("cpu", torch.float32, requires_grad=requires_grad)
    sizable = [each for each in itertools.islice(samples, CANDIDATES) if each.input.numel() > 1]
    chosen = random.Random(name).choice(sizable)
    leaves, structure = pytree.tree_flatten((chosen.input, chosen.args, chosen.kwargs))

    def function(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(each, torch.Tensor) else each for each in leaves]
        first, args, kwargs = pytree.tree_unflatten(filled, structure)
        return pytree.tree_leaves(op.op(first, *args, **kwargs))

    return function, [each for each in leaves if isinstance(each, torch.Tensor)]


def gradients(function, tensors):
    tensors = [each.detach().clone().requires_grad_(each.requires_grad) for each in tensors]
    results = [each for each in function(*tensors) if each.requires_grad]
    cotangents = [torch.arange(each.numel()).sin().add(2).view(each.shape) for each in results]
    wanted = [each for each in tensors if each.requires_grad]
    return torch.autograd.grad(results, wanted, cotangents, materialize_grads=True)


@pytest.mark.parametrize("name", RESULTS)
def test_results(name):
    function, tensors = sample(name, requires_grad=False)
    check(function, *tensors, **CLOSE)


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name):
    function, tensors = sample(name, requires_grad=True)
    torch.compiler.reset()
    options = {"fallback": False, "threads": 1}
    fast = torch.compile(Function(function), backend="braze", fullgraph=True, options=options)
    torch.testing.assert_close(gradients(fast, tensors), gradients(function, tensors), **CLOSE)
