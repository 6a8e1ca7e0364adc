builtin.module attributes {braze.version = 1 : i64, braze.target = #braze.target<arch = "nvptx64", cpu = "sm_80", features = "+ptx80", vector_bits = 128, registers = 255, l1_bytes = 49152, l2_bytes = 4194304>} {
  func.func @init() {
    %0 = graph.constant f32 file("model.onnx", offset = 346, count = 288) : tensor<8x4x3x3xf32>
    %1 = graph.fusion -> tensor<3x3x4x8xf32> {
      %2 = graph.transpose %0, perm = [2, 3, 1, 0] : tensor<3x3x4x8xf32>
      graph.yield %2
    }
    graph.set_global %1, @w0
    func.return
  }
  func.func @main(%arg0: tensor<?x4x4x4xf32, #braze.sizes<[@n]>>, %arg1: tensor<?x2xi64, #braze.sizes<[@n]>>) -> (tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>) attributes {inputs = ["x", "at"], outputs = ["p", "best", "sums", "put"]} {
    %0 = graph.constant f32 0.0 : tensor<f32>
    %1 = graph.fusion -> tensor<?x6x6x4xf32, #braze.sizes<[@n]>> {
      %2 = graph.transpose %arg0, perm = [0, 2, 3, 1] : tensor<?x4x4x4xf32, #braze.sizes<[@n]>>
      %3 = graph.pad %2, %0, low = [0, 1, 1, 0], high = [0, 1, 1, 0] : tensor<?x6x6x4xf32, #braze.sizes<[@n]>>
      graph.yield %3
    }
    %4 = graph.global @w0 : tensor<3x3x4x8xf32>
    %5 = graph.fusion -> tensor<?x128xf32, #braze.sizes<[@n]>> {
      %6 = graph.conv %1, %4, strides = [1, 1], dilations = [1, 1], groups = 1 : tensor<?x4x4x8xf32, #braze.sizes<[@n]>>
      %7 = graph.relu %6 : tensor<?x4x4x8xf32, #braze.sizes<[@n]>>
      %8 = graph.transpose %7, perm = [0, 3, 1, 2] : tensor<?x8x4x4xf32, #braze.sizes<[@n]>>
      %9 = graph.reshape %8 : tensor<?x128xf32, #braze.sizes<[@n]>>
      graph.yield %9
    }
    %10 = graph.constant f32 file("model.onnx", offset = 1514, count = 2048) : tensor<128x16xf32>
    %11 = graph.constant f32 [1.0636585, 0.8443588, 0.870418, 0.9891639, 0.85826755, 1.341061, 1.1547955, 1.259675, 0.77389157, 0.6492237, 0.67517585, 0.74096084, 0.83734643, 0.79152656, 0.8961501, 1.3857698] : tensor<16xf32>
    %12 = graph.constant f32 0.0625 : tensor<f32>
    %13 = graph.constant f32 1.0e-05 : tensor<f32>
    %14 = graph.constant f32 1.0 : tensor<f32>
    %15 = graph.constant i64 15 : tensor<i64>
    %16, %17, %18, %19 = graph.fusion -> tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>> {
      %20 = graph.matmul %5, %10 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %21 = graph.reduce %20, combiner = add, axes = [1], keepdims = true : tensor<?x1xf32, #braze.sizes<[@n]>>
      %22 = graph.mul %21, %12 : tensor<?x1xf32, #braze.sizes<[@n]>>
      %23 = graph.sub %20, %22 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %24 = graph.mul %23, %23 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %25 = graph.reduce %24, combiner = add, axes = [1], keepdims = true : tensor<?x1xf32, #braze.sizes<[@n]>>
      %26 = graph.mul %25, %12 : tensor<?x1xf32, #braze.sizes<[@n]>>
      %27 = graph.add %26, %13 : tensor<?x1xf32, #braze.sizes<[@n]>>
      %28 = graph.sqrt %27 : tensor<?x1xf32, #braze.sizes<[@n]>>
      %29 = graph.div %14, %28 : tensor<?x1xf32, #braze.sizes<[@n]>>
      %30 = graph.mul %23, %29 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %31 = graph.mul %30, %11 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %32 = graph.reduce %31, combiner = max, axes = [1], keepdims = true : tensor<?x1xf32, #braze.sizes<[@n]>>
      %33 = graph.sub %31, %32 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %34 = graph.exp %33 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %35 = graph.reduce %34, combiner = add, axes = [1], keepdims = true : tensor<?x1xf32, #braze.sizes<[@n]>>
      %36 = graph.div %14, %35 : tensor<?x1xf32, #braze.sizes<[@n]>>
      %37 = graph.mul %34, %36 : tensor<?x16xf32, #braze.sizes<[@n]>>
      %38 = graph.reduce %20, combiner = max, axes = [1], keepdims = true : tensor<?x1xf32, #braze.sizes<[@n]>>
      %39 = graph.eq %20, %38 : tensor<?x16xi1, #braze.sizes<[@n]>>
      %40 = graph.ne %20, %20 : tensor<?x16xi1, #braze.sizes<[@n]>>
      %41 = graph.or %39, %40 : tensor<?x16xi1, #braze.sizes<[@n]>>
      %42 = graph.iota : tensor<16xi64>
      %43 = graph.select %41, %42, %15 : tensor<?x16xi64, #braze.sizes<[@n]>>
      %44 = graph.reduce %43, combiner = min, axes = [1], keepdims = true : tensor<?x1xi64, #braze.sizes<[@n]>>
      graph.yield %20, %31, %37, %44
    }
    %45 = graph.fusion -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %46 = graph.cumulative %16, combiner = add, axis = 1 : tensor<?x16xf32, #braze.sizes<[@n]>>
      graph.yield %46
    }
    %47 = graph.fusion -> tensor<?x2xf32, #braze.sizes<[@n]>> {
      %48 = graph.gather_elements %17, %arg1, axis = 1 : tensor<?x2xf32, #braze.sizes<[@n]>>
      graph.yield %48
    }
    %49 = graph.fusion -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %50 = graph.scatter %16, %arg1, %47, axis = 1, combiner = add : tensor<?x16xf32, #braze.sizes<[@n]>>
      graph.yield %50
    }
    func.return %18, %19, %45, %49 : tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>
  }
}
