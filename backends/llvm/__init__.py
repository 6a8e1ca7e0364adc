"""Loop IR to LLVM text, for any processor.

`emitter.Emitter` walks a body. A back end derives from it to say how threads share a loop and
where buffers come from.
"""
