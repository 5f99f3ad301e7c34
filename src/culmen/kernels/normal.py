"""Normal and Student-t scores, a strip of rows at a time.

Scores are laid out as (classes, rows padded to whole lanes). Kernels that return a flag return
whether every score is finite; if not, the caller looks for gaps, infinities and overflow.
"""

from typing import Any

import numpy as np

from culmen.kernels.jit import inlined, kernel
from culmen.kernels.lanes import WIDTH, load, log1p, scratch, some, splat, store, where
from culmen.kernels.strips import address, plain, read_strip


@kernel
def independent(
    layout: np.ndarray, start: int, count: int, terms: np.ndarray, out: np.ndarray
) -> bool:
    """Sum `constant - z²` over observed cells; terms[c, j] is (mean, 1/scale, constant)."""
    classes, width = terms.shape[0], terms.shape[1]
    strip, check = scratch(width * WIDTH, 0.0), splat(0.0)
    for row in range(0, count, WIDTH):
        rows = min(WIDTH, count - row)
        read_strip(layout, start + row, rows, address(strip), plain(1), plain(WIDTH))
        for c in range(classes):
            score = splat(0.0)
            for j in range(width):
                x = load(strip, j * WIDTH)
                z = (x - terms[c, j, 0]) * terms[c, j, 1]
                score += where(x == x, terms[c, j, 2] - z * z, 0.0)
            store(out, c * out.shape[1] + row, score)
            check += score * 0.0
    return not some(check != check)


@inlined
def _grown(excess: Any, z: Any) -> Any:
    """(1 + excess)(1 + z²) - 1, with all the digits of a small result."""
    square = z * z
    return excess * (square + 1.0) + square


@kernel
def independent_student(
    layout: np.ndarray, start: int, count: int, terms: np.ndarray, out: np.ndarray
) -> bool:
    """As `independent`, for `constant - power * log(1 + z²)`, with the power fourth in `terms`.

    Neighbours of equal power share one logarithm: `excess` is their product of (1 + z²), less 1.
    The first column of such a run has its length as a fifth entry, and its summed constants next.
    """
    classes, width = terms.shape[0], np.uint64(terms.shape[1])
    strip, check = scratch(terms.shape[1] * WIDTH, 0.0), splat(0.0)
    for row in range(0, count, WIDTH):
        rows = min(WIDTH, count - row)
        read_strip(layout, start + row, rows, address(strip), plain(1), plain(WIDTH))
        sum_ = splat(0.0)
        for at in range(0, len(strip), WIDTH):
            sum_ += load(strip, at)
        whole = not some(sum_ != sum_)
        for c in range(classes):
            score, first, alone = splat(0.0), np.uint64(0), False
            while first < width:
                last = first + np.uint64(1 if alone else terms[c, first, 4])
                excess = constant = splat(0.0)
                if whole and not alone:
                    constant = splat(terms[c, first, 5])
                    for j in range(first, last):
                        z = (load(strip, np.int64(j) * WIDTH) - terms[c, j, 0]) * terms[c, j, 1]
                        excess = _grown(excess, z)
                else:
                    for j in range(first, last):
                        x = load(strip, np.int64(j) * WIDTH)
                        z = where(x == x, (x - terms[c, j, 0]) * terms[c, j, 1], 0.0)
                        excess = _grown(excess, z)
                        constant += where(x == x, terms[c, j, 2], 0.0)
                if not alone and some(excess * 0.0 != 0.0):
                    alone = True  # The product overflowed: take a logarithm for each column.
                    continue
                score += constant - log1p(excess) * terms[c, first, 3]
                first = last
            store(out, c * out.shape[1] + row, score)
            check += score * 0.0
    return not some(check != check)


