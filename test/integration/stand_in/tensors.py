"""Sends the CPU's tensors through `torch.compile`'s launcher for CUDA tensors.

The simulator is given their memory, so kernels read and write the tensors themselves.
"""

from types import SimpleNamespace

import torch
from integration.stand_in.gpu import host

from braze.driver.torch_backend import cuda, launching, parts
from braze.runtime.cuda.driver import cuda_device


def treat_tensors_as_cuda(gpu):
    lent = {}

    def address(tensor):
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in lent:
            memory = gpu.simulator.allocate(storage.nbytes())
            memory.bytes, memory.written[:] = host(storage.data_ptr(), memory.stride), True
            lent[storage.data_ptr()] = memory, storage
        return lent[storage.data_ptr()][0].address + tensor.data_ptr() - storage.data_ptr()

    cuda._GPU, parts.launcher_of = torch.device("cpu"), cuda.cuda_launcher_of
    launching.torch = SimpleNamespace(Tensor=SimpleNamespace(data_ptr=address))
    cuda.torch = SimpleNamespace(
        empty=torch.empty,
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda _: 0),
        from_dlpack=lambda array: torch.from_numpy(array.numpy()),
    )
    # The CPU's operators are in no stream, so they cannot be held up.
    cuda_device().hold_up = lambda _: cuda_device().synchronize()
