// RUN: opt-tool --split-input-file --canonicalize %s | filecheck %s

// Identities that hold for every float.
// CHECK-LABEL: func.func @identities
// CHECK-NEXT:    func.return %x
func.func @identities(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %one = graph.constant f32 1.0 : tensor<4xf32>
  %zero = graph.constant f32 0.0 : tensor<f32>
  %negative_zero = graph.constant f32 -0.0 : tensor<f32>
  %yes = graph.constant i1 true : tensor<i1>
  %0 = graph.mul %one, %x : tensor<4xf32>
  %1 = graph.div %0, %one : tensor<4xf32>
  %2 = graph.sub %1, %zero : tensor<4xf32>
  %3 = graph.add %2, %negative_zero : tensor<4xf32>
  %4 = graph.neg %3 : tensor<4xf32>
  %5 = graph.neg %4 : tensor<4xf32>
  %6 = graph.select %yes, %5, %y : tensor<4xf32>
  func.return %6 : tensor<4xf32>
}

// -----

// Identities that NaN, infinity or -0.0 would break.
// CHECK-LABEL: func.func @not_identities
// CHECK:         graph.mul %x, %zero
// CHECK-NEXT:    graph.sub %x, %x
// CHECK-NEXT:    graph.add %x, %zero
func.func @not_identities(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %0 = graph.mul %x, %zero : tensor<f32>
  %1 = graph.sub %x, %x : tensor<f32>
  %2 = graph.add %x, %zero : tensor<f32>
  func.return %0, %1, %2 : tensor<f32>, tensor<f32>, tensor<f32>
}

// -----

// Only a power of two has an exact reciprocal.
// CHECK-LABEL: func.func @division
// CHECK:         %[[EIGHTH:.*]] = graph.constant f32 0.125
// CHECK-NEXT:    %exact = graph.mul %x, %[[EIGHTH]]
// CHECK-NEXT:    graph.div %exact, %three
func.func @division(%x: tensor<4xf32>) -> tensor<4xf32> {
  %eight = graph.constant f32 8.0 : tensor<f32>
  %three = graph.constant f32 3.0 : tensor<f32>
  %exact = graph.div %x, %eight : tensor<4xf32>
  %y = graph.div %exact, %three : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// Small powers are multiplied out. A square root differs from pow at -0.0 and at -inf.
// CHECK-LABEL: func.func @powers
// CHECK-NEXT:    %[[SQUARE:.*]] = graph.mul %x, %x
// CHECK-NEXT:    %cube = graph.mul %[[SQUARE]], %x
// CHECK:         %[[ROOT:.*]] = graph.sqrt %cube
// CHECK-NEXT:    graph.abs %[[ROOT]]
// CHECK:         %y = graph.select
func.func @powers(%x: tensor<4xf32>) -> tensor<4xf32> {
  %three = graph.constant f32 3.0 : tensor<f32>
  %half = graph.constant f32 0.5 : tensor<f32>
  %cube = graph.pow %x, %three : tensor<4xf32>
  %y = graph.pow %cube, %half : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// A cast that loses nothing can be skipped. One that rounds cannot.
// CHECK-LABEL: func.func @casts
// CHECK-NEXT:    %half = graph.cast %x : tensor<4xf16>
// CHECK-NEXT:    %rounded = graph.cast %half : tensor<4xf32>
// CHECK-NEXT:    func.return %x, %rounded
func.func @casts(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %double = graph.cast %x : tensor<4xf64>
  %same = graph.cast %double : tensor<4xf32>
  %half = graph.cast %x : tensor<4xf16>
  %rounded = graph.cast %half : tensor<4xf32>
  func.return %same, %rounded : tensor<4xf32>, tensor<4xf32>
}

// -----

// Rules apply inside a fusion, but no match reaches across its boundary.
// CHECK-LABEL: func.func @boundary
// CHECK-NEXT:    %outside = graph.neg %x
// CHECK-NEXT:    graph.fusion
// CHECK-NEXT:      %inside = graph.neg %outside
// CHECK-NEXT:      graph.yield %inside
func.func @boundary(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = graph.constant f32 1.0 : tensor<f32>
  %outside = graph.neg %x : tensor<4xf32>
  %y = graph.fusion -> tensor<4xf32> {
    %inside = graph.neg %outside : tensor<4xf32>
    %scaled = graph.mul %inside, %one : tensor<4xf32>
    graph.yield %scaled
  }
  func.return %y : tensor<4xf32>
}
