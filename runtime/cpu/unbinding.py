"""The part of the pool that gives a new worker all the cores, if OpenMP has bound its creator.

`affinity.py` tells when that is so. A worker that inherits any other set of cores keeps it, since
that is the user's choice.
"""

from __future__ import annotations

import ctypes

from .affinity import openmp_binding

# Linux is built for at most 8,192 cores.
_MASK_BYTES = 1024

NO_UNBINDING = "define internal void @unbind(ptr %worker) nounwind { ret void }"

UNBINDING = f"""
; The bound and the free cores. No thread has the first until `note_binding` has written them.
@binding = global [2 x [{_MASK_BYTES} x i8]] zeroinitializer, align 8

define internal void @unbind(ptr %worker) nounwind {{
  %inherited = alloca [{_MASK_BYTES} x i8], align 8
  %status = call i32 @sched_getaffinity(i32 0, i64 {_MASK_BYTES}, ptr %inherited)
  %order = call i32 @memcmp(ptr %inherited, ptr @binding, i64 {_MASK_BYTES})
  %either = or i32 %status, %order
  %is_bound = icmp eq i32 %either, 0
  br i1 %is_bound, label %free, label %done
free:
  %cores = getelementptr i8, ptr @binding, i64 {_MASK_BYTES}
  call i32 @pthread_setaffinity_np(ptr %worker, i64 {_MASK_BYTES}, ptr %cores)
  br label %done
done:
  ret void
}}

declare i32 @memcmp(ptr, ptr, i64)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @pthread_setaffinity_np(ptr, i64, ptr)"""


def note_binding(address: int) -> None:
    """Write `@binding`, which is at this address."""
    if binding := openmp_binding():
        masks = (sum(1 << core for core in cores) for cores in binding)
        data = b"".join(mask.to_bytes(_MASK_BYTES, "little") for mask in masks)
        ctypes.memmove(address, data, len(data))
