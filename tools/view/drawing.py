"""A module's functions as nested nodes and edges, which the page lays out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph
from ...dialects.core import program
from ...dialects.core.locations import describe_all, fused, places
from ...dialects.core.operation import Call
from ...dialects.core.types.values import is_buffer, is_tensor, spec_of
from .listing import Lister

Reasons = Mapping[tuple[Operation, Operation], str]
"""Why a producer and a consumer are in different groups."""

Node = dict[str, Any]

_DATA = (graph.ConstantOp, graph.GlobalOp)


class Drawing:
    """`nodes` has each node after the one that it is inside; a node's number is its position.

    Constants are not nodes, but notes on their readers.
    """

    def __init__(self, module: ModuleOp, lister: Lister, reasons: Reasons) -> None:
        self.nodes: list[Node] = []
        self.edges: list[dict[str, Any]] = []
        self._lister, self._reasons = lister, reasons
        self._constants: set[Operation] = set()
        # For each value, the node that shows it, and the operations that it comes out of.
        self._sources: dict[SSAValue, tuple[int, list[Operation]]] = {}
        self._owners: dict[int, tuple[LocationAttr, int]] = {}
        for function in program.functions(module):
            self._add_function(function)

    def owner_of(self, later: Operation) -> int | None:
        """The group, or the lone operation, that an operation of a lower level was made from."""
        found = (self._owners.get(id(place)) for place in places(later.location))
        return next((number for _, number in filter(None, found)), None)

    def names(self) -> list[str]:
        """The places in the source that a node shows."""
        keys = ("sources", "constants")
        return [name for node in self.nodes for key in keys for name in node.get(key, ())]

    def add_values(self, number: int, values: Sequence[SSAValue]) -> None:
        known = self.nodes[number].setdefault("values", [])
        known += [
            name for value in values if (name := f"%{self._lister.names[value]}") not in known
        ]

    def _add(self, kind: str, label: str, parent: int | None, **more: object) -> int:
        self.nodes.append({"kind": kind, "label": label, "parent": parent, **more})
        return len(self.nodes) - 1

    def _add_function(self, function: FuncOp) -> None:
        root = self._add("function", f"@{function.sym_name.data}", None)
        inputs, outputs = ([port.name for port in ports] for ports in program.signature(function))
        for block in function.body.blocks:
            for name, argument in zip(inputs + outputs, block.args, strict=False):
                self._add_argument(name, argument, root)
            *body, end = block.ops
            self._add_operations(body, root)
            for name, value in zip(outputs, end.operands, strict=False):
                self._connect([value], end, self._add("port", name, root, type=_types([value])))

    def _add_argument(self, label: str, argument: SSAValue, parent: int) -> int:
        number = self._add("port", label, parent, type=_types([argument]))
        self._sources[argument] = number, []
        self.add_values(number, [argument])
        return number

    def _add_operations(self, ops: Sequence[Operation], parent: int) -> None:
        for op in ops:
            if isinstance(op, graph.FusionOp):
                self._add_group(op, parent)
            elif op.regions:
                self._add_control(op, parent)
            elif not isinstance(op, _DATA):
                number = self._add_operation("operation", op, parent)
                self._connect(op.operands, op, number)
                self._claim(op, number)

    def _add_operation(self, kind: str, op: Operation, parent: int) -> int:
        label = f"@{op.callee}" if isinstance(op, Call) else op.name.removeprefix("graph.")
        note = "" if op.regions else _note(op.operands)
        if isinstance(op, graph.ScanOp):
            note = f"{op.steps.data} steps{', reversed' if op.is_reversed else ''}"
        elif combiner := op.properties.get("combiner"):
            label += f" {getattr(combiner, 'data', '')}"
        text = self._lister.lines(op)[0].removesuffix(" {")
        more = {"note": note, "type": _types(op.results), "text": text}
        number = self._add(kind, label, parent, sources=describe_all(op.location), **more)
        self.add_values(number, op.results)
        self._sources.update({result: (number, [op]) for result in op.results})
        return number

    def _add_group(self, group: graph.FusionOp, parent: int) -> None:
        text = "\n".join(self._lister.lines(group))
        number = self._add("group", "", parent, type=_types(group.results), text=text)
        self.add_values(number, group.results)
        *body, end = group.block.ops
        self._add_operations(body, number)
        self._claim(group, number)
        for result, value in zip(group.results, end.operands, strict=True):
            node, ops = self._sources.get(value, (number, []))
            self._sources[result] = node, [*ops, group]

    def _add_control(self, op: Operation, parent: int) -> None:
        number = self._add_operation("control", op, parent)
        blocks = [block for region in op.regions for block in region.blocks]
        if isinstance(op, graph.ScanOp | graph.WhileOp):
            return self._add_loop_body(op, number)
        self._connect(op.operands, op, number)
        labels = ("then", "else") if isinstance(op, graph.IfOp) else [""] * len(blocks)
        for label, block in zip(labels, blocks, strict=True):
            self._add_block(block, self._add("region", label, number))

    def _add_loop_body(self, op: graph.ScanOp | graph.WhileOp, number: int) -> None:
        carried = len(op.carried(op.block.args))
        ports: list[int] = []
        for argument, value in zip(op.block.args, op.operands, strict=True):
            role = "carry" if argument.index < carried else "slice"
            label = f"{role} %{self._lister.names[argument]}"
            ports.append(self._add_argument(label, argument, number))
            self.nodes[-1]["note"] = _note([value])
            self._connect([value], op, ports[-1])
        end = self._add_block(op.block, number)
        self.edges += [{"from": end, "to": port, "isBack": True} for port in ports[:carried]]

    def _add_block(self, block: Block, parent: int) -> int:
        """The number of the node that ends it."""
        ops = list(block.ops)
        ends = ops[-1:] if ops and ops[-1].name.endswith(".yield") else []
        self._add_operations(ops[: len(ops) - len(ends)], parent)
        number = self._add("port", "yield", parent)
        for end in ends:
            self._connect(end.operands, end, number)
        return number

    def _connect(self, values: Sequence[SSAValue], reader: Operation, number: int) -> None:
        readers = [reader, *filter(None, [reader.parent_op()])]
        found = (self._sources[value] for value in values if value in self._sources)
        for source, ops in dict(found).items():
            pairs = [(producer, consumer) for producer in ops for consumer in readers]
            reason = next(filter(None, map(self._reasons.get, pairs)), None)
            self.edges.append({"from": source, "to": number, "reason": reason})
        for op in (value.owner for value in values):
            if isinstance(op, _DATA) and op not in self._constants:  # Its first reader shows it.
                self._constants.add(op)
                self.add_values(number, op.results)
                names = describe_all(op.location) if isinstance(op, graph.ConstantOp) else []
                self.nodes[number].setdefault("constants", []).extend(names)

    def _claim(self, op: Operation, number: int) -> None:
        """Mark an operation as a part of a node, so that what is made from it can be traced back.

        Passes copy locations to new operations. Each operation gets its own copy of its first
        place here, whose identity then names the node.
        """
        first, *others = places(op.location)
        op.location = fused(own := copy(first), *others)
        self._owners[id(own)] = own, number
        for inner in op.walk():
            if inner is not op:
                self._claim(inner, number)


def _types(values: Sequence[SSAValue]) -> str:
    specs = [spec_of(value) for value in values if is_tensor(value) or is_buffer(value)]
    texts = [f"{spec.dtype}[{_shape(spec.shape)}]" for spec in specs]
    if len(texts) > 1 and len(set(texts)) == 1:
        return f"{len(texts)} of {texts[0]}"
    return ", ".join(texts)


def _shape(sizes: Sequence[object]) -> str:
    return ", ".join(map(str, sizes)).replace("@", "")


def _note(values: Sequence[SSAValue]) -> str:
    return ", ".join(_brief(value.owner) for value in values if isinstance(value.owner, _DATA))


def _brief(data: graph.ConstantOp | graph.GlobalOp) -> str:
    if isinstance(data, graph.ConstantOp) and data.is_splat:
        return f"{float(data.value.data.array.item()):.4g}"
    return f"[{_shape(spec_of(data.result).shape)}]"
