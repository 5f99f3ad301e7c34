"""k-means within each class. Rows and centres have columns padded with zeros to whole lanes."""

import numpy as np

from culmen.kernels.jit import inlined, kernel
from culmen.kernels.lanes import WIDTH, load, splat, store, total


@inlined
def _distance(rows: np.ndarray, row: int, centres: np.ndarray, centre: int) -> float:
    wide, sum_ = rows.shape[1], splat(0.0)
    for j in range(0, wide, WIDTH):
        step = load(rows, row * wide + j) - load(centres, centre * wide + j)
        sum_ += step * step
    return float(total(sum_))


@kernel
def assign(
    rows: np.ndarray, codes: np.ndarray, centres: np.ndarray, edges: np.ndarray, out: np.ndarray
) -> None:
    """Each row's nearest centre among edges[c] to edges[c + 1], for its class c; else -1."""
    for row in range(len(rows)):
        best, least = -1, np.inf
        if codes[row] >= 0:
            for centre in range(edges[codes[row]], edges[codes[row] + 1]):
                distance = _distance(rows, row, centres, centre)
                # The margin settles ties, which are common in whole numbers, the same in any unit.
                if distance < least * (1.0 - 1e-9) or best < 0:
                    best, least = centre, distance
        out[row] = best


@kernel
def recentre(
    rows: np.ndarray, parts: np.ndarray, weights: np.ndarray, centres: np.ndarray, sizes: np.ndarray
) -> None:
    """Move each centre to the mean of its rows, and count them. Both outputs begin as zeros."""
    wide, mass = rows.shape[1], np.zeros(len(sizes))
    for row in range(len(rows)):
        part = parts[row]
        if part >= 0:
            sizes[part] += 1.0
            mass[part] += weights[row]
            share = weights[row] / mass[part]
            for j in range(0, wide, WIDTH):
                mean = load(centres, part * wide + j)
                store(centres, part * wide + j, mean + (load(rows, row * wide + j) - mean) * share)
