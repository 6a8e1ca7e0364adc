// RUN: opt-tool --split-input-file --transpose-operands --canonicalize %s | filecheck %s

// The smaller operand is stored with the sum along its rows, on whichever side it stands.
// CHECK-LABEL: func.func @main
// CHECK:         %[[X:.*]] = graph.stop_fusion %xt, {{.*}} : tensor<256x1024xf32>
// CHECK-NEXT:    %first = graph.matmul %[[X]], %g
// CHECK:         %[[STORED:.*]] = graph.stop_fusion %{{.*}} : tensor<256x1024xf32>
// CHECK-NEXT:    %[[VIEW:.*]] = graph.transpose %[[STORED]], perm = [1, 0]
// CHECK-NEXT:    %second = graph.matmul %gt, %[[VIEW]]
//
// A narrow matrix is read where it lies.
// CHECK:         %third = graph.matmul %nt, %g
//
// For a convolution it is the gradient, and then also the result.
// CHECK:         graph.stop_fusion %{{.*}} : tensor<64x8x14x14xf32>
// CHECK:         graph.conv_gradient %image
// CHECK:         graph.stop_fusion %{{.*}} : tensor<64x3x3x256xf32>
func.func @main(%x: tensor<1024x256xf32>, %g: tensor<1024x768xf32>, %narrow: tensor<1024x64xf32>,
                %image: tensor<8x16x16x256xf32>, %seed: tensor<8x14x14x64xf32>)
    -> (tensor<256x768xf32>, tensor<768x256xf32>, tensor<64x768xf32>, tensor<3x3x256x64xf32>) {
  %xt = graph.transpose %x, perm = [1, 0] : tensor<256x1024xf32>
  %first = graph.matmul %xt, %g : tensor<256x768xf32>
  %gt = graph.transpose %g, perm = [1, 0] : tensor<768x1024xf32>
  %second = graph.matmul %gt, %x : tensor<768x256xf32>
  %nt = graph.transpose %narrow, perm = [1, 0] : tensor<64x1024xf32>
  %third = graph.matmul %nt, %g : tensor<64x768xf32>
  %taps = graph.conv_gradient %image, %seed, window = [3, 3], strides = [1, 1], dilations = [1, 1], groups = 1 : tensor<3x3x256x64xf32>
  func.return %first, %second, %third, %taps : tensor<256x768xf32>, tensor<768x256xf32>, tensor<64x768xf32>, tensor<3x3x256x64xf32>
}

// -----

// Many filters read a long input with its channels first, so it is stored with them last.
// CHECK-LABEL: func.func @main
// CHECK:         %[[STORED:.*]] = graph.stop_fusion %last
// CHECK-NEXT:    %many = graph.conv %[[STORED]], %w
// CHECK-NEXT:    %few = graph.conv %last, %v
func.func @main(%x: tensor<1x256x1001xf32>, %w: tensor<3x256x128xf32>, %v: tensor<3x256x16xf32>)
    -> (tensor<1x500x128xf32>, tensor<1x500x16xf32>) {
  %last = graph.transpose %x, perm = [0, 2, 1] : tensor<1x1001x256xf32>
  %many = graph.conv %last, %w, strides = [2], dilations = [1], groups = 1 : tensor<1x500x128xf32>
  %few = graph.conv %last, %v, strides = [2], dilations = [1], groups = 1 : tensor<1x500x16xf32>
  func.return %many, %few : tensor<1x500x128xf32>, tensor<1x500x16xf32>
}
