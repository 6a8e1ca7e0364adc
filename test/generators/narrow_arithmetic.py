"""What narrow layers must give, in numpy alone, and the numbers that test them hardest.

Every value is a float64, in which these integer sums are exact. A right result is not one array but
`Bounds`: any order of summing and any place of rounding stays within them.
"""

import itertools
from typing import NamedTuple

import ml_dtypes
import numpy as np

U8, I8, U16, I16, I32 = map(np.dtype, (np.uint8, np.int8, np.uint16, np.int16, np.int32))
F16, BF16, F32 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32))

# The error of a sum of a few hundred terms in f32, over the sum of their magnitudes.
SUM_ERROR = 2e-6


class Bounds(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def around(value, slack):
        return Bounds(value - slack, value + slack)

    @property
    def is_exact(self):
        return np.array_equal(self.low, self.high)

    @property
    def middle(self):
        return (self.low + self.high) / 2

    def map(self, increasing):
        return Bounds(increasing(self.low), increasing(self.high))

    def plus(self, other):
        """In f32."""
        slack = SUM_ERROR * (np.abs(self.middle) + np.abs(other))
        return Bounds(self.low + other - slack, self.high + other + slack)

    def rounded_to(self, dtype):
        """The value may be rounded to this type, or be kept in a wider one."""
        ends = self.map(lambda x: x.astype(dtype).astype(np.float64))
        return Bounds(np.minimum(self.low, ends.low), np.maximum(self.high, ends.high))

    def quantized(self, scale, zero):
        limits = np.iinfo(zero.dtype)
        steps = self.map(lambda x: x / float(scale)).plus(0)
        return steps.map(lambda x: np.clip(np.rint(x) + int(zero), limits.min, limits.max))

    def check(self, result, name):
        assert result.shape == self.low.shape, f"{name} is {result.shape}, not {self.low.shape}"
        found = result.astype(np.float64)
        wrong = np.argwhere(~((self.low <= found) & (found <= self.high)))
        if len(wrong):
            at = tuple(map(int, wrong[0]))
            raise AssertionError(
                f"{name}: {len(wrong)} of {found.size} are wrong; the first, at {at}, "
                f"is {found[at]} and not from {self.low[at]} to {self.high[at]}"
            )


def product(contract, x, w, x_slack=0.0, w_error=0.0):
    """In f32. `x` may be off by `x_slack`, and `w` by the share `w_error`."""
    off = (SUM_ERROR + w_error) * np.abs(x) + x_slack
    return Bounds.around(contract(x, w), contract(off, np.abs(w)))


def windows(x, window, strides, dilations, pads, fill=0):
    """For each place in a window, what it meets of `x`, which is `[batch, channels, *space]`."""
    rank = len(window)
    x = np.pad(
        x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=fill
    )
    for place in itertools.product(*map(range, window)):
        axes = zip(place, window, strides, dilations, x.shape[2:], strict=True)
        yield place, x[:, :, *(slice(k * d, n - (w - 1 - k) * d, s) for k, w, s, d, n in axes)]


def conv(x, w, strides, dilations, pads, group):
    """As ONNX lays it out."""
    total = 0
    for place, part in windows(x, w.shape[2:], strides, dilations, pads):
        grouped = part.reshape(len(x), group, w.shape[1], -1)
        filters = w[:, :, *place].reshape(group, -1, w.shape[1])
        total = total + (filters @ grouped).reshape(len(x), len(w), *part.shape[2:])
    return total


def integers(random, shape, low, high):
    """Even over the range, or often or always at its ends, where instructions saturate."""
    even, ends = random.integers(low, high + 1, shape), random.choice([low, high], shape)
    even = np.where(random.random(shape) < random.choice([0, 0, 0.3, 1]), ends, even)
    return np.full(shape, random.choice([low, high])) if random.random() < 0.05 else even


def extent(random, most):
    """Small ones are as likely as large ones, and a third are multiples of a register's lanes."""
    size = int(np.exp(random.uniform(0, np.log(most + 1))))
    return -(-size // 8) * 8 if random.random() < 0.33 else size
