"""Parsing, with xDSL's upstream dialects.

xDSL lacks most of linalg's named operations, and its comparisons and casts take no tensors. The few
lines of syntax that those share are added here. The importer knows an operation only by its name,
operands, attributes and regions, so the generic form needs nothing more.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, builtin, cf, func, math, scf, tensor
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, TensorType, UnknownLoc, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from ....dialects.core.text.parser import BrazeParser, Lines
from ....dialects.core.types.dense import from_hex, parse_dense, parse_scalar
from ....dialects.core.types.literal import WAS_ELIDED, LiteralAttr
from ....errors import BrazeError
from ..lacking import refuse_lacking

# A name at the start of a line or after `=`. Comments and strings match too, to be passed over.
_OPERATION = re.compile(
    r'(?m)//.*|(?:^|=)[ \t]*(?:([a-z_]\w*\.[\w.]+)\b(?!\.|\s*=)|"(\w+\.[\w.]+)"\()|"[^"\n]*"'
)
# torch-mlir keeps weights at the end of the file. Each starts with four bytes for its alignment.
_RESOURCE = re.compile(r'([\w$.-]+|"[^"\n]*")\s*:\s*"0x\w{8}(\w*)"')

_CASTS = (
    "extf truncf extsi extui trunci sitofp uitofp fptosi fptoui bitcast index_cast index_castui"
)


class LinalgParser(BrazeParser):
    def __init__(self, text: str, lines: Lines, is_supported: Callable[[str], bool]) -> None:
        code, _, resources = text.partition("\n{-#")
        found = [
            (m[m.lastindex], m.start(m.lastindex)) for m in _OPERATION.finditer(code) if m.lastindex
        ]
        places = [(name, lines.locate(at)) for name, at in found if not is_supported(name)]
        refuse_lacking(lines.filename, [(n, at.line.data, at.column.data) for n, at in places])
        context = Context(allow_unregistered=True)
        for dialect in (
            builtin.Builtin,
            func.Func,
            arith.Arith,
            math.Math,
            tensor.Tensor,
            scf.Scf,
            cf.Cf,
        ):
            context.load_dialect(dialect)
        super().__init__(context, text, lines)
        self._resources = dict(_RESOURCE.findall(resources))

    def _get_op_by_name(self, name: str) -> type[Operation]:
        if name.startswith("util."):  # IREE's own functions
            name = name.replace("util.", "func.")
        if name.startswith("linalg.") or name in _SYNTAX:
            return _kind(name)
        if "." not in name:
            name = f"{'builtin' if name == 'module' else 'func'}.{name}"
        if kind := self.ctx._get_known_op(name):
            return kind
        self.raise_error(f"unknown operation {name}", self._name_position)

    def parse_optional_location(self) -> UnknownLoc | None:
        """An operation goes by its place in this text. Locations refer to aliases further on."""
        if not self.parse_optional_keyword("loc"):
            return None
        depth = 0
        while True:
            if self._current_token.kind is MLIRTokenKind.EOF:
                self.raise_error("expected ')'")
            depth += {"(": 1, ")": -1}.get(self._consume_token().text, 0)
            if depth <= 0:
                return UnknownLoc()

    def parse_optional_argument(self, *args: Any, **options: Any) -> Any:
        if (argument := super().parse_optional_argument(*args, **options)) is not None:
            self.parse_optional_location()
        return argument

    def parse_comma_separated_list(
        self, delimiter: Any, parse: Callable[[], Any], context_msg: str = ""
    ) -> list[Any]:
        """One type after an arrow needs no parentheses, though xDSL's `scf` asks for them."""
        is_bare = self._current_token.text != "(" and delimiter is self.Delimiter.PAREN
        if is_bare and self._text[max(self.pos - 8, 0) : self.pos].rstrip().endswith("->"):
            return [parse()]
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def _parse_builtin_dense_attr(self) -> Any:
        return LiteralAttr(parse_dense(self)[0])

    def _parse_builtin_dense_resource_attr(self) -> Any:
        return self.parse_resource()[0]

    def parse_resource(self) -> tuple[LiteralAttr, Attribute]:
        start = self.pos
        with self.in_angle_brackets():
            key = self._consume_token().text
        self.parse_punctuation(":")
        if not isinstance(type_ := self.parse_type(), TensorType):
            self.raise_error(f"a dense constant is a tensor, not {type_}", start)
        if key not in self._resources:
            missing = f"the file has no resource {key}"
            self.raise_error(WAS_ELIDED if key == "__elided__" else missing, start)
        return LiteralAttr(from_hex(self, f"0x{self._resources[key]}", type_, start)), type_

    def _parse_file_metadata_dictionary(self) -> Any:
        self._resume_from(len(self._text))


