"""The few lowest and highest values of each class, and which of them belong with the rest."""

import numpy as np

from culmen.kernels.jit import helper, kernel

ENOUGH = 5.0
"""The fewest values whose range says anything of the next one."""


@kernel
def gather(
    cells: np.ndarray, codes: np.ndarray, repeats: np.ndarray, count: np.ndarray, ends: np.ndarray
) -> None:
    """Keep the lowest values in ends[0, class, column], and the highest, negated, in ends[1]."""
    last = ends.shape[3] - 1
    for row in range(len(cells)):
        c = codes[row]
        for j in range(cells.shape[1]):
            if cells[row, j] == cells[row, j]:
                count[c, j] += repeats[row]
                for side in range(2):
                    x, left = cells[row, j] * (1.0 - 2.0 * side), repeats[row]
                    while left >= 1.0 and x < ends[side, c, j, last]:
                        at = last
                        while at > 0 and x < ends[side, c, j, at - 1]:
                            ends[side, c, j, at] = ends[side, c, j, at - 1]
                            at -= 1
                        ends[side, c, j, at] = x
                        left -= 1.0


@helper
def _fences(low: float, high: float, count: float) -> tuple[float, float]:
    """How far the next value may lie, given the range of `count` sound ones.

    The margin follows Student's t on the range, so that about one normal value in ten thousand
    passes it. It is doubled on the plain scale, since real tails are longer. Sizes vary by
    factors, so positive values also get the margin on the scale of logarithms.
    """
    margin, width = 0.35 + 40.0 / count**1.5, high - low
    below, above = low - 2.0 * margin * width, high + 2.0 * margin * width
    if low >= 0.0:
        ratio = high / low if low > 0.0 else np.inf
        above = max(above, high * min(ratio**margin, 10.0) if low > 0.0 else 10.0 * high)
        # Only a column that keeps well clear of 0 can be said never to come near it.
        if ratio < 6.0:
            below = max(below, low / max(ratio**margin, 1.5))
    elif high <= 0.0:
        below = min(below, 3.0 * low)
    return below, above


@kernel
def settle(count: np.ndarray, ends: np.ndarray, sound: np.ndarray, out: np.ndarray) -> None:
    """Fill sound[side, class, column] with the range less its typos, and out[:, column] with the
    lowest and highest sound value of any class and the fences beyond them.

    A range grows from the middle outward for as long as the next value is within its fences.
    """
    classes, width, depth = count.shape[0], count.shape[1], ends.shape[3]
    for j in range(width):
        least = floor = np.inf
        most = ceiling = -np.inf
        total = largest = 0.0
        for c in range(classes):
            n = count[c, j]
            a = b = min(depth - 1, int(n // 8)) if n >= 2 * ENOUGH else 0
            if not ends[0, c, j, a] < -ends[1, c, j, b]:
                a = b = 0  # Beside one common value, any other would look wild.
            while a > 0 or b > 0:
                below, above = _fences(ends[0, c, j, a], -ends[1, c, j, b], n)
                lower = a > 0 and ends[0, c, j, a - 1] >= below
                higher = b > 0 and -ends[1, c, j, b - 1] <= above
                if not (lower or higher):
                    break
                a, b = a - lower, b - higher
            low, high = ends[0, c, j, a], -ends[1, c, j, b]
            sound[0, c, j], sound[1, c, j] = low, high
            least, most = min(least, low), max(most, high)
            total, largest = total + n, max(largest, n)
        for c in range(classes):
            low, high = sound[0, c, j], sound[1, c, j]
            if count[c, j] >= ENOUGH and low < high:
                below, above = _fences(low, high, count[c, j])
            elif count[c, j] > 0.0 and low > 0.0:
                below, above = low / 3.0, high * 3.0
            elif count[c, j] > 0.0:
                below, above = _fences(least, most, total)
            else:
                continue
            floor, ceiling = min(floor, below), max(ceiling, above)
        if largest < ENOUGH or not least < most:
            floor, ceiling = -np.inf, np.inf
        elif least >= 0.0 and total >= 100.0:
            floor = max(floor, 0.0)  # So many values, and none negative, are amounts of something.
        out[0, j], out[1, j], out[2, j], out[3, j] = least, most, floor, ceiling
