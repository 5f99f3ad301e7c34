"""Cutting clusters in two. Rows and directions have columns padded with zeros to whole lanes."""

import numpy as np

from culmen.kernels.jit import helper, inlined, kernel
from culmen.kernels.lanes import WIDTH, load, scratch, splat, store, total
from culmen.kernels.strips import plain

_TURNS, _ROUNDS = 2, 6
"""Of the power method, and then of 2-means. A cut need only be roughly right."""
STEPS = 15.0
"""A direction holds whole numbers up to this, which is too coarse to give a row away."""
_NUDGE = 1.0 + 1e-7
"""Settles ties, which are common in whole numbers, the same in any unit."""


@inlined
def _dot(rows: np.ndarray, row: int, directions: np.ndarray, at: int) -> float:
    wide, sum_ = rows.shape[1], splat(0.0)
    for j in range(0, wide, WIDTH):
        sum_ += load(rows, row * wide + j) * load(directions, at * wide + j)
    return float(total(sum_))


@inlined
def _add(rows: np.ndarray, row: int, factor: float, sums: np.ndarray) -> None:
    wide = rows.shape[1]
    for j in range(0, wide, WIDTH):
        store(sums, j, load(sums, j) + load(rows, row * wide + j) * factor)


@helper
def _centre(rows: np.ndarray, weights: np.ndarray, mean: np.ndarray) -> int:
    """Take their mean off the rows, and return the one that lies farthest out."""
    mass, farthest, most = 0.0, 0, 0.0
    for row in range(len(rows)):
        mass += weights[row]
        _add(rows, row, weights[row], mean)
    for j in range(len(mean)):
        mean[j] /= mass
    for row in range(len(rows)):
        for j in range(len(mean)):
            rows[row, j] -= mean[j]
        square = _dot(rows, row, rows, row)
        if square > most * _NUDGE:
            farthest, most = row, square
    return farthest if most > 1e-12 else -1


@helper
def _round(direction: np.ndarray, steps: float) -> None:
    largest = 1e-300
    for x in direction:
        largest = max(largest, abs(x))
    for j in range(len(direction)):
        direction[j] = np.rint(direction[j] / largest * steps * _NUDGE)


@helper
def _halves(
    rows: np.ndarray, weights: np.ndarray, direction: np.ndarray, cut: float, sums: np.ndarray
) -> tuple[int, float, float]:
    """How many centred rows lie above a cut, and the factors that turn their sum into the mean of
    each side."""
    count, below, above = 0, 1e-300, 1e-300
    for j in range(len(sums)):
        sums[j] = 0.0
    for row in range(len(rows)):
        side = _dot(rows, row, direction, plain(0)) > cut
        count, above, below = (
            count + side,
            above + weights[row] * side,
            below + weights[row] * (not side),
        )
        _add(rows, row, weights[row] * side, sums)
    return count, -1.0 / below, 1.0 / above


@kernel
def bisect(
    rows: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    fewest: int,
    directions: np.ndarray,
    cuts: np.ndarray,
) -> None:
    """Find a plane across each cluster, by 2-means from its principal axis.

    Cluster m is rows edges[m] to edges[m + 1], which are overwritten. Its cut is left as it was
    unless each side has `fewest` rows.
    """
    wide = rows.shape[1]
    sums = scratch(wide, 0.0)
    for m in range(len(cuts)):
        if edges[m + 1] - edges[m] < 2 * fewest:
            continue
        part, mass = rows[edges[m] : edges[m + 1]], weights[edges[m] : edges[m + 1]]
        mean, direction, cut = scratch(wide, 0.0), directions[m], 0.0
        farthest = _centre(part, mass, mean)
        if farthest < 0:
            continue
        for j in range(wide):
            sums[j] = part[farthest, j]
        for step in range(_TURNS + _ROUNDS):
            low = high = 0.0
            if step > _TURNS:
                count, low, high = _halves(part, mass, direction, cut, sums)
                if min(count, len(part) - count) < fewest:
                    break
            elif step:
                for j in range(wide):
                    sums[j] = 0.0
                for row in range(len(part)):
                    _add(part, row, mass[row] * _dot(part, row, direction, plain(0)), sums)
            for j in range(wide):
                direction[j] = sums[j]
            _round(direction, STEPS)
            cut = 1e-6
            for j in range(wide):
                cut += direction[j] * sums[j] * (low + high) / 2
        # 2-means is drawn to a stray row. A cut through the mean is not.
        for tried in (cut, 1e-6):
            count = _halves(part, mass, direction, tried, sums)[0]
            if min(count, len(part) - count) >= fewest:
                cuts[m] = tried
                for j in range(wide):
                    cuts[m] += direction[j] * mean[j]
                break


@kernel
def descend(
    rows: np.ndarray,
    directions: np.ndarray,
    cuts: np.ndarray,
    firsts: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Move each row from its cluster m to firsts[m], or to the next one if it is above the cut."""
    for row in range(len(rows)):
        m = parts[row]
        if m >= 0:
            parts[row] = firsts[m] + (_dot(rows, row, directions, m) > cuts[m])


@kernel
def extend_ends(rows: np.ndarray, parts: np.ndarray, weights: np.ndarray, ends: np.ndarray) -> None:
    """Lower ends[part, 0] to each row that has some weight, and ends[part, 1] to its negative."""
    for row in range(len(rows)):
        m = parts[row]
        if m >= 0 and weights[row] > 0.0:
            for j in range(rows.shape[1]):
                ends[m, 0, j] = min(ends[m, 0, j], rows[row, j])
                ends[m, 1, j] = min(ends[m, 1, j], -rows[row, j])
