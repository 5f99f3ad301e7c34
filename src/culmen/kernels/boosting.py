"""Growing boosted trees on binned columns, leaf by leaf, by Newton's method on the log loss.

One tree serves all classes. With two classes only the second has a score to learn. Bin 0 of a
column holds its gaps: a row with a gap stops at that split, and takes the average of its two sides.
"""

import numpy as np

from culmen.kernels.jit import helper, inlined, kernel
from culmen.kernels.lanes import WIDTH, exp, load, log1p, scratch, splat, store, total, where

RATE, RIDGE, LEAST_CURVATURE, ROW_SHARE, COLUMN_SHARE, NOISE = range(6)
"""The places of the settings."""
_GAIN, _COLUMN, _BIN = range(3)


@inlined
def _uniform(state: np.ndarray) -> float:
    """The next number from 0 to 1 of a linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(np.int64(state[0] >> np.uint64(33)) * 2.0**-31)


@helper
def _chances(scores: np.ndarray, truth: np.ndarray, judged: np.ndarray, out: np.ndarray) -> float:
    """Put the probabilities in `out`, and return the log loss under the weights `judged`."""
    classes, pitch = scores.shape
    loss = splat(0.0)
    for row in range(0, pitch, WIDTH):
        top, true, evidence = splat(-np.inf), splat(0.0), splat(0.0)
        for c in range(classes):
            score = load(scores, c * pitch + row)
            top, true = (
                where(score > top, score, top),
                where(load(truth, row) == 1.0 * c, score, true),
            )
        for c in range(classes):
            odds = exp(load(scores, c * pitch + row) - top)
            store(out, c * pitch + row, odds)
            evidence += odds
        loss += load(judged, row) * (top - true + log1p(evidence - 1.0))
        scale = 1.0 / evidence
        for c in range(classes):
            store(out, c * pitch + row, load(out, c * pitch + row) * scale)
    return float(total(loss))


@helper
def _accumulate(
    places: np.ndarray, columns: np.ndarray, rows: np.ndarray, slopes: np.ndarray, sums: np.ndarray
) -> None:
    """Add each row's gradients, and then its curvature, to sums[place] for each of its bins."""
    depth = slopes.shape[1]
    if depth == 2:
        for row in rows:
            gradient, curvature = slopes[row, 0], slopes[row, 1]
            for j in columns:
                at = np.uint64(places[row, j]) * np.uint64(2)
                sums[at] += gradient
                sums[at + np.uint64(1)] += curvature
        return
    for row in rows:
        for j in columns:
            at = np.uint64(places[row, j]) * np.uint64(depth)
            for c in range(depth):
                sums[at + np.uint64(c)] += slopes[row, c]


@inlined
def _gain(squares: float, below: float, others: float, above: float, ridge: float) -> float:
    return (squares * (above + ridge) + others * (below + ridge)) / (
        (below + ridge) * (above + ridge)
    )


@helper
def _best_bin(
    sums: np.ndarray, exact: bool, ridge: float, least: float, whole: np.ndarray, left: np.ndarray
) -> tuple[float, int]:
    """The gain and the bin up to which, or if `exact` at which, one column best divides a leaf.

    The first bin after the gaps holds an exact column's rare levels, which are never asked for.
    """
    depth, bins = len(whole), len(sums) // len(whole)
    last, keep, below, at = depth - 1, 1.0 - exact, 0.0, 0
    before = 0.0
    for c in range(depth):
        before += whole[c] * whole[c] * (c < last)
        left[c] = 0.0
    most = before = before / (whole[last] + ridge)
    curvature, total_gradient, gradient = whole[last], whole[0], 0.0
    for bin_ in range(1 + exact, bins):
        first = np.uint64(bin_ * depth)
        own = sums[first + np.uint64(last)]
        below = below * keep + own
        if depth == 2:
            gradient = gradient * keep + sums[first]
            squares, others = gradient * gradient, (total_gradient - gradient) ** 2
        elif own < 1e-9:
            continue
        else:
            squares = others = 0.0
            for c in range(last):
                left[c] = gradient = left[c] * keep + sums[first + np.uint64(c)]
                squares += gradient * gradient
                others += (whole[c] - gradient) ** 2
        gain = _gain(squares, below, others, curvature - below, ridge)
        # The margin settles ties the same however the sums were rounded.
        if gain > most + 1e-7 and min(below, curvature - below) >= least:
            most, at = gain, bin_
    return most - before, at


