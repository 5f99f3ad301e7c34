"""Covariances from scatter matrices: the textbook estimate, and what stands in where it fails.

Every rule compares a column with its own spread, so none depends on units or on column order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from culmen.families.base import named, ratio
from culmen.families.normal import common
from culmen.families.recipe import Recipe
from culmen.families.summary import Context
from culmen.kernels import linalg

if TYPE_CHECKING:
    from culmen.families.normal.joint import JointMoments

_SPARE_NOISE = 1e-6
"""The share of its variance that a spare column gets of its own, so that the matrix inverts."""
_WILD = 100.0
"""A variance this many times the usual class's is taken for a typo, and is not lent on."""


class Covariances(NamedTuple):
    """One entry for each scatter matrix."""

    matrix: np.ndarray
    df: np.ndarray
    bias: np.ndarray
    """The divisor over the degrees of freedom."""
    factor: np.ndarray | None
    """Cholesky factors, unless `matrix` has changed since."""
    failed: np.ndarray
    """Whether there is no textbook answer."""


def textbook(moments: JointMoments, recipe: Recipe) -> Covariances:
    """Scatter over its divisor, pooled and shrunk as the recipe asks."""
    scatter, df = _scatter(moments), moments.df
    weight = moments.weight.sum(keepdims=True) if moments.pooled else moments.weight
    count = weight if recipe.estimate == "mle" else df
    matrix, bias = ratio(scatter, count[:, None, None]), ratio(count, df)
    if recipe.pooling and not moments.pooled:
        df = _own_df(moments)
        # A class of one row has nothing of its own to weigh against the pooled covariance.
        share = np.where(df > 0, recipe.pooling, 1.0)
        pooled = _pooled(moments, scatter, weight if recipe.estimate == "mle" else df)
        matrix = (1 - share[:, None, None]) * matrix + share[:, None, None] * pooled
        # Satterthwaite's rule for a weighted sum of a class's scatter and the others'.
        whole = max(df.sum(), 1.0)
        mine = 1 - share + share * df / whole
        df = 1 / (mine**2 / np.maximum(df, 1.0) + (share / whole) ** 2 * (whole - df) + 1e-300)
        if recipe.estimate == "mle":
            bias = (1 - share) * bias + share * weight.sum() / whole
    if recipe.shrinkage:
        matrix = _shrunk(matrix, recipe.shrinkage)
        df = df + recipe.shrinkage * (matrix.shape[1] - 1)
    if not moments.pooled and not moments.observed.all():
        # A column that a class never had measured is no reason to doubt its other columns.
        blind = moments.observed == 0
        matrix = uncoupled(matrix, blind)
        classes, columns = np.nonzero(blind)
        matrix[classes, columns, columns] = _reference(moments)[columns]
    factor, shares = linalg.cholesky(matrix)
    failed = (shares < linalg.DEPENDENT).any(axis=1)
    if not (moments.pooled or recipe.pooling):
        # Two rows give a spread that may be anything, even where it can be factorised.
        failed |= weight == 2
    return Covariances(matrix, df, bias, factor, np.asarray(failed))


def best_shrinkage(moments: JointMoments, worth: float) -> float:
    """Schäfer and Strimmer's: the sampling variance of the correlations over their sum of squares.

    The variances are those of normal theory, which need nothing that the moments do not hold.
    `worth` is the cases for each unit of weight.
    """
    noise = signal = 0.0
    for scatter, df, varies in zip(moments.scatter, moments.df, moments.spread, strict=True):
        sd = np.sqrt(scatter.diagonal()[varies])
        squares = (scatter[np.ix_(varies, varies)] / sd / sd[:, None]) ** 2
        np.fill_diagonal(squares, 1.0)
        # Each matrix counts by its degrees of freedom.
        noise += ((1 - squares) ** 2).sum()
        signal += df * worth * (squares.sum() - len(sd))
    return float(np.clip(noise / signal, 1e-6, 1.0)) if signal > 0 else 1.0


