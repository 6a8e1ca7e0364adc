"""Scan, which runs its body on each slice of its inputs."""

from __future__ import annotations

from collections.abc import Sequence

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.graph import Builder, Tensor, scan
from .....dialects.graph.base import replaced
from .....dialects.graph.composites import flipped
from .....errors import BrazeError
from ....common.builder import checked_axis
from ....common.failures import Refusal
from ...builder import NodeBuilder
from ...table import Subgraph, operator
from ..checks import shaped


@operator("Scan", since=9)
def scan_along_axes(
    b: NodeBuilder,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    carries, outputs = _carries(inputs, num_scan_inputs, b.output_count), b.output_count
    input_axes = _one_each("scan_input_axes", scan_input_axes, num_scan_inputs)
    output_axes = _one_each("scan_output_axes", scan_output_axes, outputs - carries)
    reads_back = _directions("scan_input_directions", scan_input_directions, num_scan_inputs)
    writes_back = _directions("scan_output_directions", scan_output_directions, outputs - carries)
    # The scan takes the direction of its first input. Inputs and outputs with the other are
    # flipped.
    reverse = reads_back[0]
    scanned = [
        flipped(_moved(x, axis, 0), [0] if backward != reverse else [])
        for x, axis, backward in zip(inputs[carries:], input_axes, reads_back, strict=True)
    ]
    steps = scanned[0].shape[0]

    def step(inner: Builder, states: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
        with b.inside(inner):
            known = set(b.assumptions.data_sizes)
            results = body([*states, *slices])
            inner_sizes = b.assumptions.data_sizes - known
            if any(inner_sizes & expr.symbols(*y.shape) for y in results[carries:]):
                raise Refusal("the size of a scan output depends on the data of each step")
            if len(results) != outputs:
                raise Refusal(f"its body has {len(results)} outputs, not {outputs}")
            return [
                *[_like(b, *pair) for pair in zip(results, states, strict=False)],
                *results[carries:],
            ]

    results = scan(b, steps, inputs[:carries], _of_length(b, scanned, steps), step, reverse)
    stacks = zip(results[carries:], output_axes, writes_back, strict=True)
    return results[:carries] + [
        _moved(flipped(y, [0] if backward != reverse else []), 0, axis)
        for y, axis, backward in stacks
    ]


@operator("Scan")
def scan_each_row(
    b: NodeBuilder,
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Tensor]:
    """In opset 8, every input and output has a batch axis first.

    A row takes as many steps as `lengths` says, and the rest of its scan outputs is zeros.
    """
    if not all(x.rank for x in inputs):
        raise BrazeError("an input has no batch axis")
    carries, batch = _carries(inputs, num_scan_inputs, b.output_count), inputs[0].shape[0]
    if any(x.rank < 2 for x in inputs[carries:]):
        raise BrazeError("a scan input has no axis to scan along")
    counts = [] if lengths is None else [shaped(b, "sequence_lens", lengths, [batch])]

    def scan_row(*row: Tensor) -> list[Tensor]:
        return scan_along_axes(
            b, *row, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions
        )

    def scan_first(steps: Size, row: list[Tensor]) -> list[Tensor]:
        most = row[carries].shape[0]
        b.assumptions.require(most - steps)
        whole = _of_length(b, row[carries:], most)
        cut = [b.slice(x, [0] * x.rank, replaced(x.shape, 0, steps)) for x in whole]
        results = scan_row(*row[:carries], *cut)
        return results[:carries] + [
            b.pad(y, [0] * y.rank, [most - steps] + [0] * (y.rank - 1)) for y in results[carries:]
        ]

    def step(inner: Builder, _: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
        with b.inside(inner):
            row = [b.tensor(x.value) for x in slices]
            return scan_first(b.size_from(row[-1]), row[:-1]) if counts else scan_row(*row)

    return scan(b, batch, [], [*_of_length(b, inputs, batch), *counts], step)


def _carries(inputs: Sequence[Tensor], num_scan_inputs: int, outputs: int) -> int:
    carries = len(inputs) - num_scan_inputs
    if not 1 <= num_scan_inputs <= len(inputs) or outputs < carries:
        raise Refusal(f"num_scan_inputs cannot be {num_scan_inputs}")
    return carries


def _one_each(name: str, values: Sequence[int], count: int) -> list[int]:
    if values and len(values) != count:
        raise BrazeError(f"{name} must have {count} values, not {len(values)}")
    return list(values) or [0] * count


def _directions(name: str, values: Sequence[int], count: int) -> list[bool]:
    if not set(values) <= {0, 1}:
        raise BrazeError(f"a direction is 0 or 1, but {name} is {list(values)}")
    return [bool(value) for value in _one_each(name, values, count)]


def _of_length(b: NodeBuilder, inputs: Sequence[Tensor], length: Size) -> list[Tensor]:
    conformed = [b.conform(x, replaced(x.shape, 0, length)) for x in inputs]
    if other := [x.shape[0] for x in conformed if x.shape[0] != length]:
        raise BrazeError(f"the inputs differ in length: {length} and {other[0]}")
    return conformed


def _like(b: NodeBuilder, following: Tensor, state: Tensor) -> Tensor:
    conformed = b.conform(following, state.shape)
    if conformed.spec != state.spec:
        raise BrazeError(f"its body turns a state of {state.spec} into {following.spec}")
    return conformed


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    source, destination = checked_axis(source, x.rank), checked_axis(destination, x.rank)
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return x if source == destination else x.builder.transpose(x, order)
