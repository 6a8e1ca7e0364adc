; IEEE 754's default mode for native code, whatever the calling thread's is.
;
; @enter_float_mode sets the default and returns the caller's mode, which @leave_float_mode brings
; back. Writing the register is slow, so neither does if the caller has the default already.

define i64 @enter_float_mode() nounwind {
  %callers = call i64 @read_float_mode()
  call void @write_if_unusual(i64 %callers, i64 $DEFAULT_FLOAT_MODE)
  ret i64 %callers
}

define void @leave_float_mode(i64 %callers) nounwind {
  call void @write_if_unusual(i64 %callers, i64 %callers)
  ret void
}

define internal void @write_if_unusual(i64 %callers, i64 %mode) nounwind {
  %controls = and i64 %callers, $FLOAT_CONTROLS
  %is_usual = icmp eq i64 %controls, $DEFAULT_FLOAT_MODE
  br i1 %is_usual, label %done, label %write
write:
  call void @write_float_mode(i64 %mode)
  br label %done
done:
  ret void
}
