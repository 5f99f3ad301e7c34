"""Means and scatter matrices, and the covariances estimated from them."""

from __future__ import annotations

import numpy as np

from culmen import limits
from culmen.blocks import normal
from culmen.blocks.base import Context, Estimate, Placement, expect, placed, ratio
from culmen.blocks.correlated import Correlated
from culmen.blocks.normal import Doubt, Tails
from culmen.kernels import linalg, moments
from culmen.tables.schema import Record
from culmen.tables.values import Columns


def check_size(matrices: int, width: int) -> None:
    remedy = "Use fewer columns, or the naive model."
    limits.require(width, limits.CORRELATED_COLUMNS, "columns for a full covariance", remedy)
    what = "covariance entries (classes x columns x columns)"
    limits.require(matrices * width * width, limits.TABLE_CELLS, what, remedy)


class JointMoments(Record, frozen=True, tag="joint moments"):
    """Each class's weight and mean, and its scatter; if `pooled`, only the sum of the scatters."""

    pooled: bool
    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    observed: np.ndarray
    bounds: np.ndarray

    @staticmethod
    def of_rows(
        values: Columns, codes: np.ndarray, weights: np.ndarray, classes: int, pooled: bool
    ) -> tuple[JointMoments, np.ndarray]:
        """The moments of the complete rows, and the positions of the others."""
        width, matrices = values.width, 1 if pooled else classes
        check_size(matrices, width)
        weight, mean, bounds = np.empty(classes), np.empty((classes, width)), np.empty((2, width))
        scatter, gappy = np.empty((matrices, width, width)), np.empty(len(codes), np.int32)
        count = moments.joint_moments(
            values.layout, values.start, codes, weights, weight, mean, scatter, bounds, gappy
        )
        normal.check_finite(bounds, scatter.diagonal(0, 1, 2))
        observed = np.repeat(weight[:, None], width, axis=1)
        return JointMoments(pooled, weight, mean, scatter, observed, bounds), gappy[:count]

    def merge(self, other: JointMoments) -> JointMoments:
        weights = self.weight[:, None], other.weight[:, None]
        mean, step = normal.merged_mean(weights, (self.mean, other.mean))
        if self.pooled:
            scatter = linalg.product(step.T, step)[None]
        else:
            scatter = step[:, :, None] * step[:, None]
        scatter += self.scatter
        scatter += other.scatter
        bounds = normal.merged_bounds(self.bounds, other.bounds)
        weight, observed = self.weight + other.weight, self.observed + other.observed
        return JointMoments(self.pooled, weight, mean, scatter, observed, bounds)

    def place(self, placement: Placement) -> JointMoments:
        old = placement.classes
        check_size(1 if self.pooled else len(old), self.mean.shape[1])
        scatter = self.scatter if self.pooled else placed(self.scatter, old)
        weight, mean, observed = (placed(a, old) for a in (self.weight, self.mean, self.observed))
        return JointMoments(self.pooled, weight, mean, scatter, observed, self.bounds)

    def select(self, columns: np.ndarray) -> JointMoments:
        """The moments of some of the columns."""
        if len(columns) == self.mean.shape[1] and (np.diff(columns) > 0).all():
            return self
        scatter = self.scatter[:, columns[:, None], columns]
        mean, observed, bounds = (a[:, columns] for a in (self.mean, self.observed, self.bounds))
        return JointMoments(self.pooled, self.weight, mean, scatter, observed, bounds)

    @property
    def df(self) -> np.ndarray:
        """The degrees of freedom of each scatter matrix."""
        if self.pooled:
            return normal.divisor(self.weight.sum(keepdims=True), float((self.weight > 0).sum()))
        return normal.divisor(self.weight, 1.0)

    @property
    def spread(self) -> np.ndarray:
        """Whether each column varies at all, by scatter matrix."""
        weight, size = self.weight[:, None], abs(self.mean)
        if self.pooled:
            weight, size = weight.sum(keepdims=True), size.max(axis=0, keepdims=True)
        return normal.has_spread(self.scatter.diagonal(0, 1, 2), weight, size)

    def estimate(self, context: Context) -> Estimate:
        notes: list[str] = []
        used = normal.varying(self.bounds, context, notes)
        if not len(used):
            return Estimate(None, used, notes)
        own = self.select(used)
        covariance, df, count = own._textbook(context)
        factor, shares = linalg.cholesky(covariance)
        failed = own._failed(shares, df)
        if failed.any():
            copies = own._redundant()
            if copies.any():
                shown = normal.named(context.names, used[copies])
                notes.append(f"Left out, since it follows exactly from other columns: {shown}.")
                used = used[~copies]
                own = self.select(used)
            context = context._replace(names=[context.names[j] for j in used])
            covariance, df, count = own._borrowing(context, notes)
        elif self.pooled:
            few = (self.weight > 0) & (self.weight <= 2) & (self.weight.sum() > len(self.weight))
            normal.note_borrowing(few, "only one or two rows", context, notes)
        density = own._density(covariance, df, count, context)
        if not failed.any() and density.covariance is covariance:
            vars(density)["factor"] = factor  # Spares a second factorisation.
        return Estimate(density, used, notes)

    def _textbook(self, context: Context) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Covariances, their degrees of freedom, and their divisors over those."""
        recipe, df = context.recipe, self.df
        weight = self.weight.sum(keepdims=True) if self.pooled else self.weight
        count = weight if recipe.estimate == "mle" else df
        covariance = ratio(self.scatter, count[:, None, None])
        bias = ratio(count, df)
        if recipe.pooling and not self.pooled:
            share, counted = recipe.pooling, self.spread.any(axis=1)
            pooled = ratio(self.scatter.sum(axis=0), count[counted].sum(keepdims=True))
            covariance = (1 - share) * covariance + share * pooled
            # Satterthwaite's rule for a weighted sum of a class's scatter and the others'.
            df = df * counted
            whole = max(df.sum(), 1.0)
            mine = 1 - share + share * df / whole
            df = 1 / (mine**2 / np.maximum(df, 1.0) + (share / whole) ** 2 * (whole - df) + 1e-300)
        if recipe.shrinkage:
            covariance = _shrunk(covariance, recipe.shrinkage)
            df = df + recipe.shrinkage * (self.mean.shape[1] - 1)
        return covariance, df, bias

    def _failed(self, shares: np.ndarray, df: np.ndarray) -> np.ndarray:
        """Which covariances have no textbook answer."""
        failed = (shares < linalg.DEPENDENT).any(axis=1)
        plain = df == self.df
        failed |= plain & ~self.spread.all(axis=1)
        if not self.pooled:
            failed |= plain & (self.weight == 2)
        return np.asarray(failed)

    def _redundant(self) -> np.ndarray:
        """Columns that follow from earlier ones over all rows, and not just for want of rows."""
        within, width = self.scatter.sum(axis=0), self.mean.shape[1]
        centred = (self.mean - self.weight @ self.mean / self.weight.sum()) * np.sqrt(self.weight)[
            :, None
        ]
        copies = linalg.dependent_columns(within + linalg.product(centred.T, centred))
        varies = self.spread.any(axis=0)
        # Classes very far apart make any two columns look alike, so the scatter within must agree.
        if varies.any():
            copies[varies] &= linalg.dependent_columns(within[np.ix_(varies, varies)])
        rows = self.weight.sum()
        return np.asarray(copies & (rows < 2 or rows - len(self.weight) > width - copies.sum()))

    def _borrowing(
        self, context: Context, notes: list[str]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_textbook`, but a covariance that fails takes pretend rows from the pooled one."""
        covariance, df, bias = self._textbook(context)
        failed = self._failed(linalg.cholesky(covariance)[1], df)
        if not failed.any():
            return covariance, df, bias
        width, spread = self.mean.shape[1], self.spread
        scatter = self.scatter * spread[:, :, None] * spread[:, None]
        own_df = self.df * (spread.any(axis=1) | (self.df > 1))
        variance = ratio(scatter.diagonal(0, 1, 2), own_df[:, None])
        lent = normal.reference_variance(variance, self.observed, self.mean, context.names, notes)
        whole = max(own_df.sum(), 1e-300)
        pooled = scatter.sum(axis=0) / whole
        # A pooled variance far above the usual class's is one class's typo, and is not lent on.
        usual = (pooled.diagonal() > 0) & (pooled.diagonal() < 100 * lent)
        scale = np.where(usual, 1.0, np.sqrt(ratio(lent, pooled.diagonal())))
        pooled *= scale[:, None] * scale
        pooled[np.diag_indices(width)] = np.where(usual, pooled.diagonal(), lent)
        pooled = _shrunk(pooled, context.recipe.shrinkage)
        if (linalg.cholesky(pooled[None])[1] < linalg.DEPENDENT).any():
            pooled = _shrunk(pooled, width / (width + max(whole, 1.0)))
            notes.append(
                f"Correlations were moved toward zero: {self.weight.sum():,.0f} rows do not "
                f"settle the covariance of {width:,} columns."
            )
        few = (self.weight > 0) & (self.weight <= (2 if self.pooled else max(width, 2)))
        if self.pooled:
            normal.note_borrowing(few, "only one or two rows", context, notes)
            return pooled[None], np.maximum(df, width + 2.0), bias * 0 + 1
        pretend = np.where(few, float(width), 1.0)[failed]
        scatter = _shrunk(scatter[failed], context.recipe.shrinkage)
        rows = own_df[failed] + pretend
        covariance[failed] = (scatter + pretend[:, None, None] * pooled) / rows[:, None, None]
        # A wild class can still swamp what it borrowed.
        still = (linalg.cholesky(covariance)[1] < linalg.DEPENDENT).any(axis=1)
        covariance[still] = _shrunk(covariance[still], 1e-6)
        df, bias = df.copy(), np.where(failed, 1.0, bias)
        df[failed] = np.maximum(rows, width + 2.0)
        normal.note_borrowing(failed & few, f"too few rows for {width:,} columns", context, notes)
        flat = failed & ~few & (self.weight > 0)
        still_columns = (~spread & (self.observed > 0))[flat].any(axis=0) & spread.any(axis=0)
        if still_columns.any():
            why = f"no variation in {normal.named(context.names, still_columns)}"
            normal.note_borrowing(flat & (~spread).any(axis=1), why, context, notes)
        why = "its columns depend on each other exactly"
        normal.note_borrowing(flat & spread.all(axis=1), why, context, notes)
        return covariance, df, bias

    def _density(
        self, covariance: np.ndarray, df: np.ndarray, bias: np.ndarray, context: Context
    ) -> Correlated:
        classes, width = self.mean.shape
        blind = self.observed == 0
        if blind.any():
            # A stand-in mean must not pull on the columns that the class did have measured.
            check_size(classes, width)
            apart = (blind[:, :, None] | blind[:, None]) & ~np.eye(width, dtype=bool)
            covariance = np.where(apart, 0.0, covariance)
        df = np.where(df < width, width + 2.0, df) + np.zeros(classes)
        inflation = (1 + 1 / np.maximum(self.weight, 1.0)) * np.where(bias > 0, bias, 1.0)
        dof = df - width + 1
        tails = (
            Tails(dof, inflation * df / dof) if context.recipe.estimate == "predictive" else None
        )
        mean = normal.stand_in_means(self.observed, self.mean)
        return Correlated(mean, covariance, tails, Doubt(df, inflation))

    def check(self, classes: int, width: int) -> None:
        expect("weight", self.weight, (classes,), 0.0)
        expect("mean", self.mean, (classes, width))
        expect("scatter", self.scatter, (1 if self.pooled else classes, width, width))
        expect("observed", self.observed, (classes, width), 0.0)
        expect("bounds", self.bounds, (2, width))


def _shrunk(covariance: np.ndarray, amount: float) -> np.ndarray:
    """Correlations times (1 - amount)."""
    return np.asarray(covariance * (1 - amount * ~np.eye(covariance.shape[-1], dtype=bool)))
