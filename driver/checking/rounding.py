"""What rounding alone can do to a module's results.

No tolerance suits every model on every input: a difference of large numbers, or a comparison that
is nearly a tie, magnifies any change of order. So the module is also run in f64, and with a little
noise added at each operation that rounds. A pass is not blamed for what those runs do too.
"""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import graph
from ...dialects.core import program
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array, Literal, LiteralAttr
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import spec_of
from ...dialects.core.verification.verify import verify_module
from ...errors import BrazeError
from .inputs import Inputs
from .retyping import retyped
from .running import Outcome, Runner, interpret

# The relative noise. For f32 and f64 it is a few times the error of the formulas for exp and the
# like. The 16-bit types are computed in f32, and rounded once.
_NOISE = {DType.F64: 4e-15, DType.F32: 2e-6, DType.F16: 1e-3, DType.BF16: 8e-3}

# A tie falls the same way in all of them once in 4096 times.
_NOISY_RUNS = 12

# These only pick or move numbers. Noise there would break ties that are exact.
_EXACT_FUNCTIONS = {"min", "max", "neg", "abs", "relu", "floor", "ceil", "round", "select"}
_EXACT_KINDS = (
    *(graph.BitcastOp, graph.BroadcastOp, graph.CastOp, graph.ConcatOp, graph.ConstantOp),
    *(graph.GatherElementsOp, graph.GatherOp, graph.PadOp, graph.ReshapeOp, graph.SliceOp),
    *(graph.SortOp, graph.SplitOp, graph.StopFusionOp, graph.TransposeOp),
)

_random = np.random.default_rng(0)


def in_f64(module: ModuleOp, inputs: Inputs) -> list[Array] | None:
    """`None` if the module depends on its types' widths.

    Types narrower than those of the inputs and outputs stay: the model means to round there.
    """
    ports = [port for side in program.signature(program.main_function(module)) for port in side]
    least = min((spec.dtype.bits for _, spec in ports if spec.dtype.is_float), default=32)

    def widen(dtype: DType) -> DType:
        return DType.F64 if dtype.is_float and dtype.bits >= least else dtype

    wide = retyped(module, lambda spec: Spec(spec.shape, widen(spec.dtype)))
    arrays = {name: x.astype(widen(DType.of(x.dtype)).numpy) for name, x in inputs.items()}
    for op in wide.walk():
        for key, value in op.properties.items():
            if isinstance(value, LiteralAttr) and widen(value.data.dtype) is not value.data.dtype:
                op.properties[key] = LiteralAttr(Literal.of(value.data.array, DType.F64))
    try:
        verify_module(wide)
    except BrazeError:
        return None
    (outcome,) = interpret(wide, [arrays])
    return None if isinstance(outcome, BrazeError) else outcome


def with_noise(module: ModuleOp, inputs: Inputs, run: Runner) -> list[Outcome]:
    """Where the operations are out of reach, in compiled code or on buffers, the inputs get it."""
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state
    if run is not interpret or program.level_of(module) == "loop":
        samples: list[Inputs] = [
            {name: _jittered(array) for name, array in inputs.items()} for _ in range(_NOISY_RUNS)
        ]
        return run(module, samples)
    noisy = module.clone()
    for op in [op for op in noisy.walk() if _rounds(op)]:
        # A sum's error follows the size of its terms, so the operands get noise too.
        op.operands = [_add_noise(value, InsertPoint.before(op)) for value in op.operands]
        for result in op.results:
            uses, jittered = list(result.uses), _add_noise(result, InsertPoint.after(op))
            for use in uses:
                use.operation.operands[use.index] = jittered
    return interpret(noisy, [inputs] * _NOISY_RUNS)


@irdl_op_definition
class _NoiseOp(graph.GraphOp):
    """It is only ever in a copy that the evaluator gets."""

    name = "check.noise"
    input = operand_def()
    result = result_def()

    def numpy(self, x: Array) -> Array:
        return _jittered(x)


def _add_noise(value: SSAValue, place: InsertPoint) -> SSAValue:
    if not spec_of(value).dtype.is_float:
        return value
    noise = _NoiseOp.make([value], [value.type])
    Rewriter.insert_op(noise, place)
    return noise.result


def _jittered(x: Array) -> Array:
    if (noise := _NOISE.get(DType.of(x.dtype))) is None:
        return x
    with np.errstate(all="ignore"):
        factors = _random.uniform(1 - noise, 1 + noise, x.shape)
        return np.asarray(x.astype(np.float64) * factors).astype(x.dtype)


def _rounds(op: Operation) -> bool:
    if not isinstance(op, graph.GraphOp | graph.CallOp) or isinstance(op, _EXACT_KINDS):
        return False
    function = op.options.get("combiner") or op.name.removeprefix("graph.")
    gives_floats = any(spec_of(result).dtype.is_float for result in op.results)
    return function not in _EXACT_FUNCTIONS and (gives_floats or isinstance(op, graph.CallOp))
