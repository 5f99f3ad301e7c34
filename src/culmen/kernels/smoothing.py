"""Sums of normal kernels on a line."""

import math

import numpy as np

from culmen.kernels.jit import kernel

_REACH = 72.0
"""A kernel whose z² exceeds the nearest one's by this adds less than a rounding error."""


@kernel
def kernel_sums(
    x: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    width: float,
    tails: bool,
    out: np.ndarray,
) -> None:
    """Adds to `out` each value's log density or, with `tails`, the log of twice its nearer tail.

    `centres` are sorted, and `weights` sum to 1. A gap adds nothing.
    """
    count, below = len(centres), np.zeros(len(centres) + 1)
    for k in range(count):
        below[k + 1] = below[k] + weights[k]
    for i in range(len(x)):
        if x[i] != x[i]:
            continue
        stop, last = 0, count
        while stop < last:
            middle = (stop + last) // 2
            stop, last = (middle + 1, last) if centres[middle] < x[i] else (stop, middle)
        start = stop
        left, right = centres[max(stop - 1, 0)], centres[min(stop, count - 1)]
        nearest = min(((x[i] - left) / width) ** 2, ((x[i] - right) / width) ** 2)
        while start > 0 and ((x[i] - centres[start - 1]) / width) ** 2 <= nearest + _REACH:
            start -= 1
        while stop < count and ((x[i] - centres[stop]) / width) ** 2 <= nearest + _REACH:
            stop += 1
        # The nearer tail is summed directly, since 1 less the other would lose its digits.
        side = 1.0 if below[last] > 0.5 else -1.0
        total = 0.0
        for k in range(start, stop):
            z = (x[i] - centres[k]) / width
            if tails:
                total += weights[k] * 0.5 * math.erfc(side * z / math.sqrt(2.0))
            else:
                total += weights[k] * math.exp(min(nearest - z * z, 0.0) / 2)
        if tails:
            total += below[count] - below[stop] if side > 0 else below[start]
            out[i] += math.log(max(2 * min(total, 1 - total), 1e-300))
        else:
            # Far out, rounding alone can part z² from `nearest` by more than any exponent.
            total = max(total, 1e-300)
            out[i] += math.log(total / (width * math.sqrt(2 * math.pi))) - nearest / 2
