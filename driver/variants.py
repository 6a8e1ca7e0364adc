"""Models that are compiled again at a call.

Each such compilation is a variant, and the most recently used are kept. A call gets its own if:

- a shape depends on an input's value, as in `Reshape(x, shape)`. The key is that input's bytes.
- it overrides an initializer, or the seed of random numbers. The key is the inputs' names.
- the model cannot be compiled with open sizes, or the call's sizes break what the open code
  assumes. The key is the inputs' shapes.
"""

from __future__ import annotations

import sys
import threading
import traceback
import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from types import NoneType
from typing import Any, NoReturn, TypeAlias

from numpy.typing import NDArray

from ..dialects.core.sizes import expr
from ..dialects.core.sizes.requirements import guards_division
from ..dialects.core.types.files import watching_reads
from ..errors import BrazeError, OpenSizeError
from ..runtime.cuda.arrays import Borrowed, as_input
from ..runtime.destinations import Offer
from ..runtime.float_environment import default_float_environment
from ..runtime.signature import Signature, as_array
from .garbage import gc_paused
from .interface import Model, Recipe, Stats, allow_profile, allow_variants
from .request import Request
from .rereading import Importable, Reread, SourceChanged, kept, reader
from .rereading import read_unchanged as _read_unchanged  # noqa: F401 - pickles name it here.

Build: TypeAlias = Callable[[Request], Model]

# Each variant has its own code, and may have its own packed weights. Most callers need a few.
MAX_VARIANTS = 16

_OWN_FRAMES = ("braze", "contextlib")


def model_with_variants(request: Request, build: Build) -> Model:
    try:
        with watching_reads() as stamps:
            reread = reader(request, stamps)
            model = build(request)
    except OpenSizeError as error:
        source = None if request.state else kept(request)
        if source is None:
            raise
        if not _has_open_size(Signature(source.inputs(request.shapes), [])):
            raise BrazeError(error.obstacle) from None  # The advice to give shapes would mislead.
        variants = _Variants(lambda: source, request, build, obstacle=error.obstacle)
        model = variants.as_model()
        variants.warn(error.obstacle)
        return model
    except BrazeError as error:
        from ..frontends.common.needs import ValuesNeeded

        if not isinstance(error, ValuesNeeded) or (source := kept(request)) is None:
            raise
        if request.state:
            name = min(error.names)
            raise BrazeError(
                f"state needs a model that can be compiled before its call, but a shape depends on"
                f" the value of the input {name!r}; make it an initializer"
            ) from None
        return _fresh_variants(source, request, build, error.names)
    if reread and not model.state:
        allow_variants(model, _Overrides(reread, request, build))
    return model


class _Overrides:
    """Finds variants for the calls that a compiled model refuses, by reading its source again."""

    def __init__(self, reread: Reread, request: Request, build: Build) -> None:
        self._reread, self._request, self._build = reread, replace(request, source=""), build

    def __call__(
        self, signature: Signature, inputs: Mapping[str, Any], error: BrazeError
    ) -> Model | None:
        if isinstance(inputs, Mapping) and inputs.keys() > {name for name, _ in signature.inputs}:
            try:
                return self._variants.variant(inputs)
            except SourceChanged as reason:
                raise BrazeError(
                    f"{error}; no initializer can be overridden, as {reason}"
                ) from None
        try:
            objection = _objection(signature, signature.arrays(inputs, self._variants.convert))
            return self._variants.variant(inputs, objection) if objection else None
        except SourceChanged as reason:
            raise BrazeError(f"{error}; it cannot be compiled for, as {reason}") from None
        except BrazeError:  # The call is wrong for the source too.
            return None

    @cached_property
    def _variants(self) -> _Variants:
        return _Variants(self._reread, self._request, self._build)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._request.pipeline is not None:  # Its passes may not pickle, and the model must.
            return NoneType, ()
        return _Overrides, (self._reread, self._request, self._build)


