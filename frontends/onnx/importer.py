"""From an ONNX model to a module of graph IR.

`resolver.py` first finds what each node means, and reports all unsupported operators at once.
`scope.py` then goes through the nodes in order, and calls each one's converter from `operators/`.
If that shows two open sizes to be equal, the import starts again with one name for both.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto
from onnx.helper import make_tensor_value_info
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ...dialects.core import program
from ...dialects.core.locations import LocatedError, named
from ...dialects.core.types.files import Stamp, changed_error, settled_stamp, stamp_of
from ...dialects.core.types.literal import Array
from ...dialects.core.types.spec import Port, Spec
from ...dialects.graph import Tensor
from ...errors import BrazeError
from ..common.assumptions import Assumptions
from .builder import NodeBuilder
from .ports import SEED, declared_outputs, input_ports, takes_seed
from .reader import read_model
from .resolver import checked_graph
from .scope import Scope
from .tensors import embed_data
from .values import described

_Shapes = Mapping[str, Sequence[int]]


def import_model(source: Path | ModelProto, shapes: _Shapes | None = None) -> ModuleOp:
    """Import a model, or a `.onnx` or `.onnxtxt` file. `shapes` fixes inputs' open sizes."""
    return OnnxModel(source).module(shapes or {})


class OnnxModel:
    """An ONNX model that is read and checked once, and imported once for each variant."""

    _stamp: Stamp | None = None
    """The version of the model's file, for as long as its tensors refer to that file."""

    def __init__(self, source: Path | ModelProto) -> None:
        self._name = "" if isinstance(source, ModelProto) else str(source)
        self._path = Path(self._name).absolute() if self._name else None
        self._stamp = settled_stamp(self._name) if self._name else None
        with self._naming_the_file():
            self._proto = source if isinstance(source, ModelProto) else read_model(Path(source))
            self._graph = checked_graph(self._proto)

    def read_weights(self) -> None:
        """Read the weights into memory, so that the files may change and a pickle needs none."""
        if self._path:
            embed_data(self._proto, self._path)
            self._check_unchanged()
            self._stamp = None
            self._graph = checked_graph(self._proto)

    def __getstate__(self) -> dict[str, object]:
        """The checked graph holds ONNX's schemas, which do not pickle."""
        return {name: value for name, value in vars(self).items() if name != "_graph"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._graph = checked_graph(self._proto)

    def inputs(self, shapes: _Shapes, given: Collection[str] = ()) -> list[Port]:
        """An input that has an initializer is a constant, unless it is among those `given`.

        So is the seed of random numbers.
        """
        seeds = [SEED] if SEED.name in given and takes_seed(self._proto) else []
        with self._naming_the_file():
            return input_ports(self._proto.graph, shapes, given) + seeds

    @property
    def weight_names(self) -> list[str]:
        """The initializers of floats."""
        stored = self._proto.graph.initializer
        floats = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
        return [each.name for each in stored if each.data_type in floats]

    def declare_inputs(self, weights: Collection[str]) -> None:
        """List these initializers among the graph's inputs, so that they can be `given`."""
        missing = set(weights) - {info.name for info in self._proto.graph.input}
        if missing:
            self._proto = self._proto if self._path else deepcopy(self._proto)
            stored = [each for each in self._proto.graph.initializer if each.name in missing]
            infos = [
                make_tensor_value_info(each.name, each.data_type, each.dims) for each in stored
            ]
            self._proto.graph.input.extend(infos)
            self._graph = checked_graph(self._proto)

    def outputs(self, shapes: _Shapes) -> list[Port]:
        """The outputs, as the model declares them."""
        with self._naming_the_file():
            return declared_outputs(self._proto, self.inputs(shapes))

    def module(
        self, shapes: _Shapes, given: Collection[str] = (), values: Mapping[str, Array] = {}
    ) -> ModuleOp:
        """The inputs in `values` are taken as constants. They are still passed, and ignored."""
        fixed = {name: array.shape for name, array in values.items()}
        declared = self.inputs({**shapes, **fixed}, given)
        assumptions = Assumptions()
        while True:
            inputs = [
                Port(name, Spec(tuple(map(assumptions.representative, spec.shape)), spec.dtype))
                for name, spec in declared
            ]
            # An attribute may be too large for f16.
            with self._naming_the_file(), np.errstate(over="ignore"):
                main = self._main_function(NodeBuilder(inputs, assumptions, self._path), values)
            if not assumptions.learned:
                self._check_unchanged()
                return program.new_module(main)
            assumptions.start_over()

    def _check_unchanged(self) -> None:
        if self._stamp and self._stamp != stamp_of(str(self._path)):
            raise changed_error(self._name)

    def _main_function(self, b: NodeBuilder, values: Mapping[str, Array]) -> FuncOp:
        arguments = dict(zip(b.input_names, map(b.tensor, b.block.args), strict=True))
        for name, array in values.items():
            b.location = named(name)
            arguments[name] = b.constant(array.copy())
        if SEED.name in arguments and takes_seed(self._proto):
            b.seed = arguments.pop(SEED.name)
        names = [info.name for info in self._proto.graph.output]
        outputs: list[Tensor] = []
        for name, value in zip(names, Scope(self._graph, b, arguments).run(), strict=True):
            if not isinstance(value, Tensor):
                raise BrazeError(f"the output {name!r} is {described(value)}, not a tensor")
            outputs.append(value)
        return b.finish(outputs, names)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except BrazeError as error:
            if isinstance(error, LocatedError) or not self._name:
                raise
            raise LocatedError(named(self._name), str(error)) from None
