from braze.passes.schedule import kernel_pass


@kernel_pass("split-k")
def split_k(s, depth=4096):
    """Let threads share a matmul with few results: each sums a block of k, and one adds those."""
    z = s.contraction()
    blocks, k = s.split(z.k, depth)
    s.reorder(blocks, z.j, z.i, k)
    s.vectorize(z.j, 16)
    s.unroll_and_jam(z.i, 4)
    s.rfactor(blocks)
    s.parallel(blocks)
    s.vectorize(s.loop(z, z.j.axis), 16)
