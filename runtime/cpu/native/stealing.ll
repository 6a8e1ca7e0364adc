; The part of the pool that balances a loop: a thread that is done takes work from the others.
;
; Cores are rarely equally fast: one is shared with another program, or is an efficiency core. Each
; thread still starts on its own run of iterations, so its data stays in its own cache.
;
; A thread publishes the iterations that it has left in one word, from the highest bits down:
;
;     the number of the loop in this run | the first iteration | the iteration after the last
;
; It takes pieces from the front of that range, and the other threads take them from the back.

; For each thread, on cache lines of its own: which loop of this run it is in, and the range that
; nobody has taken yet. A thread leaves a loop only when that range is empty.
@ranges = internal global [$MAX_THREADS x [16 x i64]] zeroinitializer, align 128

define internal void @start_counting_loops(i64 %thread) nounwind {
  %word = getelementptr [16 x i64], ptr @ranges, i64 %thread
  store atomic i64 0, ptr %word monotonic, align 8
  ret void
}

; A run that was stopped leaves ranges unfinished, and the child of a fork may have a copy of such.
define internal void @forget_ranges() nounwind {
  call void @llvm.memset.p0.i64(ptr @ranges, i8 0, i64 $RANGES_BYTES, i1 false)
  ret void
}

; Start a new loop by offering %range, or go on with the same one if that is $NEXT. Return the
; range to run next, or 0 when no thread has any left.
define i64 @claim(i64 %thread, i64 %threads, i64 %range) nounwind {
start:
  %own = getelementptr [16 x i64], ptr @ranges, i64 %thread
  %old = load atomic i64, ptr %own monotonic, align 8
  %is_new = icmp ne i64 %range, $NEXT
  %increment = select i1 %is_new, i64 $LOOP_STEP, i64 0
  %counted = call i64 @llvm.uadd.sat.i64(i64 %old, i64 %increment)
  %loop = and i64 %counted, -$LOOP_STEP
  %is_spent = icmp eq i64 %counted, $SPENT
  br i1 %is_spent, label %keep, label %share
keep:
  store atomic i64 $SPENT, ptr %own monotonic, align 8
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
  %its_loop = and i64 %seen, -$LOOP_STEP
  %shifted = lshr i64 %seen, $RANGE_BITS
  %first = and i64 %shifted, $RANGE_MASK
  %stop = and i64 %seen, $RANGE_MASK
  %is_same_loop = icmp eq i64 %its_loop, %loop
  %has_work = icmp ult i64 %first, %stop
  %can_take = and i1 %is_same_loop, %has_work
  br i1 %can_take, label %take, label %pass
take:
  ; The owner takes from the front, and the others from the back.
  %left = sub i64 %stop, %first
  %rounded = add i64 %left, $SHARE_ROUNDING
  %count = udiv i64 %rounded, $SHARE
  %is_own = icmp eq i64 %distance, 0
  %front_step = shl i64 %count, $RANGE_BITS
  %back_step = sub i64 0, %count
  %step = select i1 %is_own, i64 %front_step, i64 %back_step
  %rest = add i64 %seen, %step
  %exchange = cmpxchg ptr %word, i64 %seen, i64 %rest monotonic monotonic
  %is_taken = extractvalue { i64, i1 } %exchange, 1
  br i1 %is_taken, label %taken, label %look
taken:
  %back = sub i64 %stop, %count
  %from = select i1 %is_own, i64 %first, i64 %back
  %to = add i64 %from, %count
  %high = shl i64 %from, $RANGE_BITS
  %claimed = or i64 %high, %to
  ret i64 %claimed
pass:
  %further = add i64 %distance, 1
  %has_others = icmp ult i64 %further, %threads
  br i1 %has_others, label %look, label %none
none:
  ret i64 0
}

declare i64 @llvm.uadd.sat.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
