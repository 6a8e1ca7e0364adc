"""What one element is, as an immutable expression.

Graph operations define themselves with terms, and te passes read a stage's region as terms. Equal
terms are one object, so an expression is a DAG however often a part is reused. Nothing here
recurses, because a fused chain can be thousands of operations deep.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, count
from numbers import Integral
from operator import attrgetter
from types import UnionType
from typing import Any, Self, TypeVar
from weakref import ref

from xdsl.utils.exceptions import VerifyException

from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Expr, Shape, Size
from ..core.sizes.expr_syntax import slot, slot_names
from ..core.types.dtypes import DType
from ..core.types.literal import Literal
from ..core.types.spec import Spec
from .functions import FUNCTIONS, Function, check_range
from .operators import Operators, as_number, typed_operands

__all__ = [
    "Apply", "Assumed", "Bitcast", "Cast", "Checked", "Constant", "Guard", "Index", "Load",
    "Parameter", "Source", "Term", "apply", "below", "checked", "constant", "cost",
    "dependencies", "expressions", "free_variables", "in_order", "index", "loads", "range_of",
    "replaced", "rewrite", "select", "stored_bits", "unconverted",
]  # fmt: skip

T = TypeVar("T", bound="Term")

# Written out, a DAG can double in length with each level.
_REPR_DEPTH = 6


@dataclass(eq=False)
class Source:
    """A tensor that terms read: `x[i, j]`. An index is an expression or a term."""

    spec: Spec
    name: str | None = None

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    def __getitem__(self, index: Size | Term | Sequence[Size | Term]) -> Term:
        parts = index if isinstance(index, Sequence) else [index]
        if len(parts) != self.spec.rank or not all(map(_is_index, parts)):
            raise VerifyException(f"{self} needs an index for each axis, not {list(parts)}")
        computed = list(dict.fromkeys(part for part in parts if isinstance(part, Term)))
        slots = [slot(computed.index(p)) if isinstance(p, Term) else p for p in parts]
        return load(self, tuple(slots), tuple(computed))

    @property
    def label(self) -> str:
        return f"%{_labels.get({}).get(self) or self.name or 'tensor'}"

    def __repr__(self) -> str:
        return f"{self.label}: {self.spec}"


_labels: ContextVar[dict[Source, str]] = ContextVar("labels")


@contextmanager
def told_apart(arguments: Sequence[Source], results: Sequence[Source]) -> Iterator[None]:
    """Meanwhile each of these prints with a name of its own, as in IR: `%0`, `%panel_1`."""
    labels: dict[Source, str] = {}
    numbers = count()
    for position, source in enumerate((*arguments, *results)):
        stem = source.name or (f"arg{position}" if source in arguments else str(next(numbers)))
        names = chain([stem], (f"{stem}_{number}" for number in count(1)))
        labels[source] = next(name for name in names if name not in labels.values())
    token = _labels.set(labels)
    try:
        yield
    finally:
        _labels.reset(token)


class Term(Operators):
    """Make terms with this module's functions and with Python's operators."""

    __slots__ = ("__weakref__", "data", "dtype", "operands")
    data: Any
    dtype: DType
    operands: tuple[Term, ...]

    def with_operands(self, operands: Sequence[Term]) -> Self:
        given = tuple(operands)
        return self if given == self.operands else _intern(type(self), self.data, self.dtype, given)

    def cast(self, dtype: DType | str) -> Term:
        return cast(self, DType(dtype))

    def bitcast(self, dtype: DType | str) -> Term:
        return bitcast(self, DType(dtype))

    def assume(self, low: int, high: int) -> Term:
        check_range((low, high), self.dtype)
        return assumed(self, (low, high))

    def _apply(self, name: str, *operands: Term | float) -> Term:
        return apply(name, *operands)

    def __repr__(self) -> str:
        return show(self, _REPR_DEPTH, typed=False)


class Constant(Term):
    """One number."""

    __slots__ = ()
    data: Literal


class Index(Term):
    """The value of an index expression, as i64."""

    __slots__ = ()
    data: Size


class Guard(Term):
    """Whether an index expression is at least 0."""

    __slots__ = ()
    data: Size


class Checked(Term):
    """An index from the data, counted from the end if negative, that must be below an extent."""

    __slots__ = ()
    data: Size


class Assumed(Term):
    """Its operand, an integer that is promised to lie between two limits."""

    __slots__ = ()
    data: tuple[int, int]


class Parameter(Term):
    """An operand, by position, of a reduction's merge or of an instruction."""

    __slots__ = ()
    data: int


