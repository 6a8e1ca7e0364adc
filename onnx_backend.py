"""Braze behind the interface of `onnx.backend`. The module itself serves as the back end:

outputs = braze.onnx_backend.prepare(model).run([x])
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, ValuesView
from typing import Any

from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

from .driver import api
from .driver.interface import Model
from .errors import BrazeError, OpenSizeError
from .frontends.common.needs import ValuesNeeded
from .frontends.onnx.ports import has_open_inputs
from .runtime.arrays import host_array

__all__ = [
    "Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device",
]  # fmt: skip

_TARGETS = {"CPU": "cpu", "CPU:0": "cpu", "CUDA": "cuda", "CUDA:0": "cuda"}

# ONNX's test runner hands a case's tolerances to `prepare`.
_IGNORED_OPTIONS = ("rtol", "atol")


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """From a mapping, a list or one array. The outputs can be indexed by name too."""
        names = [port.name for port in self.model.inputs]
        return self._outputs(*self.model.run(_by_name(names, inputs)))


class Backend(base.Backend):
    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            api.parse(model, shapes=kwargs.get("shapes"))
        except BrazeError as error:
            is_open = has_open_inputs(model, kwargs.get("shapes") or {})
            can_wait = isinstance(error, ValuesNeeded | OpenSizeError if is_open else ValuesNeeded)
            return can_wait and cls.supports_device(device)
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """The keywords are those of `braze.compile`."""
        if device not in _TARGETS:
            raise BrazeError(f"the device {device!r} is unknown: choose CPU or CUDA")
        options = {name: value for name, value in kwargs.items() if name not in _IGNORED_OPTIONS}
        options.setdefault("target", _TARGETS[device])
        return BackendRep(api.compile(model, **options))

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """In the newest opset of the node's domain, unless `opset_version` names one."""
        given = _by_name([name for name in node.input if name], inputs)
        arrays = {name: host_array(value, "input", name) for name, value in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [ValueInfoProto(name=name) for name in node.output if name]
        _, newest = defs.C.schema_version_map().get(node.domain, (1, 1))
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", newest))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs
        )

    @classmethod
    def supports_device(cls, device: str) -> bool:
        if _TARGETS.get(device) == "cuda":
            from .runtime.cuda.driver import cuda_device

            try:
                cuda_device()
            except BrazeError:
                return False
        return device in _TARGETS


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    arrays = inputs if isinstance(inputs, list | tuple | ValuesView) else [inputs]
    if len(arrays) != len(names):
        raise BrazeError(f"{len(arrays)} inputs given, but the model takes {len(names)}")
    return dict(zip(names, arrays, strict=True))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
