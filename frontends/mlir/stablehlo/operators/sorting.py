"""Sorts. `graph.sort` takes a key and no comparator, so the keys are read off the comparator."""

from __future__ import annotations

from .....dialects.graph import GatherElementsOp, Tensor
from .....errors import BrazeError
from ..builder import HloBuilder, converts
from ..program import Body, Op, Value
from .elementwise import totally_ordered


@converts("sort")
def sort(b: HloBuilder, op: Op, *inputs: Tensor) -> list[Tensor]:
    """One stable sort for each key, from the least significant to the most."""
    (body,), axis = op.regions, op.get("dimension", -1) % inputs[0].rank
    results = list(inputs)
    for comparison in reversed(_comparisons(body)):
        b.map(body, [x for each in results for x in (each, each)])
        key = b.broadcast(b.values[comparison.operands[0]], op.spec.shape)
        key = totally_ordered(key) if comparison.get("compare_type") == "TOTALORDER" else key
        _, order = b.sort(key, axis, descending=comparison["comparison_direction"] == "GT")
        results = [b.build(GatherElementsOp, x, order, axis=axis, in_bounds=True) for x in results]
    return results


@converts("chlo.top_k")
def top_k(b: HloBuilder, op: Op, x: Tensor) -> list[Tensor]:
    _, order = b.sort(totally_ordered(x), descending=True, count=op["k"])
    values = b.build(GatherElementsOp, x, order, axis=x.rank - 1, in_bounds=True)
    return [values, b.cast(order, op.results[1].spec.dtype)]


def _comparisons(body: Body) -> list[Op]:
    """Those of `f(x) < f(y) or (f(x) == f(y) and ...)`, where `x` and `y` are the two items."""
    spelt, swapped = (
        body.spelt({value: f"{sides[n % 2]}{n // 2}" for n, value in enumerate(body.arguments)})
        for sides in ("xy", "yx")
    )
    of_first = body.spelt({value: f"x{n}" for n, value in enumerate(body.arguments[::2])})

    def made_by(value: Value, name: str, *directions: str) -> Op:
        op = value.op
        if op and op.name == f"stablehlo.{name}":
            if not directions:
                return op
            left, right = op.operands
            is_key = left in spelt and spelt[left] == of_first.get(left) == swapped.get(right)
            if is_key and op["comparison_direction"] in directions:
                return op
        raise BrazeError("the comparator must compare one or more keys in turn, with LT or GT")

    found, (rest,) = list[Op](), body.returned
    while rest.op and rest.op.name == "stablehlo.or":
        found.append(made_by(rest.op.operands[0], "compare", "LT", "GT"))
        tie, rest = made_by(rest.op.operands[1], "and").operands
        if spelt[made_by(tie, "compare", "EQ").operands[0]] != spelt[found[-1].operands[0]]:
            raise BrazeError("the comparator must test each key for a tie")
    return [*found, made_by(rest, "compare", "LT", "GT")]