class Cast(Term):
    """Its operand's value in another type."""

    __slots__ = ()


class Bitcast(Term):
    """Its operand's bits as another type."""

    __slots__ = ()


class Apply(Term):
    """A scalar function of its operands."""

    __slots__ = ()
    data: Function

    @property
    def function(self) -> str:
        return self.data.name

    def __bool__(self) -> bool:
        """`if x < 0` would always hold."""
        if self.data.compares:
            raise VerifyException("Python cannot decide on what only a run knows: use select")
        return True


class Load(Term):
    """An element of a tensor. The slots in its index stand for its operands."""

    __slots__ = ()
    data: tuple[Source, Shape]

    @property
    def source(self) -> Source:
        return self.data[0]

    @property
    def index(self) -> Shape:
        return self.data[1]

    def of(self, source: Source) -> Load:
        """The same element of another tensor."""
        return load(source, self.index, self.operands)


def constant(value: object, dtype: DType | str) -> Term:
    number = as_number(value, DType(dtype)) if isinstance(value, float) else value
    literal = Literal.of(number, DType(dtype))
    return _intern(Constant, literal, literal.dtype)


def parameter(position: int, dtype: DType) -> Term:
    return _intern(Parameter, position, dtype)


def index(value: Size) -> Term:
    return _intern(Index, value, DType.I64)


def below(low: Size, high: Size) -> Term:
    """Whether `low < high`."""
    return _intern(Guard, high - low - 1, DType.BOOL)


def checked(value: Term, extent: Size) -> Term:
    """Counting from the end can give any position, so the type must hold the extent."""
    if not isinstance(extent, int) or extent > value.dtype.limits[1]:
        value = cast(value, DType.I64)
    return _intern(Checked, extent, value.dtype, (value,))


def assumed(value: Term, limits: Sequence[int] | None) -> Term:
    return value if limits is None else _intern(Assumed, tuple(limits), value.dtype, (value,))


def range_of(value: Term) -> tuple[float, float]:
    """The least and the greatest that it can be, by its types and by what is assumed."""
    *casts, core = _conversions(value, Cast)
    limits = core.data if isinstance(core, Assumed) else core.dtype.limits
    for each in reversed(casts):
        is_kept = each.dtype.is_integer and _is_within(limits, each.dtype.limits)
        limits = limits if is_kept else each.dtype.limits
    return limits


def stored_bits(value: Term) -> int:
    """The bits that a packed weight takes: its type's, or 4 or 2 if its range fits those."""
    low, high = range_of(value)
    fitting = [bits for bits in (2, 4) if value.dtype.is_integer and high - low < 1 << bits]
    return min(fitting, default=8 * value.dtype.itemsize)


def unconverted(value: Term) -> Term:
    """The same number, without the assumptions and the casts that cannot change it."""
    chain = _conversions(value, Cast | Assumed)
    return next(term for term in chain if term is chain[-1] or not _keeps_value(term))


def _conversions(value: Term, kinds: type[Term] | UnionType) -> list[Term]:
    chain = [value]
    while isinstance(chain[-1], kinds):
        chain += chain[-1].operands
    return chain


def _keeps_value(term: Term) -> bool:
    source = term.operands[0]
    if term.dtype.is_float:
        return 2 * source.dtype.bits <= term.dtype.bits
    return source.dtype.is_integer and _is_within(range_of(source), term.dtype.limits)


def _is_within(inner: tuple[float, float], outer: tuple[float, float]) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def cast(value: Term, dtype: DType) -> Term:
    return value if value.dtype is dtype else _intern(Cast, None, dtype, (value,))


def bitcast(value: Term, dtype: DType) -> Term:
    return value if value.dtype is dtype else _intern(Bitcast, None, dtype, (value,))


def load(source: Source, at: Shape, operands: tuple[Term, ...] = ()) -> Load:
    return _intern(Load, (source, at), source.spec.dtype, operands)


def apply(name: str, *operands: Term | float) -> Term:
    """One of the scalar functions. Python numbers take the type of the last term."""
    terms = tuple(typed_operands(name, operands, Term, constant))
    function = FUNCTIONS[name]
    return _intern(Apply, function, function.result_dtype([t.dtype for t in terms]), terms)