@helper
def _best_split(
    sums: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    exact: np.ndarray,
    settings: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
    best: np.ndarray,
) -> None:
    """Find a leaf's best column and bin. Noise on each column's gain gives the others a turn."""
    depth, whole, left, leaf = work.shape[1], work[0], work[1], work[2]
    for c in range(depth):
        leaf[c] = 0.0
        for place in range(starts[columns[0]], starts[np.int64(columns[0]) + 1]):
            leaf[c] += sums[place * depth + c]
    best[_GAIN] = 0.0
    if leaf[depth - 1] < 2 * settings[LEAST_CURVATURE]:
        return
    for j in columns:
        own = sums[starts[j] * depth : starts[np.int64(j) + 1] * depth]
        for c in range(depth):
            whole[c] = leaf[c] - own[c]
        gain, bin_ = _best_bin(
            own, exact[j], settings[RIDGE], settings[LEAST_CURVATURE], whole, left
        )
        gain *= 1.0 + settings[NOISE] * _uniform(state)
        if gain > best[_GAIN] + 1e-7:
            best[_GAIN], best[_COLUMN], best[_BIN] = gain, j, bin_


@helper
def _clear(sums: np.ndarray) -> None:
    for at in range(len(sums)):
        sums[at] = 0.0


@helper
def _subtract(sums: np.ndarray, part: np.ndarray) -> None:
    for at in range(len(sums)):
        sums[at] -= part[at]


@helper
def _divide(
    column: np.ndarray, low: int, high: int, rows: np.ndarray, spare: np.ndarray
) -> tuple[int, int]:
    """Order rows: those whose bin is from `low` to `high`, the others, then the gaps; count the
    first two."""
    staying, leaving, gaps = 0, 0, 0
    for at in range(len(rows)):
        row = rows[at]
        x = column[row]
        rows[np.uint64(staying)] = spare[0, np.uint64(leaving)] = spare[1, np.uint64(gaps)] = row
        stays = (x >= low) & (x <= high)
        staying, gaps = staying + stays, gaps + (x == 0)
        leaving = at + 1 - staying - gaps
    for at in range(leaving):
        rows[staying + at] = spare[0, at]
    for at in range(gaps):
        rows[staying + leaving + at] = spare[1, at]
    return staying, leaving


@helper
def _route(
    column: np.ndarray, low: int, high: int, parent: int, new: int, stop: int, leaves: np.ndarray
) -> None:
    least, most = np.uint16(low), np.uint16(high)
    old, other, gap = np.uint8(parent), np.uint8(new), np.uint8(stop)
    for row in range(len(column)):
        x, leaf = column[row], leaves[row]
        moved = gap if x == 0 else old if (x >= least) & (x <= most) else other
        leaves[row] = moved if leaf == old else leaf


