"""A StableHLO program as plain Python objects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import FileLineColLoc

from ....dialects.core.types.spec import Spec

# Longer than any formula that is looked for. A value that is used twice is spelt twice, so without
# a limit the text could double with each operation.
_MAX_SPELLING = 2000


@dataclass(eq=False)
class Value:
    spec: Spec
    op: Op | None = None
    """What computes it, unless it is an argument."""


@dataclass(eq=False)
class Op:
    name: str
    operands: list[Value]
    attributes: dict[str, Any]
    regions: list[Body]
    location: FileLineColLoc | None
    results: list[Value] = field(default_factory=list)
    lacking: str | None = None
    """What Braze lacks of it, if that is not the whole operation: `tensor<2xcomplex<f32>>`."""

    @property
    def spec(self) -> Spec:
        return self.results[0].spec

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)


@dataclass(eq=False)
class Body:
    """A function, or a region of an operation."""

    arguments: list[Value]
    ops: list[Op]
    returned: list[Value]

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def formulas(self) -> list[str]:
        """What it returns, with letters for its arguments: `["add(a, b)"]`."""
        names = {value: chr(ord("a") + n) for n, value in enumerate(self.arguments)}
        spelt = self.spelt(names)
        return [spelt.get(value, "?") for value in self.returned]

    def spelt(self, names: Mapping[Value, str]) -> dict[Value, str]:
        """A formula for each value, given the arguments' names. Equal ones mean equal values."""
        spelt = dict(names)
        for op in self.ops:
            operands = [spelt.get(value, f"#{id(value)}") for value in op.operands]
            options = [str(each) for name, each in op.attributes.items() if name != "compare_type"]
            if op.name == "stablehlo.constant":
                options = [op["value"].array[:1].tobytes().hex()]
            if op.get("compare_type") == "TOTALORDER":
                options.append("total")
            formula = f"{op.name.removeprefix('stablehlo.')}({', '.join(options + operands)})"
            if len(op.results) == 1 and not op.regions and len(formula) < _MAX_SPELLING:
                spelt[op.results[0]] = formula
        return spelt