def _fresh_variants(source: Importable, *arguments: Any) -> Model:
    return _Variants(lambda: source, *arguments).as_model()


class _Variants:
    """The compiled forms of one model."""

    def __init__(
        self,
        source: Reread,
        request: Request,
        build: Build,
        deciding: Collection[str] = (),
        obstacle: str | None = None,
    ) -> None:
        self._source, self._request, self._build = source, replace(request, source=""), build
        self._deciding = frozenset(deciding)
        """The inputs whose values decide a shape. Compiling with some may show that more do."""
        self._obstacle = obstacle
        """Why no variant can have open sizes."""
        self._has_warned = False
        self._signatures: dict[frozenset[str], Signature] = {}
        self._models: OrderedDict[Hashable, Model | str] = OrderedDict()
        """A variant, or why there is none, so that repeating a wrong call costs little."""
        self._latest: Model | None = None
        self._lock = threading.Lock()
        self._compiling = threading.Lock()
        """Apart from `_lock`, so that a call whose variant exists never waits for the compiler."""

    @cached_property
    def _is_for_gpu(self) -> bool:
        from .targets import names_gpu

        return self._request.target is not None and names_gpu(self._request.target)

    @property
    def convert(self) -> Callable[[Any, Any], Any]:
        return as_input if self._is_for_gpu else as_array

    def as_model(self) -> Model:
        from .gpu import with_gpu_variants
        from .targets import SIMULATORS, check_target_name

        # A mistake in the options need not wait for a call.
        self._request.passes()
        if self._request.target is not None:
            check_target_name(self._request.target)
        shapes, source = self._request.shapes, self._source()
        signature = Signature(source.inputs(shapes), source.outputs(shapes))
        parts = signature, self._run, self._stats, self._recipe, self._refuse_to_save
        model = Model(*parts, run_with_offer=self._run_with_offer)
        if not self._is_for_gpu:
            allow_profile(model, self._profile)
            return model
        return with_gpu_variants(model, self._request.target in SIMULATORS, self.variant)

    def variant(self, inputs: Mapping[str, Any], objection: str | None = None) -> Model:
        """`objection` is why the code for open sizes cannot take this call, if that is known."""
        arrays = self._checked(inputs)
        if not (objection or self._obstacle):
            try:
                model = self._compiled(arrays, is_exact=False)
            except OpenSizeError as error:
                self._obstacle = error.obstacle
            else:
                if not (objection := _objection(model._signature, list(arrays.values()))):
                    return model
        model = self._compiled(arrays, is_exact=True)
        self.warn(objection or self._obstacle)
        return model

    def warn(self, reason: str | None) -> None:
        if not self._has_warned:
            self._has_warned = True
            which = "that the code for open sizes refuses"
            which = "of a call, since the sizes cannot stay open" if self._obstacle else which
            message = f"Braze compiles again for each shape {which}: {reason}"
            warnings.warn(message, stacklevel=_level_of_caller())

    def _run(self, inputs: Mapping[str, Any]) -> list[NDArray[Any]]:
        return self.variant(inputs).run(inputs)

    def _run_with_offer(self, inputs: Mapping[str, Any], offer: Offer) -> list[NDArray[Any]]:
        return self.variant(inputs)._run_with_offer(inputs, offer)

    def _profile(self, inputs: Any, _: object, seconds: float) -> Any:
        if inputs is None:
            raise BrazeError(f"{self._why_deferred()}, so a profile needs inputs")
        return self.variant(inputs).profile(inputs, seconds=seconds)

    def _checked(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        names = frozenset(inputs if isinstance(inputs, Mapping) else ())
        signature = self._signatures.get(names)
        signature = signature or Signature(self._source().inputs(self._request.shapes, names), [])
        if not signature.inputs or names == {name for name, _ in signature.inputs}:
            self._signatures[names] = signature
        arrays, _ = signature.bind_as(inputs, self.convert)
        return {port.name: array for port, array in zip(signature.inputs, arrays, strict=True)}

    def _values(self, arrays: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        values = {name: array for name, array in arrays.items() if name in self._deciding}
        if on_device := [name for name, array in values.items() if isinstance(array, Borrowed)]:
            raise BrazeError(f"input {on_device[0]!r} decides a shape, so it cannot be on the GPU")
        return values

    def _key(self, arrays: Mapping[str, Any], is_exact: bool) -> Hashable:
        values = [(name, x.shape, x.tobytes()) for name, x in self._values(arrays).items()]
        return *arrays, *values, *[x.shape for x in arrays.values() if is_exact]

    def _compiled(self, arrays: Mapping[str, Any], is_exact: bool) -> Model:
        if (found := self._find(self._key(arrays, is_exact))) is None:
            with self._compiling:
                found = self._find(self._key(arrays, is_exact)) or self._compile(arrays, is_exact)
        if isinstance(found, str):
            raise BrazeError(found)
        self._latest = found
        return found

    def _find(self, key: Hashable) -> Model | str | None:
        with self._lock:
            if key in self._models:
                self._models.move_to_end(key)
            return self._models.get(key)

    def _compile(self, arrays: Mapping[str, Any], is_exact: bool) -> Model | str:
        from ..frontends.common.needs import ValuesNeeded
        from .typical import carried_over

        shapes = {name: x.shape for name, x in arrays.items()} if is_exact else self._request.shapes
        source, found = self._source(), None
        while found is None:
            try:
                with gc_paused(), default_float_environment():
                    module = source.module(shapes, arrays, self._values(arrays))
            except ValuesNeeded as need:
                self._deciding = self._deciding.union(need.names)
            except BrazeError as error:
                if not is_exact:
                    raise
                found = error.args[0]
            else:
                typical = carried_over(self._request.typical, source.inputs({}, arrays), module)
                fresh = {"source": module, "shapes": {}, "outputs": (), "typical": typical}
                found = self._build(replace(self._request, **fresh))
        with self._lock:
            self._models[self._key(arrays, is_exact)] = found
            if len(self._models) > MAX_VARIANTS:
                self._models.popitem(last=False)
        return found

    def _stats(self) -> Stats:
        return self._latest.stats if self._latest else Stats(0, 0)

    def _recipe(self) -> Recipe:
        known = self._deciding, self._obstacle
        return _fresh_variants, (self._source(), self._request, self._build, *known)

    def _why_deferred(self) -> str:
        if not self._deciding:
            return f"it is compiled for each call's shapes ({self._obstacle})"
        names = " and ".join(map(repr, sorted(self._deciding)))
        return f"a shape depends on the value of the input {names}"

    def _refuse_to_save(self, _: str) -> NoReturn:
        advice = "make it an initializer" if self._deciding else "give the inputs' shapes"
        raise BrazeError(f"the model cannot be saved: {self._why_deferred()}; {advice}")


def _level_of_caller() -> int:
    """The `stacklevel` of the innermost frame that is not Braze's."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    return next((n for n, name in enumerate(packages, 1) if name not in _OWN_FRAMES), 1)


def _has_open_size(signature: Signature) -> bool:
    return any(expr.symbols(*spec.shape) for _, spec in signature.inputs)


def _objection(signature: Signature, arrays: list[Any]) -> str | None:
    """Why code of this signature refuses these sizes, if its source may well take them.

    An open size that is added to a fixed one is taken to equal it, though the source also takes 1.
    """
    pairs = zip(signature.inputs, arrays, strict=True)
    axes = [axis for port, x in pairs for axis in zip(port.spec.shape, x.shape, strict=True)]
    may_broadcast = any(extent == 1 and size != 1 for size, extent in axes)
    if may_broadcast or _has_open_size(signature):
        try:
            signature.check_sizes(arrays)
        except BrazeError as error:
            sizes, divisors = signature.solve(arrays), filter(guards_division, signature.slacks)
            is_mistake = any(expr.evaluate(slack, sizes) < 0 for slack in divisors)
            return None if is_mistake else str(error)
    return None