def select(condition: Term, chosen: Term | float, other: Term | float) -> Term:
    return apply("select", condition, chosen, other)


def in_order(
    roots: Iterable[Term], operands: Callable[[Term], Sequence[Term]] = attrgetter("operands")
) -> list[Term]:
    """Every term under `roots` once, each after its operands."""
    ordered: list[Term] = []
    seen: set[Term] = set()
    path: list[Term] = []
    pending = [iter(roots)]  # The roots, and then the operands of each term of the path.
    while pending:
        for term in pending[-1]:
            if term not in seen:
                seen.add(term)
                if inner := operands(term):
                    path.append(term)
                    pending.append(iter(inner))
                    break
                ordered.append(term)
        else:
            pending.pop()
            if path:
                ordered.append(path.pop())
    return ordered


def loads(roots: Iterable[Term]) -> list[Load]:
    return [term for term in in_order(roots) if isinstance(term, Load)]


def expressions(term: Term) -> Shape:
    """The index expressions that one term holds itself."""
    if isinstance(term, Load):
        return term.index
    return (term.data,) if isinstance(term, Index | Guard) else ()


def rewrite(roots: Sequence[Term], rule: Callable[[Term], Term]) -> list[Term]:
    """Rebuild from the leaves up, passing each rebuilt term through `rule`."""
    done: dict[Term, Term] = {}
    for term in in_order(roots):
        operands = [done[operand] for operand in term.operands]
        done[term] = rule(term.with_operands(operands) if operands else term)
    return [done[root] for root in roots]


def replaced(roots: Sequence[Term], by: Mapping[Term, Term]) -> list[Term]:
    """With each of the keys of `by` exchanged for its value, all at once."""
    done: dict[Term, Term] = dict(by)
    for term in in_order(roots, lambda term: () if term in by else term.operands):
        if term not in by:
            done[term] = term.with_operands([done[operand] for operand in term.operands])
    return [done[root] for root in roots]


def with_sources(roots: Sequence[Term], sources: Mapping[Source, Source]) -> list[Term]:
    """The same elements of other tensors."""
    done: dict[Term, Term] = {}
    for term in in_order(roots):
        operands = tuple([done[operand] for operand in term.operands])
        if isinstance(term, Load):
            done[term] = load(sources[term.source], term.index, operands)
        else:
            done[term] = _intern(type(term), term.data, term.dtype, operands) if operands else term
    return [done[root] for root in roots]


def match(pattern: Term, term: Term) -> dict[int, Term] | None:
    """What each parameter of a small `pattern` must stand for, if it is to be `term`.

    A widened integer parameter stands for any integer that is sure to fit it, in its own type.
    """
    return next(_matches([(pattern, term)], {}), None)


def _matches(pairs: list[tuple[Term, Term]], found: dict[int, Term]) -> Iterator[dict[int, Term]]:
    if not pairs:
        yield found
        return
    (pattern, term), *rest = pairs
    if pattern.dtype is not term.dtype:
        return
    parameter = unconverted(pattern) if pattern.dtype.is_integer else pattern
    if parameter is not pattern and isinstance(parameter, Parameter):
        if _is_within(range_of(term), range_of(pattern)):
            while (
                isinstance(term, Cast) and term.dtype is not parameter.dtype and _keeps_value(term)
            ):
                (term,) = term.operands
            yield from _matches([(parameter, cast(term, parameter.dtype)), *rest], found)
    elif isinstance(pattern, Parameter):
        if found.get(pattern.data, term) is term:
            yield from _matches(rest, found | {pattern.data: term})
    elif type(pattern) is type(term) and pattern.data == term.data:
        commutes = isinstance(term, Apply) and term.data.commutative
        for operands in (term.operands, term.operands[::-1])[: 1 + commutes]:
            yield from _matches([*zip(pattern.operands, operands, strict=True), *rest], found)


def is_float_product(term: Term) -> bool:
    """Whether adding this term to another can be one fused multiply-add."""
    return isinstance(term, Apply) and term.data.name == "mul" and term.dtype.is_float


