; The process's one thread pool. Its workers start when they are first needed.
;
; A caller that owns the pool posts an entry point in each worker's mailbox, runs it as thread 0,
; and waits until every mailbox is empty again. A caller that finds the pool owned runs alone.
;
; A caller must have the default floating-point mode, which the workers that it starts inherit.

; One for each worker. It has $MAILBOX_BYTES bytes, so no two share a cache line.
%Mailbox = type {
  ptr,        ; 0: the entry point to run, or null when the worker is idle
  ptr,        ; 1: its frame
  i64,        ; 2: the number of threads in the run
  i64,        ; 3: this worker's number
  i64,        ; 4: whether it sleeps
  [3 x i64],  ; 5: its pthread_t
  [12 x i64], ; 6: a mutex
  [12 x i64]  ; 7: a condition variable
}

@mailboxes = internal global [$MAX_THREADS x %Mailbox] zeroinitializer, align 128
@owned = internal global i64 0, align 128 ; 1 while a run has the pool.
@started = internal global i64 1 ; How many threads exist, the caller included.
@frame = internal global ptr null ; The frame of the run that owns the pool.
@arrived = internal global i64 0, align 128 ; How many threads wait at the barrier.
; The barriers passed so far times $PHASE_STEP, plus the threads that went on after the last one.
@phase = internal global i64 0, align 128

; Run an entry point on up to %wanted threads, and return when all have finished.
define void @run(ptr %entry, ptr %frame, i64 %wanted) nounwind {
start:
  %was_owned = atomicrmw xchg ptr @owned, i64 1 acquire
  %is_free = icmp eq i64 %was_owned, 0
  br i1 %is_free, label %own, label %alone
alone:
  call void %entry(ptr %frame, i64 0, i64 1)
  ret void
own:
  store ptr %frame, ptr @frame
  %admitted = call i64 @admit(i64 %wanted)
  %threads = call i64 @grow(i64 %admitted)
  br label %posting
posting:
  %to = phi i64 [1, %own], [%next_to, %post]
  %more_to_post = icmp ult i64 %to, %threads
  br i1 %more_to_post, label %post, label %work
post:
  %box = getelementptr %Mailbox, ptr @mailboxes, i64 %to
  call void @post(ptr %box, ptr %entry, ptr %frame, i64 %threads)
  %next_to = add i64 %to, 1
  br label %posting
work:
  call void @start_counting_loops(i64 0)
  call void %entry(ptr %frame, i64 0, i64 %threads)
  br label %joining
joining:
  %from = phi i64 [1, %work], [%next_from, %joined]
  %more_to_join = icmp ult i64 %from, %threads
  br i1 %more_to_join, label %join, label %done
join:
  %busy_box = getelementptr %Mailbox, ptr @mailboxes, i64 %from
  %job = ptrtoint ptr %entry to i64
  ; Even a run that was stopped waits: until a worker has noticed, it uses the frame and buffers.
  %has_left = call i1 @spin_while(ptr %busy_box, i64 %job, i64 -1)
  br i1 %has_left, label %joined, label %join
joined:
  %next_from = add i64 %from, 1
  br label %joining
done:
  call void @end_run(ptr %frame)
  ret void
}

define internal void @end_run(ptr %frame) nounwind {
start:
  %error_field = getelementptr i64, ptr %frame, i64 $FRAME_ERROR
  %error = load i64, ptr %error_field
  %was_stopped = icmp slt i64 %error, 0
  br i1 %was_stopped, label %tidy, label %release
tidy:
  store i64 0, ptr @arrived
  call void @forget_ranges()
  br label %release
release:
  store atomic i64 0, ptr @owned release, align 8
  ret void
}

