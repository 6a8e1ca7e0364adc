"""Decodes a PTX kernel once, and runs its launches.

A launch runs in batches of whole thread blocks. A batch keeps a set of threads for each basic block
that some have reached, and always runs the one of lowest rank (see `flow.py`). A branch splits a
set, and sets that reach the same basic block merge. Threads at a barrier wait until all have come.
If only waiting threads are left, the barrier was divergent.

A cooperative launch is one batch. Threads that spin while memory stays the same are set aside until
nothing else can run.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from . import async_copies, collectives, flow, loads, matrices, warpgroups
from .accumulators import watch_accumulators
from .arithmetic import compute
from .chips import Chip
from .counts import Counts
from .faults import Fault, SimulationError
from .flow import Block
from .linking import Linker
from .memory import VARIABLE_BITS, Buffer, Histories, Memory
from .operands import Instruction, Step
from .proxy import ProxyFences
from .releases import Releases
from .spins import Spinning, find_spins
from .syntax import Function, Module, Variable
from .threads import Batch, Threads
from .unwritten import watch_unwritten_registers

MOST_THREADS = 1024
MOST_BLOCKS = 2**31 - 1
MOST_BYTES = {"shared": 48 * 1024, "param": 4096, "local": 512 * 1024}
"""Of the variables that a kernel declares. Dynamic shared memory is bounded by the chip."""

_BATCH_THREADS = 1 << 15
"""Enough to hide Python's cost for each instruction, and few enough to stay in a CPU's cache."""
_BATCH_SHARED_BYTES = 1 << 24
"""It bounds the memory that the checks take, which is several times as much."""


def _trap(instruction: Instruction) -> Step:
    def run(threads: Threads) -> None:
        raise threads.fault("trap")

    return Step(instruction, run, (), ())


_DECODERS: dict[str, Callable[[Instruction], Step]] = {
    "ld": loads.load,
    "ldu": loads.load,
    "st": loads.store,
    "atom": loads.atomic,
    "red": loads.atomic,
    "bar": collectives.barrier,
    "barrier": collectives.barrier,
    "shfl": collectives.shuffle,
    "vote": collectives.vote,
    "activemask": collectives.active_mask,
    "fence": collectives.fence,
    "membar": collectives.fence,
    "cp": async_copies.decode,
    "ldmatrix": matrices.load_matrices,
    "stmatrix": matrices.store_matrices,
    "mma": matrices.multiply,
    "wgmma": warpgroups.decode,
    "trap": _trap,
}
_WITHOUT_STEPS = (
    *("bra", "brx", "ret", "exit"),
    *("prefetch", "prefetchu", "griddepcontrol", "nanosleep"),
)


class Kernel:
    def __init__(
        self,
        module: Module,
        entry: Function,
        tables: Mapping[Variable, Buffer],
        dynamic_bytes: int,
        is_cooperative: bool,
    ):
        """`tables` has the module's variables in global memory, which the kernel keeps alive."""
        self._entry, self._tables, self._is_cooperative = entry, tables, is_cooperative
        self._chip = Chip.named(module.target)
        addresses = {variable: buffer.layout.address for variable, buffer in tables.items()}
        linked = Linker(module, entry, addresses, dynamic_bytes)
        self._layouts, self._parameters = linked.layouts, linked.parameters
        declared = dict.fromkeys(MOST_BYTES, 0)
        for space, most in MOST_BYTES.items():
            layouts = self._parameters if space == "param" else self._layouts.values()
            sized = [each for each in layouts if each.space == space and each is not linked.dynamic]
            nbytes = declared[space] = sum(layout.nbytes for layout in sized)
            self._require(nbytes <= most, f"{nbytes} bytes of {space} memory, of at most {most}")
        self._shared_bytes, most = declared["shared"] + dynamic_bytes, self._chip.shared_bytes
        self._require(
            dynamic_bytes >= 0 and self._shared_bytes <= most,
            f"{self._shared_bytes} bytes of shared memory, of at most {most} on {module.target}",
        )
        blocks = flow.build(linked.code, self._decode, entry.name)
        flow.find_live_registers(blocks)
        self._spins = find_spins(blocks)
        watch_unwritten_registers(blocks)
        watch_accumulators(blocks)
        self._start = blocks[0]
        self._has_wgmma = any(
            step.instruction.name == "wgmma" for block in blocks for step in block.steps
        )

    def _decode(self, instruction: Instruction) -> list[Step]:
        self._chip.check_instruction(".".join((instruction.name, *instruction.modifiers)))
        if instruction.name in _WITHOUT_STEPS:
            return []
        return [_DECODERS.get(instruction.name, compute)(instruction)]

    def _require(self, condition: bool, excess: str) -> None:
        if not condition:
            line = self._entry.header.line
            raise SimulationError(
                f"kernel {self._entry.name}, PTX line {line}: launch limit: {excess}"
            )

    def resident_blocks(self, threads: int) -> int:
        return self._chip.resident_blocks(threads, self._shared_bytes)

    def launch(
        self,
        grid: int,
        size: int,
        arguments: Sequence[int],
        allocations: Mapping[int, Buffer],
        counts: Counts,
    ) -> None:
        limits = self._entry.thread_limits
        least = limits.get("reqntid", 1)
        most = min([MOST_THREADS, *limits.values()])
        self._require(1 <= grid <= MOST_BLOCKS, f"{grid} blocks, not 1 to {MOST_BLOCKS}")
        self._require(least <= size <= most, f"{size} threads in a block, not {least} to {most}")
        expected = len(self._parameters)
        self._require(len(arguments) == expected, f"{len(arguments)} parameters, not {expected}")
        if self._is_cooperative:
            resident = self.resident_blocks(size)
            self._require(
                grid <= resident,
                f"a cooperative launch of {grid} blocks, of which only {resident} can be resident "
                f"on {self._chip.target}",
            )

        parameters: dict[int, Buffer] = {}
        for layout, argument in zip(self._parameters, arguments, strict=True):
            buffer = parameters[layout.address >> VARIABLE_BITS] = Buffer(layout)
            buffer.fill(0, np.array([int(argument) % 2**64], "<u8").view(np.uint8))
        counts.launches += 1
        histories: Histories = {}
        at_once = min(_BATCH_THREADS // size, _BATCH_SHARED_BYTES // max(self._shared_bytes, 1))
        at_once = grid if self._is_cooperative else at_once
        with np.errstate(all="ignore"):
            for first in range(0, grid, at_once):
                blocks = range(first, min(first + at_once, grid))
                shape = len(blocks), size
                memory = Memory(allocations, self._layouts, shape, dict(parameters), histories)
                memory.proxy_fences = ProxyFences(*shape) if self._has_wgmma else None
                memory.releases = Releases(*shape) if self._is_cooperative else None
                batch = Batch(blocks, grid, size, memory, counts)
                self._run(batch, are_all_resident=self._is_cooperative or grid == 1)

    def _run(self, batch: Batch, are_all_resident: bool) -> None:
        ready = {self._start: Threads(batch)}
        waiting: dict[Block, Threads] = {}
        spinning = Spinning(batch.memory)
        while ready or spinning.parked:
            if not ready:
                if spinning.is_endless():
                    block, threads = spinning.parked.popitem()
                    problem = "endless spin: no thread that could end it is left to run"
                    raise self._spin_error(block, threads, problem)
                ready = spinning.resume()
            block = min(ready, key=lambda block: block.rank)
            threads = ready.pop(block)
            if block in waiting:
                threads = threads.joined(waiting.pop(block), block.live)
            if block in self._spins:
                if self._spins[block].needs_other_blocks and not are_all_resident:
                    problem = (
                        "spin among blocks that may not all be resident: the launch is not "
                        "cooperative"
                    )
                    raise self._spin_error(block, threads, problem)
                if spinning.park(block, threads):
                    continue
            threads = self._run_block(block, threads, waiting)
            if threads is None:
                continue
            if not block.successors:
                batch.exited.reshape(-1)[threads.members] = True
                ready |= {at: waiting.pop(at) for at in list(waiting) if at not in ready}
            for successor, taking in _successors(block, threads):
                there = ready.get(successor)
                ready[successor] = taking if there is None else taking.joined(there, successor.live)
        for block, threads in waiting.items():
            instruction = block.steps[0].instruction
            fault = threads.fault(
                "divergent barrier: some threads that it waits for never come here"
                if instruction.name in ("bar", "barrier")
                else "divergent shuffle or vote: some lanes of its mask never come here"
            )
            raise instruction.statement.error(fault, self._entry.name)

    def _spin_error(self, head: Block, threads: Threads, problem: str) -> SimulationError:
        return self._spins[head].poll.statement.error(threads.fault(problem), self._entry.name)

    def _run_block(
        self, block: Block, threads: Threads, waiting: dict[Block, Threads]
    ) -> Threads | None:
        """Run a basic block.

        Returns the threads that got through it, and puts others in `waiting`.
        """
        for step in block.steps:
            try:
                if step.gate and not (may_pass := step.gate(threads)).all():
                    threads.settle(block.live)
                    waiting[block] = threads.where(~may_pass)
                    if not may_pass.any():
                        return None
                    threads = threads.where(may_pass)
                step.run(threads)
            except Fault as fault:
                raise step.instruction.statement.error(fault, self._entry.name) from None
            for register in step.frees:
                threads.pop(register, None)
        threads.changed |= block.writes
        return threads


def _successors(block: Block, threads: Threads) -> list[tuple[Block, Threads]]:
    if block.choice is None:
        return [(successor, threads) for successor in block.successors]
    choice = block.choice(threads)
    lowest, highest = int(choice.min()), int(choice.max())
    if lowest == highest:
        return [(block.successors[lowest], threads)]
    threads.settle(flow.live_after(block))
    parts = [(to, threads.where(choice == number)) for number, to in enumerate(block.successors)]
    return [(to, part) for to, part in parts if len(part.members)]
