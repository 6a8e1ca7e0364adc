"""The parts of a module: `@main`, `@init`, kernels, and the names of inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from ...errors import BrazeError
from ..graph import FusionOp
from .attributes import Ints, SizeAttr, Sizes
from .linking import operations
from .operation import Definition
from .sizes import expr
from .sizes.expr import Shape, Size
from .sizes.likely import Ranges
from .types.spec import Port
from .types.values import is_buffer, spec_of

FORMAT_VERSION = 1
"""The version of the IR's text format. A module without `braze.version` is version 1."""

Level = Literal["graph", "te", "loop"]


def new_module(main: FuncOp) -> ModuleOp:
    return ModuleOp([main], {"braze.version": IntegerAttr(FORMAT_VERSION, i64)})


def precision_of(module: ModuleOp) -> str:
    """The type that contractions may round their operands to. Only `--lower-precision` sets it."""
    attribute = module.attributes.get("braze.precision")
    return attribute.data if isinstance(attribute, StringAttr) else "f32"


def set_precision(module: ModuleOp, precision: str) -> None:
    module.attributes["braze.precision"] = StringAttr(precision)


def typical_sizes(module: ModuleOp) -> Ranges:
    """The ranges that `--typical-sizes` recorded. They guide estimates, and promise nothing."""
    attribute = module.attributes.get("braze.typical")
    entries = attribute.data.items() if isinstance(attribute, DictionaryAttr) else ()
    return {name: (x.data[0], x.data[1]) for name, x in entries if isinstance(x, Ints)}


def set_typical_sizes(module: ModuleOp, ranges: Ranges) -> None:
    if ranges:
        entries = {name: Ints(ranges[name]) for name in sorted(ranges)}
        module.attributes["braze.typical"] = DictionaryAttr(entries)


def functions(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.ops if isinstance(op, FuncOp)]


def definitions(module: ModuleOp) -> dict[str, Definition]:
    """The kernels of any level, by name."""
    return {op.symbol_name: op for op in module.ops if isinstance(op, Definition)}


def main_function(module: ModuleOp) -> FuncOp:
    """`@main`, or the only function other than `@init`."""
    found = [op for op in functions(module) if op.sym_name.data != "init"]
    if len(found) > 1:
        found = [op for op in found if op.sym_name.data == "main"]
    if not found:
        raise BrazeError("the module has no function @main")
    return found[0]


def init_function(module: ModuleOp) -> FuncOp | None:
    """`@init` runs once, when the model is built, and sets the globals."""
    return next((op for op in functions(module) if op.sym_name.data == "init"), None)


def ensure_init_function(module: ModuleOp) -> FuncOp:
    if (init := init_function(module)) is None:
        init = FuncOp("init", ((), ()), Region(Block([ReturnOp()])))
        module.body.block.insert_op_before(init, functions(module)[0])
    return init


def statements(op: Operation) -> list[Operation]:
    """A function's operations in order, and those in its control flow, but not in its fusions."""
    found: list[Operation] = []
    for block in [block for region in op.regions for block in region.blocks]:
        for inner in operations(block):
            found.append(inner)
            if inner.regions and not isinstance(inner, FusionOp):
                found += statements(inner)
    return found


def level_of(module: ModuleOp) -> Level:
    names = {op.name for op in module.ops}
    if "loop.kernel" in names or any(map(_is_lowered, functions(module))):
        return "loop"
    return "te" if "te.kernel" in names else "graph"


