"""What all recurrent layers share: their operands, and the walk over time."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from xdsl.irdl import opt_prop_def, var_operand_def, var_result_def

from ...core.attributes import Flag, Float, Words
from ...core.operation import require
from ...core.types.dtypes import DType
from ...core.types.literal import Array
from ...core.types.spec import Spec
from ..activations import Activation, Activations
from ..base import Composite
from ..builder import Builder, Tensor
from ..composites import widened
from ..control import scan

T = TypeVar("T")


@dataclass(frozen=True)
class Weights(Generic[T]):
    """One direction's weights, in PyTorch's layout. `out` is `hidden` unless it is projected."""

    input: T
    """[gates * hidden, features]"""
    recurrent: T
    """[gates * hidden, out]"""
    bias: T | None = None
    """[gates * hidden], added to the input's product."""
    recurrent_bias: T | None = None
    """[gates * hidden], added to the state's product."""
    peepholes: T | None = None
    """[3 * hidden]: how an LSTM's input, forget and output gates see its cell state."""
    projection: T | None = None
    """[out, hidden], applied to an LSTM's output."""


class RecurrentOp(Composite, ABC):
    """One direction of one layer, over an input of [steps, batch, features].

    The operands are the input, the two matrices of `Weights`, and then those that `given` names:
    other `Weights`, the initial states (zeros otherwise) and the integer `lengths`, one a row of
    the batch. Past its length a row's outputs are zero and its states stand still.

    The results are the output of every step, and then the last states. `clip` bounds each gate
    before its activation.
    """

    GATES: ClassVar[int]
    STATES: ClassVar[tuple[str, ...]] = ("h0",)
    EXTRA_WEIGHTS: ClassVar[tuple[str, ...]] = ("bias", "recurrent_bias")
    ACTIVATIONS: ClassVar[tuple[Activation, ...]]

    inputs = var_operand_def()
    given = opt_prop_def(Words)
    reverse = opt_prop_def(Flag)
    activations = opt_prop_def(Activations)
    clip = opt_prop_def(Float)
    outputs = var_result_def()

    def step(self, x: Tensor, w: Weights[Tensor], *states: Tensor) -> list[Tensor]:
        """The cell: the next states, the output first."""
        raise NotImplementedError

    def numpy_step(self, x: Array, w: Weights[Array], *states: Array) -> list[Array]:
        """The cell's meaning, in f64."""
        raise NotImplementedError

    @property
    def functions(self) -> tuple[Activation, ...]:
        return self.activations.data if self.activations else self.ACTIVATIONS

    @property
    def limit(self) -> float:
        return self.clip.data if self.clip else np.inf

    @classmethod
    def infer(cls, *specs: Spec, given: Sequence[str] = (), **options: Any) -> list[Spec]:
        cls._check_options(len(specs), given, options.get("activations"), options.get("clip"))
        named = _by_name(specs, given)
        x, recurrent = named["x"], named["recurrent"]
        require(x.rank == 3 and x.dtype.is_float, f"expected floats with three axes, not {x}")
        require(recurrent.rank == 2, f"the recurrent weights must be a matrix, not {recurrent}")
        (steps, batch, features), out = x.shape, recurrent.shape[1]
        hidden = recurrent.shape[0] // cls.GATES if "projection" in named else out
        rows = cls.GATES * hidden
        shapes = {
            **{"x": x.shape, "input": (rows, features), "recurrent": (rows, out)},
            **{"bias": (rows,), "recurrent_bias": (rows,), "peepholes": (3 * hidden,)},
            **{"projection": (out, hidden), "h0": (batch, out), "c0": (batch, hidden)},
            "lengths": (batch,),
        }
        for name, spec in named.items():
            integer = spec.dtype if spec.dtype.is_integer else DType.I64
            wanted = Spec(shapes[name], integer if name == "lengths" else x.dtype)
            label = f"{name} weights" if name in ("input", "recurrent") else name
            require(spec == wanted, f"the {label} must be {wanted}, not {spec}")
        results = [(steps, batch, out), *[shapes[name] for name in cls.STATES]]
        return [Spec(shape, x.dtype) for shape in results]

    @classmethod
    def _check_options(
        cls,
        operands: int,
        given: Sequence[str],
        activations: Sequence[Activation] | None,
        clip: float | None,
    ) -> None:
        optional = (*cls.EXTRA_WEIGHTS, *cls.STATES, "lengths")
        is_ordered = list(given) == [name for name in optional if name in given]
        require(is_ordered, f"given must be some of [{', '.join(optional)}], in that order")
        require(operands == 3 + len(given), f"expected {3 + len(given)} operands")
        require(clip is None or clip > 0, f"clip must be positive, not {clip}")
        if activations is not None:
            count = len(cls.ACTIVATIONS)
            require(len(activations) == count, f"expected {count} activations")
            for activation in activations:
                activation.verify()

    def numpy(
        self, *arrays: Array, given: Sequence[str] = (), reverse: bool = False, **_: Any
    ) -> list[Array]:
        named = _by_name([array.astype(np.float64) for array in arrays], given)
        x, w = named["x"], _weights(named)
        (steps, batch, _features), (rows, out) = x.shape, w.recurrent.shape
        sizes = zip(self.STATES, (out, rows // self.GATES), strict=False)
        states = [named.get(name, np.zeros((batch, size))) for name, size in sizes]
        lengths, outputs = (
            named.get("lengths", np.full(batch, steps)),
            np.zeros((steps, batch, out)),
        )
        for t in range(steps)[:: -1 if reverse else 1]:
            live = t < lengths
            following = self.numpy_step(x[t, live], w, *[state[live] for state in states])
            outputs[t, live] = following[0]
            for state, value in zip(states, following, strict=True):
                state[live] = value
        return [result.astype(arrays[0].dtype) for result in (outputs, *states)]

    def decompose(
        self, *operands: Tensor, given: Sequence[str] = (), reverse: bool = False, **_: Any
    ) -> list[Tensor]:
        """A plain scan over the cell. Making it fast is `--hoist-from-scan`'s work."""
        named = _by_name([widened(operand) for operand in operands], given)
        x, b = named["x"], operands[0].builder
        steps, batch, _features = x.shape
        initial = [
            named[name] if name in named else b.constant(0, x.dtype, b.tensor(result).shape)
            for name, result in zip(self.STATES, self.results[1:], strict=True)
        ]
        scanned = [x]
        if "lengths" in named:
            ends = b.reshape(b.cast(named["lengths"], DType.I64), (batch, 1))
            scanned.append(b.reshape(b.iota(steps), (steps, 1, 1)) < ends)

        def body(inner: Builder, states: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
            w = _weights({name: inner.tensor(each.value) for name, each in named.items()})
            following = self.step(slices[0], w, *states)
            if "lengths" not in named:
                return [*following, following[0]]
            live = slices[1]
            kept = [inner.select(live, *pair) for pair in zip(following, states, strict=True)]
            return [*kept, inner.select(live, following[0], 0)]

        *last, outputs = scan(b, steps, initial, scanned, body, reverse)
        return [b.cast(result, operands[0].dtype) for result in (outputs, *last)]


def _by_name(operands: Sequence[T], given: Sequence[str]) -> dict[str, T]:
    return dict(zip(("x", "input", "recurrent", *given), operands, strict=True))


def _weights(named: dict[str, T]) -> Weights[T]:
    return Weights(
        **{each.name: named[each.name] for each in fields(Weights) if each.name in named}
    )
