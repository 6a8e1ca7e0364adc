"""PyTorch's tensors and streams on real hardware. `stand_in/` has the same without a GPU."""

from types import SimpleNamespace

import pytest
from models.oracle import model_from_text
from support.gpu_target import TARGET

import braze

pytestmark = pytest.mark.skipif(TARGET.endswith("-sim"), reason="it needs a GPU: see `make gpu`")
SLOW_CYCLES = 20_000_000


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_work_that_is_still_queued_is_waited_for(has_own_stream):
    import torch

    model = braze.compile(model_from_text("g (float[n] x) => (y) { y = Neg(x) }"), target=TARGET)

    def negated(x):
        return torch.from_dlpack(model.run_on_device({"x": x})[0])

    stream = torch.cuda.Stream() if has_own_stream else torch.cuda.default_stream()
    other = torch.full((1000,), 77.0, device="cuda")
    for value in range(1, 4):
        with torch.cuda.stream(stream):
            x = torch.zeros(1000, device="cuda")
            torch.cuda._sleep(SLOW_CYCLES)
            y = negated(x.add_(value))
            torch.cuda._sleep(SLOW_CYCLES)
            doubled = y * 2
        del y
        negated(other)  # It is given the memory of `y`.
        torch.cuda.synchronize()
        assert (doubled == -2 * value).all()


@pytest.mark.parametrize("start", [0, 1])
def test_results_go_into_the_callers_tensors_after_their_queued_work(start):
    import torch

    text = "g (float[n] x) => (y, z) { y = Neg(x)  z = Cast<to=16>(x) }"
    model = braze.compile(model_from_text(text), target=TARGET)
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(1000, device="cuda", requires_grad=True)
        memory, z = torch.zeros(1002, device="cuda"), torch.empty_like(x, dtype=torch.bfloat16)
        model.run_on_device({"x": x})
        torch.cuda._sleep(SLOW_CYCLES)
        y = memory.fill_(7)[start:][:1000]
        assert model.run_on_device({"x": x}, out=[y, z])[0] is y
        assert y.equal(-x) and z.equal(x.bfloat16()) and (memory == 7).sum() == 2
        assert torch.from_dlpack(model.run_on_device({"x": x})[1]).equal(z)
    with pytest.raises(braze.BrazeError, match="overlaps input 'x'"):
        model.run_on_device({"x": y}, out={"y": y})


def test_an_array_that_has_only_dlpack():
    import torch

    model = braze.compile(model_from_text("g (float[n] x) => (y) { y = Neg(x) }"), target=TARGET)
    x, y = torch.randn(2, 1000, device="cuda")
    given, out = (
        SimpleNamespace(__dlpack__=each.__dlpack__, __dlpack_device__=each.__dlpack_device__)
        for each in (x, y)
    )
    model.run_on_device({"x": given}, out=out)
    assert y.equal(-x)
