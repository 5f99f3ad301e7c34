"""Conditional means of missing cells, through the precision matrix.

With precision P and missing cells M, their mean given the rest is mu_M - P_MM⁻¹ P_MO (x_O - mu_O)
and their covariance is P_MM⁻¹. So a row costs what its few gaps cost.
"""

import numpy as np

from culmen.kernels.jit import helper, kernel
from culmen.kernels.lanes import WIDTH, load, scratch, splat, store, total, where
from culmen.kernels.strips import plain


@helper
def _invert(
    precision: np.ndarray, g: int, missing: np.ndarray, size: int, inverse: np.ndarray
) -> float:
    """Put P_MM⁻¹ in `inverse` by sweeping each pivot, and return log det P_MM."""
    for a in range(size):
        for b in range(size):
            inverse[a, b] = precision[g, missing[a], missing[b]]
    log_det, product = 0.0, 1.0
    for k in range(size):
        pivot = inverse[k, k]
        product *= pivot
        if not 1e-100 < product < 1e100:
            log_det, product = log_det + np.log(product), 1.0
        scale = 1.0 / pivot
        inverse[k, k] = 1.0
        for b in range(size):
            inverse[k, b] *= scale
        for a in range(size):
            if a != k:
                factor = inverse[a, k]
                inverse[a, k] = 0.0
                for b in range(size):
                    inverse[a, b] -= factor * inverse[k, b]
    return float(log_det + np.log(product))


@kernel
def complete(
    rows: np.ndarray,
    fresh: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    filled: np.ndarray,
    log_dets: np.ndarray,
    doubt: np.ndarray,
) -> None:
    """Copy `rows` to `filled`, with each gap at its conditional mean in the class `codes[row]`.

    `fresh` marks rows whose class or gaps differ from the row before. `rows`, `filled`, `mean`
    and `precision` (one matrix, or one for each class) have columns padded with zeros to whole
    lanes. `log_dets` gets log det P_MM. If there are `weights`, the weighted conditional
    covariances are added to `doubt`.
    """
    width, wide = precision.shape[1], precision.shape[2]
    missing, inverse = np.empty(width + 1, np.uint64), np.empty((width, width))
    centred, pulls = scratch(wide, 0.0), scratch(width, 0.0)
    size, log_det, waiting = plain(0), 0.0, 0.0
    for row in range(len(rows)):
        c = np.uint64(codes[row])
        g = plain(codes[row] if len(precision) > 1 else 0)
        if row == 0 or fresh[row]:
            size = 0
            for j in range(width):
                missing[np.uint64(size)] = j
                size += rows[row, j] != rows[row, j]
            log_det = _invert(precision, g, missing, size, inverse)
        log_dets[row] = log_det
        for j in range(0, wide, WIDTH):
            x = load(rows, row * wide + j)
            store(filled, row * wide + j, x)
            store(centred, j, where(x == x, x - load(mean, np.int64(c) * wide + j), 0.0))
        for a in range(size):
            pull, base = splat(0.0), (g * width + np.int64(missing[a])) * wide
            for j in range(0, wide, WIDTH):
                pull += load(precision, base + j) * load(centred, j)
            pulls[a] = total(pull)
        for a in range(size):
            shift = 0.0
            for b in range(size):
                shift += inverse[a, b] * pulls[b]
            filled[row, missing[a]] = mean[c, missing[a]] - shift
        if len(weights):
            waiting += weights[row]
            if row + 1 == len(rows) or fresh[row + 1]:
                for a in range(size):
                    for b in range(size):
                        doubt[g, missing[a], missing[b]] += waiting * inverse[a, b]
                waiting = 0.0