def node(
    name: str,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute] = (),
    regions: Sequence[Region] = (),
    /,
    **attributes: Attribute,
) -> Operation:
    return _kind(name).create(
        operands=operands, result_types=types, regions=regions, attributes=attributes
    )


@cache
def _kind(name: str) -> type[Operation]:
    parse = staticmethod(partial(_SYNTAX.get(name, _structured), name))
    return type(name, (Operation,), {"name": name, "parse": parse, "traits": traits_def()})


def _listed(parser: Parser, parse: Callable[[], Any]) -> list[Any]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parse)


def _typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """`%a, %b : type, type`, or nothing."""
    start = parser.pos
    if parser._current_token.kind is not MLIRTokenKind.PERCENT_IDENT:
        return []
    operands = _listed(parser, parser.parse_unresolved_operand)
    parser.parse_punctuation(":")
    return parser.resolve_operands(operands, _listed(parser, parser.parse_type), start)


def _structured(name: str, parser: Parser) -> Operation:
    """`ins(...) outs(...)`, with options before or after, and perhaps a body and result types."""
    payload = None
    if name in ("linalg.map", "linalg.reduce") and parser.parse_optional_punctuation("{"):
        payload = parser.parse_identifier(), parser.parse_optional_attr_dict()
        parser.parse_punctuation("}")
    attributes, groups, regions = _options(parser, True), list[Sequence[SSAValue]](), list[Region]()
    for keyword in ("ins", "outs"):
        groups.append([])
        if parser.parse_optional_keyword(keyword):
            with parser.in_parens():
                groups[-1] = _typed_operands(parser)
    ins, outs = groups
    attributes |= _options(parser, name != "linalg.generic")
    if name == "linalg.generic":
        regions.append(parser.parse_region())
    elif payload:  # Upstream gives a reduction's state to the payload first.
        taken = [*outs, *ins] if name == "linalg.reduce" else ins
        block = Block(arg_types=[element_of(x.type) for x in (*ins, *outs)])
        operands = [
            block.args[n] for n in ([1, 0] if name == "linalg.reduce" else range(len(taken)))
        ]
        op = node(payload[0], operands, block.arg_types[-1:], **payload[1])
        block.add_ops([op, node("linalg.yield", op.results)])
        regions.append(Region(block))
    elif name in ("linalg.map", "linalg.reduce"):
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
        regions.append(parser.parse_region(arguments))
    if parser.parse_optional_punctuation("->"):
        types = parser.parse_optional_comma_separated_list(
            parser.Delimiter.PAREN, parser.parse_type
        )
        if (types or [parser.parse_type()]) != [each.type for each in outs]:
            parser.raise_error("the results must have the types of the outs", parser.pos - 1)
    types = [each.type for each in outs if isinstance(each.type, TensorType)]
    return node(name, [*ins, *outs], types, regions, **attributes)


def _options(parser: Parser, has_dictionary: bool) -> dict[str, Attribute]:
    found = parser.parse_optional_attr_dict() if has_dictionary else {}
    keys = ("indexing_maps", "kind", "dimensions", "dimension", "permutation", "attrs")
    while key := parser.parse_optional_keyword_in(keys):
        if key == "dimension":
            with parser.in_parens():
                found[key] = parser.parse_attribute()
        else:
            parser.parse_punctuation("=")
            found[key] = parser.parse_attribute()
        found |= parser.parse_optional_attr_dict() if has_dictionary else {}
    return found


def _yield(name: str, parser: Parser) -> Operation:
    return node(name, _typed_operands(parser))


