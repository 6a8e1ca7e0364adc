"""A call's copies on a real GPU, in few calls to the driver however many arrays there are.

An array of the host goes through pinned memory, which the GPU can read and write as it does its
own. So every copy is between two addresses, and one small kernel makes all those of a batch.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import BrazeError
from .context import Context, Owner, call
from .device import ALIGNMENT, KERNEL_ALIGNMENT, Device, Incoming, Outgoing, Transfers
from .kernels import load

# Pinned memory is taken from the whole system, so each direction of a model gets at most this.
# The driver moves a larger array through pinned memory of its own.
_MOST_PINNED_BYTES = 2**24
_LEAST_PINNED_BYTES = 2**16
# From this size on, the GPU's copy engine beats the kernel, unless that can move whole vectors
# within the GPU's own memory.
_BULK_BYTES = 2**20

# The copies that each of the kernel's entries takes. A launch passes at most 4,096 bytes.
_SLOTS = 8, 128
_THREADS = 256
# Enough to fill any GPU.
_MOST_BLOCKS = 2048

_Copy = tuple[int, int, int]

# Block b works on copy b % count, with the other blocks that have the same remainder.
_ENTRY = """
.visible .entry copy{slots}(.param .u64 count{parameters})
{{
    .reg .pred %p;
    .reg .b16 %byte;
    .reg .b32 %count, %block, %blocks, %thread, %slot, %a, %b, %c, %d;
    .reg .b64 %to, %from, %bytes, %first, %threads, %whole, %at, %x;
    ld.param.u64 %x, [count];
    cvt.u32.u64 %count, %x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %blocks, %nctaid.x;
    mov.u32 %thread, %tid.x;
    rem.u32 %slot, %block, %count;
    div.u32 %block, %block, %count;
    div.u32 %blocks, %blocks, %count;
    mad.lo.u32 %thread, %block, {threads}, %thread;
    cvt.u64.u32 %first, %thread;
    mul.wide.u32 %threads, %blocks, {threads};
{choices}
CHOSEN:
    or.b64 %x, %to, %from;
    and.b64 %x, %x, 15;
    setp.eq.u64 %p, %x, 0;
    and.b64 %whole, %bytes, -16;
    selp.b64 %whole, %whole, 0, %p;
    shl.b64 %at, %first, 4;
VECTORS:
    setp.ge.u64 %p, %at, %whole;
    @%p bra REST;
    add.u64 %x, %from, %at;
    ld.global.v4.u32 {{%a, %b, %c, %d}}, [%x];
    add.u64 %x, %to, %at;
    st.global.v4.u32 [%x], {{%a, %b, %c, %d}};
    mad.lo.u64 %at, %threads, 16, %at;
    bra VECTORS;
REST:
    add.u64 %at, %whole, %first;
BYTES:
    setp.ge.u64 %p, %at, %bytes;
    @%p bra DONE;
    add.u64 %x, %from, %at;
    ld.global.u8 %byte, [%x];
    add.u64 %x, %to, %at;
    st.global.u8 [%x], %byte;
    add.u64 %at, %at, %threads;
    bra BYTES;
DONE:
    ret;
}}
"""
_CHOICE = """
    ld.param.u64 %to, [to{n}];
    ld.param.u64 %from, [from{n}];
    ld.param.u64 %bytes, [bytes{n}];
    setp.eq.u32 %p, %slot, {n};
    @%p bra CHOSEN;"""


def copier_ptx() -> str:
    def entry(slots: int) -> str:
        names = [f"{name}{n}" for n in range(slots) for name in ("to", "from", "bytes")]
        parameters = "".join(f", .param .u64 {name}" for name in names)
        choices = "".join(_CHOICE.format(n=n) for n in range(slots))
        return _ENTRY.format(slots=slots, parameters=parameters, choices=choices, threads=_THREADS)

    return ".version 8.0\n.target sm_80\n.address_size 64\n" + "".join(map(entry, _SLOTS))


class Copier:
    def __init__(self, context: Context) -> None:
        self._context, kernels = context, load(context, copier_ptx())
        self._launchers = {slots: kernels(f"copy{slots}", 1 + 3 * slots) for slots in _SLOTS}

    def copy(self, within: Sequence[_Copy], across: Sequence[_Copy]) -> None:
        """`within` are in the GPU's memory, and `across` have one end in the host's."""
        batch: list[_Copy] = []
        for copies in within, across:
            for to, source, nbytes in copies:
                is_fast = copies is within and (to | source) % KERNEL_ALIGNMENT == 0
                if nbytes >= _BULK_BYTES and not is_fast:
                    self._alone(to, source, nbytes)
                elif nbytes:
                    batch.append((to, source, nbytes))
        if len(batch) == 1:
            return self._alone(*batch[0])
        for start in range(0, len(batch), _SLOTS[-1]):
            self._together(batch[start : start + _SLOTS[-1]])

    def _alone(self, *copy: int) -> None:
        call("cuMemcpyAsync", *map(ctypes.c_uint64, copy), self._context.stream_handle)

    def _together(self, copies: Sequence[_Copy]) -> None:
        count = len(copies)
        slots = next(each for each in _SLOTS if each >= count)
        words = [word for copy in copies for word in copy]
        blocks = min(-(-max(words[2::3]) // (_THREADS * KERNEL_ALIGNMENT)), _MOST_BLOCKS // count)
        unused = [0] * (3 * (slots - count))
        self._launchers[slots](blocks * count, _THREADS, [count, *words, *unused])


class _Pinned:
    """Pinned memory for the arrays of one batch. It grows to hold them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._owner: Owner | None = None
        self._bytes, self._address = np.empty(0, np.uint8), 0

    def places(self, arrays: Sequence[NDArray[Any]]) -> list[tuple[int, NDArray[Any]] | None]:
        """For each array that fits, an address for the GPU, and the same memory as an array."""
        offsets, end = list[int | None](), 0
        for array in arrays:
            fits = end + array.nbytes <= _MOST_PINNED_BYTES
            offsets.append(end if fits else None)
            end += fits * (array.nbytes + -array.nbytes % ALIGNMENT)
        if end > self._bytes.size:
            self._grow(max(1 << (end - 1).bit_length(), _LEAST_PINNED_BYTES))
        return [
            None
            if at is None
            else (self._address + at, np.ndarray(array.shape, array.dtype, self._bytes, at))
            for at, array in zip(offsets, arrays, strict=True)
        ]

    def _grow(self, nbytes: int) -> None:
        driver = self._context.pycuda()
        try:
            memory = driver.pagelocked_empty(
                nbytes, np.uint8, mem_flags=driver.host_alloc_flags.DEVICEMAP
            )
        except driver.MemoryError:
            raise BrazeError(f"not enough memory to pin {nbytes:,} bytes for the GPU") from None
        # A view would keep the memory past its owner, and free it without the context.
        pages = (ctypes.c_uint8 * nbytes).from_address(memory.ctypes.data)
        self._bytes, self._address, self._owner = (
            np.ctypeslib.as_array(pages),
            memory.base.get_device_pointer(),
            Owner(self._context, memory),
        )


