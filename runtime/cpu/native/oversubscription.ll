; The part of the pool that uses fewer threads while other work wants the same cores.
;
; A barrier needs all its threads on cores at once. Where they take turns with other processes, each
; barrier costs a time slice, and a recurrent model runs hundreds of times slower. Results do not
; depend on the number of threads, so the pool sends some home at the next barrier.
;
; A waiting thread yields its core now and then. If that takes long, another thread ran meanwhile.
; The time lost is added to a debt, which shrinks again while none is lost. When the debt exceeds
; $PATIENCE, the machine counts as crowded, and a quarter of the threads go on leave for a while.

@is_crowded = internal global i64 0, align 128
@allowed = internal global i64 0 ; The most threads until @leave_ends, or 0 for any number.
@leave = internal global i64 0 ; How long the latest leave lasts.
@leave_ends = internal global i64 0
@debt_ends = internal global i64 0, align 128 ; The time at which the debt will be 0.

; Offer this core to other threads. Return whether one took it.
define internal i1 @offer_core() nounwind {
  %before = call i64 @now()
  call i32 @sched_yield()
  %after = call i64 @now()
  %lost = sub i64 %after, %before
  %was_taken = icmp sgt i64 %lost, $ACCEPTED_YIELD
  br i1 %was_taken, label %account, label %done
account:
  atomicrmw max ptr @debt_ends, i64 %before monotonic
  %delay = mul i64 %lost, 2 ; The loss itself, and as long again to pay it off.
  %old_end = atomicrmw add ptr @debt_ends, i64 %delay monotonic
  %debt = sub i64 %old_end, %before
  %is_heavy = icmp sgt i64 %debt, $PATIENCE
  br i1 %is_heavy, label %complain, label %done
complain:
  store atomic i64 1, ptr @is_crowded monotonic, align 8
  br label %done
done:
  ret i1 %was_taken
}

; The threads to start a run with.
define internal i64 @admit(i64 %wanted) nounwind {
start:
  %allowed = load i64, ptr @allowed
  %is_free = icmp eq i64 %allowed, 0
  br i1 %is_free, label %decide, label %check
check:
  %now = call i64 @now()
  %end = load i64, ptr @leave_ends
  %is_over = icmp sgt i64 %now, %end
  %fewer = call i64 @llvm.umin.i64(i64 %wanted, i64 %allowed)
  br i1 %is_over, label %recall, label %decide
recall:
  store i64 0, ptr @allowed
  br label %decide
decide:
  %most = phi i64 [%wanted, %start], [%fewer, %check], [%wanted, %recall]
  %threads = call i64 @thin_out(i64 %most)
  ret i64 %threads
}

; The threads to go on with: in a crowd, three quarters. Only one thread at a time comes here.
define internal i64 @thin_out(i64 %threads) nounwind {
  %flag = load atomic i64, ptr @is_crowded monotonic, align 8
  %is_calm = icmp eq i64 %flag, 0
  br i1 %is_calm, label %keep, label %thin
keep:
  ret i64 %threads
thin:
  store atomic i64 0, ptr @is_crowded monotonic, align 8
  store atomic i64 0, ptr @debt_ends monotonic, align 8
  %now = call i64 @now()
  %old_end = load i64, ptr @leave_ends
  %since = sub i64 %now, %old_end
  %is_same = icmp slt i64 %since, $SAME_CROWD
  %old_leave = load i64, ptr @leave
  %twice = mul i64 %old_leave, 2
  %longer = call i64 @llvm.umin.i64(i64 %twice, i64 $LONGEST_LEAVE)
  %leave = select i1 %is_same, i64 %longer, i64 $SHORTEST_LEAVE
  store i64 %leave, ptr @leave
  %end = add i64 %now, %leave
  store i64 %end, ptr @leave_ends
  %thrice = mul i64 %threads, 3
  %quarters = udiv i64 %thrice, 4
  %fewer = call i64 @llvm.umax.i64(i64 %quarters, i64 1)
  store i64 %fewer, ptr @allowed
  ret i64 %fewer
}

declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.umax.i64(i64, i64)
declare i32 @sched_yield()
