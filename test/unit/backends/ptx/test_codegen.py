"""What LLVM would end the process for, or a GPU would refuse, is one clear error."""

from dataclasses import replace

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze.backends.ptx.codegen import emit_kernels
from braze.dialects.targets.target import GPU_TARGETS, set_target

X = np.zeros(5, np.float32)
SM_80 = GPU_TARGETS["sm_80"]


def lowered(module, target=SM_80, without=None):
    set_target(module, target)
    braze.Pipeline(*[name for name in braze.Pipeline.default().names if name != without]).run(
        module
    )
    return module


@pytest.mark.parametrize("change", [{"cpu": "sm_20"}, {"features": "+ptx32"}])
def test_an_unknown_gpu(change):
    module = lowered(module_of(lambda b, x: -x, x=X), replace(SM_80, **change))
    with pytest.raises(braze.BrazeError, match="PTX needs a target of nvptx64: sm_80 with"):
        emit_kernels(module)


def test_a_function_that_was_not_expanded():
    module = lowered(module_of(lambda b, x: b.exp(x), x=X), without="expand-math")
    with pytest.raises(braze.BrazeError, match="no C library to give expf; run expand-math"):
        emit_kernels(module)


def test_too_many_parameters():
    pieces = {f"x{number}": X[:1] for number in range(510)}
    module = lowered(module_of(lambda b, *each: b.concat(each, 0), **pieces))
    with pytest.raises(braze.BrazeError, match="at most 510 buffers and sizes"):
        emit_kernels(module)
