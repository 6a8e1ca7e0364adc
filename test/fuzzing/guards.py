"""Native code run with a forbidden page beside every input, output and temporary buffer.

An arena hides an overrun from one buffer into the next. Here each buffer gets pages of its own, and
lies flush against the page after it or the one before, so a stray access ends the process.
"""

import ctypes
import math
import mmap
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from unittest import mock

import numpy as np
from xdsl.passes import ModulePass

import braze
from braze.dialects import loop
from braze.dialects.core import program
from braze.dialects.core.attributes import SizeAttr
from braze.dialects.core.sizes import expr
from braze.dialects.core.sizes.capacity import upper_bound
from braze.dialects.core.sizes.open_sizes import data_sizes
from braze.dialects.core.types.values import spec_of
from braze.runtime.cpu import runner
from braze.runtime.cpu.program import Frame

PAGE = mmap.PAGESIZE


def pages(nbytes, forbidden):
    """Memory that is not zero, without the pages at the `forbidden` offsets."""
    memory = np.frombuffer(mmap.mmap(-1, nbytes), np.uint8)
    memory[:] = 0x7F
    for offset in forbidden:
        start = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(PAGE), 0) == 0
    return memory


def guarded_array(shape, dtype, at_end=True):
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    end = PAGE + nbytes + -nbytes % PAGE
    start = end - nbytes if at_end else PAGE
    return np.ndarray(shape, dtype, pages(end + PAGE, [0, end]), start)


def guarded_copy(array, at_end=True):
    copy = guarded_array(array.shape, array.dtype, at_end)
    copy[...] = array
    return copy


@dataclass(frozen=True)
class Spread(ModulePass):
    """Plan memory again, with a gap round each buffer of the arena and of the private areas."""

    name = "spread"
    at_end: bool = True
    gaps: dict = field(default_factory=dict)

    def apply(self, ctx, op):
        kernels = [each for each in op.ops if isinstance(each, loop.KernelOp)]
        main = program.main_function(op)
        self.gaps[Frame.ARENA] = self._spread([main], data_sizes(main))
        self.gaps[Frame.PRIVATE] = self._spread(kernels, data_sizes(main))

    def _spread(self, scopes, from_data):
        gaps = [0]
        for op in [op for scope in scopes for op in scope.walk() if isinstance(op, loop.AllocOp)]:
            nbytes = expr.maximum(upper_bound(spec_of(op.result).nbytes, from_data), 0)
            start = gaps[-1] + PAGE
            gaps.append(start + expr.ceildiv(nbytes, PAGE) * PAGE)
            op.properties["offset"] = SizeAttr(gaps[-1] - nbytes if self.at_end else start)
        return gaps


def guarded_model(source, at_end=True, pipeline=None, **options):
    """A function from inputs to outputs."""
    spread = Spread(at_end)
    pipeline = (pipeline or braze.Pipeline.default(**options)).insert_after("plan-memory", spread)
    model = braze.compile(source, pipeline=pipeline, cache=False)

    # A call that compiles a variant for its shapes plans other gaps, which hold only for those.
    general, by_shapes = dict(spread.gaps), {}

    def run(inputs):
        shapes = frozenset((name, x.shape) for name, x in inputs.items())
        spread.gaps.update(by_shapes.get(shapes, general))
        with _guarding(spread):
            results = model.run({name: guarded_copy(x, at_end) for name, x in inputs.items()})
        by_shapes[shapes] = dict(spread.gaps)
        return results

    return run


@contextmanager
def _guarding(spread):
    make_plan = runner.Plan

    def guarded_plan(*, sizes, threads, frame, outputs, owners, **rest):
        for word, copies in ((Frame.ARENA, 1), (Frame.PRIVATE, threads)):
            gaps = [expr.evaluate(gap, sizes) for gap in spread.gaps[word]]
            stride = frame[Frame.PRIVATE_BYTES] = gaps[-1] + PAGE
            memory = pages(stride * copies, [n * stride + g for n in range(copies) for g in gaps])
            frame[word], owners = memory.ctypes.data, (owners, memory)
        outputs = [
            slot._replace(key=partial(guarded_array, slot.shape, slot.dtype, spread.at_end))
            for slot in outputs
        ]
        return make_plan(
            sizes=sizes, threads=threads, frame=frame, outputs=outputs, owners=owners, **rest
        )

    with mock.patch.object(runner, "Plan", guarded_plan):
        yield
