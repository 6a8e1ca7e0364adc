; The monotonic clock, in nanoseconds.

define internal i64 @now() nounwind {
  %place = alloca [2 x i64]
  call i32 @clock_gettime(i32 $CLOCK_MONOTONIC, ptr %place)
  %time = load [2 x i64], ptr %place
  %seconds = extractvalue [2 x i64] %time, 0
  %fraction = extractvalue [2 x i64] %time, 1
  %whole = mul i64 %seconds, $SECOND
  %now = add i64 %whole, %fraction
  ret i64 %now
}

declare i32 @clock_gettime(i32, ptr)