def show(term: Term, depth: int = 4, typed: bool = True) -> str:
    """For messages, as in `mul(exp(%x[i]: f32), 0.5)`. What lies deeper is left out."""
    operands = [show(each, depth - 1, typed) if depth else "..." for each in term.operands]
    match term:
        case Load():
            index = str(list(term.index))
            if operands:
                index = re.sub(r"\b_(\d+)\b", lambda slot: operands[int(slot[1])], index)
            return f"{term.source.label}{index}{f': {term.dtype}' * typed}"
        case Parameter():
            return f"any {term.dtype}" if typed else f"state{term.data}"
        case Constant():
            array = term.data.array
            return str(array.item() if typed else array[0])
        case Index() | Guard():
            return f"{term.data}{' >= 0' * isinstance(term, Guard)}"
        case Apply():
            return f"{term.data.name}({', '.join(operands)})"
        case Checked() | Assumed():
            return f"{type(term).__name__.lower()}({operands[0]}, {term.data})"
        case _:
            return f"{type(term).__name__.lower()}({operands[0]}, {term.dtype})"


def reindex(roots: Sequence[Term], bindings: Mapping[str, Size], bounds: Bounds) -> list[Term]:
    """Substitute for variables and simplify. Branches that `bounds` rules out are not visited."""

    known: dict[Size, Size] = {}

    def moved(value: Size) -> Size:
        if (new := known.get(value)) is None:
            new = known[value] = bounds.simplify(expr.substitute(value, bindings))
        return new

    def decided(term: Term) -> bool | None:
        if not isinstance(term, Guard):
            return None
        value = moved(term.data)
        return True if bounds.proves(value) else False if bounds.proves(-value - 1) else None

    def needed(term: Term) -> Sequence[Term]:
        if isinstance(term, Apply) and term.data.name == "select":
            holds = decided(term.operands[0])
            return term.operands if holds is None else [term.operands[1 if holds else 2]]
        return term.operands

    done: dict[Term, Term] = {}
    for term in in_order(roots, needed):
        operands = tuple([done[operand] for operand in needed(term)])
        if len(operands) < len(term.operands):
            done[term] = operands[0]
        elif isinstance(term, Load):
            done[term] = load(term.source, tuple(map(moved, term.index)), operands)
        elif isinstance(term, Index | Guard):
            done[term] = _intern(type(term), moved(term.data), term.dtype)
        else:
            done[term] = term.with_operands(operands)
    return [done[root] for root in roots]


def dependencies(roots: Iterable[Term]) -> dict[Term, frozenset[str]]:
    """For every term under `roots`, the axes that it depends on."""
    found: dict[Term, frozenset[str]] = {}
    for term in in_order(roots):
        own = expr.variables(*expressions(term)).difference(slot_names(len(term.operands)))
        found[term] = own.union(*[found[operand] for operand in term.operands])
    return found


def free_variables(roots: Iterable[Term]) -> frozenset[str]:
    """The axes that the terms depend on."""
    return frozenset().union(*dependencies(roots).values())


def cost(roots: Iterable[Term]) -> int:
    """Roughly the vector instructions of arithmetic that the terms take."""
    return sum(map(_own_cost, in_order(roots)))


def _is_index(part: object) -> bool:
    return part.dtype.is_integer if isinstance(part, Term) else isinstance(part, Expr | Integral)


# A gather moves its lanes one by one.
_GATHER_COST = 10


def _own_cost(term: Term) -> int:
    if isinstance(term, Apply):
        return term.data.cost
    if isinstance(term, Load):
        return _GATHER_COST if term.operands else 0
    return int(isinstance(term, Cast | Checked))


class _Entry(ref[Any]):
    __slots__ = ("key",)
    key: Hashable


# As a `WeakValueDictionary`, whose methods would take most of the time of making a term.
_TERMS: dict[Hashable, _Entry] = {}


def _forget(entry: _Entry, table: dict[Hashable, _Entry] = _TERMS) -> None:
    if table.get(entry.key) is entry:
        table.pop(entry.key, None)


def _intern(kind: type[T], data: Hashable, dtype: DType, operands: tuple[Term, ...] = ()) -> T:
    # A term keeps its operands alive, so their ids stay theirs for as long as the entry lives.
    key = (kind, data, dtype, *map(id, operands))
    if (entry := _TERMS.get(key)) is None or (term := entry()) is None:
        term = kind()
        term.data, term.dtype, term.operands = data, dtype, operands
        entry = _Entry(term, _forget)
        entry.key = key
        _TERMS[key] = entry
    return term