def redundant(moments: JointMoments) -> np.ndarray:
    """Columns that follow from others over all rows, and not just for want of rows."""
    # Each class is scaled down to the usual spread, so that one wild row cannot swamp the rest.
    scale = 1 / np.maximum((_variances(moments) / _reference(moments)).max(axis=1), 1.0)
    weight = moments.weight * scale
    # Of two copies, the one with more gaps goes.
    order = np.argsort(-moments.observed.sum(axis=0), kind="stable")
    within = (_scatter(moments) * scale[:, None, None]).sum(axis=0)[np.ix_(order, order)]
    mean = common.stand_in_means(moments.observed, moments.mean)[:, order]
    centred = (mean - weight @ mean / weight.sum()) * np.sqrt(weight)[:, None]
    total = within + linalg.product(centred.T, centred)
    copies, varies = linalg.dependent_columns(total), within.diagonal() > 0
    if varies.any():
        # Classes very far apart make any two columns look alike, so the scatter within must agree.
        square = np.ix_(varies, varies)
        agreed = linalg.dependent_columns(within[square])
        copies[varies] &= agreed
        # Once distinct rows run out, the class means add directions that the scatter lacks.
        copies &= agreed.sum() <= linalg.dependent_columns(total[square]).sum()
    # A class that was scaled out of sight is no witness.
    witnesses = moments.weight[(moments.weight > 0) & (scale > 1e-6 * scale.max())]
    if moments.weight.sum() >= (moments.weight > 0).sum() - 0.001:
        copies &= (witnesses - 1).sum() > len(order) - copies.sum()
    return np.asarray(copies[np.argsort(order)])