@kernel
def grow(
    bins: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    exact: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    judged: np.ndarray,
    settings: np.ndarray,
    state: np.ndarray,
    scores: np.ndarray,
    splits: np.ndarray,
    value: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Add len(splits) trees to scores[class, row], learning from the rows that have `weights`.

    bins[column, row] is places[row, column] less starts[column]. splits[tree, i] gets (parent,
    column, bin, share) as `trees.py` reads them, and is left as it was if the tree ends sooner.
    value[tree, leaf] gets a score for each class that has one, and losses[tree] the loss of the
    `judged` rows after it.
    """
    (width, count), classes = bins.shape, len(scores)
    most, outputs = value.shape[1], value.shape[2]
    skip, size = classes - outputs, starts[width] * (outputs + 1)
    chances, slopes = np.empty(scores.shape), np.empty((count, outputs + 1))
    sums, best = np.empty((most + 1, size)), np.empty((most, 3))
    rows, spare = np.empty(count + 1, np.uint32), np.empty((2, count + 1), np.uint32)
    columns, leaves = np.empty(width, np.uint32), np.empty(count, np.uint8)
    spans, slots = np.empty((2 * most, 2), np.int64), np.empty(most, np.int64)
    work, newton = np.empty((3, outputs + 1)), np.empty((2 * most, 3, outputs))
    steps = scratch(2 * most, 0.0)
    _chances(scores, truth, judged, chances)
    for tree in range(len(splits)):
        drawn = picked = 0
        for row in range(count):
            rows[np.uint64(drawn)], leaves[row] = row, 0
            drawn += (weights[row] > 0.0) & (_uniform(state) < settings[ROW_SHARE])
        for row in rows[:drawn]:
            curvature = 0.0
            for c in range(outputs):
                chance = chances[c + skip, row]
                slopes[row, c] = weights[row] * ((truth[row] == c + skip) - chance)
                curvature += chance * (1.0 - chance)
            slopes[row, outputs] = weights[row] * curvature / outputs
        wanted = min(width, max(2, int(settings[COLUMN_SHARE] * width + 0.5)))
        for j in range(width):
            if _uniform(state) * (width - j) < wanted - picked:
                columns[picked] = j
                picked += 1
        chosen = columns[:picked]
        _clear(sums[0])
        spans[0, 0], spans[0, 1], slots[0], grown = 0, drawn, 0, 1
        _accumulate(places, chosen, rows[:drawn], slopes, sums[0])
        _best_split(sums[0], chosen, starts, exact, settings, state, work, best[0])
        while grown < most:
            parent = 0
            for leaf in range(1, grown):
                if best[leaf, _GAIN] > best[parent, _GAIN] + 1e-7:
                    parent = leaf
            if best[parent, _GAIN] <= 0.0:
                break
            j, high = int(best[parent, _COLUMN]), int(best[parent, _BIN])
            low, first, last = high if exact[j] else 1, spans[parent, 0], spans[parent, 1]
            staying, leaving = _divide(bins[j], low, high, rows[first:last], spare)
            middle, end, stop = first + staying, first + staying + leaving, most + grown
            spans[parent, 1], spans[grown, 0], spans[grown, 1] = middle, middle, end
            spans[stop, 0], spans[stop, 1] = end, last
            _route(bins[j], low, high, parent, grown, stop, leaves)
            split = splits[tree, grown - 1]
            split[0], split[1], split[2] = parent, j, high
            if grown + 1 < most:
                # Only the smaller side is summed. The larger is what that leaves of the parent.
                small, large = (parent, grown) if staying < leaving else (grown, parent)
                slots[large], slots[small] = slots[parent], grown
                fresh, rest = sums[grown], sums[slots[large]]
                for part in (stop, small):
                    if part == small or end < last:
                        _clear(fresh)
                        _accumulate(
                            places, chosen, rows[spans[part, 0] : spans[part, 1]], slopes, fresh
                        )
                        _subtract(rest, fresh)
                for leaf in (parent, grown):
                    _best_split(
                        sums[slots[leaf]], chosen, starts, exact, settings, state, work, best[leaf]
                    )
            grown += 1
        for node in range(2 * most):
            for c in range(outputs):
                gradient = curvature = mass = 0.0
                if node < grown or most < node < most + grown:
                    for row in rows[spans[node, 0] : spans[node, 1]]:
                        chance = chances[c + skip, row]
                        gradient, mass = gradient + slopes[row, c], mass + weights[row]
                        curvature += weights[row] * chance * (1.0 - chance)
                newton[node, 0, c] = settings[RATE] * gradient / (curvature + settings[RIDGE])
                newton[node, 1, c], newton[node, 2, c] = mass, newton[node, 0, c]
        # From the leaves up, a stop takes the average of its two sides, as a gap will.
        for i in range(grown - 1, 0, -1):
            parent = int(splits[tree, i - 1, 0])
            mass = newton[parent, 1, 0] + newton[i, 1, 0]
            share = splits[tree, i - 1, 3] = newton[parent, 1, 0] / mass
            newton[parent, 1, 0] = mass + newton[most + i, 1, 0]
            for c in range(outputs):
                average = share * newton[parent, 2, c] + (1.0 - share) * newton[i, 2, c]
                newton[parent, 2, c] = newton[most + i, 0, c] = average
        for c in range(outputs):
            for node in range(2 * most):
                steps[node] = newton[node, 0, c]
            for leaf in range(grown):
                value[tree, leaf, c] = steps[leaf]
            for row in range(count):
                scores[c + skip, row] += steps[leaves[row]]
        losses[tree] = _chances(scores, truth, judged, chances)
