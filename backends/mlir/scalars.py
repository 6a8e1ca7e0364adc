"""Writing MLIR's text, and in it numbers, sizes and the formula of one element."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import count

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Atom, Size
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.core.types.dense import scalar_text
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Literal
from ...dialects.core.types.spec import Spec
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Source, Term
from ...errors import BrazeError

# Each function's operation for floats, for signed integers, and for unsigned ones and bools.
_OPERATIONS = {
    **{name: (f"arith.{name}f", *[f"arith.{name}i"] * 2) for name in ("add", "sub", "mul")},
    **{name: [f"arith.{name}{x}" for x in ("f", "si", "ui")] for name in ("div", "rem")},
    **{name: [f"arith.{name}{x}" for x in ("imumf", "si", "ui")] for name in ("min", "max")},
    **{name: [f"arith.{name}i"] * 3 for name in ("and", "or", "xor", "shl")},
    **{
        name: [f"math.{name}"]
        for name in ("fma", "floor", "ceil", "sqrt", "exp", "log", "tanh", "erf", "sin", "cos")
    },
    **{
        name: (f"arith.cmpf o{name},", f"arith.cmpi s{name},", f"arith.cmpi u{name},")
        for name in ("lt", "le", "gt", "ge")
    },
    "eq": ("arith.cmpf oeq,", "arith.cmpi eq,", "arith.cmpi eq,"),
    "ne": ("arith.cmpf une,", "arith.cmpi ne,", "arith.cmpi ne,"),
    "shr": ("", "arith.shrsi", "arith.shrui"),
    "abs": ("math.absf", "math.absi"),
    "neg": ["arith.negf"],
    "pow": ["math.powf"],
    "atan": ["math.atan"],
    "round": ["math.roundeven"],
    "select": ["arith.select"] * 3,
}


def element_type(dtype: DType) -> str:
    """arith takes only signless integers."""
    return dtype.value.lstrip("u")


def type_text(spec: Spec) -> str:
    sizes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in spec.shape)
    return f"tensor<{sizes}{element_type(spec.dtype)}>"


class Writer:
    """Lines of text. A value is its name, and one that is in scope is not computed again."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.known = ChainMap[Hashable, str]()
        """Values by their text, and loop axes and open sizes by their atoms."""
        self._numbers = count()

    def name(self) -> str:
        return f"%{next(self._numbers)}"

    def line(self, text: str) -> None:
        self.lines.append("  " * (len(self.known.maps) - 1) + text)

    def value(self, text: str) -> str:
        if text not in self.known:
            self.known[text] = self.new(text)
        return self.known[text]

    def new(self, text: str) -> str:
        self.line(f"{(name := self.name())} = {text}")
        return name

    @contextmanager
    def region(self, opening: str, closing: str = "}", results: int = 0) -> Iterator[list[str]]:
        """Gives the names of the operation's results."""
        names = [self.name() for _ in range(results)]
        self.line(f"{', '.join(names)} = {opening}" if names else opening)
        self.known = self.known.new_child()
        yield names
        self.known = self.known.parents
        if closing:
            self.line(closing)

    def constant(self, number: object, dtype: DType) -> str:
        type_ = "" if dtype is DType.BOOL else f" : {element_type(dtype)}"
        return self.value(f"arith.constant {scalar_text(Literal.of(number, dtype))}{type_}")

    def index(self, size: Size) -> str:
        if isinstance(size, int):
            return self.value(f"arith.constant {size} : index")
        products = [
            reduce(
                partial(self.on_indices, "muli"),
                [*map(self._atom, atoms), *([] if atoms and n == 1 else [self.index(n)])],
            )
            for atoms, n in expr.terms_of(size).items()
        ]
        return reduce(partial(self.on_indices, "addi"), products)

    def on_indices(self, name: str, a: str, b: str) -> str:
        return self.value(f"arith.{name} {a}, {b} : index")

    def as_index(self, value: str, dtype: DType) -> str:
        return self.value(f"arith.index_cast {value} : {element_type(dtype)} to index")

    def _atom(self, atom: Atom) -> str:
        if atom not in self.known:
            if not atom.args:
                raise BrazeError(f"no axis of an input has the size {atom}, which linalg needs")
            a, b = map(self.index, atom.args)
            if atom.kind in ("min", "max"):
                value = self.on_indices(f"{atom.kind}si", a, b)
            else:
                b = (
                    b
                    if isinstance(atom.args[1], int)
                    else self.on_indices("maxsi", b, self.index(1))
                )
                value = self.on_indices("floordivsi", a, b)
                if atom.kind == "mod":
                    value = self.on_indices("subi", a, self.on_indices("muli", value, b))
            self.known[atom] = value
        return self.known[atom]

    def formulas(
        self, roots: Sequence[Term], given: Mapping[Term, str], tensors: Mapping[Source, str]
    ) -> list[str]:
        """The values of terms. A load that is not `given` becomes a `tensor.extract`."""
        # The given terms are leaves, which `rewrite` leaves as they are.
        roots, done = terms.rewrite(roots, _spelled_out), dict(given)
        for term in terms.in_order(roots):
            if term not in done:
                done[term] = self._term(term, [done[each] for each in term.operands], tensors)
        return [done[root] for root in roots]

    def _term(self, term: Term, operands: list[str], tensors: Mapping[Source, str]) -> str:
        dtype = term.operands[-1].dtype if operands else term.dtype
        match term:
            case terms.Constant():
                return self.constant(term.data.array, dtype)
            case terms.Index():
                return self.value(f"arith.index_cast {self.index(term.data)} : index to i64")
            case terms.Guard():
                return self.on_indices("cmpi sge,", self.index(term.data), self.index(0))
            case terms.Load():
                moved: dict[str, Size] = {}
                for slot, name, each in zip(
                    slot_names(len(operands)), operands, term.operands, strict=True
                ):
                    self.known[f"v{name[1:]}"] = self.as_index(name, each.dtype)
                    moved[slot] = expr.variable(f"v{name[1:]}")
                at = ", ".join(self.index(expr.substitute(i, moved)) for i in term.index)
                type_ = type_text(term.source.spec)
                return self.value(f"tensor.extract {tensors[term.source]}[{at}] : {type_}")
            case terms.Apply():
                name = _OPERATIONS[term.function][0 if dtype.is_float else 2 - dtype.is_signed]
                return self.value(f"{name} {', '.join(operands)} : {element_type(dtype)}")
        types = element_type(dtype), element_type(term.dtype)
        if types[0] == types[1]:
            return operands[0]
        name = "bitcast" if isinstance(term, terms.Bitcast) else _cast_name(dtype, term.dtype)
        return self.value(f"arith.{name} {operands[0]} : {' to '.join(types)}")


