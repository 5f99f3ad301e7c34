"""Columns that were computed from the class, such as a body mass by a formula for each sex.

Such a column follows from others within each class as exactly as its rounding allows, and no one
formula serves all the classes. Linear formulas are looked for, and linear ones in logarithms,
which are products, ratios and powers; then any smooth one of a few columns, as a polynomial.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from culmen.tables.roles.exactness import (
    APART,
    SPARE,
    UNEXPLAINED,
    curved_error,
    linear_error,
    regress,
)
from culmen.tables.roles.survey import Survey

_CLASSES, _ROWS, _COLUMNS = 8, 400, 200
"""How much of a table is looked at: the largest classes, rows of each, columns from both ends."""
_INPUTS, _GAPPY_INPUTS = 10, 4
_GAPPY_UNEXPLAINED = 0.15
"""Correlations over different rows disagree, so with gaps more formulas get a closer look."""
_CURVED_INPUTS, _CURVED_TRIES = 4, 8
_CURVED_UNEXPLAINED = 0.15
"""The share of its variance that a straight line may leave of a curved formula."""


class _Formula(NamedTuple):
    """The first of `columns` as a function of the rest."""

    columns: list[int]
    error: float
    rounding: np.ndarray
    """The error that each column's rounding could cause; infinite if it is surely an input."""


