"""Welford's variance: the mean and the variance of each row, in one pass over it.

The sum of squares less the squared sum takes one pass too, but loses every digit when the mean is
large beside the spread. Here the squares are those of distances from a running mean.
"""

from braze.extend import operation


@operation("demo.moments")
def moments(e, x):
    rows, columns = x.shape

    def merge(a, b):
        """Each side has a count, a mean, and the sum of its squared distances from that mean."""
        (count_a, mean_a, squares_a), (count_b, mean_b, squares_b) = a, b
        count, gap = count_a + count_b, mean_b - mean_a
        step = gap * (count_b / e.max(count, 1))  # Both sides may be empty.
        return count, mean_a + step, squares_a + squares_b + step * count_a * gap

    def element(i):
        count, mean, squares = e.reduce(
            merge, columns, lambda k: (1, x[i, k], 0), identity=(0, 0, 0)
        )
        return mean, squares / count

    return e.compute(rows, element)
