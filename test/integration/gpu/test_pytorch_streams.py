"""PyTorch's tensors and streams on real hardware. `stand_in/` has the same without a GPU."""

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