def set_port_names(function: FuncOp, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    for key, names in (("inputs", inputs), ("outputs", outputs)):
        function.attributes[key] = ArrayAttr([StringAttr(name) for name in names])


def signature(function: FuncOp) -> tuple[list[Port], list[Port]]:
    """The inputs and outputs, at any level. Without names, inputs go by their SSA names."""
    arguments = function.body.block.args
    inputs, outputs = _names(function, "inputs"), _names(function, "outputs")
    specs = [
        spec_of(type_)
        for type_ in (*function.function_type.inputs, *function.function_type.outputs)
    ]
    count = len(specs) - len(outputs or function.function_type.outputs)
    if inputs is None:
        inputs = [value.name_hint or f"arg{value.index}" for value in arguments[:count]]
    if outputs is None:
        outputs = [f"output{number}" for number in range(len(specs) - count)]
    if len(inputs) + len(outputs) != len(specs):
        raise BrazeError(f"@{function.sym_name.data} does not name each input and output once")
    ports = [Port(name, spec) for name, spec in zip(inputs + outputs, specs, strict=True)]
    return ports[:count], ports[count:]


def set_donations(function: FuncOp, pairs: Mapping[str, str]) -> None:
    """Declare that each output, by name, shares its memory with an input: see `donations`."""
    function.attributes["donates"] = DictionaryAttr({k: StringAttr(v) for k, v in pairs.items()})


def donations(function: FuncOp) -> dict[int, int]:
    """For each output that shares its memory with an input, the number of that input.

    It is written `donates = {output = "input"}`, and the two have one type. The meaning of the
    function stays pure. At the loop level it uses only the output's buffer, which starts with the
    input's elements. A caller who gives one address for both saves that copy. With two, the CPU's
    entry point makes the copy itself, and on a GPU `Runner` makes it before the first launch.
    """
    if (pairs := function.attributes.get("donates")) is None:
        return {}
    if not isinstance(pairs, DictionaryAttr):
        raise BrazeError('donates must pair outputs with inputs, as in {output = "input"}')
    inputs, outputs = signature(function)
    given, taken = ({port.name: n for n, port in enumerate(ports)} for ports in (inputs, outputs))
    found: dict[int, int] = {}
    for output, name in pairs.data.items():
        if output not in taken:
            raise BrazeError(f"donates names the output {output}, and there is none")
        if not isinstance(name, StringAttr) or name.data not in given:
            raise BrazeError(f"donates names the input {name}, and there is none")
        new, old = outputs[taken[output]], inputs[given[name.data]]
        if new.spec != old.spec:
            raise BrazeError(f"{new.name} is {new.spec}, so it cannot share {old.name}, {old.spec}")
        found[taken[output]] = given[name.data]
    if len(set(found.values())) < len(found):
        raise BrazeError("an input can be donated to one output only")
    return found


def constraints(function: FuncOp) -> Shape:
    """Expressions in the open sizes that must be at least 0. Each call checks them."""
    attribute = function.attributes.get("requires")
    return attribute.data if isinstance(attribute, Sizes) else ()


def add_constraints(function: FuncOp, slacks: Iterable[Size]) -> None:
    if unproven := [slack for slack in slacks if not expr.is_nonnegative(slack)]:
        function.attributes["requires"] = Sizes(
            tuple(dict.fromkeys([*constraints(function), *unproven]))
        )


def reasons(function: FuncOp) -> dict[Size, str]:
    """A user's own words for some constraints: `reasons = [[#braze.size<@n - 2>, "why"]]`."""
    pairs = function.attributes.get("reasons", ArrayAttr([]))
    found: dict[Size, str] = {}
    for pair in pairs.data if isinstance(pairs, ArrayAttr) else [pairs]:
        match pair:
            case ArrayAttr(data=(SizeAttr() as slack, StringAttr() as text)):
                found.setdefault(slack.data, text.data)
            case _:
                raise BrazeError("reasons must be a list of pairs, each a size and a string")
    return found


def add_constraint(function: FuncOp, slack: Size, reason: str | None) -> None:
    add_constraints(function, [slack])
    if reason:
        pairs = (reasons(function) | {slack: reason}).items()
        function.attributes["reasons"] = ArrayAttr(
            [ArrayAttr([SizeAttr(each), StringAttr(text)]) for each, text in pairs]
        )


def _names(function: FuncOp, key: str) -> list[str] | None:
    names = function.attributes.get(key)
    if not isinstance(names, ArrayAttr):
        return None
    return [name.data for name in names.data if isinstance(name, StringAttr)]


def _is_lowered(function: FuncOp) -> bool:
    return bool(function.body.blocks) and any(map(is_buffer, function.body.block.args))
