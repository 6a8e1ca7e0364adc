from braze.passes import op, rewrite_pass, rule


@rule(op("scalar.exp", "x", dtype="f32"))
def from_bits(b, x):
    """Approximate exp within 3%, by writing x / ln 2 into a float's exponent."""
    bits = b.fma(x, 2**23 / 0.6931472, (127 - 0.04368) * 2**23)
    power = b.min(b.max(bits, 0), 255 * 2**23).cast("i32").bitcast("f32")  # from 0 to infinity
    return b.select(b.eq(x, x), power, x)  # NaN stays


FastExp = rewrite_pass("fast-exp", from_bits)
