// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules for blocks that wait for each other.

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %thread = loop.thread count = 32 : i64
  %one = scalar.constant i32 1 : i32
  loop.parallel %block = 0 to 2 {
    // expected-error @+1 {{all of its lanes take part}}
    loop.send %mail[0], %one, %one, active = 1
  }
}

// -----

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %thread = loop.thread count = 32 : i64
  %one = scalar.constant i32 1 : i32
  loop.parallel %block = 0 to 2 {
    // expected-error @+1 {{its last operand is an i32}}
    loop.grid_sync %counter[0], %block
  }
}

// -----

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %thread = loop.thread count = 32 : i64
  %one = scalar.constant i32 1 : i32
  %own = loop.alloc : !loop.buffer<i32[1]>
  loop.parallel %block = 0 to 2 {
    // expected-error @+1 {{the buffer must be an argument of the kernel}}
    loop.grid_sync %own[0], %one
  }
}

// -----

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %one = scalar.constant i32 1 : i32
  loop.parallel %block = 0 to 2 {
    // expected-error @+1 {{the kernel must have a loop.thread}}
    loop.grid_sync %counter[0], %one
  }
}

// -----

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %thread = loop.thread count = 32 : i64
  %one = scalar.constant i32 1 : i32
  // expected-error @+1 {{it must be in the kernel's only loop.parallel, over a size}}
  %0 = loop.receive %mail[0], %one : f32
}

// -----

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %thread = loop.thread count = 32 : i64
  %one = scalar.constant i32 1 : i32
  loop.parallel %block = 0 to 2 {
    // expected-error @+1 {{a mailbox holds i64}}
    loop.send %counter[0], %one, %one
  }
}

// -----

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %thread = loop.thread count = 32 : i64
  %one = scalar.constant i32 1 : i32
  loop.parallel %block = 0 to 2 {
    // expected-error @+1 {{a message is f32, i32 or ui32}}
    %0 = loop.receive %mail[0], %one : f64
  }
}

// -----

loop.kernel @k(%mail: !loop.buffer<i64[64]>, %counter: !loop.buffer<i32[1]>) {
  %thread = loop.thread count = 32 : i64
  %one = scalar.constant i32 1 : i32
  loop.parallel %block = 0 to 2 {
    // expected-error @+1 {{the counter is an i32}}
    loop.grid_sync %mail[0], %one
  }
}

// -----

loop.kernel @k() {
  %thread = loop.thread count = 32 : i64
}

func.func @main() {
  // expected-error @+1 {{it takes nothing, and gives an i64}}
  %room = loop.resident @k() : i32
  func.return
}

// -----

loop.kernel @k() {
  %thread = loop.thread count = 32 : i64
}

func.func @main() {
  // expected-error @+1 {{@k is not a loop.kernel whose blocks wait for each other}}
  %room = loop.resident @k() : i64
  func.return
}
