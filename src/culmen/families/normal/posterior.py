"""Draws of normal parameters from their posterior, under Jeffreys's prior."""

from __future__ import annotations

import numpy as np

from culmen.families.density import Cases
from culmen.families.normal.common import SamplingError
from culmen.kernels import linalg

MOST_COLUMNS = 256
"""Past this a covariance is too costly to draw, and the means take its error on."""
_PRETEND_ROWS = 4
"""For each column."""


def freedom(
    cases: Cases, doubt: SamplingError | None, shared: bool, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The degrees of freedom of each spread, and the factor that would make it unbiased.

    A spread with no `doubt` is the default model's, which pretend rows have steadied.
    """
    by_column = doubt is not None and doubt.df.ndim == 2
    rows = np.maximum(cases.seen if by_column else cases.seen.max(axis=1), 1.0)
    own = np.maximum(rows.sum(keepdims=True) - len(rows) if shared else rows - 1, 1.0)
    if doubt is None:
        return own + _PRETEND_ROWS * width, np.ones_like(own)
    if cases.worth > 1:  # Weights below 1 have made `doubt` that of too few rows.
        return own, np.ones_like(own)
    bias = doubt.inflation / (1 + cases.worth / np.maximum(rows, cases.worth))
    return np.maximum(doubt.df * cases.worth, 1.0)[: len(own)], bias[: len(own)]


def drawn_factors(
    factor: np.ndarray, df: np.ndarray, bias: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The lower factors of inverse Wishart draws, by Bartlett's decomposition."""
    count, width = factor.shape[:2]
    df = np.maximum(df, width + 1.0)
    roots = np.tril(rng.standard_normal((count, width, width)), -1)
    roots[:, np.arange(width), np.arange(width)] = np.sqrt(
        rng.chisquare(df[:, None] - np.arange(width)[::-1])
    )
    inverses = linalg.invert_lower(roots)[:, :width] * np.sqrt(df * bias)[:, None, None]
    return linalg.product(factor, inverses)


def widened_rows(rows: np.ndarray, squares: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Fewer rows for each mean, to stand for the error of a covariance that is not drawn.

    That error moves a class's slopes by about its distance from the others over the root of `df`.
    """
    nearest = np.sort(squares, axis=1)[:, min(1, len(squares) - 1)]
    return np.asarray(1 / (1 / rows + nearest / (2 * df)))