@kernel
def linear(
    layout: np.ndarray,
    start: int,
    count: int,
    centre: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> bool:
    """slopes @ (x - centre, 1). `slopes` has a row for each class, padded to a multiple of 4."""
    classes, width, pitch = len(out), len(centre), out.shape[1]
    strip, check = scratch(width * WIDTH, 0.0), splat(0.0)
    for row in range(0, count, WIDTH):
        rows = min(WIDTH, count - row)
        read_strip(layout, start + row, rows, address(strip), plain(1), plain(WIDTH))
        for group in range((classes + 3) // 4):
            k = np.uint64(4 * group)
            k1, k2, k3 = k + np.uint64(1), k + np.uint64(2), k + np.uint64(3)
            a, b = splat(slopes[k, width]), splat(slopes[k1, width])
            c, d = splat(slopes[k2, width]), splat(slopes[k3, width])
            for j in range(width):
                x = load(strip, j * WIDTH) - centre[j]
                a += x * slopes[k, j]
                b += x * slopes[k1, j]
                c += x * slopes[k2, j]
                d += x * slopes[k3, j]
            check += (a + b + c + d) * 0.0
            # Backwards, so that a padding class is overwritten by the last real one.
            store(out, min(4 * group + 3, classes - 1) * pitch + row, d)
            store(out, min(4 * group + 2, classes - 1) * pitch + row, c)
            store(out, min(4 * group + 1, classes - 1) * pitch + row, b)
            store(out, 4 * group * pitch + row, a)
    return not some(check != check)


@kernel
def distances(
    layout: np.ndarray,
    start: int,
    count: int,
    centres: np.ndarray,
    whiteners: np.ndarray,
    targets: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Squared Mahalanobis distances: |whiteners[c] @ (x - centres[c])|².

    Whiteners are lower triangular, with rows padded to a multiple of 4. When classes share one,
    a row is whitened once and measured against `targets`, their whitened means.
    """
    width, pitch = centres.shape[1], out.shape[1]
    # A tile of strips stays in cache while each class's matrix passes by once.
    tile = WIDTH * (1 if whiteners.size < 4096 or count <= WIDTH else 8)
    strips, check = scratch(width * tile, 0.0), splat(0.0)
    centred, white = scratch(width * WIDTH, 0.0), scratch((width + 3) * WIDTH, 0.0)
    for first in range(0, count, tile):
        last = min(first + tile, count)
        for row in range(first, last, WIDTH):
            target = address(strips) + 8 * (row - first) * width
            read_strip(layout, start + row, min(WIDTH, last - row), target, plain(1), plain(WIDTH))
        for g in range(len(whiteners)):
            for row in range(first, last, WIDTH):
                for j in range(width):
                    x = load(strips, (row - first) * width + j * WIDTH)
                    store(centred, j * WIDTH, x - centres[g, j])
                distance = splat(0.0)
                for group in range((width + 3) // 4):
                    i = np.uint64(4 * group)
                    i1, i2, i3 = i + np.uint64(1), i + np.uint64(2), i + np.uint64(3)
                    a = b = c = d = splat(0.0)
                    for j in range(min(4 * group + 4, width)):
                        x = load(centred, j * WIDTH)
                        a += x * whiteners[g, i, j]
                        b += x * whiteners[g, i1, j]
                        c += x * whiteners[g, i2, j]
                        d += x * whiteners[g, i3, j]
                    distance += (a * a + b * b) + (c * c + d * d)
                    if len(targets):
                        store(white, 4 * group * WIDTH, a)
                        store(white, (4 * group + 1) * WIDTH, b)
                        store(white, (4 * group + 2) * WIDTH, c)
                        store(white, (4 * group + 3) * WIDTH, d)
                store(out, g * pitch + row, distance)
                check += distance * 0.0
                for k in range(len(targets)):
                    distance = splat(0.0)
                    for j in range(width):
                        z = load(white, j * WIDTH) - targets[k, j]
                        distance += z * z
                    store(out, k * pitch + row, distance)
    return not some(check != check)


@kernel
def to_log_density(scores: np.ndarray, terms: np.ndarray, dimensions: np.ndarray) -> None:
    """Turn distances into log densities in place; terms[class] is (constant, 1/scale², dof).

    A dof of 0 stands for the normal. `dimensions` holds lanes for every strip, or one set for all.
    """
    pitch = scores.shape[1]
    for c in range(len(scores)):
        constant, factor, dof = terms[c, 0], terms[c, 1], terms[c, 2]
        for row in range(0, pitch, WIDTH):
            distance = load(scores, c * pitch + row) * factor
            if dof > 0.0:
                power = load(dimensions, row if len(dimensions) == pitch else 0) + dof
                distance = log1p(distance * (1.0 / dof)) * power
            store(scores, c * pitch + row, constant - 0.5 * distance)
