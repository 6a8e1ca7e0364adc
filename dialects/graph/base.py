"""What a graph operation has to say about itself."""

from __future__ import annotations

from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import Pure

from ...errors import BrazeError
from ..core.operation import Op, option_kinds, require
from ..core.sizes import expr
from ..core.sizes.expr import Expr, Shape
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import is_tensor, spec_of, tensor_type
from ..scalar.merges import Combiner
from ..scalar.terms import Source, Term


@dataclass(frozen=True)
class Point:
    """The element being defined: its index, its place in the reduction, and which result."""

    index: Shape
    reduced: Shape = ()
    result: int = 0


class Reduction(NamedTuple):
    """With a `Merge`, the results of the operation are its states."""

    combiner: Combiner
    extents: Shape


class GraphOp(Op, ABC):
    """A function of whole tensors. `infer` and `numpy` get its options by keyword."""

    traits = traits_def(Pure())

    @classmethod
    def infer(cls, *specs: Any, **options: Any) -> Spec | list[Spec]:
        """The results' types, or a `VerifyException`."""
        raise NotImplementedError

    def numpy(self, *arrays: Any, **options: Any) -> Array | list[Array]:
        """The meaning. Open sizes in the options have been replaced by numbers."""
        raise NotImplementedError

    @classmethod
    def of(cls, *operands: SSAValue, **options: Any) -> Self:
        """Create the operation with its result types inferred."""
        specs = _listed(cls.infer(*map(spec_of, operands), **options))
        stored = option_kinds(cls)
        properties = {name: value for name, value in options.items() if name in stored}
        return cls.make(operands, list(map(tensor_type, specs)), **properties)

    @property
    def spec(self) -> Spec:
        """The first result's shape and element type."""
        return spec_of(self.results[0])

    def verify_(self) -> None:
        require(all(map(is_tensor, [*self.operands, *self.results])), "expected tensors")
        require(self.results, "expected a result")
        specs = _listed(self.infer(*map(spec_of, self.operands), **self.options))
        if specs != [spec_of(result) for result in self.results]:
            types = ", ".join(str(tensor_type(spec)) for spec in specs)
            require(False, f"the result type must be {types}")

    def evaluate(self, arrays: Sequence[Array], sizes: Mapping[str, int]) -> list[Array]:
        """Run the operation with numpy, given the values of the open sizes."""

        def bound(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(bound, value))
            if not isinstance(value, Expr):
                return value
            if any(expr.evaluate(slack, sizes) < 0 for slack in expr.divisor_slacks(value)):
                raise BrazeError(f"the size {value} divides by 0")
            return expr.evaluate(value, sizes)

        with np.errstate(all="ignore"):
            results = self.numpy(*arrays, **{k: bound(v) for k, v in self.options.items()})
        return [np.asarray(each) for each in (results if isinstance(results, list) else [results])]


class ShapedOp(GraphOp, ABC):
    """Its `shape` option is written only once, in its result type."""

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "shape": self.spec.shape}


class Primitive(GraphOp, ABC):
    """Defined element by element. Fusion, lowering and scheduling need nothing more."""

    def element(self, at: Point, *sources: Any, **options: Any) -> Term:
        """One element of a result, or one term of its reduction, from a `Source` an operand."""
        raise NotImplementedError

    def reduction(self) -> Reduction | None:
        return None

    def destination(self, operand: int, index: Shape) -> Shape | None:
        """Where an operand's element lands, if the result is only its operands rearranged."""
        return None


class Composite(GraphOp, ABC):
    """Stands for several primitives, to keep a model readable until `--decompose`."""

    BY_NAME: ClassVar[dict[str, type[Composite]]] = {}
    """Composites are made with the builder, so the builder finds them here."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            Composite.BY_NAME[cls.name] = cls

    def decompose(self, *operands: Any, **options: Any) -> Any:
        """The same function, from a `Tensor` for each operand to one for each result."""
        raise NotImplementedError


def broadcast_read(source: Source, index: Shape) -> Term:
    """The element of `source` that numpy's broadcasting pairs with `index`."""
    return source[broadcast_index(source.shape, index)]


def broadcast_index(shape: Shape, index: Shape) -> Shape:
    aligned = index[len(index) - len(shape) :]
    return tuple(0 if size == 1 else i for size, i in zip(shape, aligned, strict=True))


def check_axis(axis: int, spec: Spec) -> None:
    require(0 <= axis < spec.rank, "{} has no axis {}", spec, axis)


def replaced(values: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    """`values` with one item replaced by any number of others."""
    return (*values[:position], *new, *values[position + 1 :])


def inverse(perm: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes this one."""
    return tuple(map(perm.index, range(len(perm))))


def _listed(specs: Spec | list[Spec]) -> list[Spec]:
    return specs if isinstance(specs, list) else [specs]
