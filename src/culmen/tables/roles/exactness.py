"""Whether a column is one formula of some others in each class, to within its rounding."""

from itertools import combinations_with_replacement

import numpy as np

SPARE = 4
"""The rows that a class must have beyond the terms of its formula."""
UNEXPLAINED = 0.01
"""The share of its variance that rounding may leave of a computed column."""
_KEPT = 0.95
"""The share of rows that must obey. Somebody may have typed over the others."""
APART = 5.0
"""How many times worse than a formula for each class one for all must fit."""


def linear_error(
    raw: np.ndarray, codes: np.ndarray, in_logs: bool
) -> tuple[float, np.ndarray] | None:
    """What a line of the rest leaves of the first column; and each one's rounding error."""
    cells, width = np.log(raw) if in_logs else raw, raw.shape[1]
    classes = [np.flatnonzero(codes == c) for c in np.unique(codes)]
    classes = [rows for rows in classes if len(rows) >= width + SPARE]
    if len(classes) < 2 or len(np.unique(raw[:, 0])) < 8:
        return None
    noise = _steps(raw) / np.sqrt(12) / (np.median(raw, axis=0) if in_logs else 1.0)
    errors, roundings, spreads, kept, needed = [], [], [], [], []
    for rows in classes:
        rows = rows[_obeying(cells[rows, 0], cells[rows, 1:])]
        slopes, residuals = regress(cells[rows, 0], cells[rows, 1:])
        errors.append(np.sqrt(residuals @ residuals / (len(rows) - width)))
        roundings.append(noise * abs(np.append(1.0, slopes)))
        if errors[-1] > 1.6 * np.linalg.norm(roundings[-1]):
            return None
        spreads.append(cells[rows, 0].std())
        kept.append(rows)
        parts = abs(slopes) * cells[rows, 1:].std(axis=0)
        needed.append(np.append(True, parts > 3 * errors[-1] + 1e-6 * spreads[-1] + 1e-12))
    error, rows = float(np.sqrt(np.mean(np.square(errors)))), np.concatenate(kept)
    if not error < np.sqrt(UNEXPLAINED * np.mean(np.square(spreads))):
        return None
    # One curved formula is nearly straight within each class, and differently so.
    common = regress(cells[rows, 0], _curves(raw[rows, 1:], len(rows) // 3))[1]
    if common.std() < APART * error + 1e-6 * abs(cells[rows, 0]).max():
        return None
    # An input that some class's formula does without cannot be what that formula gives.
    return error, np.where(np.all(needed, axis=0), np.mean(roundings, axis=0), np.inf)


def curved_error(y: np.ndarray, x: np.ndarray, codes: np.ndarray) -> float | None:
    """What a polynomial for each class leaves of `y`, if that is rounding and no more."""
    classes = [np.flatnonzero(codes == c) for c in np.unique(codes)]
    if len(classes) < 2:
        return None
    for degree in (3, 2, 1):
        terms = _polynomial(x, degree)
        large = [rows for rows in classes if len(rows) >= 2 * terms.shape[1] + 2 * SPARE]
        if len(large) > 1:
            break
    if len(large) < 2 or len(np.unique(y)) < 8:
        return None
    rows, rounding = np.concatenate(large), _steps(y[:, None])[0] / np.sqrt(12)
    errors = []
    for members in large:
        residuals = regress(y[members], terms[members])[1]
        errors.append(np.sqrt(residuals @ residuals / (len(members) - terms.shape[1] - 1)))
        if errors[-1] > max(min(1.2 * rounding, 0.35 * y[members].std()), 0.02 * y[members].std()):
            return None
    # Where the inputs tell the classes apart, one formula could pass for two.
    terms, first = _polynomial(x[rows], degree + 1), (codes[rows] == codes[rows[0]]) * 1.0
    if regress(first, terms)[1].var() < 0.15 * first.var():
        return None
    common = regress(y[rows], terms)[1].std()
    return float(max(errors)) if common > 2.5 * max(errors) + 0.05 * y[rows].std() else None


def regress(y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and residuals."""
    size = abs(x).max(axis=0)
    x, y = x - x.mean(axis=0), y - y.mean()
    reach = abs(x).max(axis=0)
    scale = np.where(reach > 1e-13 * size, reach, np.inf)
    slopes = np.linalg.lstsq(x / scale, y, rcond=1e-12)[0] / scale
    return slopes, y - x @ slopes


def _obeying(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The rows that fit a regression best."""
    return np.argsort(abs(regress(y, x)[1]))[: int(np.ceil(_KEPT * len(y)))]


def _steps(cells: np.ndarray) -> np.ndarray:
    """The last decimal place of each column; at the finest, that of single precision."""
    size = abs(cells).max(axis=0)
    steps = 2e-7 * size
    for places in range(8, -1, -1):
        on_grid = (abs(cells - np.round(cells, places)) <= 1e-7 * abs(cells)).all(axis=0)
        steps = np.where(on_grid, np.maximum(10.0**-places, 2e-7 * size), steps)
    return np.asarray(steps)


def _curves(x: np.ndarray, most: int) -> np.ndarray:
    """Terms in which any smooth function of a few columns can be written, the plainest first."""
    z = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-300)
    first, second = np.triu_indices(x.shape[1])
    terms = [x, np.log(x[:, (x > 0).all(axis=0)]), z[:, first] * z[:, second], z**3]
    return np.column_stack(terms)[:, : max(most, 2 * x.shape[1])]


def _polynomial(x: np.ndarray, degree: int) -> np.ndarray:
    z = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-300)
    z = np.column_stack([np.ones(len(z)), z])
    factors = list(combinations_with_replacement(range(z.shape[1]), degree))[1:]
    return np.asarray(z[:, factors].prod(axis=2))
