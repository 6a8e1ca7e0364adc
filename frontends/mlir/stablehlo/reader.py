"""From text to the records of `program.py`. No other file uses jaxlib, whose MLIR parses it."""

from __future__ import annotations

import re
from collections.abc import Container
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr, UnknownLoc

from ....dialects.core.locations import LocatedError
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.literal import Literal
from ....dialects.core.types.spec import Spec
from ....errors import BrazeError
from .program import Body, Op, Value

# These are extension modules, whose classes a type checker cannot tell apart.
ir, _passes, _stablehlo, _chlo, _sdy, _mhlo, _upstream = (
    import_module(f"jaxlib.mlir.{name}")
    for name in (
        *("ir", "passmanager", "dialects.stablehlo", "dialects.chlo", "dialects.sdy"),
        *("dialects.mhlo", "_mlir_libs._jax_mlir_ext"),
    )
)

_DTYPES = {dtype.value: dtype for dtype in DType}
_UNKNOWN = Spec((), DType.BOOL)

# Their fields are lists of axes, and become attributes of the operation.
_DIMENSION_NUMBERS = {
    "#stablehlo.dot<": _stablehlo.DotDimensionNumbers,
    "#stablehlo.conv<": _stablehlo.ConvDimensionNumbers,
    "#stablehlo.gather<": _stablehlo.GatherDimensionNumbers,
    "#stablehlo.scatter<": _stablehlo.ScatterDimensionNumbers,
}
_ENUMERATIONS = {
    "comparison_direction": _stablehlo.ComparisonDirectionAttr,
    "compare_type": _stablehlo.ComparisonTypeAttr,
}


def read(text: str, file_name: str, known: Container[str]) -> dict[str, Body]:
    """The functions by name. A CHLO operation that is not `known` becomes a call of one more."""
    registry = ir.DialectRegistry()
    _upstream.register_dialects(registry)
    with ir.Context() as context:
        context.enable_multithreading(False)
        context.allow_unregistered_dialects = True  # to list them with all else that is lacking
        context.append_dialect_registry(registry)
        for dialect in (_stablehlo, _chlo, _sdy):
            dialect.register_dialect(context)
        _mhlo.register_mhlo_dialect(context)
        return _Reader(text, file_name, known).run()


class _Reader:
    def __init__(self, text: str, file_name: str, known: Container[str]) -> None:
        self.text, self.file_name, self.known = text, file_name, known
        self.functions: dict[str, Body] = {}
        self.values: dict[Any, Value] = {}
        self.specs: dict[Any, Spec] = {}
        self.modules: list[Any] = []
        """Kept alive, because `values` knows a value by its address."""

    def run(self) -> dict[str, Body]:
        try:
            module = ir.Module.parse(self.text.encode(errors="replace"))
        except ir.MLIRError as error:
            first = error.error_diagnostics[0]
            reason = f"malformed StableHLO: {first.message}"
            place = self._place(ir.Location.from_attr(first.location.attr))  # as its own subclass
            raise LocatedError(place or UnknownLoc(), reason) from None
        for op in module.body.operations:
            if op.operation.name == "func.func" and len(op.regions[0].blocks):
                self.functions[op.attributes["sym_name"].value] = self._body(op.regions[0])
        return self.functions

    def _body(self, region: Any, is_located: bool = True) -> Body:
        block = region.blocks[0]
        arguments = [self._value(each, None) for each in block.arguments]
        ops = [self._op(each.operation, is_located) for each in block.operations]
        # The terminator stays if it is not a return, or has a type that Braze lacks.
        is_plain = ops and ops[-1].name.endswith(".return") and not ops[-1].lacking
        return Body(arguments, ops, ops.pop().operands if is_plain else [])

    def _op(self, source: Any, is_located: bool) -> Op:
        location = self._place(source.location) if is_located else None
        operands = [self.values.get(each) or Value(_UNKNOWN) for each in source.operands]
        regions = [self._body(each, is_located) for each in source.regions if len(each.blocks)]
        op = Op(source.name, operands, {}, regions, location)
        op.results = [self._value(each, op) for each in source.results]
        types = [each.type for each in (*source.results, *source.operands)]
        op.lacking = next((str(each) for each in types if self._spec(each) is _UNKNOWN), None)
        if op.name == "stablehlo.custom_call":
            op.name += f" @{source.attributes['call_target_name'].value}"
        elif op.lacking:
            pass
        elif op.name == "stablehlo.constant":
            op.attributes["value"] = self._literal(source.attributes["value"], op)
        elif op.name.startswith("chlo.") and op.name not in self.known and not regions:
            self._expand(source, op)
        else:
            for name in source.attributes:
                op.attributes |= {} if "." in name else _plain(name, source.attributes[name])
        return op

    def _value(self, source: Any, op: Op | None) -> Value:
        value = self.values[source] = Value(self._spec(source.type), op)
        return value

    def _spec(self, type_: Any) -> Spec:
        if type_ not in self.specs:
            is_fixed = isinstance(type_, ir.RankedTensorType) and type_.has_static_shape
            dtype = _DTYPES.get(str(type_.element_type)) if is_fixed else None
            self.specs[type_] = Spec(tuple(type_.shape), dtype) if dtype else _UNKNOWN
        return self.specs[type_]

    def _place(self, location: Any) -> FileLineColLoc | None:
        """With debug information, that is the innermost frame of Python."""
        if isinstance(location, ir.NameLoc):
            return self._place(location.child_loc)
        if isinstance(location, ir.CallSiteLoc):
            return self._place(location.callee) or self._place(location.caller)
        if isinstance(location, ir.FusedLoc):
            return next(filter(None, map(self._place, location.locations)), None)
        if not isinstance(location, ir.FileLineColLoc):
            return None
        name = self.file_name if location.filename == "-" else location.filename
        line, column = IntAttr(location.start_line), IntAttr(location.start_col)
        return FileLineColLoc(StringAttr(name), line, column)

    def _literal(self, attribute: Any, op: Op) -> Literal:
        dtype = op.spec.dtype
        if isinstance(attribute, ir.DenseElementsAttr):
            array = _bfloat16(attribute) if dtype is DType.BF16 else np.asarray(attribute)
            is_splat = attribute.is_splat and array.size
            return Literal.of(array[(0,) * array.ndim] if is_splat else array.copy(), dtype)
        # The bindings do not give a resource's bytes. In the text, four of alignment come first.
        key = re.match(r"dense_resource<(.+?)>", str(attribute))
        blob = key and re.search(rf'{re.escape(key[1])}: "0x\w{{8}}(\w*)"', self.text)
        if not blob or len(blob[1]) != 2 * dtype.itemsize * op.spec.size:
            reason = "the text lacks this constant's elements: print it without eliding them"
            raise LocatedError(op.location or UnknownLoc(), reason)
        return Literal.of(np.frombuffer(bytes.fromhex(blob[1]), dtype.numpy))

    def _expand(self, source: Any, op: Op) -> None:
        """Make it a call of what StableHLO's own pass turns it into, which XLA runs too."""
        inputs = [str(each.type) for each in source.operands]
        outputs = ", ".join(str(each.type) for each in source.results)
        names = [f"%a{n}" for n in range(len(inputs))]
        options = ", ".join(f"{name} = {source.attributes[name]}" for name in source.attributes)
        text = f"""func.func @f({", ".join(map(": ".join, zip(names, inputs, strict=True)))})
            -> ({outputs}) {{
          %r:{len(op.results)} = "{op.name}"({", ".join(names)}) {{{options}}}
            : ({", ".join(inputs)}) -> ({outputs})
          return {", ".join(f"%r#{n}" for n in range(len(op.results)))} : {outputs} }}"""
        if text not in self.functions:
            _register_passes()
            try:
                self.modules.append(module := ir.Module.parse(text))
                pipeline = "builtin.module(func.func(chlo-legalize-to-stablehlo, canonicalize))"
                _passes.PassManager.parse(pipeline).run(module.operation)
            except ir.MLIRError:
                return
            function = module.body.operations[0].regions[0]
            if any(each.operation.name == op.name for each in function.blocks[0].operations):
                return
            body = self._body(function, is_located=False)
            if any(each.lacking or each.name not in self.known for each in body.walk()):
                return
            self.functions[text] = body
        op.name, op.attributes = "func.call", {"callee": text}


