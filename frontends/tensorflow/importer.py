"""Frozen TensorFlow graphs, by way of tf2onnx and the ONNX importer."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from onnx import ModelProto
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.locations import LocatedError, named
from ...errors import BrazeError
from ..onnx import import_model
from .repairs import resize_by_sizes, with_exact_divisions

# The newest opset that tf2onnx is tested with.
_OPSET = 18

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_NOT_OUTPUTS = ("Const", "Placeholder", "PlaceholderWithDefault")


def import_graph_def(
    path: Path, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str] = ()
) -> ModuleOp:
    """Import a `.pb` file. Without `outputs`, they are the results of the nodes that none reads."""
    try:
        return import_model(_convert(path, shapes, outputs), shapes)
    except LocatedError:
        raise
    except BrazeError as error:
        raise LocatedError(named(str(path)), str(error)) from None


def _convert(path: Path, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str]) -> ModelProto:
    try:
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise BrazeError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None
    tf, tf2onnx = _libraries()
    with _reported("it is not a frozen GraphDef"):
        graph = _graph_of(tf, tf.compat.v1.GraphDef.FromString(data))
    names = list(outputs) or _unread_results(graph)
    results = [_tensor(graph, name).name for name in names]
    if len(set(results)) < len(results):
        raise BrazeError("an output is named twice")
    nodes = [result.rpartition(":")[0] for result in results]
    # tf2onnx reads the default graph too, which is the caller's.
    with _reported("tf2onnx cannot convert it"), tf.Graph().as_default():
        needed = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), nodes)
        inputs = {f"{name}:0": name for name in _placeholders(needed)}
        rankless = [name for name in inputs if graph.get_tensor_by_name(name).shape.rank is None]
        if missing := [inputs[name] for name in rankless if inputs[name] not in shapes]:
            raise BrazeError(f"the input {missing[0]!r} has no rank in the graph; give its shape")
        # Grappler inlines functions and folds what tf2onnx needs as constants.
        simplified = tf2onnx.tf_loader.tf_optimize(list(inputs), results, needed)
        converted = tf2onnx.tfonnx.process_tf_graph(
            _graph_of(tf, with_exact_divisions(tf, _graph_of(tf, simplified))),
            opset=_OPSET,
            input_names=list(inputs),
            output_names=results,
            shape_override={name: list(shapes[inputs[name]]) for name in rankless},
            tensors_to_rename=inputs | dict(zip(results, names, strict=True)),
            continue_on_error=False,
        )
        resize_by_sizes(converted)
        model = converted.make_model(path.name)
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")  # tf2onnx numbers them, differently on each call
    return model


def _libraries() -> tuple[Any, Any]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # or it reports each session that it starts
    try:
        return import_module("tensorflow"), import_module("tf2onnx")
    except ImportError as error:
        raise BrazeError(
            f"reading a .pb file needs tensorflow and tf2onnx ({error});"
            " install them with: pip install 'braze[tensorflow]'"
        ) from None


def _graph_of(tf: Any, graph_def: Any) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def _unread_results(graph: Any) -> list[str]:
    nodes = graph.get_operations()
    read = {source for op in nodes for source in (*op.control_inputs, *[x.op for x in op.inputs])}
    last = [op for op in nodes if op not in read and op.type not in _NOT_OUTPUTS]
    if names := [result.name.removesuffix(":0") for op in last for result in op.outputs]:
        return names
    raise BrazeError("the graph has no outputs that can be inferred; name them")


def _tensor(graph: Any, name: str) -> Any:
    try:
        return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except (KeyError, ValueError):
        raise BrazeError(f"the graph has no tensor {name!r}") from None


def _placeholders(graph_def: Any) -> list[str]:
    if variables := [node.name for node in graph_def.node if node.op in _VARIABLES]:
        raise BrazeError(f"the graph is not frozen: {variables[0]!r} is a variable")
    return [node.name for node in graph_def.node if node.op == "Placeholder"]


@contextmanager
def _reported(failure: str) -> Iterator[None]:
    """Both libraries raise errors of any type, and log much besides. One message is enough."""
    levels = {each: each.level for each in map(logging.getLogger, ("tensorflow", "tf2onnx"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    except (BrazeError, MemoryError):
        raise
    except Exception as error:
        raise BrazeError(f"{failure}: {error}") from None
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
