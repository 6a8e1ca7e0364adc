from braze.extend import instruction, operation
from braze.passes.schedule import kernel_pass

PMADD = "llvm.x86.avx2.pmadd.wd(a, b)"


@instruction("vpmaddwd", ["i16", "i16"], llvm=PMADD, lanes=8, depth=2, feature="avx2")
def vpmaddwd(a, b):
    return a.cast("i32") * b.cast("i32")  # Each of 8 accumulators adds 2 of these.


@operation("demo.matmul16")
def matmul16(e, x, w):
    def term(i, j):
        return lambda k: e.cast(x[i, k], "i32") * e.cast(w[k, j], "i32")

    return e.compute((x.shape[0], w.shape[1]), lambda i, j: e.reduce("add", w.shape[0], term(i, j)))


@kernel_pass("use-vpmaddwd")
def use_vpmaddwd(s):
    """Multiply 16-bit matrices in tiles of 4 rows by 16 columns."""
    z = s.contraction()
    if vpmaddwd in s.instructions(z):
        s.reorder(z.j, z.i, z.k)
        s.vectorize(z.j, 16)
        s.unroll_and_jam(z.i, 4)
        _, w = s.tensorize(z, vpmaddwd)
        s.pack(w, at=z.j)
