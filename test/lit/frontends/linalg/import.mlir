// RUN: opt-tool --split-input-file --canonicalize --dce %s | filecheck %s

// As torch-mlir prints a linear layer: the weights are a resource, and locations come last.
// CHECK-LABEL: func.func @main(%arg0: tensor<?x2xf32, #braze.sizes<[@arg0_0]>>)
// CHECK:         graph.constant f32 [1.0, -inf]
// CHECK:         graph.matmul %arg0
// CHECK-NOT:     graph.add
// CHECK:         graph.select
#map = affine_map<(d0, d1) -> (d0, d1)>
#loc = loc("model.py":1:0)
module attributes {torch.debug_module_name = "Net"} {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64> loc(#loc)
  func.func @forward(%arg0: tensor<?x2xf32> loc("model.py":1:0)) -> tensor<?x1xf32> {
    %c0 = arith.constant 0 : index loc(#loc1)
    %cst = arith.constant 0.000000e+00 : f32
    %w = arith.constant dense_resource<torch_tensor_2_1_torch.float32> : tensor<2x1xf32>
    %dim = tensor.dim %arg0, %c0 : tensor<?x2xf32>
    %0 = tensor.empty(%dim) : tensor<?x1xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %2 = linalg.matmul ins(%arg0, %w : tensor<?x2xf32>, tensor<2x1xf32>) outs(%1 : tensor<?x1xf32>) -> tensor<?x1xf32> loc(#loc1)
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<?x1xf32>) outs(%0 : tensor<?x1xf32>) {
    ^bb0(%in: f32 loc(#loc1), %out: f32 loc(#loc1)):
      %4 = arith.cmpf ugt, %in, %cst : f32
      %5 = arith.select %4, %in, %cst : f32
      linalg.yield %5 : f32
    } -> tensor<?x1xf32>
    return %3 : tensor<?x1xf32>
  } loc(#loc)
}
#loc1 = loc(callsite("forward"("model.py":9:0) at #loc))

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_2_1_torch.float32: "0x040000000000803F000080FF"
    }
  }
#-}

// -----

// As IREE and later versions of mlir-opt print. Sizes that an assertion compares become one.
// CHECK-LABEL: func.func @main(%arg0: tensor<?x4xf32, #braze.sizes<[@a_0]>>, %arg1: tensor<?x4xf32, #braze.sizes<[@a_0]>>
// CHECK:         graph.transpose %arg1
// CHECK:         graph.matmul %arg0
// CHECK:         graph.softmax %{{.*}}, axis = 1
// CHECK:         graph.tanh
util.func public @scores(%a: tensor<?x4xf32>, %b: tensor<?x4xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : tensor<?x4xf32>
  %n = tensor.dim %b, %c0 : tensor<?x4xf32>
  %same = arith.cmpi eq, %m, %n : index
  cf.assert %same, "mismatched size"
  %0 = tensor.empty(%m, %n) : tensor<?x?xf32>
  %1 = linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>] ins(%a, %b : tensor<?x4xf32>, tensor<?x4xf32>) outs(%0 : tensor<?x?xf32>) -> tensor<?x?xf32>
  %2 = linalg.softmax dimension(1) ins(%1 : tensor<?x?xf32>) outs(%0 : tensor<?x?xf32>) -> tensor<?x?xf32>
  %3 = linalg.elementwise kind=#linalg.elementwise_kind<tanh> ins(%2 : tensor<?x?xf32>) outs(%0 : tensor<?x?xf32>) -> tensor<?x?xf32>
  util.return %3 : tensor<?x?xf32>
}

// -----

// A generic with sliding windows is a convolution, and a call is inlined.
// CHECK-LABEL: func.func @main
// CHECK:         graph.conv %arg0, %arg1, strides = [2], dilations = [1], groups = 1 : tensor<1x4x8xf32>
func.func private @layer(%x: tensor<1x9x3xf32>, %w: tensor<3x3x8xf32>) -> tensor<1x4x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x4x8xf32>
  %y = linalg.generic {
    indexing_maps = [affine_map<(n, i, f, k, c) -> (n, i * 2 + k, c)>,
                     affine_map<(n, i, f, k, c) -> (k, c, f)>,
                     affine_map<(n, i, f, k, c) -> (n, i, f)>],
    iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]
  } ins(%x, %w : tensor<1x9x3xf32>, tensor<3x3x8xf32>) outs(%zeros : tensor<1x4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b fastmath<fast> : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<1x4x8xf32>
  return %y : tensor<1x4x8xf32>
}
func.func @main(%x: tensor<1x9x3xf32>, %w: tensor<3x3x8xf32>) -> tensor<1x4x8xf32> {
  %y = call @layer(%x, %w) : (tensor<1x9x3xf32>, tensor<3x3x8xf32>) -> tensor<1x4x8xf32>
  return %y : tensor<1x4x8xf32>
}

// -----

// One result needs no parentheses.
// CHECK-LABEL: func.func @main
// CHECK:         graph.scan
func.func @main(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> f32 {
    %b = arith.addf %a, %a : f32
    scf.yield %b : f32
  }
  return %y : f32
}
