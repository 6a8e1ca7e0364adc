"""The online softmax: one reduction finds each row's maximum and the sum of its powers together.

The usual softmax goes over a row for its maximum, and again for the sum of `exp(x - maximum)`.
Here a sum is relative to the greatest element so far, and shrinks when a greater one comes.

An element of -inf gets 0, and a row of nothing else is NaN, as with `graph.softmax`. An element of
+inf is NaN, and leaves 0 to the rest of its row, all of which `graph.softmax` makes NaN.
"""

import math

from braze.extend import operation


@operation("demo.online_softmax")
def online_softmax(e, x):
    columns = x.shape[1]

    def merge(a, b):
        (peak_a, sum_a), (peak_b, sum_b) = a, b
        # Both peaks are -inf where a row begins with masked elements, and -inf - -inf is NaN.
        shrink = e.exp(e.select(peak_a == peak_b, 0, -abs(peak_a - peak_b)))
        total = e.select(peak_a > peak_b, sum_a + sum_b * shrink, sum_a * shrink + sum_b)
        return e.max(peak_a, peak_b), total

    def element(i, j):
        peak, total = e.reduce(merge, columns, lambda k: (x[i, k], 1), identity=(-math.inf, 0))
        return e.exp(x[i, j] - peak) * (1 / total)

    return e.compute(x.shape, element)
