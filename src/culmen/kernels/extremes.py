"""The few lowest and highest values of each class, and which of them belong with the rest."""

import numpy as np

from culmen.kernels.jit import helper, kernel
from culmen.kernels.lanes import WIDTH, load, padded, scratch, some, store, where

ENOUGH = 5.0
"""The fewest values whose range says anything of the next one."""
WIDEST = 200
"""Past so many columns nobody typed the table, and some column keeps above 0 by chance."""
_TIGHT = 0.3
"""The coefficient of variation under which a class keeps clear of 0."""
_COARSE = 0.2
"""A scale is coarse where its marks are more than this share of a value, or of a range, apart."""
_GRADES_MARGIN = 1.5
"""Grades such as 1 to 3 are no measurements, and the next may lie a whole range further out."""
_STEP, _COARSE_STEP = 1.65, 2.05
"""The factor below such a class's range that is always allowed. On a scale so coarse that the
lowest values are only a mark or two, the next mark down may be half."""


@kernel
def gather(
    cells: np.ndarray, codes: np.ndarray, repeats: np.ndarray, count: np.ndarray, ends: np.ndarray
) -> None:
    """Put the lowest values in ends[0, class, column], and the highest, negated, in ends[1]."""
    classes, width, depth = ends.shape[1], ends.shape[2], ends.shape[3]
    # A row and its negative lie side by side, and each lane keeps its lowest values in order.
    lanes = padded(2 * width)
    line, kept = scratch(lanes, np.inf), scratch(classes * depth * lanes, np.inf)
    for row in range(len(cells)):
        c, times = codes[row], repeats[row]
        for j in range(width):
            x = cells[row, j]
            line[j], line[width + j] = x, -x
            count[c, j] += times if x == x else 0.0
        for _ in range(int(min(times, depth))):
            for lane in range(0, lanes, WIDTH):
                value, first = load(line, lane), c * depth * lanes + lane
                if some(value < load(kept, first + (depth - 1) * lanes)):
                    for at in range(first, first + depth * lanes, lanes):
                        old = load(kept, at)
                        lower = value < old
                        store(kept, at, where(lower, value, old))
                        value = where(lower, old, value)
    for c in range(classes):
        for at in range(depth):
            for j in range(width):
                ends[0, c, j, at] = kept[(c * depth + at) * lanes + j]
                ends[1, c, j, at] = kept[(c * depth + at) * lanes + width + j]


@helper
def _fences(
    low: float, high: float, middle: float, margin: float, step: float
) -> tuple[float, float]:
    """How far the next value may lie, given a range of sound ones and a `margin` in such ranges.

    Sizes vary by factors, so positive values get the margin on the scale of logarithms. On the
    plain scale it is doubled, since real tails are longer than normal ones. A long tail at one
    end does not widen the other. `step` is 0, or for a column that keeps clear of 0 the factor
    below its range that is always allowed.
    """
    below = low - 2.0 * margin * min(high - low, 3.0 * (middle - low))
    above = high + 2.0 * margin * (high - low)
    if low > 0.0:
        above = max(above, high * min(min(high / low, (high / middle) ** 3) ** margin, 10.0))
        if step > 0.0:
            factor = min(high / low, (middle / low) ** 2) ** margin
            below = min(max(below, low / max(factor, step)), low / factor)
    elif low == 0.0:
        # Amounts that can be nil span powers of ten, and few values show few of those.
        above = max(above, 10.0 ** min(max(1.0, 3.0 * margin), 6.0) * high)
    return below, above


@helper
def _finest(values: np.ndarray) -> float:
    """The smallest step between rising values."""
    step = np.inf
    for at in range(1, len(values)):
        if 0.0 < values[at] - values[at - 1] < step:
            step = values[at] - values[at - 1]
    return step


@helper
def _margin(count: float, width: int) -> float:
    """After Student's t on the range, which one normal value in ten thousand passes by so much.

    Each of many columns gets more, or some cell of a sound row would often be out.
    """
    return float((0.35 + 40.0 / count**1.5) * (1.0 + 0.4 * np.log(max(width / 6.0, 1.0))))


@kernel
def settle(count: np.ndarray, ends: np.ndarray, sound: np.ndarray, out: np.ndarray) -> None:
    """Fill sound[side, class, column] with the range less its typos, and out[:, column] with the
    lowest and highest sound value of any class and the fences beyond them.

    A range grows from the middle outward for as long as the next value is within its fences.
    """
    classes, width, depth = count.shape[0], count.shape[1], ends.shape[3]
    middles, margins, steps = np.empty(classes), np.empty(classes), np.empty(classes)
    for j in range(width):
        least = floor = np.inf
        most = ceiling = -np.inf
        total = largest = 0.0
        for c in range(classes):
            n = count[c, j]
            a = b = min(depth - 1, int(n // 8)) if n >= 2 * ENOUGH else 0
            if not ends[0, c, j, a] < -ends[1, c, j, b]:
                a = b = 0  # Beside one common value, any other would look wild.
            middles[c] = ends[0, c, j, a] / 2.0 - ends[1, c, j, b] / 2.0
            deviations = np.sqrt(2.0 * np.log(max(n / (a + 1), 2.0))) - 0.75
            tight = middles[c] - ends[0, c, j, a] < _TIGHT * deviations * middles[c]
            finest, core = _finest(ends[0, c, j]), -ends[1, c, j, b] - ends[0, c, j, a]
            steps[c] = tight * (_STEP if finest < _COARSE * ends[0, c, j, a] else _COARSE_STEP)
            margins[c] = _margin(max(n, 1.0), width)
            if n >= 2 * ENOUGH and min(finest, _finest(ends[1, c, j]), core) > _COARSE * core:
                margins[c] = max(margins[c], _GRADES_MARGIN)
            while a > 0 or b > 0:
                low, high = ends[0, c, j, a], -ends[1, c, j, b]
                below, above = _fences(low, high, middles[c], margins[c], steps[c])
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
                below, above = _fences(low, high, middles[c], margins[c], steps[c])
            elif count[c, j] > 0.0 and low > 0.0:
                below, above = low / 3.0, high * 3.0
            elif count[c, j] > 0.0:
                below, above = _fences(
                    least, most, least / 2 + most / 2, _margin(total, width), 0.0
                )
            else:
                continue
            floor, ceiling = min(floor, below), max(ceiling, above)
        if largest < ENOUGH or not least < most:
            floor, ceiling = -np.inf, np.inf
        elif least >= 0.0 and total >= 100.0 and width <= WIDEST:
            floor = max(floor, 0.0)  # So many values, and none negative, are amounts of something.
        out[0, j], out[1, j], out[2, j], out[3, j] = least, most, floor, ceiling
