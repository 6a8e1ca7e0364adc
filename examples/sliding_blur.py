from braze.passes.schedule import kernel_pass


@kernel_pass("sliding-blur")
def sliding_blur(s, height=32):
    """Blur strips of an image in parallel. Each keeps three rows of the first stage, in a ring."""
    across, down = s.stages
    for stage in (across, down):
        s.vectorize(s.loops(stage)[1], 32)
    strips, rows = s.split(s.loops(down)[0], height)
    s.parallel(strips)
    s.compute_at(across, rows)
    s.store_at(across, strips)
