// RUN: opt-tool --split-input-file --fold-constants %s | filecheck %s

// A chain folds to its result, and what only fed it goes.
// CHECK-LABEL: func.func @numbers
// CHECK-NEXT:    %y = graph.constant f32 [-1.0, -4.0] : tensor<2xf32>
// CHECK-NEXT:    func.return %y
func.func @numbers() -> tensor<2xf32> {
  %0 = graph.constant f32 [1.0, 2.0] : tensor<2xf32>
  %1 = graph.mul %0, %0 : tensor<2xf32>
  %y = graph.neg %1 : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// Shape arithmetic folds into expressions over the open sizes.
// CHECK-LABEL: func.func @sizes
// CHECK-NEXT:    %doubled = graph.sizes [@batch * 2, 24]
func.func @sizes(%x: tensor<?xf32, #braze.sizes<[@batch]>>) -> tensor<2xi64> {
  %shape = graph.sizes [@batch, 12] : tensor<2xi64>
  %two = graph.constant i64 2 : tensor<i64>
  %doubled = graph.mul %shape, %two : tensor<2xi64>
  func.return %doubled : tensor<2xi64>
}

// -----

// A splat of any size stays one number. Weights are not read: this file does not even exist.
// CHECK-LABEL: func.func @large
// CHECK-NEXT:    %root = graph.constant f32 2.0 : tensor<100000x100000xf32>
// CHECK-NEXT:    %w = graph.constant f32 file(
// CHECK-NEXT:    graph.neg %w
func.func @large() -> (tensor<100000x100000xf32>, tensor<4xf32>) {
  %four = graph.constant f32 4.0 : tensor<100000x100000xf32>
  %root = graph.sqrt %four : tensor<100000x100000xf32>
  %w = graph.constant f32 file("absent.bin", offset = 0, count = 4) : tensor<4xf32>
  %negated = graph.neg %w : tensor<4xf32>
  func.return %root, %negated : tensor<100000x100000xf32>, tensor<4xf32>
}
