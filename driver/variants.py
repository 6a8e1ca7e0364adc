"""ONNX models that are compiled again at a call.

A model whose shapes depend on an input's value, as in `Reshape(x, shape)`, cannot be compiled until
that value comes. Each call then looks up a variant by the bytes of those inputs, and compiles one
if there is none. A call that overrides an initializer, or the seed of random numbers, gets a
variant in the same way.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from numpy.typing import NDArray

from ..dialects.core.types.files import Stamp, stamp_of, watching_reads
from ..errors import BrazeError
from ..runtime.cuda.arrays import Borrowed, as_input
from ..runtime.destinations import Offer
from ..runtime.float_environment import default_float_environment
from ..runtime.signature import Signature, as_array
from .garbage import gc_paused
from .interface import Model, Recipe, Run, Stats, accept_extra_inputs, allow_profile
from .request import Request

if TYPE_CHECKING:
    from ..frontends.onnx import OnnxModel

Build: TypeAlias = Callable[[Request], Model]
Reread: TypeAlias = Callable[[], "OnnxModel"]

# Each variant has its own code, and may have its own packed weights. Most callers need a few.
MAX_VARIANTS = 16


def model_with_variants(request: Request, build: Build) -> Model:
    try:
        with watching_reads() as stamps:
            reread = _reader(request, stamps)
            model = build(request)
    except BrazeError as error:
        from ..frontends.common.needs import ValuesNeeded

        if not isinstance(error, ValuesNeeded):
            raise
        if request.state:
            name = min(error.names)
            raise BrazeError(
                f"state needs a model that can be compiled before its call, but a shape depends on"
                f" the value of the input {name!r}; make it an initializer"
            ) from None
        return _Variants(error.model, request, build, error.names).as_model()
    if reread and not model.state:
        accept_extra_inputs(model, _Overrides(reread, request, build))
    return model


class _Overrides:
    """Handles calls that override initializers. It reads the model again at the first such call."""

    def __init__(self, reread: Reread, request: Request, build: Build) -> None:
        self._reread, self._request, self._build = reread, replace(request, source=""), build

    def __call__(self) -> Run:
        return self._variants.run

    @cached_property
    def _variants(self) -> _Variants:
        return _Variants(self._reread(), self._request, self._build)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._request.pipeline is not None:  # Its passes may not pickle, and the model must.
            return NoneType, ()
        return _Overrides, (self._reread, self._request, self._build)


def _fresh_variants(*arguments: Any) -> Model:
    return _Variants(*arguments).as_model()


class _Variants:
    """The compiled forms of one model, of which the most recently used are kept."""

    def __init__(
        self, source: OnnxModel, request: Request, build: Build, deciding: Collection[str] = ()
    ) -> None:
        from .targets import names_gpu

        source.read_weights()
        self._source, self._request, self._build = source, request, build
        self._is_for_gpu = names_gpu(request.target)
        self._deciding = frozenset(deciding)
        """The inputs whose values decide a shape. Compiling with some may show that more do."""
        self._signatures: dict[frozenset[str], Signature] = {}
        self._models: OrderedDict[Hashable, Model] = OrderedDict()
        self._latest: Model | None = None
        self._lock = threading.Lock()
        self._compiling = threading.Lock()
        """Apart from `_lock`, so that a call whose variant exists never waits for the compiler."""

    def as_model(self) -> Model:
        from .gpu import with_gpu_variants
        from .targets import SIMULATORS

        shapes = self._request.shapes
        signature = Signature(self._source.inputs(shapes), self._source.outputs(shapes))
        parts = signature, self.run, self._stats, self._recipe, self._refuse_to_save
        model = Model(*parts, run_with_offer=self._run_with_offer)
        if not self._is_for_gpu:
            allow_profile(model, self._profile)
            return model
        is_simulated = self._request.target in SIMULATORS
        return with_gpu_variants(model, is_simulated, lambda x: self._variant(self._checked(x)))

    def run(self, inputs: Mapping[str, Any]) -> list[NDArray[Any]]:
        arrays = self._checked(inputs)
        return self._variant(arrays).run(inputs if self._is_for_gpu else arrays)

    def _run_with_offer(self, inputs: Mapping[str, Any], offer: Offer) -> list[NDArray[Any]]:
        arrays = self._checked(inputs)
        return self._variant(arrays)._run_with_offer(inputs if self._is_for_gpu else arrays, offer)

    def _profile(self, inputs: Any, _: object, seconds: float) -> Any:
        if inputs is None:
            raise BrazeError("a shape depends on the value of an input, so a profile needs inputs")
        arrays = self._checked(inputs)
        return self._variant(arrays).profile(arrays, seconds=seconds)

    def _variant(self, arrays: Mapping[str, Any]) -> Model:
        if (model := self._find(arrays)) is None:
            with self._compiling:
                model = self._find(arrays) or self._compile(arrays)
        self._latest = model
        return model

    def _checked(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        names = frozenset(inputs if isinstance(inputs, Mapping) else ())
        signature = self._signatures.get(names)
        signature = signature or Signature(self._source.inputs(self._request.shapes, names), [])
        arrays, _ = signature.bind_as(inputs, as_input if self._is_for_gpu else as_array)
        self._signatures[names] = signature
        return {port.name: array for port, array in zip(signature.inputs, arrays, strict=True)}

    def _values(self, arrays: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        values = {name: array for name, array in arrays.items() if name in self._deciding}
        if on_device := [name for name, array in values.items() if isinstance(array, Borrowed)]:
            raise BrazeError(f"input {on_device[0]!r} decides a shape, so it cannot be on the GPU")
        return values

    def _key(self, arrays: Mapping[str, NDArray[Any]]) -> Hashable:
        values = [(name, x.shape, x.tobytes()) for name, x in self._values(arrays).items()]
        return *arrays, *values

    def _find(self, arrays: Mapping[str, NDArray[Any]]) -> Model | None:
        key = self._key(arrays)
        with self._lock:
            if key in self._models:
                self._models.move_to_end(key)
            return self._models.get(key)

    def _compile(self, arrays: Mapping[str, NDArray[Any]]) -> Model:
        from ..frontends.common.needs import ValuesNeeded

        module = None
        while module is None:
            try:
                with gc_paused(), default_float_environment():
                    module = self._source.module(self._request.shapes, arrays, self._values(arrays))
            except ValuesNeeded as need:
                self._deciding = self._deciding.union(need.names)
        model = self._build(replace(self._request, source=module, shapes={}, outputs=()))
        with self._lock:
            self._models[self._key(arrays)] = model
            if len(self._models) > MAX_VARIANTS:
                self._models.popitem(last=False)
        return model

    def _stats(self) -> Stats:
        return self._latest.stats if self._latest else Stats(0, 0)

    def _recipe(self) -> Recipe:
        request = replace(self._request, source="")
        return _fresh_variants, (self._source, request, self._build, self._deciding)

    def _refuse_to_save(self, _: str) -> NoReturn:
        names = " and ".join(map(repr, sorted(self._deciding)))
        raise BrazeError(
            f"the model cannot be saved: a shape depends on the value of the input {names};"
            " make it an initializer"
        )


def _reader(request: Request, stamps: Mapping[str, Stamp | None]) -> Reread | None:
    """A function that reads the model again, or `None` if no call can override anything.

    A file is not opened to find that out, because a model from the cache must not import onnx.
    Compiling fills `stamps` later, with the versions of the files that it reads.
    """
    if request.filename is not None:
        path = os.path.abspath(request.filename)
        is_onnx = path.lower().endswith((".onnx", ".onnxtxt"))
        return partial(_read_unchanged, path, stamp_of(path), stamps) if is_onnx else None
    onnx, source = sys.modules.get("onnx"), request.source
    if onnx is None or not isinstance(source, onnx.ModelProto):
        return None
    from ..frontends.onnx import OnnxModel
    from ..frontends.onnx.ports import has_optional_inputs

    proto: Any = source
    return partial(OnnxModel, deepcopy(proto)) if has_optional_inputs(proto) else None


def _read_unchanged(
    path: str, stamp: Stamp | None, stamps: Mapping[str, Stamp | None] = {}
) -> OnnxModel:
    """Read a model again, unless it or its external data has changed since it was compiled."""
    from ..frontends.onnx import OnnxModel

    changed = [path]
    if stamp_of(path) == stamp:
        with watching_reads() as found:
            (model := OnnxModel(Path(path))).read_weights()
        changed = [name for name in found if stamps.get(name, found[name]) != found[name]]
        if not changed:
            return model
    raise BrazeError(f"no initializer can be overridden, as {changed[0]} has changed")
