// One step of an LSTM in primitive operations, with its state packed as TensorFlow packs it.
//
//   opt-tool --fuse-ops --max-depth=15 examples/lstm_cell.mlir
func.func @main(%x: tensor<1x128xf32>, %state: tensor<1x2x1x128xf32>,
                %w: tensor<256x512xf32>, %b: tensor<512xf32>)
    -> (tensor<1x128xf32>, tensor<1x2x1x128xf32>) attributes {outputs = ["h", "next_state"]} {
  %one = graph.constant f32 1.0 : tensor<f32>
  %pair = graph.reshape %state : tensor<2x128xf32>
  %c, %h = graph.split %pair, axis = 0 : tensor<1x128xf32>, tensor<1x128xf32>
  %xh = graph.concat %x, %h, axis = 1 : tensor<1x256xf32>
  %z = graph.matmul %xh, %w : tensor<1x512xf32>
  %gates = graph.add %z, %b : tensor<1x512xf32>
  %i, %j, %f, %o = graph.split %gates, axis = 1
      : tensor<1x128xf32>, tensor<1x128xf32>, tensor<1x128xf32>, tensor<1x128xf32>
  %biased = graph.add %f, %one : tensor<1x128xf32>
  %forget = graph.sigmoid %biased : tensor<1x128xf32>
  %kept = graph.mul %c, %forget : tensor<1x128xf32>
  %input = graph.sigmoid %i : tensor<1x128xf32>
  %update = graph.tanh %j : tensor<1x128xf32>
  %written = graph.mul %input, %update : tensor<1x128xf32>
  %next_c = graph.add %kept, %written : tensor<1x128xf32>
  %output = graph.sigmoid %o : tensor<1x128xf32>
  %squashed = graph.tanh %next_c : tensor<1x128xf32>
  %next_h = graph.mul %output, %squashed : tensor<1x128xf32>
  %both = graph.concat %next_c, %next_h, axis = 0 : tensor<2x128xf32>
  %next_state = graph.reshape %both : tensor<1x2x1x128xf32>
  func.return %next_h, %next_state : tensor<1x128xf32>, tensor<1x2x1x128xf32>
}
