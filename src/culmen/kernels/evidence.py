"""Fitting evidence weights to held-out scores."""

import numpy as np

from culmen.kernels.jit import helper, kernel
from culmen.kernels.lanes import WIDTH, exp, load, log1p, scratch, splat, store, total, where
from culmen.kernels.strips import plain


@helper
def _expand(
    scores: np.ndarray, base: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> float:
    """The log loss at `weights`; out[0] gets its gradient and out[1:] its Hessian."""
    sources, classes, pitch = scores.shape
    odds, means = scratch(classes * WIDTH, 0.0), scratch(sources * WIDTH, 0.0)
    centred = scratch(sources * classes * WIDTH, 0.0)
    sums, loss = scratch((sources + 1) * sources * WIDTH, 0.0), splat(0.0)
    for row in range(0, pitch, WIDTH):
        top, evidence, weight = splat(-np.inf), splat(0.0), load(rows, row)
        for c in range(classes):
            joint = load(base, c * pitch + row)
            for a in range(sources):
                joint += load(scores, (a * classes + c) * pitch + row) * weights[a]
            store(odds, c * WIDTH, joint)
            top = where(joint > top, joint, top)
        for c in range(classes):
            chance = exp(load(odds, c * WIDTH) - top)
            store(odds, c * WIDTH, chance)
            evidence += chance
        loss += weight * (top + log1p(evidence - 1.0))
        scale = 1.0 / evidence
        for a in range(sources):
            mean = splat(0.0)
            for c in range(classes):
                mean += load(odds, c * WIDTH) * load(scores, (a * classes + c) * pitch + row)
            mean *= scale
            store(means, a * WIDTH, mean)
            store(sums, a * WIDTH, load(sums, a * WIDTH) + weight * mean)
            for c in range(classes):
                score = load(scores, (a * classes + c) * pitch + row)
                store(centred, (a * classes + c) * WIDTH, score - mean)
        for c in range(classes):
            share = load(odds, c * WIDTH) * scale * weight
            for a in range(sources):
                own = load(centred, (a * classes + c) * WIDTH) * share
                for b in range(a + 1):
                    at = ((a + 1) * sources + b) * WIDTH
                    store(sums, at, load(sums, at) + own * load(centred, (b * classes + c) * WIDTH))
    for a in range(sources):
        out[0, a] = total(load(sums, a * WIDTH))
        for b in range(a + 1):
            out[a + 1, b] = out[b + 1, a] = total(load(sums, ((a + 1) * sources + b) * WIDTH))
    return float(total(loss))


@kernel
def fit_weights(
    scores: np.ndarray,
    base: np.ndarray,
    rows: np.ndarray,
    ridge: np.ndarray,
    floor: np.ndarray,
    tolerance: float,
    weights: np.ndarray,
) -> float:
    """Move `weights` to the least log loss plus w' ridge w / 2, with w >= floor; return that least.

    scores[source, class, row] and the log priors base[class, row] are 0 at each row's true class.
    `rows` holds row weights, 0 in the padding. Newton's method, with steps halved until they help.
    """
    sources = len(weights)
    local, trial = np.empty((sources + 1, sources)), scratch(sources, 0.0)
    step, slope = scratch(sources, 0.0), scratch(sources, 0.0)
    least = np.inf
    for _ in range(plain(80)):
        for a in range(sources):
            trial[a] = weights[a] + step[a]
        loss = _expand(scores, base, rows, trial, local)
        for a in range(sources):
            for b in range(sources):
                loss += 0.5 * trial[a] * ridge[a, b] * trial[b]
                local[0, a] += ridge[a, b] * trial[b]
                local[a + 1, b] += ridge[a, b]
        if not loss <= least + 1e-12 * abs(least):
            for a in range(sources):
                step[a] *= 0.25
            continue
        least = loss
        for a in range(sources):
            weights[a], step[a], slope[a] = trial[a], 0.0, local[0, a]
        # The bounded Newton step, by coordinate descent.
        for _ in range(2000):
            moved = 0.0
            for a in range(sources):
                move = max(-slope[a] / local[a + 1, a], floor[a] - weights[a] - step[a])
                step[a] += move
                moved += move * move * local[a + 1, a]
                for b in range(sources):
                    slope[b] += move * local[a + 1, b]
            if moved < 1e-10 * tolerance:
                break
        gain = 0.0
        for a in range(sources):
            gain -= 0.5 * step[a] * (slope[a] + local[0, a])
        if gain < tolerance:
            for a in range(sources):
                weights[a] = max(weights[a] + step[a], floor[a])
            return least - gain
    return least
