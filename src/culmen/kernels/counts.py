"""Tallies and scores for categories and counts. Conventions are as in `moments` and `normal`."""

import numpy as np

from culmen.kernels.jit import kernel
from culmen.kernels.lanes import WIDTH, load, scratch, splat, store, where
from culmen.kernels.strips import address, plain, read_strip


@kernel
def tally_levels(
    layout: np.ndarray,
    start: int,
    codes: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each row's weight to out[class, edges[column] + level]."""
    strip = scratch(len(layout) * WIDTH, 0.0)
    for row in range(0, len(codes), WIDTH):
        rows = min(WIDTH, len(codes) - row)
        read_strip(layout, start + row, rows, address(strip), plain(1), plain(WIDTH))
        for r in range(rows):
            c, weight = codes[row + r], (weights[row + r] if len(weights) else 1.0)
            if c >= 0:
                for j in range(len(layout)):
                    level = strip[j * WIDTH + r]
                    if 0.0 <= level < edges[j + 1] - edges[j]:
                        out[np.uint64(c), np.uint64(edges[j] + np.int64(level))] += weight


@kernel
def score_levels(
    layout: np.ndarray,
    start: int,
    count: int,
    edges: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum table[edges[column] + level, class] over the observed cells; classes are padded."""
    width, wide = len(layout), table.shape[1]
    strip, sums = scratch(width * WIDTH, 0.0), scratch(plain(WIDTH * WIDTH), 0.0)
    for row in range(0, count, WIDTH):
        rows = min(WIDTH, count - row)
        read_strip(layout, start + row, rows, address(strip), plain(1), plain(WIDTH))
        for first in range(0, wide, WIDTH):
            for r in range(WIDTH):
                score = splat(0.0)
                for j in range(width):
                    level = strip[j * WIDTH + r]
                    if 0.0 <= level < edges[j + 1] - edges[j]:
                        score += load(table, (edges[j] + np.int64(level)) * wide + first)
                store(sums, r * WIDTH, score)
            for c in range(min(WIDTH, len(out) - first)):
                for r in range(WIDTH):
                    out[np.uint64(first + c), np.uint64(row + r)] = sums[r * WIDTH + c]


@kernel
def score_poisson(
    layout: np.ndarray, start: int, count: int, terms: np.ndarray, out: np.ndarray
) -> bool:
    """Sum x log(rate) - rate over the observed cells; terms[class, column] is (rate, log rate).

    Return whether every count is finite and not negative.
    """
    classes, width = terms.shape[0], terms.shape[1]
    strip, fine = scratch(width * WIDTH, 0.0), True
    for row in range(0, count, WIDTH):
        rows = min(WIDTH, count - row)
        read_strip(layout, start + row, rows, address(strip), plain(1), plain(WIDTH))
        for at in range(width * WIDTH):
            fine &= not ((strip[at] < 0.0) | (strip[at] > 1e300))
        for c in range(classes):
            score = splat(0.0)
            for j in range(width):
                x = load(strip, j * WIDTH)
                score += where(x == x, x * terms[c, j, 1] - terms[c, j, 0], 0.0)
            store(out, c * out.shape[1] + row, score)
    return fine


@kernel
def tally_sparse(
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Add the rows of a CSR matrix to out[class]. Return whether every entry is a valid count."""
    for row in range(len(codes)):
        c, weight = codes[row], (weights[row] if len(weights) else 1.0)
        if c >= 0 and weight > 0.0:
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                count, j = counts[at], np.uint64(columns[at])
                if count < 0 or count > 1e300 or j >= np.uint64(out.shape[1]):
                    return False
                if count == count:
                    out[np.uint64(c), j] += count * weight
    return True


@kernel
def score_sparse(
    starts: np.ndarray, columns: np.ndarray, counts: np.ndarray, table: np.ndarray, out: np.ndarray
) -> bool:
    """A CSR matrix times table[column, class], which has WIDTH spare cells after its end."""
    classes, sums = len(out), scratch(plain(WIDTH), 0.0)
    width = np.uint64((len(table) - WIDTH) // classes)
    for row in range(len(starts) - 1):
        for first in range(0, classes, WIDTH):
            score = splat(0.0)
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                count = np.float64(counts[at])
                if count < 0.0 or count > 1e300 or np.uint64(columns[at]) >= width:
                    return False
                if count == count:
                    score += load(table, np.int64(columns[at]) * classes + first) * count
            store(sums, 0, score)
            for c in range(min(WIDTH, classes - first)):
                out[np.uint64(first + c), row] = sums[c]
    return True
