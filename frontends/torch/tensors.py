"""PyTorch's element types and tensors, as ours."""

from __future__ import annotations

import torch

from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...errors import BrazeError
from ...runtime.arrays import exportable, host_array

TORCH_DTYPES: dict[DType, torch.dtype] = {each: getattr(torch, each.numpy_name) for each in DType}
_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise BrazeError(f"the element type {dtype} is not supported")
    return _DTYPES[dtype]


def check_on_cpu(example: object) -> None:
    if isinstance(example, torch.Tensor) and example.device.type != "cpu":
        raise BrazeError(f"only tensors on the CPU are supported, not on {example.device}")


def check_plain(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise BrazeError("sparse and nested tensors are not supported")


def array_of(tensor: torch.Tensor) -> Array:
    """The same memory."""
    check_on_cpu(tensor)
    check_plain(tensor)
    dtype_of(tensor.dtype)
    return host_array(tensor, "a tensor of the shape", list(tensor.shape))


def tensor_of(array: Array) -> torch.Tensor:
    """The inverse of `array_of`."""
    if array.size == 0:  # numpy gives it strides of 0, which `view_as_complex` refuses
        return torch.empty(array.shape, dtype=TORCH_DTYPES[DType.of(array.dtype)], device="cpu")
    if DType.of(array.dtype) is DType.BF16:
        return torch.from_dlpack(exportable(array))
    return torch.from_numpy(array)
