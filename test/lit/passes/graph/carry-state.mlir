// RUN: opt-tool --carry-state="pairs=past*=present*" --split-input-file %s | filecheck %s
// RUN: opt-tool --carry-state="pairs=past*=present* remarks" --cse --check-each --split-input-file %s -o /dev/null 2>&1 | filecheck %s --check-prefix=REMARK

// The argument becomes a buffer with spare capacity. The concat writes into it, and the result's
// readers get a slice. The last input has no elements, and only tells the code @past.
// CHECK-LABEL: func.func @append
// CHECK-SAME:    %past: tensor<2x?xf32, #braze.sizes<[@past_capacity]>>
// CHECK-SAME:    %sizes: tensor<0x?xui8, #braze.sizes<[@past]>>
// CHECK-SAME:    kind = "append", axis = 1 : i64, before = #braze.size<@past>, after = #braze.size<@past + 1>
// CHECK-SAME:    donates = {present = "past"}
// CHECK-NEXT:    %[[BUFFER:.*]] = graph.update_slice %past, %key, starts = [0, @past]
// CHECK-NEXT:    %present = graph.slice %[[BUFFER]], starts = [0, 0], steps = [1, 1] : tensor<2x?xf32, #braze.sizes<[@past + 1]>>
// CHECK-NEXT:    %y = graph.reduce
// CHECK-NEXT:    func.return %y, %[[BUFFER]]
func.func @append(%past: tensor<2x?xf32, #braze.sizes<[@past]>>, %key: tensor<2x1xf32>)
    -> (tensor<2xf32>, tensor<2x?xf32, #braze.sizes<[@past + 1]>>) attributes {outputs = ["y", "present"]} {
  %present = graph.concat %past, %key, axis = 1 : tensor<2x?xf32, #braze.sizes<[@past + 1]>>
  %y = graph.reduce %present, combiner = add, axes = [1], keepdims = false : tensor<2xf32>
  func.return %y, %present : tensor<2xf32>, tensor<2x?xf32, #braze.sizes<[@past + 1]>>
}

// -----

// States that grow alike get one size and one capacity. A reader of the past after the concat finds
// it in the updated buffer.
// CHECK-LABEL: func.func @alike
// CHECK-SAME:    %past_v: tensor<?xf32, #braze.sizes<[@k_capacity]>>
// CHECK-NEXT:    graph.update_slice %past_k, %x, starts = [@k]
// CHECK-NEXT:    %[[V:.*]] = graph.update_slice %past_v, %x, starts = [@k]
// CHECK-NEXT:    %[[OLD:.*]] = graph.slice %[[V]], starts = [0], steps = [1] : tensor<?xf32, #braze.sizes<[@k]>>
// CHECK-NEXT:    %y = graph.neg %[[OLD]]
func.func @alike(%past_k: tensor<?xf32, #braze.sizes<[@k]>>, %past_v: tensor<?xf32, #braze.sizes<[@v]>>, %x: tensor<2xf32>)
    -> (tensor<?xf32, #braze.sizes<[@v]>>, tensor<?xf32, #braze.sizes<[@k + 2]>>, tensor<?xf32, #braze.sizes<[@v + 2]>>)
    attributes {outputs = ["y", "present_k", "present_v"]} {
  %k = graph.concat %past_k, %x, axis = 0 : tensor<?xf32, #braze.sizes<[@k + 2]>>
  %v = graph.concat %past_v, %x, axis = 0 : tensor<?xf32, #braze.sizes<[@v + 2]>>
  %y = graph.neg %past_v : tensor<?xf32, #braze.sizes<[@v]>>
  func.return %y, %k, %v : tensor<?xf32, #braze.sizes<[@v]>>, tensor<?xf32, #braze.sizes<[@k + 2]>>, tensor<?xf32, #braze.sizes<[@v + 2]>>
}

// -----

// The buffer is one call behind, so the last call's write comes first. This call's is returned.
// CHECK-LABEL: func.func @update
// CHECK-SAME:    kind = "update"
// CHECK-SAME:    kind = "journal"
// CHECK:         %[[NOW:.*]] = graph.update_slice %past, %journal{{.*}}, %journal{{.*}}, starts = [0, 0], axes = [0]
// CHECK-NEXT:    %present = graph.update_slice %[[NOW]], %row, %at
// CHECK-NEXT:    func.return %present, %at, %row
func.func @update(%past: tensor<512x64xf32>, %row: tensor<1x64xf32>, %at: tensor<i64>) -> tensor<512x64xf32>
    attributes {outputs = ["present"]} {
  %present = graph.update_slice %past, %row, %at, starts = [0, 0], axes = [0] : tensor<512x64xf32>
  func.return %present : tensor<512x64xf32>
}

// -----

// What is new comes first here, so every element moves, and the function stays as it is.
// REMARK:      remark: each call writes all of the state 'past'
// CHECK-LABEL: func.func @prepend
// CHECK-SAME:    state = [{input = "past", output = "present"}]
// CHECK-NEXT:    graph.concat %x, %past
func.func @prepend(%past: tensor<?xf32, #braze.sizes<[@n]>>, %x: tensor<1xf32>) -> tensor<?xf32, #braze.sizes<[@n + 1]>>
    attributes {outputs = ["present"]} {
  %present = graph.concat %x, %past, axis = 0 : tensor<?xf32, #braze.sizes<[@n + 1]>>
  func.return %present : tensor<?xf32, #braze.sizes<[@n + 1]>>
}

// -----

// What never changes is returned in its own memory, and so is never written.
// CHECK-LABEL: func.func @keep
// CHECK-SAME:    kind = "keep"
// CHECK-NEXT:    func.return %past
func.func @keep(%past: tensor<8xf32>) -> tensor<8xf32> attributes {outputs = ["present"]} {
  %present = graph.reshape %past : tensor<8xf32>
  func.return %present : tensor<8xf32>
}
