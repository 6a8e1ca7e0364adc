"""From a function of indices to a graph operation."""

from __future__ import annotations

import inspect
import re
import traceback
from abc import ABC
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeVar

from xdsl.ir import Attribute, OpResult, Region, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, var_operand_def, var_result_def
from xdsl.utils.exceptions import VerifyException

from ...errors import BrazeError
from ..core.attributes import Int
from ..core.extensions import OPERATIONS, OWN_DIALECTS, describe_crash, users_line
from ..core.operation import require
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Shape, Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import spec_of
from ..graph import Composite, GraphOp, Point, Primitive, Reduction, Tensor
from ..scalar import terms
from ..scalar.terms import Load, Source, Term
from ..te.evaluation import StageEvaluator
from .elements import Elements, Trace, finished
from .inputs import Input
from .options import OPTION_KINDS, complete_options, option_types

# Verifying, fusing and lowering each ask for the same trace.
_TRACES_KEPT = 1024

T = TypeVar("T")


class DefinedOp(GraphOp, ABC):
    """All that it knows comes from calling its definition on symbolic indices.

    With one stage it is a primitive. With several it is a composite of its parts, each of which
    is one stage, and takes the results of the parts before it as further operands. `part` counts
    those operands:

        %sum = demo.normalize %x, part = 0 : tensor<8xf32>
        %y = demo.normalize %x, %sum, part = 1 : tensor<8x64xf32>

    So the only primitive with several results is a merge, whose results are its states.
    """

    UNNAMED: ClassVar[tuple[str, ...]] = ()
    DEFINITION: ClassVar[Callable[..., object]]
    GRADIENT: ClassVar[Callable[..., Any] | None] = None
    OPTION_TYPES: ClassVar[Mapping[str, type]]
    FORMS: ClassVar[tuple[Any, Any]]
    """Its subclasses: the primitive and the composite."""
    inputs = var_operand_def()
    outputs = var_result_def()

    @property
    def result(self) -> OpResult:
        """The first."""
        return self.results[0]

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        /,
        part: int | None = None,
        **options: Any,
    ) -> Self:
        """Defaults are written out, so the text keeps its meaning if the definition's change."""
        complete = complete_options(cls.OPTION_TYPES, cls.DEFINITION, options)
        return super().make(operands, types, regions, part=part, **complete)

    @classmethod
    def create(cls, **pieces: Any) -> Self:
        """Only its operands' types and its options tell how many stages it has."""
        primitive, composite = cls.FORMS
        # A clone gets its operands later, and keeps the form of its original.
        is_clone = cls is composite and not pieces.get("operands")
        base: Any = super(DefinedOp, composite if is_clone else primitive)
        op = base.create(**pieces)
        with suppress(VerifyException):  # The verifier says so, with the location.
            trace = op._trace()
            if [stage.results for stage in trace.stages] != [trace.results]:
                op.__class__ = composite
        return op

    @classmethod
    def infer(cls, /, *specs: Spec, **options: Any) -> Spec | list[Spec]:
        return _bare_if_one([result.spec for result in _trace(cls, specs, **options).results])

    def numpy(self, /, *arrays: Array, **options: Any) -> Array | list[Array]:
        specs = tuple(Spec(array.shape, DType.of(array.dtype)) for array in arrays)
        try:
            sources, stages, results, *_ = _trace(type(self), specs, **options)
        except VerifyException as error:
            raise BrazeError(str(error)) from None
        evaluator = StageEvaluator(dict(zip(sources, arrays, strict=True)), {})
        for stage in stages:
            evaluator.compute(stage)
        return _bare_if_one([evaluator.tensors[result] for result in results])

    def slacks(self) -> Shape:
        """What must be at least 0 for its reads to stay in range."""
        return self._trace().slacks

    def reasons(self) -> dict[Size, str]:
        """What its definition says when one of those fails."""
        return {slack: f"{self.name}: {text}" for slack, text in self._trace().reasons.items()}

    def checks_indices(self) -> bool:
        """Whether an index comes from the data, and so may be out of range in a run."""
        parts = terms.in_order([value for stage in self._trace().stages for value in stage.values])
        return any(isinstance(term, terms.Checked) for term in parts)

    def _trace(self) -> Trace:
        return _trace(type(self), tuple(map(spec_of, self.operands)), **self.options)