@cache
def _register_passes() -> None:
    _stablehlo.register_stablehlo_passes()


def _plain(name: str, attribute: Any) -> dict[str, Any]:
    """An attribute as numbers, lists and strings. One of any other kind is left out."""
    if isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseBoolArrayAttr):
        return {name: list(attribute)}
    if isinstance(attribute, ir.DenseIntElementsAttr):
        return {name: np.asarray(attribute).tolist()}
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FlatSymbolRefAttr):
        return {name: attribute.value}
    if name in _ENUMERATIONS:
        return {name: _ENUMERATIONS[name](attribute).value}
    for prefix, kind in _DIMENSION_NUMBERS.items():
        if name.endswith("dimension_numbers") and str(attribute).startswith(prefix):
            numbers = kind(attribute)
            return {each: getattr(numbers, each) for each in dir(kind) if _is_axes(each)}
    return {}


def _is_axes(field: str) -> bool:
    return field.endswith(("_dimension", "_dimensions", "_dim", "_dims", "_map"))


def _bfloat16(attribute: Any) -> np.ndarray[Any, Any]:
    """The bindings give no buffer of this type, so MLIR reads it again as another."""
    elements, _, type_ = str(attribute).rpartition(" : ")
    if '"0x' in elements:
        bits = ir.Attribute.parse(f"{elements} : {type_.replace('bf16', 'ui16')}")
        return np.array(bits).view(DType.BF16.numpy)
    elements = re.sub(r"0x\w{4}", r"\g<0>0000", elements)  # NaN and the infinities
    return np.asarray(ir.Attribute.parse(f"{elements} : {type_.replace('bf16', 'f32')}"))


def main_of(functions: dict[str, Body], file_name: str) -> Body:
    """`@main`, or else the only function that none calls."""
    ops = [op for body in functions.values() for op in body.walk()]
    called = {op.get("callee") or op.get("decomposition") for op in ops}
    names = ["main"] if "main" in functions else [*functions.keys() - called]
    if len(names) != 1:
        raise BrazeError(f"{file_name}: expected a function called @main")
    if any(value.spec is _UNKNOWN for value in functions[names[0]].arguments):
        raise BrazeError(f"{file_name}: an input has an open size, or a type that Braze lacks")
    return functions[names[0]]