; Wait for all threads. Return how many go on, which is 0 if the run was stopped.
define i64 @barrier(i64 %threads) nounwind {
  %phase = load atomic i64, ptr @phase monotonic, align 8
  %before = atomicrmw add ptr @arrived, i64 1 acq_rel
  %count = add i64 %before, 1
  %is_last = icmp eq i64 %count, %threads
  br i1 %is_last, label %release, label %wait
release:
  store atomic i64 0, ptr @arrived monotonic, align 8
  %staying = call i64 @thin_out(i64 %threads)
  %counted = and i64 %phase, -$PHASE_STEP
  %stepped = add i64 %counted, $PHASE_STEP
  %next = or i64 %stepped, %staying
  store atomic i64 %next, ptr @phase release, align 8
  ret i64 %staying
wait:
  %is_released = call i1 @spin_while(ptr @phase, i64 %phase, i64 -1)
  br i1 %is_released, label %released, label %stopped
stopped:
  ret i64 0
released:
  ; Nobody waits for a thread that was sent home, so it may read a later phase. That is harmless,
  ; because the number of threads only falls during a run.
  %seen = load atomic i64, ptr @phase monotonic, align 8
  %left = urem i64 %seen, $PHASE_STEP
  ret i64 %left
}

; The child of a fork has none of the workers, and perhaps a copy of a run in progress.
define void @forget() nounwind {
  %started = load i64, ptr @started
  %used_bytes = mul i64 %started, $MAILBOX_BYTES
  call void @llvm.memset.p0.i64(ptr @mailboxes, i8 0, i64 %used_bytes, i1 false)
  store i64 0, ptr @owned
  store i64 1, ptr @started
  store i64 0, ptr @arrived
  call void @forget_ranges()
  ret void
}

; End the workers, unless a run has them, so that a library can be unloaded. A run starts new ones.
define void @stop() nounwind {
start:
  %was_owned = atomicrmw xchg ptr @owned, i64 1 acquire
  %is_free = icmp eq i64 %was_owned, 0
  br i1 %is_free, label %check, label %done
check:
  %started = load i64, ptr @started
  %last = sub i64 %started, 1
  %has_workers = icmp ne i64 %last, 0
  br i1 %has_workers, label %dismiss, label %release
dismiss:
  %box = getelementptr %Mailbox, ptr @mailboxes, i64 %last
  call void @post(ptr %box, ptr @stop, ptr null, i64 0)
  %handle_field = getelementptr %Mailbox, ptr %box, i64 0, i32 5
  %handle = load ptr, ptr %handle_field
  call i32 @pthread_join(ptr %handle, ptr null)
  store i64 %last, ptr @started
  br label %check
release:
  store atomic i64 0, ptr @owned release, align 8
  br label %done
done:
  ret void
}

; Start workers until there are enough, or the system refuses. Return the threads to use.
define internal i64 @grow(i64 %wanted) nounwind {
start:
  br label %check
check:
  %started = load i64, ptr @started
  %is_enough = icmp uge i64 %started, %wanted
  br i1 %is_enough, label %enough, label %create
create:
  %box = getelementptr %Mailbox, ptr @mailboxes, i64 %started
  store ptr null, ptr %box
  %number = getelementptr %Mailbox, ptr %box, i64 0, i32 3
  store i64 %started, ptr %number
  %mutex = getelementptr %Mailbox, ptr %box, i64 0, i32 6
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  %condition = getelementptr %Mailbox, ptr %box, i64 0, i32 7
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %handle = getelementptr %Mailbox, ptr %box, i64 0, i32 5
  %status = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %box)
  %is_created = icmp eq i32 %status, 0
  br i1 %is_created, label %created, label %refused
created:
  %worker = load ptr, ptr %handle
  call void @unbind(ptr %worker)
  %more = add i64 %started, 1
  store i64 %more, ptr @started
  br label %check
enough:
  ret i64 %wanted
refused:
  ret i64 %started
}

; Give a worker a job, and wake it if it sleeps. This writes the job and then reads the sleep flag.
; A worker writes the flag and then reads the job. All four accesses are sequentially consistent, so
; at least one side sees the other's write, and no worker sleeps through a job.
define internal void @post(ptr %box, ptr %entry, ptr %frame, i64 %threads) nounwind {
  %frame_field = getelementptr %Mailbox, ptr %box, i64 0, i32 1
  store ptr %frame, ptr %frame_field
  %threads_field = getelementptr %Mailbox, ptr %box, i64 0, i32 2
  store i64 %threads, ptr %threads_field
  store atomic ptr %entry, ptr %box seq_cst, align 8
  %flag = getelementptr %Mailbox, ptr %box, i64 0, i32 4
  %sleeps = load atomic i64, ptr %flag seq_cst, align 8
  %is_awake = icmp eq i64 %sleeps, 0
  br i1 %is_awake, label %done, label %wake
wake:
  %mutex = getelementptr %Mailbox, ptr %box, i64 0, i32 6
  %condition = getelementptr %Mailbox, ptr %box, i64 0, i32 7
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %done
done:
  ret void
}

