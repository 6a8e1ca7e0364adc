"""Refusing an instruction that the target cannot have, before LLVM sees it.

LLVM ends the process on an intrinsic that the processor lacks, and on some wrong signatures. A
plug-in may state its feature, lanes or types wrongly, so no table can tell what is safe. Instead
one call of each of its instructions is first compiled in another process.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import llvmlite

from ...dialects.core.locations import LocatedError
from ...dialects.targets.instructions import Instruction
from ...dialects.targets.rows import BUILT_IN, find_instruction
from ...dialects.targets.target import Target
from ...errors import BrazeError
from ...runtime.llvm_startup import TargetNames
from .builder import Builder, Unit
from .contract import call, intrinsic_type
from .values import Type, Value, listed, register_element

# It imports nothing of Braze, and so takes about a tenth of a second.
_CHILD = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
folder, triple, cpu, features = sys.argv[1:]
sys.path.append(folder)
import llvmlite.binding as llvm
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
module = llvm.parse_assembly(sys.stdin.read())
module.triple, module.data_layout = triple, str(machine.target_data)
module.verify()
print(machine.emit_assembly(module))
"""
_MOST_SECONDS = 120
_COMPLAINT = re.compile(r"(?:LLVM ERROR|error|RuntimeError): (?!LLVM IR parsing)(.*)")


def check_instructions(
    unit: Unit, target: Target, names: Callable[[Instruction], TargetNames]
) -> None:
    """Those that the unit calls. `names` gives the processor that is to compile one."""
    for name, location in unit.instructions.items():
        row = find_instruction(name)
        if reason := target.why_not(row):
            advice = "choose another target, or run --expand-instructions"
            raise LocatedError(location, f"{reason}: {advice}")
        if name in BUILT_IN:
            continue
        # One that has every width is called on whole registers, and on scalars.
        for lanes in [row.lanes] if row.lanes else {unit.machine.lanes, 1}:
            if complaint := _complaint(_one_call(unit, row, lanes), names(row)):
                raise LocatedError(
                    location,
                    f"LLVM cannot compile {name} for {target.cpu}, as {_signature(row, lanes)}: "
                    f"{complaint}; check its intrinsic, types, lanes and feature{row.place}",
                )


def _types(row: Instruction, lanes: int) -> list[Type]:
    """Of the accumulators and the operands, in registers."""
    counts = [row.rows * lanes, *[lanes * row.depth] * len(row.operands)]
    counts[1] = row.rows * row.depth if row.rows > 1 else counts[1]
    pairs = zip((row.term.dtype, *row.operands), counts, strict=True)
    return [Type(register_element(dtype), count if count > 1 else 0) for dtype, count in pairs]


def _signature(row: Instruction, lanes: int) -> str:
    result, *operands = map(intrinsic_type, _types(row, lanes), (row.term.dtype, *row.operands))
    arguments = listed(result if n is None else operands[n] for n in row.arguments)
    return f"{result} {row.intrinsic}({arguments})"


def _one_call(like: Unit, row: Instruction, lanes: int) -> str:
    code = Builder(unit := Unit(like.machine, like.attributes))
    parameters = [Value(type_, f"%x{n}") for n, type_ in enumerate(_types(row, lanes))]
    result = call(code, row, *parameters)
    code.define("probe", parameters, str(result.type), str(result))
    return str(unit)


@cache
def _complaint(text: str, names: TargetNames) -> str | None:
    folder = str(Path(llvmlite.__file__).parents[1])
    command = [sys.executable, "-I", "-S", "-c", _CHILD, folder, *names]
    try:
        child = subprocess.run(
            command, input=text, capture_output=True, errors="replace", timeout=_MOST_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = error.strerror if isinstance(error, OSError) else "it does not finish"
        raise BrazeError(f"cannot try an instruction in another process: {reason}") from None
    if "probe" in child.stdout:
        return None
    found = _COMPLAINT.search(child.stderr)
    return found[1].rstrip("!.") if found else "it crashes"
