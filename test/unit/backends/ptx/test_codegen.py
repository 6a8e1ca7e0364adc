"""The PTX emitter obeys the IR, and gives one clear error for what LLVM or a GPU would refuse."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.gpu_target import TARGET
from support.programs import module_of

import braze
from braze.backends.ptx.codegen import emit_kernels
from braze.dialects.core.text import parse_module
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


REVERSE = """
loop.kernel @reverse(%x: !loop.buffer<f32[@n, 64]>, %y: !loop.buffer<f32[@n, 64]>) {
  %t = loop.thread count = 64 : i64
  %first = loop.alloc FIRST
  %second = loop.alloc SECOND
  loop.parallel %i = 0 to @n {
    %0 = loop.load %x[%i * 64 + %t] : f32
    %1 = scalar.add %0, %0 : f32
    loop.store %first[%t], %0
    loop.store %second[%t], %1
    loop.sync
    %2 = loop.load %first[63 - %t] : f32
    %3 = loop.load %second[%t] : f32
    %4 = scalar.sub %2, %3 : f32
    loop.store %y[%i * 64 + %t], %4
    loop.sync
  }
}
func.func @main(%x: !loop.buffer<f32[@n, 64]>, %y: !loop.buffer<f32[@n, 64]>)
    attributes {inputs = ["x"], outputs = ["y"]} {
  loop.call @reverse(%x, %y)
  func.return
}
"""


def reverse(first, second, size=64):
    text = REVERSE.replace("FIRST", f"{first} : !loop.buffer<f32[{size}]>")
    return parse_module(text.replace("SECOND", f"{second} : !loop.buffer<f32[64]>"))


@pytest.mark.parametrize(
    "first, second, shared_bytes",
    [("", "", [512]), ("space = global", "", [256]), ("space = global", "space = global", [])],
)
def test_buffers_lie_in_the_spaces_that_the_text_names(first, second, shared_bytes):
    x = np.arange(3 * 64, dtype=np.float32).reshape(3, 64)
    module = lowered(reverse(first, second))
    declared = re.findall(r"\.shared .*\[(\d+)\]", emit_kernels(module).ptx)
    assert list(map(int, declared)) == shared_bytes
    for got in (braze.evaluate(module, {"x": x})[0], braze.compile(module, target=TARGET)(x)):
        np.testing.assert_array_equal(got, x[:, ::-1] - 2 * x)


@pytest.mark.parametrize(
    "size, message",
    [(25345, "at byte 101380, but a block has 101376"), ("@n * 64", "cannot have an open size")],
)
def test_what_shared_memory_cannot_hold(size, message):
    with pytest.raises(braze.BrazeError, match=f":4:.*{message}"):
        braze.compile(reverse("space = shared", "", size), target="sm_80-sim")


@pytest.mark.parametrize("size, asked", [(12224, 0), (12288, 49152 + 256), (25280, 101376)])
def test_more_than_48_kib_are_asked_for_at_the_launch(size, asked):
    x = np.arange(3 * 64, dtype=np.float32).reshape(3, 64)
    module = lowered(reverse("space = shared", "space = shared", size))
    assert emit_kernels(module).kernels["reverse"].shared_bytes == asked
    np.testing.assert_array_equal(braze.compile(module, target=TARGET)(x), x[:, ::-1] - 2 * x)


def test_a_cpu_has_no_shared_memory():
    lines = REVERSE.replace("%t = loop.thread count = 64", "%t = loop.index 0").split("\n")
    text = "\n".join(line for line in lines if "loop.sync" not in line)
    text = re.sub("FIRST|SECOND", "space = shared : !loop.buffer<f32[64]>", text)
    with pytest.raises(braze.BrazeError, match=r":4:.*a CPU has no shared memory"):
        braze.compile(parse_module(text))
