; In place of `unbinding.ll`: a new worker keeps the cores of its creator.

define internal void @unbind(ptr %worker) nounwind {
  ret void
}
