// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules of the graph dialect's operations.

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{graph.neg: the result type must be tensor<4x6xf32>}}
  %y = graph.neg %x : tensor<4x6xf64>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{expected tensors}}
  %y = graph.neg %x : f32
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{graph.neg:}}
  graph.neg %x
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>, %v: tensor<5xf32>) {
  // expected-error @+1 {{the shapes [4, 6] and [5] do not broadcast}}
  %y = graph.add %x, %v : tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>, %n: tensor<4x6xi32>) {
  // expected-error @+1 {{f32}}
  %y = graph.add %x, %n : tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{2 operands}}
  %y = graph.add %x : tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%n: tensor<4x6xi32>) {
  // expected-error @+1 {{i32}}
  %y = graph.exp %n : tensor<4x6xi32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{2 elements do not make a f32[3]}}
  %y = graph.constant f32 [1.0, 2.0] : tensor<3xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the result type must be tensor<f32>}}
  %y = graph.constant f32 1.0 : tensor<i32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{2 sizes do not make a i64[3]}}
  %y = graph.sizes [1, 2] : tensor<3xi64>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{a size is made of numbers and symbols}}
  %y = graph.sizes [rows] : tensor<1xi64>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected one axis}}
  %y = graph.iota : tensor<2x2xi64>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{cannot reshape f32[4, 6] to [25]}}
  %y = graph.reshape %x : tensor<25xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{perm}}
  %y = graph.transpose %x : tensor<6x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{[1, 1] does not permute the axes}}
  %y = graph.transpose %x, perm = [1, 1] : tensor<6x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{cannot broadcast f32[4, 6] to [1, 6]}}
  %y = graph.broadcast %x : tensor<1x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{expected 2 axes}}
  %y = graph.slice %x, starts = [0], steps = [1] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{a step cannot be 0}}
  %y = graph.slice %v, starts = [0], steps = [0] : tensor<2xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{a size is negative}}
  %y = graph.slice %v, starts = [-1], steps = [1] : tensor<1xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{the slice leaves f32[5]}}
  %y = graph.slice %v, starts = [1], steps = [2] : tensor<3xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{[2, 2] is not all of axis 0}}
  %a, %b = graph.split %v, axis = 0 : tensor<2xf32>, tensor<2xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{f32[5] has no axis 1}}
  %a = graph.split %v, axis = 1 : tensor<5xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected an operand}}
  %y = graph.concat axis = 0 : tensor<0xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>, %n: tensor<4x6xi32>) {
  // expected-error @+1 {{cannot join f32[4, 6] and i32[4, 6]}}
  %y = graph.concat %x, %n, axis = 0 : tensor<8x6xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{the fill must be one f32}}
  %y = graph.pad %v, %v, low = [1], high = [1] : tensor<7xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{expected 1 axes}}
  %y = graph.pad %v, %s, low = [1, 1], high = [1] : tensor<7xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>, %v: tensor<5xf32>) {
  // expected-error @+1 {{indices are i32 or i64, not f32}}
  %y = graph.gather %x, %v, axis = 0 : tensor<5x6xf32>
  func.return
}

// -----

func.func @main(%i: tensor<5xi64>, %e: tensor<0xf32>) {
  // expected-error @+1 {{has nothing to gather}}
  %y = graph.gather %e, %i, axis = 0 : tensor<5xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{the indices must have 2 axes}}
  %y = graph.gather_elements %x, %i, axis = 0 : tensor<5xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>, %big: tensor<5x1xi64>) {
  // expected-error @+1 {{may exceed f32[4, 6]}}
  %y = graph.gather_elements %x, %big, axis = 1 : tensor<5x1xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{sub}}
  %y = graph.reduce %v, combiner = sub, axes = [0], keepdims = false : tensor<f32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{the axes must be distinct and in order}}
  %y = graph.reduce %x, combiner = add, axes = [1, 0], keepdims = false : tensor<f32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{cannot multiply f32[4, 6] by f32[4, 6]}}
  %y = graph.matmul %x, %x : tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x4xf64>) {
  // expected-error @+1 {{f64 cannot be widened to f32 or i32}}
  %y = graph.matmul %x, %x, widen = true : tensor<4x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x4xi8>) {
  // expected-error @+1 {{[0, 200] is no range of integers of the type i8}}
  %y = graph.matmul %x, %x, widen = true, right_range = [0, 200] : tensor<4x4xi32>
  func.return
}

// -----

