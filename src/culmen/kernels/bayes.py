"""Bayes' rule in log space, on scores laid out as (classes, rows padded to whole lanes)."""

import numpy as np

from culmen.kernels.jit import kernel
from culmen.kernels.lanes import WIDTH, exp, load, log1p, scratch, splat, store, total, where


@kernel
def posterior(scores: np.ndarray, log_priors: np.ndarray, as_log: bool, out: np.ndarray) -> None:
    """Fill out[row, class] with prior x likelihood over its sum, or with the log of that."""
    (count, classes), pitch = out.shape, scores.shape[1]
    strip = scratch(classes * WIDTH, 0.0)
    for row in range(0, count, WIDTH):
        # The largest likelihood comes off first, or far rows would round the prior away.
        top = best = splat(-np.inf)
        for c in range(classes):
            if log_priors[c] > -np.inf:
                score = load(scores, c * pitch + row)
                top = where(score > top, score, top)
        for c in range(classes):
            joint = load(scores, c * pitch + row) - top + log_priors[c]
            store(strip, c * WIDTH, joint)
            best = where(joint > best, joint, best)
        evidence = splat(0.0)
        for c in range(classes):
            joint = load(strip, c * WIDTH) - best
            odds = exp(joint)
            evidence += odds
            store(strip, c * WIDTH, joint if as_log else odds)
        scale = log1p(evidence - 1.0) if as_log else 1.0 / evidence
        for c in range(classes):
            value = load(strip, c * WIDTH)
            store(strip, c * WIDTH, value - scale if as_log else value * scale)
        rows = min(WIDTH, count - row)
        if classes < 8:
            for c in range(classes):
                for r in range(rows):
                    out[np.uint64(row + r), c] = strip[c * WIDTH + r]
        else:
            for r in range(rows):
                for c in range(classes):
                    out[np.uint64(row + r), c] = strip[c * WIDTH + r]


@kernel
def mix(scores: np.ndarray, log_shares: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    """out[c] = log of the sum of share x likelihood over parts edges[c] to edges[c + 1]."""
    pitch = scores.shape[1]
    for c in range(len(out)):
        for row in range(0, pitch, WIDTH):
            top, sum_ = splat(-np.inf), splat(0.0)
            for part in range(edges[c], edges[c + 1]):
                score = load(scores, part * pitch + row) + log_shares[part]
                top = where(score > top, score, top)
            for part in range(edges[c], edges[c + 1]):
                sum_ += exp(load(scores, part * pitch + row) + log_shares[part] - top)
            store(out, c * pitch + row, top + log1p(sum_ - 1.0))


@kernel
def add_posteriors(
    scores: np.ndarray, count: int, factor: float, log_priors: np.ndarray, out: np.ndarray
) -> None:
    """Add to out[class] the probabilities of `count` rows, with the scores times `factor`."""
    classes, pitch = scores.shape
    strip, sums = scratch(classes * WIDTH, 0.0), scratch(classes * WIDTH, 0.0)
    for row in range(0, count, WIDTH):
        top, evidence = splat(-np.inf), splat(0.0)
        for c in range(classes):
            score = load(scores, c * pitch + row)
            top = where(score > top, score, top)
        for c in range(classes):
            odds = exp((load(scores, c * pitch + row) - top) * factor + log_priors[c])
            store(strip, c * WIDTH, odds)
            evidence += odds
        for c in range(classes):
            store(strip, c * WIDTH, load(strip, c * WIDTH) / evidence)
            strip[c * WIDTH + min(count - row, WIDTH) : (c + 1) * WIDTH] = 0.0
            store(sums, c * WIDTH, load(sums, c * WIDTH) + load(strip, c * WIDTH))
    for c in range(classes):
        out[c] += total(load(sums, c * WIDTH))
