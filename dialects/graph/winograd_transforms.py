"""The transforms of F(2, 3) and F(4, 3) along one axis (Lavin and Gray, 2015).

F(m, 3) gives m outputs of a window of 3 from m + 2 inputs, with m + 2 multiplications.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Line: TypeAlias = Sequence[Any]
"""Terms or arrays."""


class Transforms(NamedTuple):
    """The result is `outputs(inputs(x) * (weights @ w))`."""

    inputs: Callable[[Line], Line]
    weights: Sequence[Sequence[float]]
    outputs: Callable[[Line], Line]
    gradients: Callable[[Line], Line]
    """The transpose of `outputs`."""


def _inputs_of_2(d: Line) -> Line:
    return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]


def _outputs_of_2(m: Line) -> Line:
    return m[0] + m[1] + m[2], m[1] - m[2] + m[3]


def _gradients_of_2(g: Line) -> Line:
    return g[0], g[0] + g[1], g[0] - g[1], g[1]


def _inputs_of_4(d: Line) -> Line:
    even, odd = d[4] - d[2], d[3] - d[1]
    doubled = odd * 2
    return (
        (d[0] - d[2]) * 4 + even,
        (d[4] + d[3]) - (d[1] + d[2]) * 4,
        (d[4] - d[3]) + (d[1] - d[2]) * 4,
        even + doubled,
        even - doubled,
        (d[5] - d[3]) - odd * 4,
    )


def _outputs_of_4(m: Line) -> Line:
    near_sum, near_gap, far_sum, far_gap = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return (
        m[0] + near_sum + far_sum,
        near_gap + far_gap * 2,
        near_sum + far_sum * 4,
        near_gap + far_gap * 8 + m[5],
    )


def _gradients_of_4(g: Line) -> Line:
    near_even, near_odd = g[0] + g[2], g[1] + g[3]
    far_even, far_odd = g[0] + g[2] * 4, g[1] * 2 + g[3] * 8
    near, far = (
        (near_even + near_odd, near_even - near_odd),
        (far_even + far_odd, far_even - far_odd),
    )
    return g[0], *near, *far, g[3]


TRANSFORMS = {
    2: Transforms(
        _inputs_of_2,
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        _outputs_of_2,
        _gradients_of_2,
    ),
    4: Transforms(
        _inputs_of_4,
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        _outputs_of_4,
        _gradients_of_4,
    ),
}
"""By the number of outputs."""
