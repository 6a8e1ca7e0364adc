"""Seeded chains of the ONNX operators that change a shape, on an open axis."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FAR = 2**63 - 1
CHANNELS = 2


class Chain:
    """Each step takes a tensor of 1 x CHANNELS x length to another."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.nodes, self.constants = [], []

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{number}" for number in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, values):
        self.constants.append(
            numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}")
        )
        return self.constants[-1].name

    def length(self, x):
        return self.op("Shape", x, start=2)

    def cut(self, x, start, end, step=1):
        bounds = [each if isinstance(each, str) else [each] for each in (start, end)]
        return self.op("Slice", x, *bounds, [2], [step])

    def crop(self, x):
        return self.cut(x, self.rng.randint(0, 2), -self.rng.randint(1, 2))

    def stride(self, x):
        return self.cut(x, self.rng.randint(0, 1), FAR, self.rng.randint(2, 3))

    def reverse(self, x):
        return self.cut(x, -self.rng.randint(1, 2), self.rng.choice([0, -FAR]), -1)

    def reverse_stride(self, x):
        return self.cut(x, -1, -FAR, -2)

    def tail(self, x):
        return self.cut(x, -self.rng.randint(20, 60), FAR)

    def open_bounds(self, x):
        """They may have either sign."""
        start = self.op("Sub", self.op("Div", self.length(x), [5]), [self.rng.randint(0, 1)])
        return self.cut(x, start, self.op("Sub", self.length(x), [self.rng.randint(0, 3)]))

    def from_open_end(self, x):
        return self.cut(x, self.op("Div", self.length(x), [-2]), FAR)

    def pad(self, x):
        return self.op("Pad", x, [self.rng.randint(0, 3), self.rng.randint(1, 3)], "", [2])

    def pad_to_multiple(self, x):
        spare = self.op("Mod", self.op("Neg", self.length(x)), [self.rng.randint(3, 5)])
        return self.op("Pad", x, self.op("Concat", [0], spare, axis=0), "", [2])

    def reflect(self, x):
        mode = self.rng.choice(["reflect", "edge", "wrap"])
        return self.op("Pad", self.op("Pad", x, [1, 2], "", [2]), [2, 1], "", [2], mode=mode)

    def concat(self, x):
        return self.op("Concat", self.stride(x), x, axis=2)

    def split(self, x):
        pieces = self.op("Split", self.pad(self.pad(x)), outputs=2, axis=2, num_outputs=2)
        return self.rng.choice(pieces)

    def reshape(self, x):
        transposed = self.op("Transpose", self.pad(x), perm=[0, 2, 1])
        return self.op("Reshape", transposed, [1, CHANNELS, -1])

    def tile(self, x):
        return self.op("Tile", x, [1, 1, 2])

    def expand(self, x):
        repeated = self.op("Expand", self.op("Unsqueeze", self.pad(x), [3]), [1, 1, 1, 2])
        return self.op("Reshape", repeated, [1, CHANNELS, -1])

    def conv(self, x):
        weights = np.float32([self.rng.uniform(-1, 1) for _ in range(CHANNELS**2 * 3)])
        kernel = weights.reshape(CHANNELS, CHANNELS, 3)
        return self.op("Conv", self.pad(x), kernel, strides=[2], pads=[1, 1])

    def pool(self, x):
        kind, ceil = self.rng.choice(["MaxPool", "AveragePool"]), self.rng.randint(0, 1)
        padded = self.op("Pad", x, [2, 1], "", [2])
        return self.op(kind, padded, kernel_shape=[3], strides=[2], ceil_mode=ceil)

    def resize(self, x):
        scales = np.float32([1, 1, self.rng.choice([1.5, 2])])
        return self.op("Resize", self.pad(x), "", scales, mode="nearest")

    def range(self, x):
        positions = self.op("Range", 1, self.op("Squeeze", self.length(x)), 2)
        return self.op("Gather", x, positions, axis=2)

    def model(self, y):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, CHANNELS, "n"])
        outputs = [helper.make_empty_tensor_value_info(y)]
        graph = helper.make_graph(self.nodes, "chain", [x], outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


# About what each step multiplies the length by.
STEPS = {
    "crop": 0.95, "stride": 0.4, "reverse": 1, "reverse_stride": 0.5, "tail": 0.9,
    "open_bounds": 0.8, "from_open_end": 0.5, "pad": 1.05, "pad_to_multiple": 1, "reflect": 1.1,
    "concat": 1.4, "split": 0.5, "reshape": 1, "tile": 2, "expand": 2, "conv": 0.5, "pool": 0.5,
    "resize": 1.75, "range": 0.5,
}  # fmt: skip


def chain_model(seed, depth, steps=tuple(STEPS)):
    """Steps that grow and shrink the axis take turns, so that its length stays about the same."""
    chain, x, scale = Chain(seed), "x", 1
    for _ in range(depth):
        fitting = [name for name in steps if 0.4 <= scale * STEPS[name] <= 2.5]
        name = chain.rng.choice(fitting or steps)
        x, scale = getattr(chain, name)(x), scale * STEPS[name]
        if chain.rng.random() < 0.5:
            x = chain.op("Sin", x)
    return chain.model(x)