def _index(name: str, parser: Parser) -> Operation:
    dim = parser.parse_attribute()  # with `: index` as its type
    return node(name, [], [builtin.IndexType()], dim=dim)


def _constant(name: str, parser: LinalgParser) -> Operation:
    parser.parse_optional_attr_dict()
    if parser.parse_optional_keyword("dense_resource"):
        value, type_ = parser.parse_resource()
        return node(name, [], [type_], value=value)
    literal, type_ = (parse_dense if parser.parse_optional_keyword("dense") else parse_scalar)(
        parser
    )
    return node(name, [], [type_], value=LiteralAttr(literal))


def _elementwise(name: str, parser: Parser) -> Operation:
    """A cast, a comparison, a select or a remainder."""
    attributes: dict[str, Attribute] = {}
    if name.startswith("arith.cmp"):
        attributes["predicate"] = StringAttr(parser.parse_identifier())
        parser.parse_punctuation(",")
    operands = _listed(parser, partial(parser.parse_operand, None))
    while parser._current_token.text not in (":", "{", ""):  # fastmath<...> and such hints
        parser._consume_token()
    parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    type_ = _listed(parser, parser.parse_type)[-1]
    if operands[-1].type != type_:
        parser.raise_error(f"the operand is {operands[-1].type}, not {type_}", parser.pos - 1)
    if name.removeprefix("arith.") in _CASTS.split():
        parser.parse_keyword("to")
        type_ = parser.parse_type()
    elif attributes:
        type_ = TensorType(i1, type_.get_shape()) if isinstance(type_, TensorType) else i1
    return node(name, operands, [type_], **attributes)


def _affine(name: str, parser: Parser) -> Operation:
    """`map(%dims)[%symbols]`."""
    map_, operand = parser.parse_attribute(), partial(parser.parse_operand, builtin.IndexType())
    parse_list = parser.parse_optional_comma_separated_list
    dims, symbols = (
        parse_list(each, operand) or []
        for each in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE)
    )
    return node(name, dims + symbols, [builtin.IndexType()], map=map_)


def _generate(name: str, parser: Parser) -> Operation:
    has_sizes = parser._current_token.kind is MLIRTokenKind.PERCENT_IDENT
    sizes = _listed(parser, partial(parser.parse_operand, None)) if has_sizes else []
    region = parser.parse_region()
    parser.parse_punctuation(":")
    return node(name, sizes, [parser.parse_type()], [region])


def _global(name: str, parser: Parser) -> Operation:
    """torch-mlir declares a seed that nothing reads."""
    parser._resume_from(f"{parser.lexer.input.content}\n".index("\n", parser.pos))
    return node(name, [])


_SYNTAX: dict[str, Callable[[str, Any], Operation]] = {
    **{
        f"arith.{name}": _elementwise
        for name in (*_CASTS.split(), "cmpi", "cmpf", "select", "remf")
    },
    **{f"affine.{name}": _affine for name in ("apply", "min", "max")},
    "arith.constant": _constant,
    "linalg.index": _index,
    "linalg.yield": _yield,
    "ml_program.global": _global,
    "tensor.generate": _generate,
}


def option(op: Operation, name: str, default: Any = None) -> Any:
    """An attribute or a property, with numbers, strings and lists of them as Python's."""
    found = op.properties.get(name, op.attributes.get(name))
    if found is None and default is None:
        raise BrazeError(f"expected the attribute {name}")
    return default if found is None else _plain(found)


def _plain(attribute: Attribute) -> Any:
    match attribute:
        case ArrayAttr():
            return [_plain(each) for each in attribute.data]
        case builtin.DenseArrayBase():
            return list(attribute.elt_type.iter_unpack(attribute.data.data))
        case IntegerAttr() | builtin.FloatAttr():
            return attribute.value.data
        case builtin.SymbolRefAttr():
            return attribute.string_value()
        case StringAttr() | builtin.AffineMapAttr() | LiteralAttr():
            return attribute.data
    return re.sub(r".*<(.*)>", r"\1", str(attribute))  # an enum, as in #linalg.binary_fn<add>


def element_of(type_: Attribute) -> Attribute:
    return type_.element_type if isinstance(type_, TensorType) else type_