def extended(
    moments: JointMoments, copies: np.ndarray, mean: np.ndarray, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A model of the other columns, with the `copies` added after them; and their slopes."""
    weight = moments.weight / moments.weight.sum()
    means = common.stand_in_means(moments.observed, moments.mean)
    centre = weight @ means
    apart = (means - centre) * np.sqrt(moments.weight)[:, None]
    total = _scatter(moments).sum(axis=0) + apart.T @ apart
    scale = np.sqrt(total.diagonal())
    total /= np.outer(scale, scale)
    slopes = np.linalg.lstsq(total[np.ix_(~copies, ~copies)], total[np.ix_(~copies, copies)])[0]
    slopes[abs(slopes) < 1e-4 * abs(slopes).max(axis=0)] = 0.0
    slopes *= scale[copies] / scale[~copies, None]
    both = np.hstack([np.eye(len(slopes)), slopes])
    wide, at = both.T @ matrix @ both, np.arange(len(slopes), len(copies))
    wide[:, at, at] *= 1 + _SPARE_NOISE
    mean = np.hstack([mean, centre[copies] + (mean - centre[~copies]) @ slopes])
    return mean, (wide + wide.transpose(0, 2, 1)) / 2, slopes


def borrowed(
    moments: JointMoments, found: Covariances, context: Context, notes: list[str]
) -> Covariances:
    """Mend the covariances that failed, with pretend rows drawn from the pooled one."""
    lender, failed = _lender(moments, context, notes), found.failed
    width = len(lender)
    if moments.pooled:
        return Covariances(
            lender[None], np.maximum(found.df, width + 2.0), np.ones(1), None, failed
        )
    few = moments.weight <= np.maximum((moments.observed > 0).sum(axis=1), 2)
    pretend = np.where(few, float(width), 1.0)[failed]
    rows = _own_df(moments)[failed] + pretend
    scatter = _shrunk(_scatter(moments)[failed], context.recipe.shrinkage)
    mended = (scatter + pretend[:, None, None] * lender) / rows[:, None, None]
    # A wild class can still swamp what it borrowed.
    swamped = (linalg.cholesky(mended)[1] < linalg.DEPENDENT).any(axis=1)
    mended[swamped] = _shrunk(mended[swamped], 1e-6)
    matrix, df = found.matrix.copy(), found.df.copy()
    matrix[failed], df[failed] = mended, np.maximum(rows, width + 2.0)
    _note_borrowers(moments, failed & (moments.weight > 0), few, context, notes)
    return Covariances(matrix, df, np.where(failed, 1.0, found.bias), None, failed)


def uncoupled(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A matrix for each class, in which `columns[class]` are uncorrelated with all others."""
    apart = (columns[:, :, None] | columns[:, None]) & ~np.eye(columns.shape[1], dtype=bool)
    return np.where(apart, 0.0, matrix)


def _lender(moments: JointMoments, context: Context, notes: list[str]) -> np.ndarray:
    """The pooled covariance, made positive definite."""
    df, width = _own_df(moments), moments.mean.shape[1]
    reference = common.reference_variance(
        _variances(moments), moments.observed, moments.mean, context.names, notes
    )
    pooled = _pooled(moments, _scatter(moments), df)
    usual = (pooled.diagonal() > 0) & (pooled.diagonal() < _WILD * reference)
    if not moments.pooled and not usual.all():
        # The wild class would lend its correlations too.
        tame = (_variances(moments) < _WILD * reference).all(axis=1)
        if df[tame].sum() > width:
            pooled = _pooled(moments, _scatter(moments) * tame[:, None, None], df * tame)
            usual = pooled.diagonal() > 0
    scale = np.where(usual, 1.0, np.sqrt(ratio(reference, pooled.diagonal())))
    pooled *= scale[:, None] * scale
    pooled[np.diag_indices(width)] = np.where(usual, pooled.diagonal(), reference)
    pooled = _shrunk(pooled, context.recipe.shrinkage)
    if (linalg.cholesky(pooled[None])[1] >= linalg.DEPENDENT).all():
        return pooled
    why = "within each class, some columns follow exactly from others"
    if df.sum() < width:
        why = f"{moments.weight.sum():,.6g} rows do not settle the covariance of {width:,} columns"
    notes.append(f"Correlations were moved toward zero: {why}.")
    return _shrunk(pooled, max(width / (width + max(df.sum(), 1.0)), 1e-8))


def _note_borrowers(
    moments: JointMoments, failed: np.ndarray, few: np.ndarray, context: Context, notes: list[str]
) -> None:
    width, spread = moments.mean.shape[1], moments.spread
    why = f"too few rows for {width:,} columns" if width > 1 else "only one or two rows"
    common.note_borrowing(failed & few, why, context, notes)
    flat = ~spread & (moments.observed > 0) & (failed & ~few)[:, None]
    # Columns that are constant within every class have a note of their own.
    told = flat & (spread.any(axis=0) | (moments.observed.max(axis=0) <= 2))
    why = f"no variation in {named(context.names, told.any(axis=0))}"
    common.note_borrowing(told.any(axis=1), why, context, notes)
    why = "its columns follow from each other, or one wild row makes it seem so"
    common.note_borrowing(failed & ~few & ~flat.any(axis=1), why, context, notes)


def _scatter(moments: JointMoments) -> np.ndarray:
    """The scatter matrices, with exact zeros where a column varies by rounding alone."""
    spread = moments.spread
    if spread.all():
        return moments.scatter
    return np.asarray(moments.scatter * (spread[:, :, None] & spread[:, None]))


def _own_df(moments: JointMoments) -> np.ndarray:
    """As `moments.df`, but 0 where each class is a single row."""
    several = (moments.weight > 1).any(keepdims=True) if moments.pooled else moments.weight > 1
    return np.asarray(moments.df * (several | moments.spread.any(axis=1)))


def _variances(moments: JointMoments) -> np.ndarray:
    return ratio(moments.scatter.diagonal(0, 1, 2) * moments.spread, _own_df(moments)[:, None])


def _reference(moments: JointMoments) -> np.ndarray:
    names = [""] * moments.mean.shape[1]
    return common.reference_variance(_variances(moments), moments.observed, moments.mean, names, [])


def _pooled(moments: JointMoments, scatter: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The summed scatter over the summed divisors of the classes that had each column measured."""
    root = np.sqrt(count @ (np.ones((1, 1)) if moments.pooled else moments.observed > 0))
    return ratio(scatter.sum(axis=0), root[:, None] * root)


def _shrunk(matrix: np.ndarray, amount: float) -> np.ndarray:
    """Correlations times (1 - amount)."""
    return np.asarray(matrix * (1 - amount * ~np.eye(matrix.shape[-1], dtype=bool)))
