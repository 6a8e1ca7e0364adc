"""Float models after one of ONNX Runtime's own tools, as people ship them.

Each function has `make` write the float model to `path`, replaces it, and returns its inputs.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

from ..engines import Inputs

Make = Callable[[Path], Inputs]


def dynamic_int8(make: Make, path: Path) -> Inputs:
    from onnxruntime.quantization import quantize_dynamic

    inputs = make(path)
    quantize_dynamic(onnx.load(path), path, op_types_to_quantize=["MatMul"], **_int8_weights())
    return inputs


def static_int8(make: Make, path: Path) -> Inputs:
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    inputs = make(path)
    samples = iter([inputs])

    class Samples(CalibrationDataReader):
        def get_next(self) -> Any:
            return next(samples, None)

    options = {"activation_type": QuantType.QUInt8, **_int8_weights()}
    quantize_static(onnx.load(path), path, Samples(), **options)
    return inputs


def _int8_weights() -> dict[str, Any]:
    """With weights of seven bits, ONNX Runtime's sums do not saturate on AVX2."""
    from onnxruntime.quantization import QuantType

    return {"weight_type": QuantType.QInt8, "per_channel": True, "reduce_range": True}


def int4(make: Make, path: Path) -> Inputs:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    inputs, model = make(path), onnx.load(path)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))
    return inputs


def half(make: Make, path: Path) -> Inputs:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    inputs = make(path)
    converted = OnnxModel(convert_float_to_float16(onnx.load(path), keep_io_types=True))
    converted.topological_sort()
    onnx.save(converted.model, path)
    return inputs


def fused(make: Make, path: Path) -> Inputs:
    from onnxruntime.transformers.optimizer import optimize_model

    inputs = make(path)
    optimize_model(onnx.load(path), "bert", opt_level=0).save_model_to_file(str(path))
    return inputs