class _OneStage(DefinedOp, Primitive, ABC):
    def element(self, at: Point, /, *sources: Source, **options: Any) -> Term:
        own, (stage,), *_ = self._trace()
        given = dict(zip(own, sources, strict=True))
        bindings = dict(zip(stage.all_axes, (*at.index, *at.reduced), strict=True))

        def read_given(term: Term) -> Term:
            return term.of(given[term.source]) if isinstance(term, Load) else term

        value = terms.reindex([stage.values[at.result]], bindings, Bounds({}))
        return terms.rewrite(value, read_given)[0]

    def reduction(self) -> Reduction | None:
        (stage,) = self._trace().stages
        return Reduction(stage.combiner, tuple(stage.reduced.values())) if stage.combiner else None


class _SeveralStages(DefinedOp, Composite, ABC):
    def decompose(self, /, *operands: Tensor, **options: Any) -> Tensor | list[Tensor]:
        trace, b = self._trace(), operands[0].builder
        values = dict(zip(trace.sources, operands, strict=True))
        for stage in trace.stages:
            part = len(values) - len(operands)
            results = b.build_many(type(self), *values.values(), part=part, **options)
            values.update(zip(stage.results, results, strict=True))
        return _bare_if_one([values[result] for result in trace.results])


def _bare_if_one(items: list[T]) -> T | list[T]:
    return items[0] if len(items) == 1 else items


def operation(name: str) -> Callable[[Callable[..., object]], type[DefinedOp]]:
    """Make a graph operation of a function that returns `e.compute(shape, element)`, or several.

    Its first parameter is an `Elements`, the others are its inputs, and those after `*` are its
    options. `name` begins with a dialect of your own, as in "demo.blur".
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*\.[A-Za-z_]\w*", name, re.ASCII):
        raise BrazeError('an operation needs a name with a dot, as in @operation("demo.blur")')
    if (dialect := name.partition(".")[0]) in OWN_DIALECTS:
        raise BrazeError(f"{name}: the dialect {dialect} is Braze's; choose a name of your own")

    def define(function: Callable[..., object]) -> type[DefinedOp]:
        types = option_types(name, function)
        members = {"name": name, "__doc__": function.__doc__, "__module__": function.__module__}
        # An option may have the name of a method, so its field has another.
        for key, type_ in types.items():
            members[f"option_{key}"] = prop_def(OPTION_KINDS[type_][0], prop_name=key)
        members["part"] = opt_prop_def(Int)
        kind = irdl_op_definition(type(function.__name__, (DefinedOp,), members))
        kind.DEFINITION, kind.OPTION_TYPES = function, types
        kind.FORMS = type(name, (kind, _OneStage), {}), type(name, (kind, _SeveralStages), {})
        OPERATIONS[name] = kind
        return kind

    return define


def _trace(
    kind: type[DefinedOp], specs: tuple[Spec, ...], /, part: int | None = None, **options: Any
) -> Trace:
    complete = complete_options(kind.OPTION_TYPES, kind.DEFINITION, options)
    require(0 <= (part or 0) < len(specs), "expected an input" if part is None else "no such part")
    inputs = specs[: len(specs) - (part or 0)]
    whole = _call(kind.DEFINITION, inputs, tuple(complete.items()), repr(complete))
    if part is None:
        return whole
    sources = list(whole.sources)
    for stage in whole.stages:
        if specs == tuple(source.spec for source in sources):
            return whole._replace(sources=sources, stages=[stage], results=stage.results)
        sources += stage.results
    raise VerifyException(f"its definition has no part {part} with these operands")


@lru_cache(_TRACES_KEPT)
def _call(
    definition: Callable[..., object],
    specs: tuple[Spec, ...],
    options: tuple[tuple[str, Any], ...],
    _: str,
) -> Trace:
    """The last argument tells 0.0 from -0.0."""
    signature, sources = inspect.signature(definition), [Source(spec) for spec in specs]
    try:
        named = signature.bind(None, *sources, **dict(options)).arguments
    except TypeError:
        raise VerifyException(
            f"its definition {signature} does not take {len(specs)} inputs"
        ) from None
    for name, given in named.items():
        for source in given if isinstance(given, tuple) else [given]:
            if isinstance(source, Source):
                source.name = name
    extents: dict[str, Size] = {}
    e, inputs = Elements(sources, extents), [Input(source, extents) for source in sources]
    try:
        returned = definition(e, *inputs, **dict(options))
    except (VerifyException, BrazeError) as error:
        has_place = re.search(r":\d+\)$", str(error))
        place = "" if has_place else users_line(traceback.walk_tb(error.__traceback__))
        raise VerifyException(f"{error}{place}") from None
    except Exception as error:
        reason = f"its definition fails for {', '.join(map(str, specs))}"
        raise VerifyException(f"{reason}: {describe_crash(error)}") from None
    return finished(e, returned)
