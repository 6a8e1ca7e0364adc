// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules that make a schedule safe. Any schedule that keeps them gives the right numbers.

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{expected the result of a stage}}
    te.for i { te.run %x }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{te.output cannot be in a schedule}}
    te.for i { te.output %y -> 0[i] }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{a step is at least 1}}
    te.for i by 0 { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{a loop is peeled at sizes}}
    te.for i peel [j] { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{the peeled points must rise in range}}
    te.for i peel [9] { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{the stages inside must have one axis called j}}
    te.for j { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{a loop further out already walks i}}
    te.for i { te.for i { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{a step must divide the block around it}}
    te.for i by 4 { te.for i lanes 3 { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{only the outermost loop over an axis can be peeled}}
    te.for i by 4 { te.for i peel [2] { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{the schedule must run this stage exactly once}}
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.run %y }
    te.for i { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{no loop walks the axis i down to single indices}}
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i by 4 { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{a reduction cannot be parallel}}
  %y = te.compute (i < 8) reduce add (k < 4) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i parallel { te.for k parallel { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{the lanes of a tile must be all reduced or all kept}}
  %y = te.compute (i < 8) reduce add (k < 4) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i lanes 4 { te.for k lanes 4 { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{a tile has at most}}
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i lanes 8192 { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %t = te.compute (j < 8) -> tensor<8xf32> {
    %0 = te.load %x[j] : f32
    te.yield %0
  }
  // expected-error @+1 {{every thread would write this output}}
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for j parallel {
      te.run %t
      te.for i { te.run %y }
    }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %t = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  // expected-error @+1 {{this stage runs before one that it reads}}
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %t[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i {
      te.run %y
      te.run %t
    }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %t = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  // expected-error @+1 {{inside the loop over i, this stage cannot read at -i + 7}}
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %t[7 - i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i {
      te.run %t
      te.run %y
    }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %t = te.compute (i < 8) reduce add (k < 4) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  // expected-error @+1 {{this stage reads a sum before k ends}}
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %t[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i {
      te.for k {
        te.run %t
        te.run %y
      }
    }
  }
}

// -----

te.kernel @k(%x: tensor<f32>) -> tensor<11x11x11xf32> {
  // expected-error @+1 {{peeling, tails and unrolling make 1331 copies, of at most 1024}}
  %y = te.compute (i < 11, j < 11, m < 11) -> tensor<11x11x11xf32> {
    %0 = te.load %x[] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j, m]
  te.schedule {
    te.for i peel [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] {
      te.for j peel [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] {
        te.for m peel [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] {
          te.run %y
        }
      }
    }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{only the first parallel loop is balanced}}
    te.for i balanced {
      te.run %y
    }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i {
      // expected-error @+1 {{no loop around it walks j}}
      te.prefetch %x, offset = j + 16
      te.run %y
    }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{the work is a size}}
    te.for i parallel work i { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{only rows and lanes have tails}}
    te.for i by 4 tails [2] { te.for i { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{tails must rise from 1 to the step}}
    te.for i lanes 4 tails [2, 1] { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i {
      // expected-error @+1 {{expected an argument of the kernel}}
      te.prefetch %y, offset = i
      te.run %y
    }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{expected to be inside te.for}}
    te.prefetch %x, offset = 0
    te.for i { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  // expected-error @+1 {{expected to be inside te.schedule}}
  te.run %y
}

// -----

te.kernel @k(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = te.compute (i < 8, j < 8) -> tensor<8x8xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{must be directly inside it, and alone there}}
    te.for i by 4 parallel { te.for i { te.for j parallel { te.run %y } } }
  }
}

// -----

te.kernel @k(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = te.compute (i < 8, j < 8) -> tensor<8x8xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{a loop is unrolled at least once}}
    te.for i unroll 0 { te.for j { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = te.compute (i < 8, j < 8) -> tensor<8x8xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    // expected-error @+1 {{only a loop over a stage's halo can slide}}
    te.for i { te.for j sliding { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<8x8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{there is no instruction vpmagic}}
  %y = te.compute (i < 8) reduce add (k < 8) -> tensor<8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.for k { te.run %y, using = vpmagic } }
  }
}

// -----

te.kernel @k(%x: tensor<8x8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{it computes mul(any f32, any f32), and the stage %x[i, k]: f32}}
  %y = te.compute (i < 8) reduce add (k < 8) -> tensor<8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.for k { te.run %y, using = fma.f32 } }
  }
}

// -----

te.kernel @k(%x: tensor<8x8xf32>) -> tensor<8xf32>, tensor<8x8xf32> {
  // expected-error @+1 {{the loop over j would add each term several times}}
  %y = te.compute (i < 8) reduce add (k < 8) -> tensor<8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  %z = te.compute (j < 8, k < 8) -> tensor<8x8xf32> {
    %0 = te.load %x[j, k] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.output %z -> 1[j, k]
  te.schedule {
    te.for k { te.for j { te.for i { te.run %y } te.run %z } }
  }
}

// -----

te.kernel @k(%x: tensor<8x8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{threads can share only the innermost loops of a reduction}}
  %y = te.compute (i < 8) reduce add (k < 8) -> tensor<8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for k threads 8 { te.for i { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<10x4xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{a window that slides needs the loops of its reduction innermost}}
  %sum = te.compute (m < 10) reduce add (k < 4) -> tensor<10xf32> {
    %0 = te.load %x[m, k] : f32
    te.yield %0
  }
  %y = te.compute (i < 8) reduce max (l < 3) -> tensor<8xf32> {
    %0 = te.load %sum[i + l] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i {
      te.for k { te.for m sliding { te.run %sum } }
      te.for l { te.run %y }
    }
  }
}

// -----

te.kernel @k(%x: tensor<?xf32, #braze.sizes<[@n]>>) -> tensor<?xf32, #braze.sizes<[@n]>> {
  %y = te.compute (i < @n) -> tensor<?xf32, #braze.sizes<[@n]>> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  // expected-error @+1 {{te.for i: a step along an open axis is at most 1073741824}}
  te.schedule { te.for i by 9223372036854775807 { te.for i { te.run %y } } }
}

// -----

te.kernel @k(%x: tensor<6xf32>) -> tensor<5xf32>, tensor<6xf32> {
  %part = te.compute (b < 6) -> tensor<6xf32> {
    %0 = te.load %x[b] : f32
    te.yield %0
  }
  %y = te.compute (i < 5) reduce add (b < 6) -> tensor<5xf32> {
    %0 = te.guard b < i : i1
    %1 = te.load %part[b] : f32
    %2 = scalar.constant f32 0.0 : f32
    %3 = scalar.select %0, %1, %2 : f32
    te.yield %3
  }
  te.output %y -> 0[i]
  te.output %part -> 1[b]
  te.schedule {
    // expected-error @+1 {{a loop that skips takes single indices, and nothing parallel or sliding}}
    te.for b lanes 2 skipping { te.run %part te.for i { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<6xf32>) -> tensor<5xf32>, tensor<6xf32> {
  %part = te.compute (b < 6) -> tensor<6xf32> {
    %0 = te.load %x[b] : f32
    te.yield %0
  }
  %y = te.compute (i < 5) reduce add (b < 6) -> tensor<5xf32> {
    %0 = te.guard b < i : i1
    %1 = te.load %part[b] : f32
    %2 = scalar.constant f32 1.0 : f32
    %3 = scalar.select %0, %1, %2 : f32
    te.yield %3
  }
  te.output %y -> 0[i]
  te.output %part -> 1[b]
  te.schedule {
    // expected-error @+1 {{a loop that skips needs a guard on all terms of its reductions}}
    te.for b skipping { te.run %part te.for i { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<6xf32>) -> tensor<5xf32>, tensor<6xf32> {
  %part = te.compute (b < 6) -> tensor<6xf32> {
    %0 = te.load %x[b] : f32
    te.yield %0
  }
  %y = te.compute (i < 5) reduce add (b < 6) -> tensor<5xf32> {
    %0 = te.guard b < i : i1
    %1 = te.load %part[b] : f32
    %2 = scalar.constant f32 0.0 : f32
    %3 = scalar.select %0, %1, %2 : f32
    te.yield %3
  }
  te.output %y -> 0[i]
  te.output %part -> 1[b]
  te.schedule {
    // expected-error @+1 {{only reductions along a loop that skips can be read after it}}
    te.for b skipping { te.run %part te.for i { te.run %y } }
  }
}
