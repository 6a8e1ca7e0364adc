"""PyTorch's element types and tensors, as ours."""

from __future__ import annotations

import numpy as np
import torch

from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...errors import BrazeError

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
    """The same memory. PyTorch does not know that numpy can hold bfloat16, so that goes as bits."""
    check_on_cpu(tensor)
    check_plain(tensor)
    dtype, data = dtype_of(tensor.dtype), tensor.detach().resolve_neg()
    data = data.view(torch.int16) if dtype is DType.BF16 else data
    return np.from_dlpack(data).view(dtype.numpy)  # `numpy()` would forbid resizing it, for good


def tensor_of(array: Array) -> torch.Tensor:
    """The inverse of `array_of`."""
    if DType.of(array.dtype) is DType.BF16:
        return torch.from_numpy(array.view(DType.I16.numpy)).view(torch.bfloat16)
    return torch.from_numpy(array)
