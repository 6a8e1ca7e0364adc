"""Other libraries' arrays as numpy's, and numpy's as theirs, in the same memory.

PyTorch is never imported here: a caller who has one of its tensors has imported it.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import BrazeError
from . import dlpack

_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)
"""What libraries raise for an array that they cannot give."""


def host_array(value: Any, role: str, name: object, must_share: bool = False) -> NDArray[Any]:
    """A view, unless numpy has to build the array. A message calls it "input 'x'" or the like."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        array = _view(value, must_share)
    except _REFUSALS as error:
        _refuse_on_gpu(value, role, name)
        raise BrazeError(f"{role} {name!r} is not an array: {error}") from None
    if array.dtype.hasobject:  # numpy wraps what it does not know.
        _refuse_on_gpu(value, role, name)
    return array


def _view(value: Any, must_share: bool) -> NDArray[Any]:
    if is_tensor(value):
        return _view_of_tensor(value)
    if not hasattr(value, "__dlpack__"):
        if must_share:
            raise TypeError(f"a {type(value).__name__} has no __dlpack__")
        return np.asarray(value)
    # `__array__` can do more, such as gather the shards of a JAX array, but it may give a copy.
    if hasattr(value, "__array__") and not must_share:
        with suppress(*_REFUSALS):
            return np.asarray(value)
    return dlpack.host_view(value)


def is_tensor(value: object) -> bool:
    """Whether it is PyTorch's."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def plain_tensor(tensor: Any) -> Any:
    """Only its values, in memory: without gradients, and with any pending negation done."""
    return tensor.detach().resolve_neg()


def _view_of_tensor(tensor: Any) -> NDArray[Any]:
    """What its capsule would say, at a third of the cost.

    `numpy()` knows no bfloat16, and forbids resizing the tensor, for good.
    """
    if type(tensor).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        raise BufferError(f"a {type(tensor).__name__} need not have its values in its own memory")
    tensor, name = plain_tensor(tensor), str(tensor.dtype).removeprefix("torch.")
    layout = tensor.data_ptr(), name, tuple(tensor.shape), tensor.stride()
    return dlpack.view_of(
        dlpack.Imported(tensor, *layout, dlpack.CPU if tensor.is_cpu else 0, True)
    )


def is_on_gpu(value: Any) -> bool:
    if is_tensor(value):
        return value.is_cuda
    with suppress(LookupError, *_REFUSALS):
        kind = value.__dlpack_device__()[0] if hasattr(value, "__dlpack_device__") else None
        return kind == dlpack.CUDA or hasattr(value, "__cuda_array_interface__")
    return False


def _refuse_on_gpu(value: Any, role: str, name: object) -> None:
    if is_on_gpu(value):
        raise BrazeError(f"{role} {name!r} is on a GPU, and must be in the host's memory") from None


class BFloat16Array(np.ndarray):
    """A result that DLPack can export, which numpy refuses to do for a type that it lacks.

    What is computed or unpickled from one is a plain array.
    """

    def __dlpack__(self, /, **options: Any) -> Any:
        if not _is_bfloat16(self):  # `astype` and `view` keep the class.
            return np.asarray(self).__dlpack__(**options)
        return dlpack.export_host_array(np.asarray(self), **options)

    def __array_wrap__(self, array: Any, context: Any = None, is_scalar: bool = False, /) -> Any:
        return np.asarray(array)[()] if is_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any, /) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def exportable(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(BFloat16Array) if _is_bfloat16(array) else array


def _is_bfloat16(array: NDArray[Any]) -> bool:
    return array.dtype.type.__name__ == "bfloat16"  # `dtype.name` takes microseconds.
