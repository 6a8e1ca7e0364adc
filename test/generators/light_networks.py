"""The nine networks that come with the onnx package, given seeded random weights."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

NAMES = [
    "bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet",
    "squeezenet", "vgg19", "zfnet512",
]  # fmt: skip
FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def network(name):
    """It ends before its softmax, which would hide all but the largest score."""
    model = onnx.load(FOLDER / f"light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    shapes = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    layers = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    readers = {name: (node, n) for node in layers for n, name in enumerate(node.input)}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            weights = _weights(random, shapes[node.input[0]].tolist(), readers, node.output[0])
            graph.initializer.append(numpy_helper.from_array(weights, node.output[0]))
    if layers[-1].op_type == "Softmax":
        layers[-1].op_type = "Identity"
        layers[-1].ClearField("attribute")
    given = {each.name for each in graph.initializer}
    inputs = [info for info in graph.input if info.name not in given]
    del graph.node[:], graph.input[:]
    graph.node.extend(layers)
    graph.input.extend(inputs)
    model.ir_version = 4  # the first where an initializer need not be an input
    return model


def _weights(random, shape, readers, name):
    """Of a size that keeps the layers' results near 1."""
    reader, position = readers[name]
    while reader.op_type in ("Unsqueeze", "Reshape"):
        reader, position = readers[reader.output[0]]
    noise = random.random(shape, np.float32)
    noise -= 0.5
    if reader.op_type in ("Conv", "Gemm") and position == 1:
        fan_in = np.prod(shape[1:]) if reader.op_type == "Conv" else shape[-1]
        noise *= np.float32(np.sqrt(24 / fan_in))
        return noise
    is_factor = reader.op_type == "Mul" or (
        reader.op_type == "BatchNormalization" and position in (1, 4)
    )
    return noise * np.float32(0.2) + is_factor
