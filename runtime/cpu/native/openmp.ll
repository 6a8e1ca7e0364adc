; The part of the pool that runs on OpenMP's threads, for a caller that uses OpenMP between runs.
;
; Those threads spin for milliseconds after each of its parallel regions, and never offer their
; cores. The pool's own workers would have to share the cores with them.

; GOMP_parallel, omp_get_thread_num and omp_get_num_threads, or nulls to use the pool's workers.
@openmp = global [3 x ptr] zeroinitializer

%Job = type { ptr, ptr, i64 } ; The entry point, its frame, and the most threads to use.

; As @run.
define void @run_on_openmp(ptr %entry, ptr %frame, i64 %wanted) nounwind {
start:
  %job = alloca %Job
  %parallel = load ptr, ptr @openmp
  %is_absent = icmp eq ptr %parallel, null
  br i1 %is_absent, label %without, label %take
without:
  call void @run(ptr %entry, ptr %frame, i64 %wanted)
  ret void
take:
  %was_owned = atomicrmw xchg ptr @owned, i64 1 acquire
  %is_free = icmp eq i64 %was_owned, 0
  br i1 %is_free, label %own, label %alone
alone:
  call void %entry(ptr %frame, i64 0, i64 1)
  ret void
own:
  store ptr %frame, ptr @frame
  %admitted = call i64 @admit(i64 %wanted)
  %with_entry = insertvalue %Job poison, ptr %entry, 0
  %with_frame = insertvalue %Job %with_entry, ptr %frame, 1
  %whole = insertvalue %Job %with_frame, i64 %admitted, 2
  store %Job %whole, ptr %job
  ; The team has its usual size, since OpenMP would end the threads that a smaller one leaves out.
  call void %parallel(ptr @member, ptr %job, i32 0, i32 0)
  call void @end_run(ptr %frame)
  ret void
}

define internal void @member(ptr %job) nounwind {
start:
  %whole = load %Job, ptr %job
  %functions = load [3 x ptr], ptr @openmp
  %get_number = extractvalue [3 x ptr] %functions, 1
  %get_size = extractvalue [3 x ptr] %functions, 2
  %short_number = call i32 %get_number()
  %short_size = call i32 %get_size()
  %number = zext i32 %short_number to i64
  %size = zext i32 %short_size to i64
  %most = extractvalue %Job %whole, 2
  %is_small = icmp ult i64 %size, %most
  %threads = select i1 %is_small, i64 %size, i64 %most
  %has_work = icmp ult i64 %number, %threads
  br i1 %has_work, label %work, label %done
work:
  %entry = extractvalue %Job %whole, 0
  %frame = extractvalue %Job %whole, 1
  %mode = call i64 @enter_float_mode()
  call void @start_counting_loops(i64 %number)
  call void %entry(ptr %frame, i64 %number, i64 %threads)
  call void @leave_float_mode(i64 %mode)
  br label %done
done:
  ret void
}
