from braze.passes import op, rewrite_pass, rule


@rule(op("sigmoid", "x"))
def through_tanh(b, x):
    """Rewrite sigmoid(x) to 0.5 * tanh(0.5 * x) + 0.5."""
    return 0.5 * b.tanh(0.5 * x) + 0.5


SigmoidToTanh = rewrite_pass("sigmoid-to-tanh", through_tanh)
