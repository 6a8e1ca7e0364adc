"""Sizes as a Python function, for those that every call must evaluate anew.

`[@n * 4 + 1, max(@n, @m)]` becomes the function below, which is ten times as fast as
`expr.evaluate`, and computes what the sizes share only once.

    def evaluate(sizes, variables=None):
        v0 = sizes['n']
        v1 = sizes['m']
        v2 = v0 if v0 > v1 else v1
        return [4*v0 + 1, v2]
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from ..dialects.core.sizes import expr
from ..dialects.core.sizes.expr import Atom, Size


class Formulas(Protocol):
    def __call__(
        self, sizes: Mapping[str, int], variables: Mapping[str, int] = ..., /
    ) -> list[int]: ...


_FUNCTIONS = {
    "floordiv": "{a} // {b} if {b} else 0",
    "mod": "{a} % {b} if {b} else 0",
    "min": "{a} if {a} < {b} else {b}",
    "max": "{a} if {a} > {b} else {b}",
}
# Python's compiler recurses once for each term of a sum.
_TERMS_IN_A_LINE = 100


def formulas(sizes: Iterable[Size]) -> Formulas:
    """The only text that comes from a model is a size's name, which `repr` makes a string."""
    names: dict[str, str] = {}

    def named(text: str) -> str:
        is_plain = text.isidentifier() or text.isdigit()
        return text if is_plain else names.setdefault(text, f"v{len(names)}")

    def of_atom(atom: Atom) -> str:
        if not atom.args:
            table = "variables" if atom.kind == "variable" else "sizes"
            return named(f"{table}[{str(atom.name)!r}]")
        a, b = map(of_size, atom.args)
        return named(_FUNCTIONS[atom.kind].format(a=a, b=b))

    def of_size(size: Size) -> str:
        terms = [
            "*".join([f"{factor:d}"] * (factor != 1 or not monomial) + [atoms[a] for a in monomial])
            for monomial, factor in expr.terms_of(size).items()
        ]
        while len(terms) > _TERMS_IN_A_LINE:
            terms[:_TERMS_IN_A_LINE] = [named(" + ".join(terms[:_TERMS_IN_A_LINE]))]
        return named(" + ".join(terms) or "0")

    atoms = expr.AtomTable(of_atom)
    results = ", ".join(map(of_size, sizes))
    body = [*(f"{name} = {text}" for text, name in names.items()), f"return [{results}]"]
    scope: dict[str, Any] = {}
    exec("\n    ".join(["def evaluate(sizes, variables=None):", *body]), scope)
    return scope["evaluate"]
