; The part of the shim that runs Python's signal handlers during a long call.
;
; Every thread of a run polls now and then (see `backends/cpu/polling.py`). In Python's main thread,
; and a few times a second, a poll takes the GIL and runs the handlers of the signals that have
; come. If they return, the run goes on from where it was. If one raises, the frame's error word
; tells every thread to stop. Braze installs no handler of its own, so whatever the program has set
; up holds.

; The thread's state in Python, its floating-point mode, and when to run the handlers next. That is
; 0 until the first poll, so that a short call never reads the clock.
%Caller = type { ptr, i64, i64 }

define internal i64 @poll_signals(ptr %frame) nounwind {
start:
  %error_field = getelementptr i64, ptr %frame, i64 $FRAME_ERROR
  %error = load atomic i64, ptr %error_field monotonic, align 8
  %is_stopped = icmp slt i64 %error, 0
  br i1 %is_stopped, label %stop, label %identify
identify:
  %thread = call i64 @pthread_self()
  %main_thread = load i64, ptr @main_thread
  %is_main = icmp eq i64 %thread, %main_thread
  br i1 %is_main, label %look_at_clock, label %go_on
look_at_clock:
  %caller_field = getelementptr i64, ptr %frame, i64 $FRAME_CALLER
  %caller = load ptr, ptr %caller_field
  %due_field = getelementptr %Caller, ptr %caller, i64 0, i32 2
  %due = load i64, ptr %due_field
  %is_first = icmp eq i64 %due, 0
  br i1 %is_first, label %schedule, label %compare
compare:
  %now = call i64 @now()
  %is_due = icmp sge i64 %now, %due
  br i1 %is_due, label %handle, label %go_on
handle:
  %outcome = call i64 @run_handlers(ptr %caller)
  %is_calm = icmp eq i64 %outcome, 0
  br i1 %is_calm, label %schedule, label %flag
schedule:
  %later = call i64 @now()
  %next = add i64 %later, $SIGNAL_PERIOD
  store i64 %next, ptr %due_field
  br label %go_on
go_on:
  ret i64 0
flag:
  store atomic i64 %outcome, ptr %error_field monotonic, align 8
  br label %stop
stop:
  ret i64 1
}

; Gives 0 if the run can go on, or else its error word.
define internal i64 @run_handlers(ptr %caller) nounwind {
  call void @return_to_python(ptr %caller)
  %process = call i32 @getpid()
  %status = call i32 @PyErr_CheckSignals()
  %process_now = call i32 @getpid()
  call void @leave_python(ptr %caller)
  %has_forked = icmp ne i32 %process, %process_now
  %unless_raised = select i1 %has_forked, i64 $FORKED, i64 0
  %has_raised = icmp ne i32 %status, 0
  %outcome = select i1 %has_raised, i64 $RAISED, i64 %unless_raised
  ret i64 %outcome
}

define internal void @leave_python(ptr %caller) nounwind {
  %state = call ptr @PyEval_SaveThread()
  store ptr %state, ptr %caller
  %mode = call i64 @enter_float_mode()
  %mode_field = getelementptr %Caller, ptr %caller, i64 0, i32 1
  store i64 %mode, ptr %mode_field
  ret void
}

define internal void @return_to_python(ptr %caller) nounwind {
  %mode_field = getelementptr %Caller, ptr %caller, i64 0, i32 1
  %mode = load i64, ptr %mode_field
  call void @leave_float_mode(i64 %mode)
  %state = load ptr, ptr %caller
  call void @PyEval_RestoreThread(ptr %state)
  ret void
}

@main_thread = external global i64
declare i32 @getpid()
declare i64 @pthread_self()
declare i32 @PyErr_CheckSignals()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
