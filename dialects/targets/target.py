"""The processor that a module is compiled for: its registers, caches and instructions.

The thresholds of the cost model and of the schedulers are no part of it. passes/analysis/cost
derives its numbers from the target, and each scheduler's own stand beside the code that uses them.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...errors import BrazeError
from ..core.attributes import Option
from ..core.features import GPU_FEATURES, features_of
from .instructions import Instruction
from .rows import known_instructions

KIB = 1024
CACHE_LINE_BYTES = 64

# The same on every NVIDIA GPU.
WARP_THREADS = 32
MAX_BLOCK_THREADS = 1024
# The most that one of its threads moves in an instruction.
GPU_VECTOR_BYTES = 16
GPU_VECTOR_ELEMENTS = 4
# A register, which is also the least that an asynchronous copy moves.
GPU_WORD_BYTES = 4


@dataclass(frozen=True)
class Target:
    """`arch`, `cpu` and `features` are in LLVM's words. Cache sizes are one core's.

    On a GPU, `vector_bits` is a thread's widest access, and `l1_bytes` a block's shared memory.
    """

    arch: str
    cpu: str
    features: str
    vector_bits: int
    registers: int
    l1_bytes: int
    l2_bytes: int

    @property
    def is_gpu(self) -> bool:
        return self.arch == "nvptx64"

    @property
    def lanes(self) -> int:
        """The 32-bit elements of one vector register."""
        return self.vector_bits // 32

    @property
    def instructions(self) -> list[Instruction]:
        """Those whose feature it has: Braze's own, and then the plug-ins'."""
        return [row for row in known_instructions().values() if not self.why_not(row)]

    def has(self, feature: str) -> bool:
        if self.is_gpu:
            return feature in GPU_FEATURES.get(self.cpu, ())
        return feature in features_of(self.arch, self.cpu, self.features)

    def why_not(self, row: Instruction) -> str | None:
        """The message for an instruction that it lacks."""
        if row.feature is None or self.has(row.feature):
            return None
        return f"{row.name} needs {row.feature}, which the target ({self.arch}, {self.cpu}) lacks"

    def check_sizes(self) -> None:
        if self.vector_bits not in (128, 256, 512):
            raise BrazeError("vector_bits must be 128, 256 or 512")
        if min(self.l1_bytes, self.l2_bytes) < KIB or self.registers < 8:
            raise BrazeError("a target needs 8 registers and caches of 1024 bytes or more")

    def fits_tile(self, rows: int, vectors: int) -> bool:
        """Whether a tile of multiply-adds stays in registers, with one row of its panel."""
        # x86 broadcasts one row's element at a time. NEON multiplies by a lane, and holds them all.
        elements = rows if self.arch == "aarch64" else 1
        return (rows + 1) * vectors + elements <= self.registers


# The cache sizes are the smallest that are common in each family.
NAMED_TARGETS = {
    "x86-64-v3": Target("x86_64", "x86-64-v3", "", 256, 16, 32 * KIB, 256 * KIB),
    "x86-64-v4": Target("x86_64", "x86-64-v4", "", 512, 32, 32 * KIB, 1024 * KIB),
    "aarch64": Target("aarch64", "generic", "+neon", 128, 32, 32 * KIB, 512 * KIB),
}

# A thread moves 128 bits at once and has 255 registers. Its block has 48 KiB of shared memory.
GPU_TARGETS = {
    name: Target("nvptx64", name, "+ptx80", 128, 255, 48 * KIB, 4096 * KIB) for name in GPU_FEATURES
}


def processor_target(arch: str, cpu: str, changes: str = "") -> Target:
    """Its registers follow from its features, and its caches are those of its family."""
    features = features_of(arch, cpu, changes)
    x86 = "x86-64-v4" if "avx512vl" in features else "x86-64-v3"
    family = NAMED_TARGETS["aarch64" if arch == "aarch64" else x86]
    bits = family.vector_bits if "avx" in features else 128
    return replace(family, cpu=cpu, features=changes, vector_bits=bits)


@irdl_attr_definition
class TargetAttr(Option[Target]):
    name = "braze.target"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Target:
        start = parser.pos
        values: list[Any] = []
        for field in fields(Target):
            if values:
                parser.parse_punctuation(",")
            parser.parse_keyword(field.name)
            parser.parse_punctuation("=")
            values.append(
                parser.parse_str_literal() if field.type == "str" else parser.parse_integer()
            )
        target = Target(*values)
        try:
            target.check_sizes()
        except BrazeError as error:
            parser.raise_error(str(error), start)
        return target

    def print_bare(self, printer: Printer) -> None:
        for position, (name, value) in enumerate(vars(self.data).items()):
            printer.print_string(f"{', ' if position else ''}{name} = ")
            if isinstance(value, str):
                printer.print_string_literal(value)
            else:
                printer.print_string(str(value))


def has_target(module: ModuleOp) -> bool:
    return "braze.target" in module.attributes


def target_of(module: ModuleOp) -> Target:
    attribute = module.attributes.get("braze.target")
    if not isinstance(attribute, TargetAttr):
        raise BrazeError("the module has no target")
    return attribute.data


def is_for_gpu(module: ModuleOp) -> bool:
    return has_target(module) and target_of(module).is_gpu


def set_target(module: ModuleOp, target: Target) -> None:
    module.attributes["braze.target"] = TargetAttr(target)
