; The part of the pool that gives a new worker all the cores, if OpenMP has bound its creator.
;
; `affinity.py` tells when that is so. A worker that inherits any other set of cores keeps it, since
; that is the user's choice. Only Linux has these calls.

; Two masks, which `pool.py` writes: the cores that OpenMP bound the main thread to, and all of its
; cores. Until then the first is empty, and so matches no thread.
@binding = global [2 x [$CORE_MASK_BYTES x i8]] zeroinitializer, align 8

define internal void @unbind(ptr %worker) nounwind {
  %inherited = alloca [$CORE_MASK_BYTES x i8], align 8
  %status = call i32 @sched_getaffinity(i32 0, i64 $CORE_MASK_BYTES, ptr %inherited)
  %order = call i32 @memcmp(ptr %inherited, ptr @binding, i64 $CORE_MASK_BYTES)
  %either = or i32 %status, %order
  %is_bound = icmp eq i32 %either, 0
  br i1 %is_bound, label %free, label %done
free:
  %cores = getelementptr i8, ptr @binding, i64 $CORE_MASK_BYTES
  call i32 @pthread_setaffinity_np(ptr %worker, i64 $CORE_MASK_BYTES, ptr %cores)
  br label %done
done:
  ret void
}

declare i32 @memcmp(ptr, ptr, i64)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @pthread_setaffinity_np(ptr, i64, ptr)
