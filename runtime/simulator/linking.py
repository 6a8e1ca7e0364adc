"""Flattens a PTX kernel to one list of instructions. It resolves names, and inlines calls."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import count

from .faults import Fault
from .memory import SHARED_REGIONS, VARIABLE_BITS, WIDEST_ACCESS, Layout, Owner, region_start
from .operands import Address, Instruction, Negated, Operand
from .syntax import Function, Module, Statement, Variable, literal, variable
from .threads import SPECIAL, Register
from .types import TYPES, width

_INSTRUCTION = re.compile(r"(?:@(!?[\w$%]+)\s+)?([a-z][\w.:]*)\s*(.*);", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
_REGISTERS = re.compile(r"\.reg\s*\.(\w+)\s+(.*);", re.DOTALL)
_ADDRESS = re.compile(r"\[\s*([\w$%]+)\s*\+?\s*(-?\w+)?\s*\]")
_USED_BYTES = re.compile(r'"used_bytes_mask (0x[\da-fA-F]+|\d+)"')

Scope = ChainMap[str, "Operand | Variable"]


def _label(name: str, scope: Scope) -> str:
    return renamed if isinstance(renamed := scope.get(name), str) else name


class Linker:
    def __init__(
        self,
        module: Module,
        entry: Function,
        addresses: Mapping[Variable, int],
        dynamic_bytes: int,
    ):
        """`addresses` has the module's variables in global memory."""
        self.code: list[Instruction | str] = []
        """A string is a label."""
        self.layouts: dict[int, Layout] = {}
        """The other variables that the entry uses, by region."""
        self.dynamic: Layout | None = None
        self._module, self._entry = module, entry
        self._addresses = dict(addresses)
        self._declared: dict[tuple[str, str], Variable] = {}
        self._tables: dict[str, list[Operand]] = {}
        self._shared_regions, self._regions = count(1), count(SHARED_REGIONS)
        self._numbers = count()
        self._shared_end = 0
        self._outermost = SPECIAL | {variable.name: variable for variable in module.variables}
        if dynamic := [variable for variable in module.variables if variable.is_dynamic]:
            # They are all names of the same memory.
            self.dynamic = self._place(Variable(dynamic[0].name, "shared", dynamic_bytes), "block")
            self._addresses |= dict.fromkeys(dynamic, self.dynamic.address)
        self.parameters = [self._place(parameter, "launch") for parameter in entry.parameters]
        self._inline(entry, entry.parameters, ())

    def _place(self, variable: Variable, owner: Owner) -> Layout:
        region = next(self._shared_regions if owner == "block" else self._regions)
        address = region_start(region, VARIABLE_BITS)
        if owner == "block":
            offset = self._shared_end + -self._shared_end % max(variable.alignment, WIDEST_ACCESS)
            address, self._shared_end = address + offset, offset + variable.nbytes
        self._addresses[variable] = address
        self.layouts[region] = Layout(
            variable.name, variable.space, address, variable.nbytes, owner
        )
        return self.layouts[region]

    def _inline(
        self, function: Function, arguments: Sequence[Operand | Variable], callers: tuple[str, ...]
    ) -> None:
        formals = [formal.name for formal in (*function.results, *function.parameters)]
        if function.name in callers or len(formals) != len(arguments):
            raise Fault("a call must not be recursive, and must give every parameter")
        callers = (*callers, function.name)
        suffix = f"#{next(self._numbers)}"
        scope: Scope = ChainMap(dict(zip(formals, arguments, strict=True)), dict(self._outermost))
        used_bytes = -1
        inner_labels = iter(self._inner_labels(function))
        for statement in function.body:
            text = statement.text
            try:
                if text == "{":
                    scope = scope.new_child(next(inner_labels))
                elif text == "}":
                    scope = scope.parents
                elif text.endswith(":"):
                    self.code.append(_label(text[:-1].strip(), scope) + suffix)
                elif text.startswith(".pragma"):
                    used_bytes = int(mask[1], 0) if (mask := _USED_BYTES.search(text)) else -1
                elif text.startswith(".branchtargets"):
                    labels = re.findall(r"[\w$]+", text)[1:]
                    self._tables[str(self.code.pop())] = [
                        _label(label, scope) + suffix for label in labels
                    ]
                elif text.startswith("."):
                    self._declare(text, scope, function)
                else:
                    self._instruction(statement, scope, suffix, callers, used_bytes)
                    used_bytes = -1
            except Fault as fault:
                raise statement.error(fault, self._entry.name) from None
        self.code.append(suffix)

    def _inner_labels(self, function: Function) -> list[dict[str, Operand | Variable]]:
        """New names for the labels of each inner scope, as copies of inline asm share the old."""
        scopes: list[dict[str, Operand | Variable]] = []
        opened: list[dict[str, Operand | Variable]] = []
        for _, text in function.body:
            if text == "{":
                opened.append({})
                scopes.append(opened[-1])
            elif text == "}":
                opened.pop()
            elif text.endswith(":") and opened:
                opened[-1][text[:-1].strip()] = f"#{next(self._numbers)}"
        return scopes

    def _declare(self, text: str, scope: Scope, function: Function) -> None:
        if not (match := _REGISTERS.fullmatch(text)):
            # No function is running twice at once, so all its calls can use the same variables.
            declared = self._declared.setdefault((function.name, text), variable(text))
            scope[declared.name] = declared
            return
        if match[1] not in TYPES:
            raise Fault(f"unknown type .{match[1]}")
        bits = width(match[1])
        for stem, many in re.findall(r"([\w$%]+)(?:<(\d+)>)?", match[2]):
            names = [f"{stem}{number}" for number in range(int(many))] if many else [stem]
            scope.maps[0].update({name: Register(name, bits) for name in names})

    def _instruction(
        self, statement: Statement, scope: Scope, suffix: str, callers: tuple[str, ...], used: int
    ) -> None:
        if not (match := _INSTRUCTION.fullmatch(statement.text)):
            raise Fault("expected an instruction")
        guard = self._operand(match[1], scope) if match[1] else None
        name, *modifiers = match[2].split(".")
        texts = [text.strip() for text in _OPERAND.findall(match[3])]

        def emit(name: str, *operands: Operand, guard: Operand | None = None) -> None:
            self.code.append(
                Instruction(statement, name, tuple(modifiers), list(operands), guard, used)
            )

        if name == "ret" and len(callers) > 1:
            name, texts = "bra", [""]
        if name == "bra":
            emit(name, *(_label(label, scope) + suffix for label in texts), guard=guard)
            return
        # Only branches keep a guard: any other instruction gets a branch round it.
        after = f"#{next(self._numbers)}"
        if guard is not None:
            opposite = match[1][1:] if match[1].startswith("!") else f"!{match[1]}"
            emit("bra", after, guard=self._operand(opposite, scope))
        if name == "call":
            self._call(texts, scope, callers)
        elif name == "brx" and len(texts) == 2:
            table = self._tables.get(_label(texts[1], scope) + suffix, [])
            emit(name, self._operand(texts[0], scope), table)
        else:
            emit(name, *(self._operand(text, scope) for text in texts))
        if guard is not None:
            self.code.append(after)

    def _call(self, texts: Sequence[str], scope: Scope, callers: tuple[str, ...]) -> None:
        name = next((text for text in texts if not text.startswith("(")), "")
        if name not in self._module.functions:
            raise Fault(f"the module does not define the function {name}")
        listed = " ".join(text for text in texts if text.startswith("("))
        arguments = [scope.get(word) or word for word in re.findall(r"[\w$%]+", listed)]
        self._inline(self._module.functions[name], arguments, callers)

    def _operand(self, text: str, scope: Scope) -> Operand:
        found = scope.get(text)
        if isinstance(found, Variable):
            if found not in self._addresses:
                self._place(found, "block" if found.space == "shared" else "thread")
            return str(self._addresses[found])
        if found is not None:
            return found
        if address := _ADDRESS.fullmatch(text):
            offset = (literal(address[2] or "0", "s64") + 2**63) % 2**64 - 2**63
            return Address(self._operand(address[1], scope), offset)
        if text.startswith("{") or "|" in text:
            return [self._operand(part, scope) for part in re.findall(r"[^\s,{}|]+", text)]
        if text.startswith("!") and isinstance(predicate := scope.get(text[1:]), Register):
            return Negated(predicate)
        return text
