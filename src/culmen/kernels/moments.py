"""Per-class sums in one pass.

Every kernel here skips rows whose class code is negative or whose weight is 0; an empty `weights`
means 1 for every row. Values are taken relative to the first one of their class, so a large
offset costs no digits and a constant has exactly no spread.
"""

import numpy as np

from culmen.kernels.jit import helper, inlined, kernel
from culmen.kernels.lanes import WIDTH, load, padded, scratch, some, splat, store, where
from culmen.kernels.strips import address, plain, read_strip


@inlined
def _tally(codes: np.ndarray, weights: np.ndarray, slack: bool, out: np.ndarray) -> None:
    # Four tallies, so that a run of one class does not wait on one cell.
    tally = scratch(4 * len(out) + 4, 0.0)
    for row in range(len(codes)):
        weight = weights[row] if len(weights) else 1.0
        if slack:
            light = min(weight, 1.0)
            weight = light * (1.0 - light)
        tally[np.uint64(4 * codes[row] + 4 + (row & 3))] += weight
    for c in range(len(out)):
        out[c] = tally[4 * c + 4] + tally[4 * c + 5] + tally[4 * c + 6] + tally[4 * c + 7]


@kernel
def class_weights(codes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """The total weight of each class."""
    _tally(codes, weights, False, out)


@kernel
def class_slack(codes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """For each class, the sum of w(1 - w) over its weights below 1."""
    _tally(codes, weights, True, out)


@inlined
def _keep(codes: np.ndarray, weights: np.ndarray, row: int, count: int, kept: np.ndarray) -> None:
    """Note the weight of each row of a strip, and 0 for those that do not count."""
    for r in range(count):
        weight = weights[np.uint64(row + r)] if len(weights) else 1.0
        kept[r] = weight if codes[np.uint64(row + r)] >= 0 else 0.0


@inlined
def _stretch(rows: np.ndarray, kept: np.ndarray, count: int, ends: np.ndarray) -> None:
    """Widen `ends` (all lows, then all highs) to cover the rows that count."""
    wide = len(ends) // 2
    for j in range(0, wide, WIDTH):
        low, high = load(ends, j), load(ends, wide + j)
        for r in range(count):
            if kept[r] > 0.0:
                x = load(rows, r * wide + j)
                low, high = where(x < low, x, low), where(x > high, x, high)
        store(ends, j, low)
        store(ends, wide + j, high)


@helper
def _no_ends(wide: int) -> np.ndarray:
    """The bounds of columns with no value: low above high, and finite so that JSON holds them."""
    ends = scratch(2 * wide, 1e308)
    for j in range(wide):
        ends[wide + j] = -1e308
    return ends


@kernel
def column_moments(
    layout: np.ndarray,
    start: int,
    codes: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Fill out[0:3, class, column] with the observed weight, mean and centred sum of squares."""
    classes, width = out.shape[1], out.shape[2]
    wide = padded(width)
    rows, kept, ends = scratch(WIDTH * wide, 0.0), scratch(plain(WIDTH), 0.0), _no_ends(wide)
    origin, sums = scratch(classes * wide, np.nan), scratch(3 * classes * wide, 0.0)
    for row in range(0, len(codes), WIDTH):
        count = min(WIDTH, len(codes) - row)
        read_strip(layout, start + row, count, address(rows), wide, plain(1))
        _keep(codes, weights, row, count, kept)
        _stretch(rows, kept, count, ends)
        for r in range(count):
            weight = kept[r]
            if weight > 0.0:
                base = codes[np.uint64(row + r)] * wide
                for j in range(0, wide, WIDTH):
                    x, first = load(rows, r * wide + j), load(origin, base + j)
                    if some(first != first):
                        first = where(first == first, first, x)
                        store(origin, base + j, first)
                    d, at = where(x == x, x - first, 0.0), 3 * (base + j)
                    store(sums, at, load(sums, at) + where(x == x, weight, 0.0))
                    store(sums, at + WIDTH, load(sums, at + WIDTH) + d * weight)
                    store(sums, at + 2 * WIDTH, load(sums, at + 2 * WIDTH) + d * weight * d)
    for j in range(width):
        bounds[0, j], bounds[1, j] = ends[j], ends[wide + j]
        for c in range(classes):
            at = 3 * (c * wide + j - j % WIDTH) + j % WIDTH
            seen, linear = sums[at], sums[at + WIDTH]
            out[0, c, j] = seen
            out[1, c, j] = origin[c * wide + j] + linear / seen if seen > 0.0 else 0.0
            out[2, c, j] = sums[at + 2 * WIDTH] - linear / seen * linear if seen > 0.0 else 0.0


@helper
def _add_products(
    rows: np.ndarray, first: int, count: int, width: int, out: np.ndarray, base: int
) -> None:
    """Add the lower triangle of rows.T @ rows to the padded matrix at out[base]."""
    wide = padded(width)
    pitch = wide + 8
    for j in range(0, width, WIDTH):
        for i in range(j, width, 4):
            a = b = c = d = splat(0.0)
            for r in range(count):
                at = first + r * pitch
                x = load(rows, at + j)
                a += x * rows[np.uint64(at + i)]
                b += x * rows[np.uint64(at + i + 1)]
                c += x * rows[np.uint64(at + i + 2)]
                d += x * rows[np.uint64(at + i + 3)]
            at = base + i * wide + j
            store(out, at, load(out, at) + a)
            store(out, at + wide, load(out, at + wide) + b)
            store(out, at + 2 * wide, load(out, at + 2 * wide) + c)
            store(out, at + 3 * wide, load(out, at + 3 * wide) + d)


@kernel
def joint_moments(
    layout: np.ndarray,
    start: int,
    codes: np.ndarray,
    weights: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    scatter: np.ndarray,
    bounds: np.ndarray,
    gappy: np.ndarray,
) -> int:
    """Fill the weight, mean and scatter of complete rows; list the others in `gappy`.

    `scatter` has a matrix for each class, or one that pools them. Return how many rows had gaps.
    """
    classes, width = mean.shape
    wide, groups = padded(width), len(scatter)
    # Rows wait in a bucket for each matrix. Its odd pitch keeps them apart in the cache.
    depth, pitch, square = (64 if groups < 64 else 16), wide + 8, (width + 3) // 4 * 4 * wide
    buckets, filled = scratch(groups * depth * pitch, 0.0), np.zeros(groups, np.int64)
    rows, kept, ends = scratch(WIDTH * wide, 0.0), scratch(plain(WIDTH), 0.0), _no_ends(wide)
    origin, sums = scratch(classes * wide, 0.0), scratch(classes * wide, 0.0)
    products, tally, gaps = scratch(groups * square, 0.0), scratch(classes, 0.0), 0
    for row in range(0, len(codes), WIDTH):
        count = min(WIDTH, len(codes) - row)
        read_strip(layout, start + row, count, address(rows), wide, plain(1))
        _keep(codes, weights, row, count, kept)
        _stretch(rows, kept, count, ends)
        for r in range(count):
            w = kept[r]
            if w == 0.0:
                continue
            whole = True
            for j in range(0, wide, WIDTH):
                x = load(rows, r * wide + j)
                whole &= not some(x != x)
            if not whole:
                gappy[gaps] = row + r
                gaps += 1
                continue
            c = plain(codes[np.uint64(row + r)])
            if tally[np.uint64(c)] == 0.0:
                for j in range(0, wide, WIDTH):
                    store(origin, c * wide + j, load(rows, r * wide + j))
            tally[np.uint64(c)] += w
            g, root = (c if groups > 1 else 0), (np.sqrt(w) if w != 1.0 else 1.0)
            held = filled[np.uint64(g)]
            for j in range(0, wide, WIDTH):
                d = load(rows, r * wide + j) - load(origin, c * wide + j)
                store(sums, c * wide + j, load(sums, c * wide + j) + d * w)
                store(buckets, (g * depth + held) * pitch + j, d * root)
            filled[np.uint64(g)] = (held + 1) & (depth - 1)
            if held + 1 == depth:
                _add_products(buckets, g * depth * pitch, depth, width, products, g * square)
    for g in range(groups):
        _add_products(buckets, g * depth * pitch, filled[g], width, products, g * square)
    for c in range(classes):
        weight[c] = tally[c]
        share, base = (1.0 / tally[c] if tally[c] > 0.0 else 0.0), min(c, groups - 1) * square
        for i in range(width):
            pull = sums[c * wide + i] * share
            mean[c, i] = origin[c * wide + i] + pull
            for j in range(0, i + 1, WIDTH):
                at = base + i * wide + j
                store(products, at, load(products, at) - load(sums, c * wide + j) * pull)
    for g in range(groups):
        for block in range(0, width, 8):
            for i in range(block, width):
                for j in range(block, min(block + 8, i + 1)):
                    scatter[g, i, j] = scatter[g, j, i] = products[g * square + i * wide + j]
    for j in range(width):
        bounds[0, j], bounds[1, j] = ends[j], ends[wide + j]
    return gaps
