// RUN: opt-tool --load-plugin %S/Inputs/mistakes.py --kernel-mistake --split-input-file --verify-diagnostics %s

// What a kernel pass is told of its mistakes. Each kernel's name picks one from the plug-in.

// expected-error @below {{Python cannot decide on what only a run knows: use select}}
te.kernel @branch(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{%x: f32[8] needs an index for each axis, not [0, 0]}}
te.kernel @rank(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{a stage's values are a list of terms, not %x[0]}}
te.kernel @bare_value(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{a stage's values must be a list, not %x[0]}}
te.kernel @no_list(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{each of a stage's values must be a Term, not 1.0}}
te.kernel @no_term(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{two stages have the same result}}
te.kernel @twice(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{a stage with reduced axes needs a combiner}}
te.kernel @no_combiner(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{an output has no stage that computes it}}
te.kernel @no_stage(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{the stage has no axis q: it has i}}
te.kernel @axis(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{in %x[i + 1], the index i + 1 leaves 0 to 8}}
te.kernel @range(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{%y[0] reads neither an argument nor an earlier stage}}
te.kernel @itself(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{only a primitive, such as s.parallel, changes a loop}}
te.kernel @loop(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{a merge computes only with its own states, not with %x[0]}}
te.kernel @merge(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{only a merge has parameters}}
te.kernel @parameter(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{a loop prefetches what is no longer in the kernel}}
te.kernel @prefetch(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}

// -----

// expected-error @below {{the stages are no longer those that the schedule runs}}
te.kernel @late_stage(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> { %0 = te.load %x[i] : f32  te.yield %0 }
  te.output %y -> 0[i]
}
