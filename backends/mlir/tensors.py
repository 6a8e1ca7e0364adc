"""Operations on whole tensors.

Every primitive has a formula for one element, which becomes the body of a `linalg.generic`. A load
whose index is linear in the loops becomes an operand with an indexing map, and any other a
`tensor.extract`. Where linalg or tensor has an operation of its own, such as `linalg.matmul` or
`tensor.pad`, that is written instead, since other compilers know it best.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

from ...dialects import graph
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import spec_of
from ...dialects.graph.base import broadcast_index, replaced
from ...dialects.scalar import functions, terms
from ...dialects.scalar.merges import Merge
from ...dialects.scalar.terms import Source, Term
from .scalars import Writer, element_type, type_text

_SPACES = {3: "w", 4: "hw", 5: "dhw"}


class Value(NamedTuple):
    name: str
    spec: Spec
    splat: Term | None = None
    """The one number that fills it, which a formula takes instead of a load."""

    @property
    def type(self) -> str:
        return type_text(self.spec)


def names(values: Sequence[Value]) -> str:
    return ", ".join(each.name for each in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(each.type for each in values)


def typed(values: Sequence[Value]) -> str:
    return f"{names(values)} : {types(values)}" if values else ""


class TensorWriter(Writer):
    def primitive(self, op: graph.Primitive, operands: list[Value]) -> list[Value]:
        spec, options, x = op.spec, op.options, operands[0] if operands else None
        if x and isinstance(op, graph.ReshapeOp):
            return [self.reshape(x, spec)]
        if x and isinstance(op, graph.SliceOp) and min(options["steps"], default=1) > 0:
            return [self.slice(x, options["starts"], spec.shape, options["steps"])]
        if x and isinstance(op, graph.SplitOp):
            starts = _starts([spec_of(each) for each in op.results], options["axis"])
            return [
                self.slice(x, at, spec_of(y).shape)
                for at, y in zip(starts, op.results, strict=False)
            ]
        if isinstance(op, graph.ConcatOp):
            whole, starts = self.empty(spec), _starts([x.spec for x in operands], options["axis"])
            for at, piece in zip(starts, operands, strict=False):
                whole = self.insert(whole, piece, at) if piece.spec.size != 0 else whole
            return [whole]
        if x and isinstance(op, graph.PadOp) and spec.rank:
            return [self.pad(x, self.element(operands[1]), options["low"], options["high"], spec)]
        if named := _named(op, operands):
            ins, out = operands, self.filled(spec, self.constant(0, spec.dtype))
            if "depthwise" in named:
                w = ins[1].spec
                ins = [
                    ins[0],
                    self.reshape(ins[1], w._replace(shape=replaced(w.shape, w.rank - 2))),
                ]
            text = f"{named} ins({typed(ins)}) outs({typed([out])}) -> {out.type}"
            return [Value(self.new(text), spec)]
        if (reduction := op.reduction()) and isinstance(reduction.combiner, Merge):
            return self.generic(op, operands, range(len(op.results)))
        return [y for n in range(len(op.results)) for y in self.generic(op, operands, [n])]

    def generic(
        self, op: graph.Primitive, operands: list[Value], numbers: Sequence[int]
    ) -> list[Value]:
        specs, reduction = [spec_of(op.results[n]) for n in numbers], op.reduction()
        shape, reduced = specs[0].shape, reduction.extents if reduction else ()
        extents = {
            f"d{n}": size for n, size in enumerate([*shape, *[x for x in reduced if x != 1]])
        }
        loops = tuple(map(expr.variable, extents))
        index, inner = loops[: len(shape)], loops[len(shape) :]
        unused = iter(inner)
        at = tuple(0 if size == 1 else next(unused) for size in reduced)
        tensors = {Source(each.spec): each.name for each in operands}
        values = [op.element(graph.Point(index, at, n), *tensors, **op.options) for n in numbers]
        splats = {source: x.splat for source, x in zip(tensors, operands, strict=True) if x.splat}
        values = terms.reindex(values, {}, Bounds(extents))
        values = terms.replaced(
            values, {x: splats[x.source] for x in terms.loads(values) if x.source in splats}
        )
        loads = [each for each in terms.loads(values) if _is_linear(each, extents)]
        ins = [Value(tensors[each.source], each.source.spec) for each in loads]
        maps = [_with_unit_loops(each, index, shape) for each in loads]
        if not {*inner} <= {i for each in maps for i in each}:  # A loop takes an operand's size.
            ins.append(self.empty(specs[0]._replace(shape=tuple(extents.values())[len(shape) :])))
            maps.append(inner)
        states = [terms.parameter(n, spec.dtype) for n, spec in enumerate(specs)]
        if reduction is None:
            outs = [self.empty(spec) for spec in specs]
        else:
            if isinstance(combiner := reduction.combiner, Merge):
                identities, values = combiner.identities, combiner(states, values)
            else:
                dtype = specs[0].dtype
                identities = [terms.constant(functions.identity(combiner, dtype), dtype)]
                values = [terms.apply(combiner, *states, *values)]
            outs = list(map(self.filled, specs, self.formulas(identities, {}, {})))
        maps_text = ", ".join(
            f"affine_map<({', '.join(extents)}) -> ({', '.join(map(str, each))})>"
            for each in (*maps, *[index] * len(outs))
        )
        kinds = ", ".join(['"parallel"'] * len(index) + ['"reduction"'] * len(inner))
        opening = (
            f"linalg.generic {{indexing_maps = [{maps_text}], iterator_types = [{kinds}]}}"
            f"{f' ins({typed(ins)})' if ins else ''} outs({typed(outs)}) {{"
        )
        closing = f"}} -> {types(outs) if len(outs) == 1 else f'({types(outs)})'}"
        with self.region(opening, closing, len(outs)) as results:
            elements = [element_type(each.spec.dtype) for each in (*ins, *outs)]
            arguments = [self.name() for _ in elements]
            self.line(f"^bb0({', '.join(map('{}: {}'.format, arguments, elements))}):")
            given = dict[Term, str](zip(loads, arguments, strict=False))
            given.update(zip(states, arguments[len(ins) :], strict=True))
            computed = [term for term in terms.in_order(values) if term not in given]
            needed = expr.variables(*[i for term in computed for i in terms.expressions(term)])
            for loop in sorted(needed & extents.keys()):
                self.known[loop] = self.new(f"linalg.index {loop[1:]} : index")
            yielded = ", ".join(self.formulas(values, given, tensors))
            self.line(f"linalg.yield {yielded} : {', '.join(elements[len(ins) :])}")
        return list(map(Value, results, specs))

    def empty(self, spec: Spec) -> Value:
        sizes = ", ".join(self.index(size) for size in spec.shape if not isinstance(size, int))
        return Value(self.new(f"tensor.empty({sizes}) : {type_text(spec)}"), spec)

    def filled(self, spec: Spec, scalar: str) -> Value:
        out, ins = self.empty(spec), f"{scalar} : {element_type(spec.dtype)}"
        return Value(self.new(f"linalg.fill ins({ins}) outs({typed([out])}) -> {out.type}"), spec)

    def element(self, x: Value) -> str:
        """The only element of a tensor."""
        at = ", ".join(self.index(0) for _ in x.spec.shape)
        return self.value(f"tensor.extract {x.name}[{at}] : {x.type}")

    def cast(self, x: Value, spec: Spec) -> Value:
        """With a `?` for each size that is open in `spec`."""
        if x.type == type_text(spec):
            return Value(x.name, spec)
        return Value(self.new(f"tensor.cast {typed([x])} to {type_text(spec)}"), spec)

    def reshape(self, x: Value, spec: Spec) -> Value:
        """Axes are merged until both shapes agree, and then split."""
        if expr.symbols(*x.spec.shape, *spec.shape):
            type_ = f"tensor<{spec.rank}xindex>"
            shape = self.value(
                f"tensor.from_elements {', '.join(map(self.index, spec.shape))} : {type_}"
            )
            text = f"tensor.reshape {x.name}({shape}) : ({x.type}, {type_}) -> {type_text(spec)}"
            return Value(self.new(text), spec)
        before, after = (list(accumulate(each.shape, mul)) for each in (x.spec, spec))
        ends = sorted({*before} & {*after} - {1}, key=expr.fixed)

        def groups(products: list[Size]) -> list[list[int]]:
            cuts = [0, *[products.index(end) + 1 for end in ends[:-1]], len(products)]
            return [list(range(*pair)) for pair in pairwise(cuts)] if ends else []

        merged = spec._replace(shape=tuple(end // start for start, end in pairwise([1, *ends])))
        if x.spec != merged:
            text = f"{x.name} {groups(before)} : {x.type} into {type_text(merged)}"
            x = Value(self.new(f"tensor.collapse_shape {text}"), merged)
        if spec != merged:
            text = f"{x.name} {groups(after)} output_shape {list(spec.shape)} : {x.type}"
            x = Value(self.new(f"tensor.expand_shape {text} into {type_text(spec)}"), spec)
        return x

    def slice(
        self, x: Value, starts: Sequence[Size | str], shape: Shape, steps: Shape = (), drop: int = 0
    ) -> Value:
        """Without its first `drop` axes, which have one element."""
        spec, box = x.spec._replace(shape=shape[drop:]), self._box(starts, shape, steps)
        text = f"tensor.extract_slice {x.name}{box} : {x.type} to {type_text(spec)}"
        return Value(self.new(text), spec)

    def insert(self, x: Value, part: Value, starts: Sequence[Size | str]) -> Value:
        box = self._box(starts, (*[1] * (x.spec.rank - part.spec.rank), *part.spec.shape))
        text = f"tensor.insert_slice {part.name} into {x.name}{box} : {part.type} into {x.type}"
        return Value(self.new(text), x.spec)

    def pad(self, x: Value, fill: str, low: Shape, high: Shape, spec: Spec) -> Value:
        opening = f"tensor.pad {x.name} low{self._list(low)} high{self._list(high)} {{"
        with self.region(opening, f"}} : {x.type} to {type_text(spec)}", 1) as (name,):
            self.line(f"^bb0({', '.join(f'{self.name()}: index' for _ in low)}):")
            self.line(f"tensor.yield {fill} : {element_type(spec.dtype)}")
        return Value(name, spec)

    def _box(self, starts: Sequence[Size | str], shape: Shape, steps: Shape = ()) -> str:
        return " ".join(map(self._list, (starts, shape, steps or [1] * len(shape))))

    def _list(self, sizes: Sequence[Size | str]) -> str:
        return (
            f"[{', '.join(self.index(x) if isinstance(x, expr.Expr) else str(x) for x in sizes)}]"
        )


def _named(op: graph.Primitive, operands: list[Value]) -> str | None:
    """The named contraction that is this operation, with its attributes."""
    if any(each.spec.dtype is not op.spec.dtype for each in operands):
        return None
    if isinstance(op, graph.MatMulOp):
        return "linalg.matmul" if op.spec.rank == 2 else "linalg.batch_matmul"
    if not isinstance(op, graph.ConvOp) or not (space := _SPACES.get(op.spec.rank)):
        return None
    steps = ", ".join(
        f"{key} = dense<{list(op.options[key])}> : tensor<{len(space)}xi64>"
        for key in ("dilations", "strides")
    )
    name = f"conv_{len(space)}d_n{space}c_{space}c"
    if op.groups.data == 1:
        return f"linalg.{name}f {{{steps}}}"
    is_depthwise = op.groups.data == op.spec.shape[-1] == operands[0].spec.shape[-1]
    return f"linalg.depthwise_{name} {{{steps}}}" if is_depthwise else None


def _starts(pieces: Sequence[Spec], axis: int) -> list[Shape]:
    starts = accumulate([each.shape[axis] for each in pieces], initial=0)
    return [replaced([0] * pieces[0].rank, axis, start) for start in starts]


def _with_unit_loops(load: terms.Load, index: Shape, shape: Shape) -> Shape:
    """An elementwise operand's map is the identity, also along axes of one element."""
    is_elementwise = load.source.shape == shape and load.index == broadcast_index(shape, index)
    return index if is_elementwise else load.index


def _is_linear(load: terms.Load, extents: dict[str, Size]) -> bool:
    """Whether linalg takes its index as a map. A lone loop must cover the whole of its axis."""
    for index, size in zip(load.index, load.source.shape, strict=True):
        if (loop := expr.as_variable(index)) and extents.get(loop) != size:
            return False
        for atoms, coefficient in expr.terms_of(index).items():
            if coefficient < 0 or len(atoms) > 1 or not extents.keys() >= set(atoms):
                return False
    return True
