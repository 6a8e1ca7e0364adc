from braze.passes import constant, op, rewrite_pass, rule

left, right = (op("scalar.mul", op("te.load", name=x), constant(name="w")) for x in "xy")


@rule(op("scalar.add", left, right))
def share_weight(b, x, y, w):
    """Rewrite w * a[i] + w * a[j], two taps of a stencil, to w * (a[i] + a[j])."""
    return w * (x + y) if x.source is y.source else None


FoldTaps = rewrite_pass("fold-taps", share_weight)
