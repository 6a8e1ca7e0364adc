"""The compiler's table of contents: every pass, in the order that they run."""

from __future__ import annotations

from itertools import takewhile

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph, te
from ..dialects.core import program
from .rewriting.in_place import in_place
from .rewriting.kernels import needs_kernel

DEFAULT_MAX_DEPTH = 256
"""The most operations in a group, unless the user says otherwise."""

SIMPLIFY = (
    "canonicalize",  # one spelling for each computation
    "fold-constants",  # small constants and shape arithmetic
    "cse",  # compute equal values once
    "dce",  # drop what nothing uses
)

GRAPH = (
    # Here `typical=` adds typical-sizes, and `state=` adds carry-state.
    *SIMPLIFY,
    "fold-quantization",  # quantised layers multiply their integers
    "decompose",  # softmax, layer norm and the like become primitives
    *SIMPLIFY,
    "guess-sizes",  # an open length that strides divide is taken to be long
    "hoist-from-scan",  # one matmul for all steps, instead of one in each
    "fold-scales",  # attention's scale moves to its scores
    "choose-layouts",  # transposes cancel, so that the channels stay last between convolutions
    "fold-scales",  # batch norm goes into the weights before it
    "merge-projections",  # queries, keys and values come from one matmul
    "tie-weights",  # a table that is also a matmul's weights is stored once
    # Here `weights=` adds narrow-weights, and `precision=` adds lower-precision.
    "winograd",  # 3x3 convolutions with fewer multiplications
    "fit-operands",  # narrow operands get the types that the target's instructions take
    "transpose-operands",  # on a CPU, a sum down columns runs along rows instead
    *SIMPLIFY,
    "recover-masks",  # a stored causal mask becomes a comparison of indices
    "narrow-indices",  # indices in 32 bits where they fit
    "hoist-invariants",  # what no step of a loop changes is computed before it
    "hoist-constants",  # work on weights moves to @init
    "group-softmax-sums",  # attention is one group, whatever its length
    "fuse-ops",  # decide which operations share a kernel
)
"""What to compute, as operations on whole tensors."""

TE = (
    "outline-kernels",  # each group becomes a kernel, and equal kernels become one
    "lower-to-te",  # each operation becomes a stage
    "inline-stages",  # cheap stages disappear into their readers
    "align-axes",  # stages that can share a loop give its axis one name
    "online-reductions",  # attention takes its keys a block at a time
    "split-kernels",  # stages that cannot share one loop nest part ways
    "split-reductions",  # a long sum with few results is cut into parts for the threads
    "bufferize",  # updates write over their operand where it dies
    "join-ragged-rows",  # on a GPU, short rows are laid end to end
    "schedule",  # loops, register tiles and threads, for the target
    "hoist-packing",  # weights are laid out for their tiles, once, in @init
    "prefetch-blocks",  # attention's keys and values are fetched a block ahead
    "prefetch-panels",  # and so are panels of weights
    "prefetch-epilogues",  # and the large tensors that a sum is combined with
    "join-tails",  # in a tail of few rows, reductions run side by side
    "form-fmas",  # products and sums become fused multiply-adds
)
"""What each element is, and in what order the elements are computed."""

LOOP = (
    "lower-to-loop",  # obey the schedules; tensors become buffers
    "approximate-math",  # beside tensor cores, exp is the GPU's own
    "expand-math",  # exp, tanh and the like become polynomials
    "delay-divisions",  # on a GPU, the gates of a cell overlap
    "persist-scans",  # on a GPU, all the steps of a scan become one launch
    "assign-spaces",  # on a GPU, small buffers go to shared memory
    "plan-memory",  # buffers get offsets in one arena
    "place-barriers",  # threads wait only where one needs another's result
)
"""The program, which a back end writes out as it stands."""

LINALG = ("inline", *SIMPLIFY, "decompose", *SIMPLIFY, "choose-layouts", *SIMPLIFY)
"""What runs before linalg is written. It leaves the optimising to the compiler that reads that."""

LEVELS: dict[program.Level, tuple[str, ...]] = {"graph": GRAPH, "te": TE, "loop": LOOP}


def milestones(module: ModuleOp) -> list[str]:
    """The passes whose work is plain to see in `module`. Compiling resumes after the last.

    The IR itself is the evidence, so hand-written text resumes as printed text does.
    """
    kernels = program.definitions(module).values()
    body = [op for function in program.functions(module) for op in program.statements(function)]
    groups = [op for op in body if isinstance(op, graph.FusionOp)]
    graph_kernels = [op for op in kernels if isinstance(op, graph.KernelOp)]
    loose = [op for op in body if needs_kernel(op)]
    grouped = (op for group in (*groups, *graph_kernels) for op in group.block.ops)
    has_composite = any(isinstance(op, graph.Composite) for op in grouped)
    is_lowered = program.level_of(module) == "loop"
    evidence = {
        "fuse-ops": bool(groups or kernels or is_lowered) and not loose and not has_composite,
        "outline-kernels": not groups
        and not any(isinstance(op, graph.StopFusionOp) for op in body),
        "lower-to-te": not graph_kernels,
        "schedule": all(op.is_scheduled for op in kernels if isinstance(op, te.KernelOp))
        and all(in_place(op) for op in body if isinstance(op, graph.UpdateSliceOp)),
        "lower-to-loop": is_lowered,
    }
    return list(takewhile(evidence.get, evidence))