define internal ptr @worker(ptr %box) nounwind {
start:
  %frame_field = getelementptr %Mailbox, ptr %box, i64 0, i32 1
  %threads_field = getelementptr %Mailbox, ptr %box, i64 0, i32 2
  %number_field = getelementptr %Mailbox, ptr %box, i64 0, i32 3
  %flag = getelementptr %Mailbox, ptr %box, i64 0, i32 4
  %mutex = getelementptr %Mailbox, ptr %box, i64 0, i32 6
  %condition = getelementptr %Mailbox, ptr %box, i64 0, i32 7
  br label %idle
idle:
  %has_job = call i1 @spin_while(ptr %box, i64 0, i64 $PAUSES_BEFORE_SLEEP)
  br i1 %has_job, label %work, label %doze
doze:
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 1, ptr %flag seq_cst, align 8
  br label %check
check:
  %posted = load atomic ptr, ptr %box seq_cst, align 8
  %is_empty = icmp eq ptr %posted, null
  br i1 %is_empty, label %sleep, label %awake
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %check
awake:
  store atomic i64 0, ptr %flag monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %work
work:
  %entry = load ptr, ptr %box
  %is_dismissed = icmp eq ptr %entry, @stop
  br i1 %is_dismissed, label %end, label %enter
end:
  ret ptr null
enter:
  %frame = load ptr, ptr %frame_field
  %number = load i64, ptr %number_field
  %threads = load i64, ptr %threads_field
  call void @start_counting_loops(i64 %number)
  call void %entry(ptr %frame, i64 %number, i64 %threads)
  store atomic ptr null, ptr %box release, align 8
  br label %idle
}

; Wait for a word to change, and return whether it did. Give up after %most pauses, or as soon as
; another thread wants the core. If %most is -1, give up only when the run is stopped.
define internal i1 @spin_while(ptr %word, i64 %old, i64 %most) nounwind {
start:
  br label %look
look:
  %pauses = phi i64 [0, %start], [%more, %pause], [%more, %idle], [%more, %in_run]
  %now = load atomic i64, ptr %word acquire, align 8
  %has_changed = icmp ne i64 %now, %old
  %is_late = icmp eq i64 %pauses, %most
  %stops = or i1 %has_changed, %is_late
  br i1 %stops, label %done, label %pause
pause:
  call void $PAUSE
  %more = add i64 %pauses, 1
  %since_yield = urem i64 %more, $PAUSES_PER_YIELD
  %is_due = icmp eq i64 %since_yield, 0
  br i1 %is_due, label %yield, label %look
yield:
  %was_taken = call i1 @offer_core()
  %is_in_run = icmp eq i64 %most, -1
  br i1 %is_in_run, label %in_run, label %idle
idle:
  br i1 %was_taken, label %done, label %look
in_run:
  %is_stopped = call i1 @poll_run()
  br i1 %is_stopped, label %done, label %look
done:
  ret i1 %has_changed
}

; Whether the run was stopped. Waiting threads poll too, or Ctrl-C could not end their wait.
define internal i1 @poll_run() nounwind {
  %frame = load ptr, ptr @frame
  %field = getelementptr i64, ptr %frame, i64 $FRAME_POLL
  %poll = load ptr, ptr %field
  %is_absent = icmp eq ptr %poll, null
  br i1 %is_absent, label %go_on, label %ask
go_on:
  ret i1 false
ask:
  %answer = call i64 %poll(ptr %frame)
  %is_stopped = icmp ne i64 %answer, 0
  ret i1 %is_stopped
}

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
