// RUN: opt-tool --split-input-file --verify-diagnostics %s

// Operands and options that a layer cannot have.

func.func @main(%x: tensor<2x4xf32>, %scale: tensor<4xf64>) {
  // expected-error @+1 {{f64[4] cannot scale or shift f32[2, 4]}}
  %y = graph.layer_norm %x, %scale, %scale, axis = 1, epsilon = 1.0e-05 : tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<2x0xf32>) {
  // expected-error @+1 {{axis 1 of f32[2, 0] has nothing to choose from}}
  %y = graph.argmax %x, axis = 1, keepdims = false : tensor<2xi64>
  func.return
}

// -----

func.func @main(%x: tensor<4xi32>) {
  // expected-error @+1 {{expected float operands, not i32}}
  %y = graph.softmax %x, axis = 0 : tensor<4xi32>
  func.return
}

// -----

func.func @main(%x: tensor<1x8x3xf32>, %w: tensor<3x4x2xf32>) {
  // expected-error @+1 {{cannot convolve f32[1, 8, 3] with f32[3, 4, 2] in 1 groups}}
  %y = graph.conv %x, %w, strides = [1], dilations = [1], groups = 1 : tensor<1x6x2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8x8xf32>) {
  // expected-error @+1 {{expected 2 axes of windows}}
  %y = graph.pool %x, combiner = max, window = [2], strides = [2], dilations = [1] : tensor<4x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{a window, a stride and a dilation are numbers of at least 1}}
  %y = graph.pool %x, combiner = max, window = [2], strides = [0], dilations = [1] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{expected floats with three axes, not f32[9, 4]}}
  %y, %h = graph.rnn %x, %w, %w : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{the recurrent weights must be a matrix}}
  %y, %h = graph.rnn %x, %w, %x : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x3xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{the input weights must be f32[4, 3], not f32[4, 4]}}
  %y, %h = graph.rnn %x, %w, %w : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{given must be some of}}
  %y, %h = graph.rnn %x, %w, %w, %w, given = [peepholes] : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{expected 4 operands}}
  %y, %h = graph.rnn %x, %w, %w, given = [h0] : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{clip must be positive, not 0.0}}
  %y, %h = graph.rnn %x, %w, %w, clip = 0.0 : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{expected 1 activations}}
  %y, %h = graph.rnn %x, %w, %w, activations = [tanh, relu] : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{scaled_tanh, not swish}}
  %y, %h = graph.rnn %x, %w, %w, activations = [swish] : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<9x2x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{affine takes 2 parameters}}
  %y, %h = graph.rnn %x, %w, %w, activations = [affine(0.5)] : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<1x8x3xf32>, %g: tensor<6x2xf32>) {
  // expected-error @+1 {{f32[6, 2] does not fit f32[1, 8, 3]}}
  %w = graph.conv_gradient %x, %g, window = [3], strides = [1], dilations = [1], groups = 1
      : tensor<3x3x2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<1x8x3xf32>, %g: tensor<1x5x2xf32>) {
  // expected-error @+1 {{expected the gradient of f32[1, 6, 2], not f32[1, 5, 2]}}
  %w = graph.conv_gradient %x, %g, window = [3], strides = [1], dilations = [1], groups = 1
      : tensor<3x3x2xf32>
  func.return
}
