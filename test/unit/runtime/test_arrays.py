"""Other libraries' arrays as inputs, and results in other libraries."""

import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from models.oracle import model_from_text
from support.exchange import OnlyDLPack, OnlyOldDLPack

import braze
from braze.driver.arguments import check_inputs
from braze.runtime.arrays import host_array
from braze.runtime.signature import Signature

torch = pytest.importorskip("torch")

X = np.arange(6, dtype=np.float32).reshape(2, 3)
BITS = X.astype(ml_dtypes.bfloat16)
NEGATE = "g ({0}[n, 3] x) => ({0}[n, 3] y) {{ y = Neg(x) }}"
TARGETS = ["cpu", "reference", "cuda-sim"]


def tensors(dtype):
    """Each has the values of `X`."""
    x = torch.tensor(X, dtype=dtype)
    yield from (x, x.clone().requires_grad_(), torch.nn.Parameter(x) * 1, torch.nn.Parameter(x))
    yield from (x.T.contiguous().T, torch._neg_view(-x), torch.cat([x, x])[2:])
    yield from (OnlyDLPack(x), OnlyOldDLPack(x), OnlyDLPack(x.T.contiguous().T))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("name", "dtype"), [("float", "float32"), ("bfloat16", "bfloat16")])
def test_any_tensor_goes_in_and_its_result_comes_out(target, name, dtype):
    model = braze.compile(model_from_text(NEGATE.format(name)), target=target)
    for x in tensors(getattr(torch, dtype)):
        y = model(x)
        assert isinstance(y, np.ndarray) and y.dtype.name == dtype
        shared = torch.from_dlpack(y)
        assert shared.tolist() == (-X).tolist() and shared.data_ptr() == y.ctypes.data
        assert shared.dtype == getattr(torch, dtype)
    assert model(torch.zeros(0, 3, dtype=getattr(torch, dtype))).shape == (0, 3)


def test_a_view_shares_the_memory_and_keeps_it_alive():
    for dtype in torch.bfloat16, torch.bool, torch.int64:
        x = torch.ones(4, 5, dtype=dtype)[1:, ::2]
        assert host_array(x, "input", "x").ctypes.data == x.data_ptr()
    source = X.copy()
    view, owner = host_array(OnlyDLPack(source[::-1]), "input", "x"), weakref.ref(source)
    del source
    gc.collect()
    assert np.shares_memory(view, owner()) and np.array_equal(view, X[::-1])
    del view
    assert owner() is None


def test_a_tensor_can_still_be_resized():
    assert host_array(x := torch.tensor(2.0), "input", "x") == 2
    assert x.resize_(1000).shape == (1000,)


class Wrapper(torch.Tensor):
    """As a fake or a distributed tensor, it has no memory of its own."""

    @classmethod
    def __torch_dispatch__(cls, *arguments, **options):
        raise NotImplementedError


def test_a_tensor_without_plain_values_is_refused():
    model = braze.compile(model_from_text(NEGATE.format("float")), target="reference")
    fake = torch.Tensor._make_wrapper_subclass(Wrapper, (2, 3), (3, 1), storage_offset=6)
    x = torch.ones(2, 3)
    for bad in fake, x.to("meta"), x.to_sparse(), x * 1j, torch._efficientzerotensor(2, 3):
        with pytest.raises(braze.BrazeError, match="input 'x' is not an array: "):
            model(bad)
    with pytest.raises(braze.BrazeError, match="must have the type float32, not bfloat16"):
        model(x.bfloat16())


def test_a_bfloat16_result_is_a_numpy_array_and_takes_the_fast_path(monkeypatch):
    model = braze.compile(model_from_text(NEGATE.format("bfloat16")))
    y = model(BITS)
    monkeypatch.delattr(Signature, "arrays")
    np.testing.assert_array_equal(model(y), BITS, strict=True)
    assert repr(y) == repr(-BITS) and type(y.sum()) is ml_dtypes.bfloat16
    assert type(y + y) is type(pickle.loads(pickle.dumps(y))) is np.ndarray
    for part in y[1:, ::2], y.astype(np.float32):
        assert torch.from_dlpack(part).tolist() == part.tolist()


def test_sessions_evaluation_and_tools_take_and_give_them():
    text = "g (bfloat16[2, 3] x, bfloat16[2, 3] s) => (y, t) { y = Neg(s)  t = Add(s, x) }"
    source, x = model_from_text(text), torch.nn.Parameter(torch.tensor(X).bfloat16())
    session = braze.compile(source, state={"s": "t"}, target="reference").session()
    session.set_state({"s": x})
    assert torch.equal(torch.from_dlpack(session(x)), -x)
    assert torch.equal(torch.from_dlpack(session.get_state()["s"]), x + x)
    y, _ = braze.evaluate(braze.parse(source), {"x": x, "s": OnlyDLPack(x.detach())})
    assert torch.equal(torch.from_dlpack(y), -x)
    np.testing.assert_array_equal(check_inputs({"x": x})["x"], BITS, strict=True)


def test_a_function_takes_tensors_as_examples_and_as_constants():
    w = torch.nn.Parameter(torch.tensor(X.T))

    @braze.function(x=torch.ones(2, 3))
    def layer(x):
        return (x @ w + x @ w) * torch.tensor(2) + x.builder.constant(w[0])

    assert str(braze.parse(layer)).count("graph.constant") == 3
    (y,) = braze.evaluate(layer, {"x": w.T})
    np.testing.assert_array_equal(y, 4 * X @ X.T + X.T[0])
