"""What a program costs in memory written, as the loop level's evaluator sees it."""

from unittest import mock

import braze
from braze.backends.reference.memory import Buffer
from braze.dialects import loop


def lowered(source):
    module = braze.parse(source)
    braze.Pipeline.default().run(module)
    return module


def count_kernels(module):
    return sum(isinstance(op, loop.KernelOp) for op in module.ops)


def outputs_and_stores(module, inputs):
    """Also the number of elements that are written, a donated input's first copy included."""
    counts, write = [], Buffer.write

    def counting(buffer, offsets, values):
        counts.append(offsets.size)
        write(buffer, offsets, values)

    with mock.patch.object(Buffer, "write", counting):
        return braze.evaluate(module, inputs), sum(counts)
