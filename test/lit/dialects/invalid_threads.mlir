// RUN: opt-tool --split-input-file --verify-diagnostics --target=x86-64-v3 --lower-to-loop %s

// The rules for a GPU's threads, in schedules and in loop kernels.

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{threads come in powers of two}}
    te.for i threads 24 { te.for j { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{threads take blocks and interleaved tiles only in whole, serial rounds}}
    te.for i by 6 threads 8 { te.for i { te.for j { te.run %y } } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{a loop with threads cannot be peeled}}
    te.for i threads 8 peel [16] { te.for j { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{a shared loop cannot be parallel}}
    te.for i parallel shared { te.for j { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{a loop further out is already shared}}
    te.for i shared { te.for j shared { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{only a shared loop has a pad}}
    te.for i pad 1 { te.for j { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  // expected-error @+1 {{it takes 4096 threads, of at most 1024}}
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i threads 64 { te.for j threads 64 { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  // expected-error @+1 {{a shared stage is no reduction or output, and reads none from its loops}}
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i threads 64 shared { te.for j { te.run %y } }
  }
}

// -----

// expected-error @+1 {{which need a GPU target}}
te.kernel @k(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = te.compute (i < 64, j < 64) -> tensor<64x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i threads 64 { te.for j { te.run %y } }
  }
}

// -----

loop.kernel @k() {
  // expected-error @+1 {{the count must be a power of two, up to 1024}}
  %thread = loop.thread count = 2048 : i64
}

// -----

loop.kernel @k() {
  %thread = loop.thread count = 32 : i64
  // expected-error @+1 {{it must be the first operation of a kernel}}
  %again = loop.thread count = 64 : i64
}

// -----

loop.kernel @k() {
  %thread = loop.thread count = 8 : i64
  // expected-error @+1 {{the distance must be a power of two below 8}}
  %other = loop.exchange %thread, distance = 8 : i64
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[8]>) {
  // expected-error @+1 {{the result must be i64}}
  %thread = loop.thread count = 32 : i32
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[8]>) {
  %thread = loop.thread count = 32 : i64
  // expected-error @+1 {{expected a scalar or a tile}}
  %other = loop.exchange %x, distance = 16 : f32
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[8]>) {
  %thread = loop.thread count = 32 : i64
  // expected-error @+1 {{the result type must be i64}}
  %other = loop.exchange %thread, distance = 16 : f32
}

// -----

loop.kernel @k() {
  // expected-error @+1 {{the space must be global or shared}}
  %t = loop.alloc space = local : !loop.buffer<f32[8]>
}

// -----

func.func @main(%y: !loop.buffer<f32[8]>) attributes {outputs = ["y"]} {
  // expected-error @+1 {{only a kernel has shared memory}}
  %t = loop.alloc space = shared : !loop.buffer<f32[8]>
  func.return
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{its threads have nothing to do, as it holds only shared loops}}
    te.for i threads 8 { te.for i shared { te.run %tile } }
    te.for i threads 8 { te.run %y }
  }
}