def computed_from_class(survey: Survey) -> dict[str, list[str]]:
    """Each such column's name, and the names of those that it was computed from."""
    columns = [column for column in survey.columns if not column.is_text]
    if len(columns) > _COLUMNS:
        columns = columns[: _COLUMNS // 2] + columns[-_COLUMNS // 2 :]
    sizes = np.bincount(survey.codes + 1, minlength=survey.classes + 1)[1:]
    largest = [c for c in np.argsort(-sizes, kind="stable")[:_CLASSES] if sizes[c] >= SPARE + 2]
    if len(columns) < 2 or len(largest) < 2:
        return {}
    rows = [np.flatnonzero(survey.codes == c)[:: 1 + (sizes[c] - 1) // _ROWS] for c in largest]
    cells = np.column_stack([column.values[np.concatenate(rows)] for column in columns])
    cells[~(abs(cells) < 1e100)] = np.nan
    codes = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    found: dict[str, list[str]] = {}
    while len(columns) > 1 and (formula := _class_formula(cells, codes)):
        culprit = _culprit(formula, cells, codes)
        inputs = sorted(set(formula.columns) - {culprit})
        found[columns[culprit].name] = [columns[j].name for j in inputs]
        del columns[culprit]
        cells = np.delete(cells, culprit, axis=1)
    return found


def sibling_indicators(survey: Survey) -> list[str]:
    """Where a two-class target is one 0/1 column of a category: the others, which spell it out."""
    rows = survey.codes >= 0
    if survey.classes != 2:
        return []
    flags = [
        column
        for column in survey.columns
        if not column.is_text and column.distinct.tolist() == [0, 1]
    ]
    for c in (0, 1):
        rest = rows & (survey.codes != c)
        excluded = [flag for flag in flags if not (flag.values[survey.codes == c] == 1).any()]
        excluded = [flag for flag in excluded if flag.present[rest].all()][:_COLUMNS]
        if len(excluded) > 1 and rest.sum() > 5 * len(excluded):
            cells = np.column_stack([flag.values[rest] for flag in excluded])
            slopes = np.linalg.lstsq(cells, np.ones(len(cells)))[0]
            siblings = [
                flag.name for flag, b in zip(excluded, slopes, strict=True) if abs(b) > 1e-6
            ]
            if (
                len(siblings) > 1
                and np.allclose(cells @ slopes, 1.0)
                and not cells.all(axis=0).any()
            ):
                return siblings
    return []


def _class_formula(cells: np.ndarray, codes: np.ndarray) -> _Formula | None:
    positive = ~(cells <= 0).any(axis=0)
    logs = np.log(np.where(positive, cells, 1.0))
    for space in (cells, logs):
        for columns in _proposals(space, codes, _INPUTS, UNEXPLAINED, APART):
            rows = np.flatnonzero(~np.isnan(cells[:, columns]).any(axis=1))
            if fit := linear_error(cells[rows][:, columns], codes[rows], space is logs):
                return _Formula(columns, *fit)
    return _curved_formula(cells, np.where(positive, logs, cells), codes)


def _curved_formula(cells: np.ndarray, logs: np.ndarray, codes: np.ndarray) -> _Formula | None:
    """Such as body fat from mass over height squared, plus age, less so much for a man."""
    proposed = _proposals(logs, codes, _CURVED_INPUTS, _CURVED_UNEXPLAINED, 1.5)
    for columns in sorted(proposed, key=lambda columns: (-columns[0], len(columns)))[
        :_CURVED_TRIES
    ]:
        rows = np.flatnonzero(~np.isnan(cells[:, columns]).any(axis=1))
        y = cells[rows, columns[0]]
        for space in (logs, cells):
            if (error := curved_error(y, space[rows][:, columns[1:]], codes[rows])) is not None:
                return _Formula(columns, error, np.zeros(len(columns)))
    return None


def _correlations(cells: np.ndarray) -> np.ndarray:
    """Over the rows that each pair has; 0 for a column that does not vary."""
    seen = cells == cells
    first = cells[seen.argmax(axis=0), np.arange(cells.shape[1])]
    x = np.where(seen, cells - first, 0.0)
    if seen.all():
        x -= x.mean(axis=0)
        products = x.T @ x
        squares = products.diagonal()[:, None]
    else:
        pairs = np.maximum(seen.T @ (seen * 1.0), 1.0)
        sums = x.T @ seen
        products = (x.T @ x - sums * sums.T / pairs) * (pairs >= SPARE + 2)
        squares = np.maximum((x * x).T @ seen - sums * sums / pairs, 0.0)
    scale = np.sqrt(squares) * np.sqrt(squares.T)
    return np.asarray(products / np.where(scale > 0, scale, np.inf))


def _proposals(
    cells: np.ndarray, codes: np.ndarray, most: int, unexplained: float, apart: float
) -> Iterator[list[int]]:
    """Columns with the inputs that nearly explain them, by forward selection for all at once."""
    width, gappy = cells.shape[1], bool(np.isnan(cells).any())
    by_class = np.array([_correlations(cells[codes == c]) for c in range(codes[-1] + 1)])
    most = min(_GAPPY_INPUTS if gappy else most, width - 1, np.bincount(codes)[1] - SPARE - 1)
    at = np.arange(width)
    # By (class, column to explain, possible input): what the inputs so far leave of each.
    covariance, variance = by_class.copy(), np.repeat(by_class[:, None, at, at], width, axis=1)
    left = by_class[:, at, at].copy()
    factors: list[np.ndarray] = []
    going, taken = left.any(axis=0), np.eye(width, dtype=bool)
    inputs = np.empty((width, 0), np.intp)
    for _ in range(most):
        usable = np.where(variance > 1e-9, variance, np.inf)
        gains = np.where(taken, -1.0, (covariance**2 / usable).sum(axis=0))
        best = gains.argmax(axis=1)
        # Once an input explains no real share of what is left, no later one will explain it all.
        going &= gains[at, best] > 0.08 * left.sum(axis=0) + 1e-13
        if not going.any():
            return
        inputs, taken[at, best] = np.column_stack([inputs, best]), True
        factor = by_class[:, best] - sum(f * f[:, at, best, None] for f in factors)
        factor /= np.sqrt(usable[:, at, best, None])
        factors.append(factor)
        covariance -= factor * factor[:, at, at, None]
        variance -= factor**2
        left -= factor[:, at, at] ** 2
        close = left.max(axis=0) < (_GAPPY_UNEXPLAINED if gappy else unexplained)
        # Computed columns mostly stand last.
        for j in np.flatnonzero(going & close)[::-1].tolist():
            if gappy or _differs_by_class(cells, [j, *inputs[j]], codes, apart * left[:, j]):
                yield [j, *inputs[j].tolist()]


def _differs_by_class(
    cells: np.ndarray, columns: list[int], codes: np.ndarray, left: np.ndarray
) -> bool:
    """A quick first look, which spares most tables of related measurements a closer one.

    One line for all the classes must leave more than the share `left` of each one's variance.
    """
    y = cells[:, columns[0]]
    means = np.bincount(codes, y) / np.bincount(codes)
    within = np.bincount(codes, (y - means[codes]) ** 2) @ np.maximum(left, 0.0)
    return bool((regress(y, cells[:, columns[1:]])[1] ** 2).sum() > within)


def _culprit(formula: _Formula, cells: np.ndarray, codes: np.ndarray) -> int:
    """Which column of an exact relation was computed from the others."""
    # A column whose rounding would have left a larger error was an input just as it stands.
    rounded = formula.rounding <= max(3 * formula.error, 1.5 * formula.rounding.min())
    suspects: list[int] = sorted(np.array(formula.columns)[rounded].tolist())

    last = suspects[-1]
    excess = {j: _unexplained_separation(cells, codes, j, formula.columns) for j in suspects}
    clearest = max(suspects, key=excess.__getitem__)
    return clearest if excess[clearest] > 1.3 * excess[last] + 0.05 else last


def _unexplained_separation(cells: np.ndarray, codes: np.ndarray, j: int, kin: list[int]) -> float:
    """How far a column parts the classes, beyond what its closest honest relative accounts for."""
    seen = ~np.isnan(cells) & ~np.isnan(cells[:, [j]])
    classes = np.eye(codes[-1] + 1)[codes].T
    sizes = np.maximum(classes @ seen, 1)
    # Each pair is compared over the rows that both have.
    x, y = np.where(seen, cells, 0.0), np.where(seen, cells[:, [j]], 0.0)
    x_means, y_means = classes @ x / sizes, classes @ y / sizes
    x, y = (x - x_means[codes]) * seen, (y - y_means[codes]) * seen
    xx, xy, yy = ((a * b).sum(axis=0) + 1e-300 for a, b in ((x, x), (x, y), (y, y)))
    closeness = (xy / xx) * (xy / yy)
    # Another column of the same formula is no witness.
    exact = _correlations(cells[codes == 0])[j] ** 2 > 0.9999
    closeness[exact | (sizes.min(axis=0) < 2 * SPARE)] = closeness[kin] = 0.0
    k = int(closeness.argmax()) if closeness.max() > 0.1 else j
    apart = y_means[:, k] - (k != j) * xy[k] / xx[k] * x_means[:, k]
    return float(apart.std() / np.sqrt(yy[k] / seen[:, k].sum()))
