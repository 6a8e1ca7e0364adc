"""Trying one schedule on its kernel alone. A trial is plain data, and needs no model's file."""

from __future__ import annotations

import math
import threading
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from ...backends.cpu import compile_program, host_target
from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.text import parse_module
from ...dialects.core.types.literal import Array
from ...dialects.core.types.spec import Port
from ...dialects.core.types.values import tensor_type
from ...dialects.targets.target import Target, set_target
from ...passes.rewriting.kernels import add_kernel, call_before
from ...passes.schedule.search.recipes import Recipe, Subject
from ...runtime.cpu.program import Program
from ...runtime.cpu.runner import initialized
from ..arguments import choose_threads
from ..cache.compiler import compiler_digest
from ..isolation import isolated
from ..measuring.ratios import NEGLIGIBLE, compare
from ..measuring.rivals import agree, copies_of
from ..model import program_model
from ..pipeline import Pipeline
from ..samples import try_inputs

# A short first timing weeds out hopeless candidates. The others are then timed afresh.
_GLANCE_SECONDS, _GLANCE_ROUNDS = 0.03, 1
_RETIMING_SECONDS, _RETIMING_ROUNDS = 0.3, 20

# A trial has hung if it takes this long to compile, and this many runs of the default besides.
_MOST_COMPILE_SECONDS, _MOST_RUNS = 30, 300

# How many kernels stay compiled. A search alternates among a few, and each holds its weights.
_BENCHES_KEPT = 8
# A trial wants every core, so those of a worker with several threads take turns.
_TURN = threading.Lock()


class Machine(NamedTuple):
    """What two workers must have in common for the times of one to hold for the other."""

    processor: Target
    threads: int
    compiler: str

    @staticmethod
    def here(threads: int) -> Machine:
        return Machine(host_target(), choose_threads(threads), compiler_digest())


class Problem(NamedTuple):
    kernel: str
    """As text."""
    constants: frozenset[int]
    target: Target
    machine: Machine
    seconds: float
    """The time of one call of the kernel, in the model."""


class Outcome(NamedTuple):
    verdict: Literal["faster", "timed", "failed", "foreign"]
    """`faster` than the default when timed again; `foreign` if the worker is another machine."""
    ratio: float = math.inf
    reason: str = ""
    seconds: float | None = None
    """Of one call of the kernel alone."""


def attempt(problem: Problem, recipe: Recipe, to_beat: float) -> Outcome:
    """What an executor runs. `to_beat` is the best ratio to the default's time so far."""
    if Machine.here(problem.machine.threads) != problem.machine:
        return Outcome("foreign", reason="went to a worker unlike this machine")
    limit = _MOST_COMPILE_SECONDS + _MOST_RUNS * problem.seconds
    with _TURN:
        try:
            return isolated(partial(_measure, _bench(problem), recipe, to_beat), limit)
        except Exception as error:  # A fault in the compiler costs one candidate.
            return Outcome("failed", reason=f"failed: {error}")


def _measure(bench: _Bench, recipe: Recipe, to_beat: float) -> Outcome:
    threads = bench.problem.machine.threads
    candidate = bench.build(bench.subject.scheduled(recipe))
    if not agree(bench.expected, program_model(candidate, threads).run(bench.inputs)):
        return Outcome("failed", reason="gave other results")
    own, default = [copies_of(each, bench.inputs, threads) for each in (candidate, bench.default)]
    ratio = compare(own, default, _GLANCE_SECONDS, most_rounds=_GLANCE_ROUNDS)
    if ratio.estimate < to_beat - NEGLIGIBLE:
        ratio = compare(own, default, _RETIMING_SECONDS, most_rounds=_RETIMING_ROUNDS)
    return Outcome("faster" if ratio.is_faster else "timed", ratio.estimate, "", ratio.seconds)


class _Bench:
    """A kernel as a model of its own, with random weights and inputs."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        (op,) = parse_module(problem.kernel).ops
        assert isinstance(op, te.KernelOp)
        self.subject = Subject(op, problem.constants, problem.target)
        self._kernel = op.read()
        ports = [Port(f"arg{n}", source.spec) for n, source in enumerate(self._kernel.arguments)]
        try_inputs(ports, {}, self._run_default)

    def _run_default(self, arguments: dict[str, Array]) -> None:
        arrays = list(arguments.values())
        # Weights are as small as a trained model's, or a softmax would be timed on denormals.
        depth = max(expr.hint(expr.product(s.reduced.values())) for s in self._kernel.stages)
        self._weights = {n: _shrunk(arrays[n], depth) for n in self.subject.constants}
        varying = [array for n, array in enumerate(arrays) if n not in self._weights]
        self.inputs = {f"arg{n}": array for n, array in enumerate(varying)}
        self.default = self.build(self.subject.op)
        self.expected = program_model(self.default, self.problem.machine.threads).run(self.inputs)

    def build(self, op: te.KernelOp) -> Program:
        module = self._module(op.read())
        names = Pipeline.default().names
        Pipeline(*names[names.index("schedule") :]).run(module)
        return initialized(compile_program(module), self.problem.machine.threads)

    def _module(self, kernel: te.Kernel) -> ModuleOp:
        block = Block([end := ReturnOp()])
        operands = [
            graph.Builder(end).constant(self._weights[n]).value
            if n in self._weights
            else block.insert_arg(tensor_type(source.spec), len(block.args))
            for n, source in enumerate(kernel.arguments)
        ]
        end.operands = call_before(end, kernel, operands).results
        main = FuncOp("main", (block.arg_types, end.operand_types), Region(block))
        module = program.new_module(main)
        add_kernel(module, kernel)
        set_target(module, self.problem.target)
        return module


_bench = lru_cache(_BENCHES_KEPT)(_Bench)


def _shrunk(array: Array, depth: int) -> Array:
    is_exact = array.dtype.kind in "biu"
    return array if is_exact else np.asarray(array / math.sqrt(max(depth, 1)), array.dtype)