class PinnedTransfers(Transfers):
    """A `receive` must come between one `send` of arrays and the next, unless a run is given up."""

    def __init__(self, device: Device, context: Context, copier: Copier) -> None:
        super().__init__(device)
        self._context, self._copier = context, copier
        self._incoming, self._outgoing = _Pinned(context), _Pinned(context)

    def send(self, copies: Sequence[Incoming]) -> None:
        within = [(to, source, n) for to, source, n in copies if isinstance(source, int)]
        arrays = [(to, source) for to, source, _ in copies if not isinstance(source, int)]
        places, across = self._incoming.places([array for _, array in arrays]), list[_Copy]()
        for (address, array), place in zip(arrays, places, strict=True):
            if place is None:
                self._device.upload(address, array)
            else:
                place[1][...] = array
                across.append((address, place[0], array.nbytes))
        self._copier.copy(within, across)

    def receive(self, copies: Sequence[Outgoing]) -> None:
        if not copies:
            return self._context.stream.synchronize()
        within = [(to, source, n) for to, source, n in copies if isinstance(to, int)]
        arrays = [(to, source) for to, source, _ in copies if not isinstance(to, int)]
        pairs = list(zip(arrays, self._outgoing.places([to for to, _ in arrays]), strict=True))
        across = [(place[0], source, array.nbytes) for (array, source), place in pairs if place]
        self._copier.copy(within, across)
        self._context.stream.synchronize()
        for (array, source), place in pairs:
            if place is None:
                self._device.download(source, array)
            else:
                array[...] = place[1]
