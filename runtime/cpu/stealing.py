"""The part of the pool that balances a loop: a thread that is done takes work from the others.

Cores are rarely equally fast: one shares its core with another program, or is an efficiency core.
Each thread still starts on its own run of iterations, so its data stays in its own cache.
"""

from __future__ import annotations

RANGE_BITS = 24
"""A range of iterations is one word: `first << RANGE_BITS | stop`."""
NEXT = -1
"""Passed in place of a range, to go on with the same loop."""

# A thread takes this share of what is left at a time: few atomic operations, and a short wait for
# the last piece.
_SHARE = 8
_MASK = (1 << RANGE_BITS) - 1
_LOOP_STEP = 1 << 2 * RANGE_BITS
# The count of loops stops at this word, whose range is empty, and the thread then keeps to its own
# iterations. If the count wrapped, a thread far ahead would take another's loop for its own.
_SPENT = -1


def stealing_text(threads: int) -> str:
    return f"""
; For each thread, on cache lines of its own: which loop of this run it is in, and the range that
; nobody has taken yet. A thread leaves a loop only when that range is empty.
@ranges = internal global [{threads} x [16 x i64]] zeroinitializer, align 128

define internal void @start_counting_loops(i64 %thread) nounwind {{
  %word = getelementptr [16 x i64], ptr @ranges, i64 %thread
  store atomic i64 0, ptr %word monotonic, align 8
  ret void
}}

; A run that was stopped leaves ranges unfinished, and the child of a fork may have a copy of such.
define internal void @forget_ranges() nounwind {{
  call void @llvm.memset.p0.i64(ptr @ranges, i8 0, i64 {threads * 16 * 8}, i1 false)
  ret void
}}

define i64 @claim(i64 %thread, i64 %threads, i64 %range) nounwind {{
start:
  %own = getelementptr [16 x i64], ptr @ranges, i64 %thread
  %old = load atomic i64, ptr %own monotonic, align 8
  %is_new = icmp ne i64 %range, {NEXT}
  %increment = select i1 %is_new, i64 {_LOOP_STEP}, i64 0
  %counted = call i64 @llvm.uadd.sat.i64(i64 %old, i64 %increment)
  %loop = and i64 %counted, -{_LOOP_STEP}
  %is_spent = icmp eq i64 %counted, {_SPENT}
  br i1 %is_spent, label %keep, label %share
keep:
  store atomic i64 {_SPENT}, ptr %own monotonic, align 8
  %whole = select i1 %is_new, i64 %range, i64 0
  ret i64 %whole
share:
  br i1 %is_new, label %offer, label %look
offer:
  %offered = or i64 %loop, %range
  store atomic i64 %offered, ptr %own monotonic, align 8
  br label %look
look:
  %distance = phi i64 [0, %share], [0, %offer], [%distance, %take], [%further, %pass]
  %around = add i64 %thread, %distance
  %other = urem i64 %around, %threads
  %word = getelementptr [16 x i64], ptr @ranges, i64 %other
  %seen = load atomic i64, ptr %word monotonic, align 8
  %its_loop = and i64 %seen, -{_LOOP_STEP}
  %shifted = lshr i64 %seen, {RANGE_BITS}
  %first = and i64 %shifted, {_MASK}
  %stop = and i64 %seen, {_MASK}
  %is_same_loop = icmp eq i64 %its_loop, %loop
  %has_work = icmp ult i64 %first, %stop
  %can_take = and i1 %is_same_loop, %has_work
  br i1 %can_take, label %take, label %pass
take:
  ; The owner takes from the front, and the others from the back.
  %left = sub i64 %stop, %first
  %rounded = add i64 %left, {_SHARE - 1}
  %count = udiv i64 %rounded, {_SHARE}
  %is_own = icmp eq i64 %distance, 0
  %front_step = shl i64 %count, {RANGE_BITS}
  %back_step = sub i64 0, %count
  %step = select i1 %is_own, i64 %front_step, i64 %back_step
  %rest = add i64 %seen, %step
  %exchange = cmpxchg ptr %word, i64 %seen, i64 %rest monotonic monotonic
  %is_taken = extractvalue {{ i64, i1 }} %exchange, 1
  br i1 %is_taken, label %taken, label %look
taken:
  %back = sub i64 %stop, %count
  %from = select i1 %is_own, i64 %first, i64 %back
  %to = add i64 %from, %count
  %high = shl i64 %from, {RANGE_BITS}
  %claimed = or i64 %high, %to
  ret i64 %claimed
pass:
  %further = add i64 %distance, 1
  %has_others = icmp ult i64 %further, %threads
  br i1 %has_others, label %look, label %none
none:
  ret i64 0
}}

declare i64 @llvm.uadd.sat.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"""