func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x2xi8>, %s: tensor<3x2xf32>) {
  // expected-error @+1 {{f32[3, 2] is no scale for whole blocks of i8[8, 2]}}
  %y = graph.scaled_matmul %x, %w, %s : tensor<4x2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>, %w: tensor<8x2xi8>, %s: tensor<2x2xf32>) {
  // expected-error @+1 {{cannot multiply f32[4, 6] by i8[8, 2]}}
  %y = graph.scaled_matmul %x, %w, %s : tensor<4x2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x2xi8>, %s: tensor<2x2xf32>) {
  // expected-error @+1 {{`given` must name the further operands: zero, left_scale or both}}
  %y = graph.scaled_matmul %x, %w, %s, %s : tensor<4x2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x8xi8>, %w: tensor<8x2xi8>, %s: tensor<2x2xf32>) {
  // expected-error @+1 {{f32[2, 2] must have the shape [4, 2]}}
  %y = graph.scaled_matmul %x, %w, %s, %s, given = [left_scale] : tensor<4x2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{the region must end in graph.yield}}
  %y = graph.fusion -> tensor<4x6xf32> {
    %0 = graph.neg %x : tensor<4x6xf32>
  }
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{the yielded types do not fit}}
  %y = graph.fusion -> tensor<4x6xf32> {
    graph.yield %v
  }
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{graph.fusion cannot be in a kernel}}
  graph.fusion {
    graph.fusion { graph.yield }
    graph.yield
  }
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  graph.fusion {
    // expected-error @+1 {{must be the last operation}}
    graph.yield %x
    %0 = graph.iota : tensor<2xi64>
  }
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{a global is a tensor with no open size}}
  %y = graph.global @w : f32
  func.return
}

// -----

// expected-error @+1 {{a kernel's arguments are tensors}}
graph.kernel @k(%x: f32) -> f32 {
  graph.yield %x
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{a size is made of numbers and symbols}}
  %y = graph.slice %x, starts = [i], steps = [1] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the condition must be i1, not f32}}
  %y = graph.select %x, %x, %x : tensor<8xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected a size}}
  graph.require i - 1
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{expected quantised integers, not f32[4]}}
  %y = graph.dequantize %x, %s : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xi8>, %s: tensor<f32>) {
  // expected-error @+1 {{the scale f32[] cannot give i32}}
  %y = graph.dequantize %x, %s : tensor<4xi32>
  func.return
}

// -----

func.func @main(%x: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i16>) {
  // expected-error @+1 {{the zero point of i8[4] cannot be i16[]}}
  %y = graph.dequantize %x, %s, %z : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xi8>, %s: tensor<f32>) {
  // expected-error @+1 {{`axis` and `block` go together}}
  %y = graph.dequantize %x, %s, block = 2 : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xi8>, %s: tensor<f32>) {
  // expected-error @+1 {{a block has at least 1 element, not 0}}
  %y = graph.dequantize %x, %s, axis = 0, block = 0 : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<7xi8>, %s: tensor<2xf32>) {
  // expected-error @+1 {{the scale of i8[7] must broadcast to [3], but is f32[2]}}
  %y = graph.dequantize %x, %s, axis = 0, block = 3 : tensor<7xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f16>, %z: tensor<i8>) {
  // expected-error @+1 {{cannot divide f32[4] by f16[]}}
  %y = graph.quantize %x, %s, %z : tensor<4xi8>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{cannot quantise to f32}}
  %y = graph.quantize %x, %s, %s : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<1x8x8x4xf32>) {
  // expected-error @+1 {{expected inputs or gradients, not weights}}
  %y = graph.winograd_spread %x, kind = weights, side = 4, low = [1, 1], tiles = [2, 2] : tensor<36x1x2x2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8x8x4xf32>) {
  // expected-error @+1 {{expected images with two axes}}
  %y = graph.winograd_spread %x, kind = inputs, side = 4, low = [1, 1], tiles = [2, 2] : tensor<36x1x2x2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<1x8x8x4xf32>) {
  // expected-error @+1 {{a size is negative}}
  %y = graph.winograd_spread %x, kind = inputs, side = 4, low = [1, -1], tiles = [2, 2] : tensor<36x1x2x2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<1x8x8x4xf32>) {
  // expected-error @+1 {{a tile's side is 2 or 4, not 3}}
  %y = graph.winograd_spread %x, kind = inputs, side = 3, low = [1, 1], tiles = [2, 2] : tensor<36x1x2x2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<16x1x2x2x4xf32>) {
  // expected-error @+1 {{expected f32[36, batch, rows, columns, filters]}}
  %y = graph.winograd_collect %x, side = 4 : tensor<1x8x8x4xf32>
  func.return
}
