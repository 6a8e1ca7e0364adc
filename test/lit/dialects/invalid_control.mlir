// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules of branches, while loops and sizes that come from the data.

func.func @main(%c: tensor<2xi1>, %x: tensor<8xf32>) {
  // expected-error @+1 {{the condition must be one i1}}
  %y = graph.if %c -> tensor<8xf32> { graph.yield %x } else { graph.yield %x }
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the condition is a tensor, or compares two sizes}}
  %y = graph.if i < 4 -> tensor<8xf32> { graph.yield %x } else { graph.yield %x }
  func.return
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<8xf32>, %z: tensor<4xf32>) {
  // expected-error @+1 {{the yielded values do not fit the results}}
  %y = graph.if %c -> tensor<8xf32> { graph.yield %x } else { graph.yield %z }
  func.return
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<8xf32>) {
  // expected-error @+1 {{a region must end in graph.yield}}
  %y = graph.if %c -> tensor<8xf32> { graph.yield %x } else { }
  func.return
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<8xf32>) {
  // expected-error @+1 {{a defined size is a symbol, and one axis of a result}}
  %y = graph.if %c defines [@n] -> tensor<8xf32> { graph.yield %x } else { graph.yield %x }
  func.return
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<8xf32>) {
  // expected-error @+1 {{the condition must be one i1}}
  %y, %end = graph.while carry(%h = %x, %go = %c) -> tensor<8xf32>, tensor<i1> {
    graph.yield %h, %go
  }
  func.return
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<8xf32>) {
  // expected-error @+1 {{the initial values do not fit the results}}
  %end, %y = graph.while carry(%go = %c, %h = %x) -> tensor<i1>, tensor<4xf32> {
    graph.yield %go, %h
  }
  func.return
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<8xf32>) {
  // expected-error @+1 {{the stacks' first axis must be one defined size}}
  %end, %all = graph.while carry(%go = %c) -> tensor<i1>, tensor<5x8xf32> {
    graph.yield %go, %x
  }
  func.return
}

// -----

func.func @main(%x: tensor<f32>) {
  // expected-error @+1 {{expected a tensor of one i64}}
  graph.define_size %x, @n
  func.return
}

// -----

func.func @main(%count: tensor<i64>) {
  graph.define_size %count, @n
  // expected-error @+1 {{the size @n is defined twice}}
  graph.define_size %count, @n
  func.return
}

// -----

// A size holds from its definition to the end of that block.
func.func @main(%c: tensor<i1>, %count: tensor<i64>) {
  %y = graph.if %c -> tensor<i64> {
    graph.define_size %count, @n
    graph.yield %count
  } else {
    graph.yield %count
  }
  // expected-error @+1 {{no input's shape gives the size @n}}
  %positions = graph.iota : tensor<?xi64, #braze.sizes<[@n]>>
  func.return
}

// -----

func.func @main(%x: !loop.buffer<f32[1]>) {
  // expected-error @+1 {{expected a buffer of one i1 or i64}}
  %number = loop.read %x : i64
  func.return
}

// -----

func.func @main(%c: !loop.buffer<i1[]>) {
  %go = loop.read %c : i64
  // expected-error @+1 {{the region must end in loop.yield}}
  %steps = loop.while %step if %go { loop.barrier }
  func.return
}

// -----

func.func @main(%count: !loop.buffer<i64[]>) {
  %number = loop.read %count : i64
  // expected-error @+1 {{expected distinct symbols, and a value for each}}
  loop.size [@n, @m] = [%number]
  func.return
}

// -----

func.func @main(%count: !loop.buffer<i64[]>) {
  %number = loop.read %count : i64
  loop.size [@n] = [%number]
  // expected-error @+1 {{a buffer is allocated for a size's capacity, not its value}}
  %t = loop.alloc : !loop.buffer<f32[@n]>
  func.return
}

// -----

func.func @main(%go: tensor<i1>, %x: f32) {
  // expected-error @+1 {{expected tensors}}
  %y = graph.if %go -> f32 {
    graph.yield %x
  } else {
    graph.yield %x
  }
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the condition must be carried first}}
  graph.while carry() {
    graph.yield
  }
  func.return
}

// -----

func.func @main(%go: tensor<i1>) {
  // expected-error @+1 {{expected a result type for each carried value}}
  graph.while carry(%again = %go) {
    graph.yield %again
  }
  func.return
}

// -----

func.func @main(%go: !loop.buffer<i1[1]>) {
  // expected-error @+1 {{the result is an i64}}
  %holds = loop.read %go : i32
  func.return
}

// -----

func.func @main(%go: !loop.buffer<i1[1]>) {
  %holds = loop.read %go : i64
  // expected-error @+1 {{the condition, the counter and the result are each one i64}}
  %steps = loop.while %step if %holds {
    loop.yield
  }
  func.return
}

// -----

func.func @main(%go: !loop.buffer<i1[1]>) {
  %holds = loop.read %go : i64
  %steps = loop.while %step if %holds {
    // expected-error @+1 {{cannot be in loop.while}}
    %next = scalar.add %step, %step : i64
    loop.yield %next
  }
  func.return
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[8]>) {
  // expected-error @+1 {{sizes change between kernels}}
  loop.size [@n] = [4]
}

// -----

// expected-error @+1 {{@init cannot define a size}}
func.func @init() {
  %count = graph.constant i64 4 : tensor<i64>
  graph.define_size %count, @n
  func.return
}
