"""Integer expressions, for sizes and for indices.

An expression is a polynomial whose factors are called atoms. An atom is a symbol (`@batch`, an open
size, never negative), a variable (`i`, a loop axis), or a floordiv, mod, min or max of two
expressions. Every operation gives its result in one canonical form, and a constant is a plain
`int`. So `==` compares meaning in all simple cases:

    n = symbol("n")
    (n + 1) * 4 - n * 4 == 4
    (n * 8 + 3) // 4 == n * 2

Division rounds down, as in Python. The simplifiers and the back ends rely on an atom's divisor
never being negative, so `floordiv` and `mod` move a divisor's sign into the dividend. Dividing by
an open size that is 0, such as a stride of an empty tensor, gives 0. Where that should be an error,
`divisor_slacks` gives the conditions for a call to check. A slack is a condition written as an
expression that must be at least 0.

Expressions share their parts. `n + n // 2` has `n` twice, so a chain of such steps would double in
length each time if it were written out. An atom with a long text is therefore identified by a hash,
and is printed once, in a `let`. Code that recurses into atoms' arguments does so through an
`AtomTable`, which visits each atom once.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from hashlib import blake2b
from numbers import Number
from typing import Any, Literal, TypeAlias, TypeVar, cast

import numpy as np

from ....errors import BrazeError, OpenSizeError

T = TypeVar("T")

AtomKind = Literal["symbol", "variable", "floordiv", "mod", "min", "max"]


# Passes build the same few expressions again and again, so the latest results are remembered.
_remembered = lru_cache(maxsize=1 << 14)

# An atom with more text than this is long. The indices of ordinary kernels stay below it.
_MAX_ATOM_TEXT = 160
# An `AtomTable` recurses through this many atoms, far from Python's limit, and then uses a loop.
_MAX_RECURSION = 12


class Atom(str):
    """A factor of a polynomial. It is a string, so that it compares and hashes quickly.

    The string is the atom's text, or for a long atom `#` and a hash of that text.
    """

    kind: AtomKind
    name: str
    args: tuple[Size, ...]
    variables: frozenset[str]
    symbols: frozenset[str]
    is_long: bool
    has_long: bool
    """Whether it is long, or an atom inside it is."""
    is_nonnegative: bool
    hint: int
    """Its value if every symbol is `OPEN_SIZE_HINT`, and every variable 0."""

    @staticmethod
    def of(kind: AtomKind, name: str = "", args: tuple[Size, ...] = ()) -> Atom:
        text = _atom_text(kind, name, args, _short_text)
        is_long = bool(args) and len(text) > _MAX_ATOM_TEXT
        atom = Atom(f"#{blake2b(text.encode(), digest_size=16).hexdigest()}" if is_long else text)
        atom.kind, atom.name, atom.args = kind, name, args
        atom.is_long, atom.has_long = is_long, is_long or any(map(has_long_atom, args))
        atom.is_nonnegative = _atom_is_nonnegative(kind, args)
        atom.hint = _atom_hint(kind, args)
        atom.variables = frozenset([name]) if kind == "variable" else variables(*args)
        atom.symbols = frozenset([name]) if kind == "symbol" else symbols(*args)
        return atom


Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A polynomial that is not a constant. Start from `symbol` or `variable`."""

    __slots__ = ("_hash", "_text", "has_long", "is_plain", "symbols", "terms", "variables")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=_term_order)) if len(terms) > 1 else terms
        self.variables, self.symbols, self.has_long, self.is_plain = _contents(tuple(self.terms))
        self._hash, self._text = hash(tuple(self.terms.items())), ""

    @property
    def text(self) -> str:
        """With long atoms as their hashes. Most expressions are never asked for it."""
        self._text = self._text or _polynomial_text(self.terms, str)
        return self._text

    def __add__(self, other: Size) -> Size:
        return _sum(self, other, 1) if _is_number(other) else NotImplemented

    def __sub__(self, other: Size) -> Size:
        return _sum(self, other, -1) if _is_number(other) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return _sum(other, self, -1)

    def __neg__(self) -> Size:
        return self * -1

    def __mul__(self, other: Size) -> Size:
        if type(other) is int:  # `math.prod` starts with 1.
            return self if other == 1 else _product(self, other)
        return _product(self, other) if _is_number(other) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other) if _is_number(other) else NotImplemented

    def __rfloordiv__(self, other: Size) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return mod(self, other) if _is_number(other) else NotImplemented

    def __rmod__(self, other: Size) -> Size:
        return mod(other, self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Rebuild the other fields from the terms, since older pickles lack some of them."""
        made = total(
            product(from_atom(Atom.of(a.kind, a.name, a.args)) for a in monomial) * factor
            for monomial, factor in state[1]["terms"].items()
        )
        self.__init__(dict(terms_of(made)))

    def __repr__(self) -> str:
        return _text_with_let(self) if self.has_long else self.text


class AtomTable(dict[Atom, T]):
    """`table[atom]` is `compute(atom)`, worked out once. `compute` may look up inner atoms."""

    def __init__(self, compute: Callable[[Atom], T]) -> None:
        super().__init__()
        self._compute = compute
        self._depth = 0

    def __missing__(self, atom: Atom) -> T:
        if self._depth >= _MAX_RECURSION:
            for inner in _inner_first([atom], self.__contains__):
                self[inner] = self._compute(inner)
            return self[atom]
        self._depth += 1
        try:
            result = self[atom] = self._compute(atom)
        finally:
            self._depth -= 1
        return result


Size: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Size, ...]
_Bindings: TypeAlias = tuple[tuple[str, Size], ...]

# What heuristics take an open size for: enough to be worth vectors and threads.
OPEN_SIZE_HINT = 128
_hints = ContextVar[Mapping[str, int]]("hints")


@_remembered
def symbol(name: str) -> Expr:
    """An open size. Any text can be its name."""
    return from_atom(Atom.of("symbol", name))


@_remembered
def variable(name: str) -> Expr:
    """An index. Its name is an identifier."""
    return from_atom(Atom.of("variable", name))


@_remembered
def from_atom(atom: Atom) -> Expr:
    return Expr({(atom,): 1})


def as_atom(value: Size) -> Atom | None:
    """The atom that `value` consists of, if it is nothing more."""
    if isinstance(value, Expr) and len(value.terms) == 1:
        ((monomial, coefficient),) = value.terms.items()
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def as_variable(value: Size) -> str | None:
    atom = as_atom(value)
    return atom.name if atom and atom.kind == "variable" else None


def as_symbol(value: Size) -> str | None:
    atom = as_atom(value)
    return atom.name if atom and atom.kind == "symbol" else None


def polynomial(terms: Mapping[Monomial, int]) -> Size:
    return _polynomial(frozenset(terms.items()))


@_remembered
def _polynomial(terms: frozenset[tuple[Monomial, int]]) -> Size:
    kept = {monomial: coefficient for monomial, coefficient in terms if coefficient}
    return Expr(kept) if any(kept) else kept.get((), 0)


@_remembered
def _contents(monomials: tuple[Monomial, ...]) -> tuple[frozenset[str], frozenset[str], bool, bool]:
    """The variables, the symbols, whether there is a long atom, and whether all are names."""
    atoms = [atom for monomial in monomials for atom in monomial]
    return (
        frozenset[str]().union(*[atom.variables for atom in atoms]),
        frozenset[str]().union(*[atom.symbols for atom in atoms]),
        any([atom.has_long for atom in atoms]),
        not any([atom.args for atom in atoms]),
    )


def terms_of(value: Size) -> Mapping[Monomial, int]:
    """The coefficient of each monomial; the constant's monomial is `()`."""
    if isinstance(value, Expr):
        return value.terms
    return {(): _whole(value)} if value else {}


def _is_number(other: object) -> bool:
    """With anything else, such as a tensor, an operator is left to the other side."""
    return isinstance(other, (int, Expr, Number))


def _whole(number: int) -> int:
    if (whole := int(number)) != number:
        raise TypeError(f"a size is an integer, so it cannot be combined with {number}")
    return whole


def atoms_of(value: Size) -> Iterator[Atom]:
    """Every atom, at any depth, once. Outer ones come first."""
    seen, pending = set[Atom](), _factors(value)[::-1]
    while pending:
        if (atom := pending.pop()) not in seen:
            seen.add(atom)
            yield atom
            pending += _factors(*atom.args)[::-1]


def has_long_atom(value: Size) -> bool:
    return isinstance(value, Expr) and value.has_long


@_remembered
def long_atoms(value: Size) -> tuple[Atom, ...]:
    """The long atoms at any depth, each after the ones inside it."""
    atoms = _inner_first(_factors(value), lambda atom: not atom.has_long)
    return tuple(atom for atom in atoms if atom.is_long)


def variables(*values: Size) -> frozenset[str]:
    if len(values) == 1 and isinstance(values[0], Expr):
        return values[0].variables
    return frozenset().union(*[v.variables for v in values if isinstance(v, Expr)])


def symbols(*values: Size) -> frozenset[str]:
    found = [v.symbols for v in values if isinstance(v, Expr)]
    return found[0] if len(found) == 1 else frozenset().union(*found)


def total(values: Iterable[Size]) -> Size:
    return weighted_total([(value, 1) for value in values])


def weighted_total(pairs: Iterable[tuple[Size, int]]) -> Size:
    """The sum of each value times its number, with no expression made on the way."""
    result: dict[Monomial, int] = {(): 0}
    for value, factor in pairs:
        if isinstance(value, Expr):
            for monomial, coefficient in value.terms.items():
                result[monomial] = result.get(monomial, 0) + coefficient * factor
        else:
            result[()] += (value if type(value) is int else _whole(value)) * factor
    return polynomial(result) if len(result) > 1 else result[()]


def product(values: Iterable[Size]) -> Size:
    return math.prod(cast("Iterable[int]", values))


@_remembered
def _sum(a: Size, b: Size, sign: int) -> Size:
    return weighted_total(((a, 1), (b, sign)))


@_remembered
def _product(a: Expr, b: Size) -> Size:
    if not isinstance(b, Expr):
        factor = _whole(b)
        return a if factor == 1 else polynomial({m: c * factor for m, c in a.terms.items()})
    result: dict[Monomial, int] = {}
    for left, x in a.terms.items():
        for right, y in b.terms.items():
            monomial = tuple(sorted(left + right))
            result[monomial] = result.get(monomial, 0) + x * y
    return polynomial(result)


@_remembered
def divide(value: Size, divisor: Size) -> tuple[Size, Size]:
    """`(q, r)` with `value == q * divisor + r`: `q` takes the terms that plainly divide."""
    lead, scale = max(terms_of(divisor).items(), key=lambda term: len(term[0]))
    quotient: dict[Monomial, int] = {}
    for monomial, coefficient in terms_of(value).items():
        rest = _without(monomial, lead)
        if rest is not None and coefficient % scale == 0:
            quotient[rest] = coefficient // scale
    q = polynomial(quotient)
    return q, value - q * divisor


def floordiv(value: Size, divisor: Size) -> Size:
    """Python's `//`."""
    return _signed_divmod(value, divisor, "floordiv")


def mod(value: Size, divisor: Size) -> Size:
    """Python's `%`."""
    return _signed_divmod(value, divisor, "mod")


def ceildiv(value: Size, divisor: Size) -> Size:
    sign, extent = _sign_and_magnitude(divisor)
    return floordiv(value * sign + extent - 1, extent)


def truncdiv(value: Size, divisor: Size) -> Size:
    """Rounded towards zero, as a tensor's integers divide."""
    sign, extent = _sign_and_magnitude(divisor)
    if mod(value, divisor) == 0:
        return floordiv(value, divisor)
    return (maximum(value, 0) // extent - maximum(-value, 0) // extent) * sign


def truncmod(value: Size, divisor: Size) -> Size:
    """What `truncdiv` leaves. It has the sign of `value`."""
    if mod(value, divisor) == 0:
        return 0
    extent = _sign_and_magnitude(divisor)[1]
    return maximum(value, 0) % extent - maximum(-value, 0) % extent


def floordiv_extent(value: Size, extent: Size) -> Size:
    """`floordiv` by an extent or a stride: one such as `n - 2` is not negative, and may be 0."""
    return _divmod(value, extent, "floordiv")


def mod_extent(value: Size, extent: Size) -> Size:
    """As `floordiv_extent`."""
    return _divmod(value, extent, "mod")


def nonzero_slack(value: Size) -> Size:
    """An expression that is at least 0 exactly if `value` is not 0."""
    return maximum(value, -value) - 1


def divisor_slacks(*values: Size) -> list[Size]:
    """Expressions that are all at least 0 if none of the `values` divides by 0."""
    atoms = [atom for value in values for atom in atoms_of(value)]
    divisors = [atom.args[1] for atom in atoms if atom.kind in ("floordiv", "mod")]
    return [each - 1 for each in divisors if isinstance(each, Expr) and not each.variables]


def minimum(a: Size, b: Size) -> Size:
    return a if is_at_most(a, b) else b if is_at_most(b, a) else _extreme("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    return b if is_at_most(a, b) else a if is_at_most(b, a) else _extreme("max", a, b)


# For each kind of atom, the function that builds one from its arguments.
FUNCTIONS: dict[AtomKind, Callable[[Size, Size], Size]] = {
    "floordiv": floordiv_extent,
    "mod": mod_extent,
    "min": minimum,
    "max": maximum,
}


@_remembered
def is_nonnegative(value: Size) -> bool:
    """True if the form alone shows it, whatever the variables are."""
    return all(c > 0 and all(a.is_nonnegative for a in m) for m, c in terms_of(value).items())


def is_at_most(a: Size, b: Size) -> bool:
    """`is_nonnegative(b - a)`, without making that expression."""
    if type(a) is int and type(b) is int:
        return a <= b
    low, high = terms_of(a), terms_of(b)
    if any(c > 0 and m not in high for m, c in low.items()):
        return False
    gaps = {m: high.get(m, 0) - low.get(m, 0) for m in (*low, *high)}
    return all(c > 0 and all(atom.is_nonnegative for atom in m) for m, c in gaps.items() if c)


def rebuild(value: Size, replace: Callable[[Atom], Size]) -> Size:
    """The polynomial with each of its outermost atoms replaced."""
    if not isinstance(value, Expr):
        return value
    pairs = [
        (replace(monomial[0]) if len(monomial) == 1 else product(map(replace, monomial)), factor)
        for monomial, factor in value.terms.items()
    ]
    return pairs[0][0] if len(pairs) == 1 and pairs[0][1] == 1 else weighted_total(pairs)


def substitute(value: Size, bindings: Mapping[str, Size], *, of_symbols: bool = False) -> Size:
    """Replace variables (or symbols) by name, all at once."""
    if not isinstance(value, Expr):
        return value
    names = value.symbols if of_symbols else value.variables
    used = tuple([(name, bindings[name]) for name in names if name in bindings])
    return _substitute(value, used, of_symbols) if used else value


@_remembered
def _substitute(value: Expr, used: _Bindings, of_symbols: bool) -> Size:
    if value.has_long:
        return rebuild(value, _long_substitution(used, of_symbols).__getitem__)
    return rebuild(value, partial(_substituted_atom, dict(used), of_symbols, None))


@lru_cache(maxsize=64)
def _long_substitution(used: _Bindings, of_symbols: bool) -> AtomTable[Size]:
    """Long sizes have most of their atoms in common, so they share one table of results."""
    bindings = dict(used)
    table = AtomTable[Size](lambda atom: _substituted_atom(bindings, of_symbols, table, atom))
    return table


def _substituted_atom(
    bindings: Mapping[str, Size], of_symbols: bool, table: AtomTable[Size] | None, atom: Atom
) -> Size:
    if (atom.symbols if of_symbols else atom.variables).isdisjoint(bindings):
        return from_atom(atom)
    if not atom.args:
        return bindings[atom.name]
    if table is None:
        args = [substitute(arg, bindings, of_symbols=of_symbols) for arg in atom.args]
    else:
        args = [rebuild(arg, table.__getitem__) for arg in atom.args]
    return FUNCTIONS[atom.kind](*args)


def evaluate(value: Size, sizes: Mapping[str, int], indices: Mapping[str, Any] = {}) -> Any:
    """The value, given the symbols and the variables. Variables may be numpy arrays."""
    if not isinstance(value, Expr):
        return int(value)
    if value.has_long:
        indices = dict(indices)  # Long atoms' values go here too: no variable begins with #.
        for atom in long_atoms(value):
            indices[atom] = _evaluate_atom(atom, sizes, indices)
    return _evaluate(value, sizes, indices)


def _evaluate(value: Size, sizes: Mapping[str, int], indices: Mapping[str, Any]) -> Any:
    # Plain loops, as a call with new shapes evaluates dozens of sizes before it can start.
    if not isinstance(value, Expr):
        return int(value)
    result: Any = 0
    for monomial, term in value.terms.items():
        for atom in monomial:
            if atom.kind == "symbol":
                term = term * sizes[atom.name]
            elif atom.is_long or atom.kind == "variable":
                term = term * indices[atom]
            else:
                term = term * _evaluate_atom(atom, sizes, indices)
        result = result + term
    return result


def _evaluate_atom(atom: Atom, sizes: Mapping[str, int], indices: Mapping[str, Any]) -> Any:
    a, b = _evaluate(atom.args[0], sizes, indices), _evaluate(atom.args[1], sizes, indices)
    return _apply(atom.kind, a, b)


def _apply(kind: AtomKind, a: Any, b: Any) -> Any:
    if kind in ("floordiv", "mod"):
        is_zero = not b.any() if isinstance(b, np.ndarray) else b == 0
        return 0 if is_zero else a // b if kind == "floordiv" else a % b
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.minimum(a, b) if kind == "min" else np.maximum(a, b)
    return min(a, b) if kind == "min" else max(a, b)


def hint(value: Size) -> int:
    """A size as a number, for heuristics only. It follows the module's typical sizes."""
    if not isinstance(value, Expr):
        return value
    return max(_signed_hint(substitute(value, _hints.get({}), of_symbols=True)), 1)


def magnitude(value: Size) -> int:
    """The hint if no size were typical. It orders sizes, and may be remembered between modules."""
    return max(_signed_hint(value), 1) if isinstance(value, Expr) else value


@contextmanager
def hinting(sizes: Mapping[str, int]) -> Generator[None]:
    token = _hints.set(sizes)
    try:
        yield
    finally:
        _hints.reset(token)


def fixed(value: Size) -> int:
    """A size that the caller knows to be a number."""
    if isinstance(value, Expr):
        raise OpenSizeError(f"expected a fixed size, not {value}")
    return value


@_remembered
def _signed_hint(value: Size) -> int:
    return sum(math.prod([a.hint for a in atoms], start=n) for atoms, n in terms_of(value).items())


@_remembered
def strides(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def _sign_and_magnitude(divisor: Size) -> tuple[Size, Size]:
    if not isinstance(divisor, Expr):
        return (1, divisor) if divisor >= 0 else (-1, -divisor)
    if is_nonnegative(divisor):
        return 1, divisor
    if is_nonnegative(-divisor):
        return -1, -divisor
    return maximum(minimum(divisor, 1), -1), maximum(divisor, -divisor)


def _signed_divmod(value: Size, divisor: Size, kind: AtomKind) -> Size:
    """Divide by a divisor of any sign: `a // -b` is `-a // b`, and `a % -b` is `-(-a % b)`."""
    if divisor == 0:
        raise BrazeError(f"the size {value} is divided by 0")
    sign, extent = _sign_and_magnitude(divisor)
    if isinstance(sign, Expr):
        quotient, rest = divide(value, divisor)
        if rest == 0:
            return quotient if kind == "floordiv" else 0
    result = _divmod(value * sign, extent, kind)
    return result if kind == "floordiv" else result * sign


@_remembered
def _divmod(value: Size, divisor: Size, kind: AtomKind) -> Size:
    if divisor == 0:
        return 0
    if not isinstance(divisor, Expr) and divisor < 0:
        return _signed_divmod(value, divisor, kind)
    if not isinstance(value, Expr) and not isinstance(divisor, Expr):
        return value // divisor if kind == "floordiv" else value % divisor
    quotient, rest = divide(value, divisor)
    if rest != 0 and len(terms_of(divisor)) > 1:
        quotient, rest = 0, value
    if not isinstance(divisor, Expr):
        carry = terms_of(rest).get((), 0) // divisor
        quotient, rest = quotient + carry, rest - carry * divisor
        if not isinstance(rest, Expr):
            return quotient if kind == "floordiv" else rest
    if rest == 0:
        return quotient if kind == "floordiv" else 0
    return (
        quotient + _floordiv_atom(rest, divisor) if kind == "floordiv" else _mod_atom(rest, divisor)
    )


def _floordiv_atom(value: Size, divisor: Size) -> Size:
    if inner := as_atom(value):
        if inner.kind == "floordiv" and _fits_a_word(inner.args[1] * divisor):
            return floordiv_extent(inner.args[0], inner.args[1] * divisor)
        if inner.kind == "mod":
            times, rest = divide(inner.args[1], divisor)
            if rest == 0:
                return mod_extent(floordiv_extent(inner.args[0], divisor), times)
    return from_atom(Atom.of("floordiv", args=(value, divisor)))


def _fits_a_word(value: Size) -> bool:
    """Native code has 64 bits for a coefficient."""
    return all(abs(coefficient) < 2**63 for coefficient in terms_of(value).values())


def _mod_atom(value: Size, divisor: Size) -> Size:
    inner = as_atom(value)
    if inner and inner.kind == "mod" and divide(inner.args[1], divisor)[1] == 0:
        return mod_extent(inner.args[0], divisor)
    return from_atom(Atom.of("mod", args=(value, divisor)))


@_remembered
def _extreme(kind: AtomKind, a: Size, b: Size) -> Size:
    ordered = sorted((a, b), key=lambda arg: (not isinstance(arg, Expr), _short_text(arg)))
    return from_atom(Atom.of(kind, args=tuple(ordered)))


def _atom_is_nonnegative(kind: AtomKind, args: tuple[Size, ...]) -> bool:
    if kind == "max":
        return any(map(is_nonnegative, args)) or args[0] == -args[1]
    if kind in ("floordiv", "min"):
        return all(map(is_nonnegative, args))
    return kind != "variable"


def _atom_hint(kind: AtomKind, args: tuple[Size, ...]) -> int:
    if not args:
        return OPEN_SIZE_HINT if kind == "symbol" else 0
    # Held to 64 bits, or the digits could double with each atom of a chain.
    guess = max(-(2**63), min(_apply(kind, *map(_signed_hint, args)), 2**63))
    return guess or int(kind == "max")  # What may be empty still has work when it is not.


def _factors(*values: Size) -> list[Atom]:
    return [atom for value in values for monomial in terms_of(value) for atom in monomial]


def _inner_first(roots: list[Atom], skips: Callable[[Atom], bool]) -> Iterator[Atom]:
    """Each atom once, after those in its arguments, and without entering one that is skipped."""
    seen, pending = set[Atom](), [(atom, False) for atom in reversed(roots)]
    while pending:
        atom, is_ready = pending.pop()
        if is_ready:
            yield atom
        elif atom not in seen and not skips(atom):
            seen.add(atom)
            pending += [(atom, True), *[(each, False) for each in reversed(_factors(*atom.args))]]


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def _term_order(term: tuple[Monomial, int]) -> tuple[object, ...]:
    """Large strides first and the constant last, as one writes an offset."""
    monomial, coefficient = term
    return (not monomial, coefficient < 0, -len(monomial), -abs(coefficient), monomial)


def _short_text(value: Size) -> str:
    return value.text if isinstance(value, Expr) else str(value)


@lru_cache(maxsize=256)
def _text_with_let(value: Expr) -> str:
    """`let(#0 = a long atom, #1 = one that may use #0, the expression)`"""
    names = {atom: f"#{number}" for number, atom in enumerate(long_atoms(value))}

    def written_out(atom: Atom) -> str:
        return _atom_text(atom.kind, atom.name, atom.args, of_size) if atom.has_long else atom

    def of_size(size: Size) -> str:
        if not isinstance(size, Expr):
            return str(size)
        return _polynomial_text(size.terms, lambda atom: names.get(atom) or written_out(atom))

    bindings = "".join(f"{name} = {written_out(atom)}, " for atom, name in names.items())
    return f"let({bindings}{of_size(value)})"


def _atom_text(
    kind: AtomKind, name: str, args: tuple[Size, ...], of_size: Callable[[Size], str]
) -> str:
    if kind == "variable":
        return name
    if kind == "symbol":
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            return f"@{name}"
        plain = [
            chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in name.encode()
        ]
        return f'@"{"".join(plain)}"'
    if kind in ("min", "max"):
        return f"{kind}({of_size(args[0])}, {of_size(args[1])})"
    a, b = (
        f"({of_size(arg)})" if isinstance(arg, Expr) and not as_atom(arg) else of_size(arg)
        for arg in args
    )
    # Only `floordiv_extent` and `mod_extent` leave a divisor whose form does not show its sign.
    return f"({a} {kind} {b if is_nonnegative(args[1]) else f'extent({of_size(args[1])})'})"


def _polynomial_text(terms: Mapping[Monomial, int], of_atom: Callable[[Atom], str]) -> str:
    text = ""
    for monomial, coefficient in terms.items():
        factors = list(map(of_atom, monomial))
        if abs(coefficient) != 1 or not factors:
            factors.append(str(abs(coefficient)))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + " * ".join(factors)
    return text