def _cast_name(old: DType, new: DType) -> str:
    if old.is_float and new.is_float:
        return "extf" if new.bits > old.bits else "truncf"
    if old.is_float:
        return "fptosi" if new.is_signed else "fptoui"
    sign = "si" if old.is_signed else "ui"
    return f"{sign}tofp" if new.is_float else f"ext{sign}" if new.bits > old.bits else "trunci"


def _spelled_out(term: Term) -> Term:
    """In terms of what arith and math have, and clear of the cases that they leave undefined."""
    if not term.operands or isinstance(term, terms.Load):
        return term
    x, y, dtype = term.operands[0], term.operands[-1], term.dtype
    match term:
        case terms.Assumed():
            return x
        case terms.Checked():
            return terms.select(x < 0, x + terms.index(term.data).cast(dtype), x)
        case terms.Cast() if dtype is DType.BOOL:
            return terms.apply("ne", x, 0)
        case terms.Cast() if dtype.is_half and x.dtype.is_half:
            return x.cast(DType.F32).cast(dtype)
        case terms.Cast() if dtype.is_integer and x.dtype.is_float:
            x, (low, high) = x.cast(DType.F32) if x.dtype.is_half else x, dtype.limits
            inside = terms.select(x <= float(low), low, x.cast(dtype))
            inside = terms.select(x >= float(high + 1), high, inside)
            return terms.select(terms.apply("ne", x, x), 0, inside)
        case terms.Apply(function="relu"):
            return terms.apply("max", x, 0)
        case terms.Apply(function="sigmoid"):
            return 1 / (1 + terms.apply("exp", -x))
        case terms.Apply(function="logaddexp"):
            gap = terms.select(terms.apply("eq", x, y), 0, -terms.apply("abs", x - y))
            return terms.apply("max", x, y) + terms.apply("log", 1 + terms.apply("exp", gap))
        case terms.Apply(function="not"):
            return terms.apply(
                "xor", x, terms.constant(-1 if dtype.is_signed else dtype.limits[1], dtype)
            )
        case terms.Apply(function="round_tf32"):
            integer, dropped = (DType.I64, 42) if dtype is DType.F64 else (DType.I32, 13)
            bits = (x.cast(DType.F32) if dtype.is_half else x).bitcast(integer)
            bits = (bits + ((1 << dropped - 1) - 1) + ((bits >> dropped) & 1)) & -(1 << dropped)
            rounded = bits.bitcast(DType.F32 if dtype.is_half else dtype).cast(dtype)
            return terms.select(terms.apply("ne", x, x), x, rounded)
        case terms.Apply(function="neg") if dtype.is_integer:
            return 0 - x
        case terms.Apply(function="abs") if dtype.is_integer and not dtype.is_signed:
            return x
        case terms.Apply(function="div" | "rem" as name) if dtype.is_integer:
            if isinstance(y, terms.Constant) and y.data.array[0] > 0:
                return term
            is_zero = terms.apply("eq", y, 0)
            is_undefined = is_zero | terms.apply("eq", y, -1) if dtype.is_signed else is_zero
            defined = terms.apply(name, x, terms.select(is_undefined, 1, y))
            return terms.select(is_undefined, x * y if name == "div" else 0, defined)
        case terms.Apply(function="shl" | "shr" as name):
            fits = (y >= 0) & (y < dtype.bits)
            rest = terms.apply(name, x, dtype.bits - 1) if name == "shr" and dtype.is_signed else 0
            return terms.select(fits, term, rest)
    return term
