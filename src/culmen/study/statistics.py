"""Classical tests, on rows that are independent. Each gives its statistic, df and p-value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr

from culmen.families.base import ratio
from culmen.families.normal.independent import ColumnMoments
from culmen.kernels import linalg

_PRODUCTS = 2e9
"""Rows x columns³ that a skewness may take. Past it, the rows are thinned."""


class Test(NamedTuple):
    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan


def _factor(rows: np.ndarray) -> np.ndarray | None:
    """The Cholesky factor of the scatter of centred rows; `None` if that is singular."""
    factors, shares = linalg.cholesky(linalg.product(rows.T, rows)[None])
    return factors[0] if (shares > linalg.DEPENDENT).all() else None


def centred(rows: np.ndarray) -> np.ndarray:
    """A constant column comes out as exactly 0."""
    rows = rows - rows[:1]
    return np.asarray(rows - rows.sum(axis=0) / max(len(rows), 1))


def whitened(rows: np.ndarray) -> np.ndarray | None:
    """With mean 0 and a maximum-likelihood covariance of I; `None` if there are too few."""
    if len(rows) < rows.shape[1] + 3 or (factor := _factor(rows := centred(rows))) is None:
        return None
    return np.asarray(linalg.solve_lower(factor, rows.T).T * np.sqrt(len(rows)))


def box_m(classes: Sequence[np.ndarray]) -> Test:
    """Whether covariances differ, by Box's chi-squared approximation. NaN if one is singular."""
    parts = [centred(rows) for rows in classes]
    df, width = np.array([len(rows) - 1 for rows in parts]), parts[0].shape[1]
    factors = [_factor(rows) for rows in (*parts, np.concatenate(parts))]
    logs = np.array([np.nan if f is None else 2 * np.log(f.diagonal()).sum() for f in factors])
    if df.min() < width or np.isnan(logs).any():
        return Test()
    logs -= width * np.log([*df, df.sum()])
    statistic = max(float(df.sum() * logs[-1] - df @ logs[:-1]), 0.0)
    bias = ((1 / df).sum() - 1 / df.sum()) * (2 * width**2 + 3 * width - 1)
    bias /= 6 * (width + 1) * (len(df) - 1)
    free = width * (width + 1) * (len(df) - 1) / 2
    return Test(statistic, free, float(chdtrc(free, statistic * (1 - bias))))


def mardia(rows: np.ndarray) -> tuple[Test, Test]:
    """Multivariate skewness and kurtosis, with Mardia's corrections for small samples."""
    step = int(np.ceil(len(rows) * rows.shape[1] ** 3 / _PRODUCTS))
    if (z := whitened(rows[:: max(step, 1)])) is None:
        return Test(), Test()
    n, p = z.shape
    skew = sum(float((linalg.product(z.T * column, z) ** 2).sum()) for column in z.T) / n**2
    free = p * (p + 1) * (p + 2) / 6
    scale = (p + 1) * (n + 1) * (n + 3) / (6 * ((n + 1) * (p + 1) - 6))
    kurtosis = float(((z**2).sum(axis=1) ** 2).mean())
    variance = 8 * p * (p + 2) * (n - 3) * (n - p - 1) * (n - p + 1)
    variance /= (n + 1) ** 2 * (n + 3) * (n + 5)
    excess = abs(kurtosis - p * (p + 2) * (n - 1) / (n + 1)) / np.sqrt(variance)
    return (
        Test(skew, free, float(chdtrc(free, scale * skew))),
        Test(kurtosis, np.nan, float(2 * ndtr(-excess))),
    )


def anova(moments: ColumnMoments) -> tuple[list[Test], np.ndarray]:
    """For each column, the one-way F test, and the degrees of freedom of its denominator."""
    seen = moments.observed
    centre = ratio((seen * moments.mean).sum(axis=0), seen.sum(axis=0))
    between = (seen * (moments.mean - centre) ** 2).sum(axis=0)
    first = np.count_nonzero(seen, axis=0) - 1.0
    second = seen.sum(axis=0) - first - 1
    varies = (first > 0) & (second > 0) & (moments.bounds[1] > moments.bounds[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        f = np.where(varies, between / first / (moments.squares.sum(axis=0) / second), np.nan)
    columns = f, np.where(varies, first, np.nan), fdtrc(first, second, f)
    return [Test(*row) for row in np.column_stack(columns).tolist()], second


def chi_square(counts: np.ndarray) -> tuple[Test, bool]:
    """Pearson's test of a table of counts, and whether it is too sparse by Cochran's rule."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return Test(), False
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = float(((counts - expected) ** 2 / expected).sum())
    free = (counts.shape[0] - 1.0) * (counts.shape[1] - 1.0)
    sparse = bool(expected.min() < 1 or (expected < 5).mean() > 0.2)
    return Test(statistic, free, float(chdtrc(free, statistic))), sparse


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Adjusted for the number of tests. A NaN is no test."""
    found = np.array(p_values)
    order = np.argsort(found)[: np.count_nonzero(found == found)]
    found[order] = np.minimum(np.maximum.accumulate(found[order] * np.arange(len(order), 0, -1)), 1)
    return found
