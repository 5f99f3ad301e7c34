"""Leave-one-out for normal columns, as a rank-one change to their moments."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.normal import common
from culmen.families.recipe import Recipe
from culmen.families.summary import SAFE, Scored, Scorer
from culmen.kernels import holdout, linalg
from culmen.tables.values import Columns, Values

if TYPE_CHECKING:
    from culmen.families.normal.correlated import Correlated
    from culmen.families.normal.independent import ColumnMoments, Independent
    from culmen.families.normal.joint import JointMoments


_UNPOOLED = np.empty((0, 0))


def correlated(
    density: Correlated, block: JointMoments, used: np.ndarray, recipe: Recipe
) -> Scorer | None:
    moments, width = block.select(used), len(used)
    gaps = ~np.isclose(block.observed, block.weight[:, None], 1e-12, 0.0).all(axis=0)
    if (gaps & block.observed.any(axis=0)).any():
        return None
    if recipe.shrinkage or (recipe.pooling and not moments.pooled):
        return None
    classes = len(moments.weight)
    totals = np.full(classes, moments.weight.sum()) if moments.pooled else moments.weight
    count = (totals if recipe.estimate == "mle" else moments.df + np.zeros(classes))[:, None]
    textbook = moments.scatter / count[: len(moments.scatter), :, None]
    if textbook.shape != density.covariance.shape or not np.allclose(
        textbook, density.covariance, 1e-12, 0.0
    ):
        return None  # Spread was borrowed, and what is lent changes with every row.
    between = np.empty((0, 0))
    if moments.pooled:
        between = np.ascontiguousarray(
            density.distances(Columns.of_matrix(moments.mean))[0] / count
        )
    log_det = density.log_det + width * np.log(count[:, 0])
    sizes, estimate = np.array([moments.weight, totals]), holdout.ESTIMATES[recipe.estimate]
    # The weight that can go before a class is empty, or the engine would begin to borrow.
    needed = classes + width if moments.pooled else max(width + 1, 2.5)
    spare = np.minimum(totals - needed, moments.weight * (1 - SAFE))
    variances = density.covariance.diagonal(0, 1, 2)
    weakest = (density.factor.diagonal(0, 1, 2) ** 2 / variances).min()
    least = max(SAFE, 2 * linalg.DEPENDENT / weakest)

    def scorer(values: Values, codes: np.ndarray, removed: np.ndarray) -> Scored:
        distances, dimensions = density.distances(values)
        out, shares = np.empty(distances.shape), np.empty(len(codes))
        squares = np.ascontiguousarray(distances / count)
        state = squares, log_det, between, float(width), sizes, estimate
        holdout.correlated(*state, codes, removed, out, shares)
        unsafe = ~(shares >= least)
        if spare.min() < removed.max():
            unsafe |= spare[codes] < removed
        if not dimensions.all():
            out[:, dimensions == 0], unsafe[dimensions == 0] = 0.0, False
        return out, unsafe

    return scorer


def independent(
    density: Independent, block: ColumnMoments, used: np.ndarray, recipe: Recipe
) -> Scorer | None:
    moments = np.array([block.observed[:, used], block.mean[:, used], block.squares[:, used]])
    if not (common.has_spread(moments[2], moments[0], moments[1]) & (moments[0] > 2)).all():
        return None
    estimate = holdout.ESTIMATES[recipe.estimate]

    def scorer(values: Values, codes: np.ndarray, removed: np.ndarray) -> Scored:
        out, shares = density.log_likelihood(values), np.empty(len(codes))
        holdout.independent(values.dense(), moments, estimate, codes, removed, out, shares)
        return out, shares < SAFE

    return scorer


class Scatters(NamedTuple):
    """Means, scatter matrices and their weights, as the kernels take them."""

    mean: np.ndarray
    scatter: np.ndarray
    sizes: np.ndarray


def steadied(
    weight: np.ndarray, seen: np.ndarray, mean: np.ndarray, scatter: np.ndarray, depth: int
) -> Scatters:
    """Moments in which a scatter that cannot stand on its own has pretend rows of the usual spread.

    The engine borrows in the same cases. Here the loan is fixed, so that leaving a row out stays
    a rank-one change.
    """
    pooled = len(scatter) < len(weight)
    totals = weight.sum(keepdims=True) if pooled else weight
    df = totals - (len(weight) if pooled else 1)
    squares = scatter.diagonal(0, 1, 2)
    size = abs(mean).max(axis=0, keepdims=True) if pooled else mean
    varies = common.has_spread(squares, totals[:, None], size)
    few, mean = df < depth + 1, common.stand_in_means(seen, mean)
    if few.any() or not varies.all():
        variance = ratio(squares * varies, np.maximum(df, 1.0)[:, None])
        lent = common.reference_variance(variance, seen, mean, [""] * mean.shape[1], [])
        # A column that is the same everywhere keeps a scatter of 0, which the kernels pass over.
        lent *= varies.any(axis=0) | (np.ptp(mean, axis=0) > 1e-15 * abs(mean).max(axis=0))
        scatter = scatter * varies[:, :, None] * varies[:, None]
        at = np.arange(mean.shape[1])
        scatter[:, at, at] += lent * np.where(few[:, None], depth + 1.0, ~varies)
        totals = totals + few * (depth + 1.0)
    sizes = np.array([weight, totals + np.zeros(len(weight))])
    return Scatters(np.ascontiguousarray(mean), np.ascontiguousarray(scatter), sizes)


def one_column(
    block: ColumnMoments,
    j: int,
    recipe: Recipe,
    x: np.ndarray,
    codes: np.ndarray,
    removed: np.ndarray,
) -> Scored:
    """For ranking columns: near enough for every row, since the moments are `steadied`."""
    seen, known = block.observed[:, [j]], x == x
    column = steadied(seen[:, 0], seen, block.mean[:, [j]], block.squares[:, j, None, None], 1)
    scatter, out = column.scatter[:, 0], np.zeros((len(seen), len(x)))
    if scatter.all():
        squares = np.minimum(abs(np.nan_to_num(x - column.mean)) / np.sqrt(scatter), 1e100) ** 2
        removed = removed * (known & (seen[codes, 0] > removed * 1.001))
        estimate = holdout.ESTIMATES[recipe.estimate]
        state = squares, np.log(scatter[:, 0]), _UNPOOLED, 1.0, column.sizes, estimate
        holdout.correlated(*state, codes, removed, out, np.empty(len(x)))
    return out * known, np.zeros(len(x), bool)
