builtin.module attributes {braze.version = 1 : i64} {
  func.func @main(%arg0: tensor<?x4x4x4xf32, #braze.sizes<[@n]>>, %arg1: tensor<?x2xi64, #braze.sizes<[@n]>>) -> (tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>) attributes {inputs = ["x", "at"], outputs = ["p", "best", "sums", "put"]} {
    %0 = graph.constant f32 file("model.onnx", offset = 346, count = 288) : tensor<8x4x3x3xf32>
    %1 = graph.transpose %arg0, perm = [0, 2, 3, 1] : tensor<?x4x4x4xf32, #braze.sizes<[@n]>>
    %2 = graph.constant f32 0.0 : tensor<f32>
    %3 = graph.pad %1, %2, low = [0, 1, 1, 0], high = [0, 1, 1, 0] : tensor<?x6x6x4xf32, #braze.sizes<[@n]>>
    %4 = graph.transpose %0, perm = [2, 3, 1, 0] : tensor<3x3x4x8xf32>
    %5 = graph.conv %3, %4, strides = [1, 1], dilations = [1, 1], groups = 1 : tensor<?x4x4x8xf32, #braze.sizes<[@n]>>
    %6 = graph.transpose %5, perm = [0, 3, 1, 2] : tensor<?x8x4x4xf32, #braze.sizes<[@n]>>
    %7 = graph.relu %6 : tensor<?x8x4x4xf32, #braze.sizes<[@n]>>
    %8 = graph.reshape %7 : tensor<?x128xf32, #braze.sizes<[@n]>>
    %9 = graph.constant f32 file("model.onnx", offset = 1514, count = 2048) : tensor<128x16xf32>
    %10 = graph.matmul %8, %9 : tensor<?x16xf32, #braze.sizes<[@n]>>
    %11 = graph.constant f32 [1.0636585, 0.8443588, 0.870418, 0.9891639, 0.85826755, 1.341061, 1.1547955, 1.259675, 0.77389157, 0.6492237, 0.67517585, 0.74096084, 0.83734643, 0.79152656, 0.8961501, 1.3857698] : tensor<16xf32>
    %12 = graph.constant f32 -0.0 : tensor<f32>
    %13 = graph.layer_norm %10, %11, %12, axis = 1, epsilon = 9.999999747378752e-06 : tensor<?x16xf32, #braze.sizes<[@n]>>
    %14 = graph.softmax %13, axis = 1 : tensor<?x16xf32, #braze.sizes<[@n]>>
    %15 = graph.argmax %10, axis = 1, keepdims = true : tensor<?x1xi64, #braze.sizes<[@n]>>
    %16 = graph.cumulative %10, combiner = add, axis = 1 : tensor<?x16xf32, #braze.sizes<[@n]>>
    %17 = graph.gather_elements %13, %arg1, axis = 1 : tensor<?x2xf32, #braze.sizes<[@n]>>
    %18 = graph.scatter %10, %arg1, %17, axis = 1, combiner = add : tensor<?x16xf32, #braze.sizes<[@n]>>
    func.return %14, %15, %16, %18 : tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>
  }
}
