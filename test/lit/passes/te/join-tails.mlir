// RUN: opt-tool --join-tails %s | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --join-tails --lower-to-loop %s | filecheck %s --check-prefix=LOOP

// CHECK: te.for i rows 4 tails [1] joined {

// A whole tile has a loop for each sum. The tail of one row carries both sums through one loop.
// LOOP:      loop.for {{.*}} -> vector<4x8xf32> {
// LOOP:      loop.for {{.*}} -> vector<4x8xf32> {
// LOOP:      loop.for {{.*}} -> vector<1x8xf32>, vector<1x8xf32> {
!x = tensor<?x32xf32, #braze.sizes<[@n]>>
!y = tensor<?x8xf32, #braze.sizes<[@n]>>
te.kernel @gates(%x: !x, %w: tensor<32x16xf32>) -> !y {
  %input = te.compute (i < @n, j < 8) reduce add (k < 32) -> !y {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %w[k, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  %forget = te.compute (i < @n, j < 8) reduce add (k < 32) -> !y {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %w[k, j + 8] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  %y = te.compute (i < @n, j < 8) -> !y {
    %0 = te.load %input[i, j] : f32
    %1 = te.load %forget[i, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for j lanes 8 {
      te.for i rows 4 tails [1] {
        te.for k { te.run %input }
        te.for k { te.run %forget }
        te.run %y
      }
    }
  }
}
func.func @main(%x: !x, %w: tensor<32x16xf32>) -> !y {
  %y = graph.call @gates(%x, %w) : !y
  func.return %y : !y
}
