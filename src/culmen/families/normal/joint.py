"""Means and scatter matrices, and the density estimated from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from culmen import limits
from culmen.families.base import expect, named, placed, ratio
from culmen.families.normal import common, covariance, leave_out, outliers
from culmen.families.normal.common import SamplingError, Tails
from culmen.families.normal.correlated import Correlated
from culmen.families.recipe import Kind, Recipe
from culmen.families.summary import (
    BlockSummary,
    Context,
    Estimate,
    Placement,
    Scorer,
    Spares,
    Yardsticks,
)
from culmen.kernels import linalg, moments
from culmen.tables.batch import Batch
from culmen.tables.values import Columns

_WIDEST_SPARES = 300
"""The most columns for which a second covariance is kept, with the redundant ones in it."""


class Recoding(NamedTuple):
    """New columns as `matrix @ old + shift`. Each has the gaps of the old column `like` it.

    The first `numeric` stay as they are. The rest hold 0 or 1, and both only if it `varies`.
    """

    matrix: np.ndarray
    shift: np.ndarray
    like: np.ndarray
    numeric: int
    varies: np.ndarray

    def rows(self, rows: np.ndarray) -> np.ndarray:
        new, old = rows[:, self.like], np.nan_to_num(rows[:, self.numeric :])
        tail = old @ self.matrix[self.numeric :, self.numeric :].T + self.shift[self.numeric :]
        new[:, self.numeric :] = new[:, self.numeric :] * 0.0 + tail
        return new

    def bounds(self, bounds: np.ndarray) -> np.ndarray:
        return np.hstack([bounds[:, : self.numeric], [0.0 * self.varies, self.varies]])


def check_size(matrices: int, width: int) -> None:
    remedy = "Use fewer columns, or the naive model."
    limits.require(width, limits.CORRELATED_COLUMNS, "columns for a full covariance", remedy)
    what = "covariance entries (classes x columns x columns)"
    limits.require(matrices * width * width, limits.TABLE_CELLS, what, remedy)


class JointMoments(BlockSummary, frozen=True, tag="joint moments"):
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
        common.check_range(bounds, scatter.diagonal(0, 1, 2))
        observed = np.repeat(weight[:, None], width, axis=1)
        return JointMoments(pooled, weight, mean, scatter, observed, bounds), gappy[:count]

    def merge(self, other: JointMoments) -> JointMoments:
        weights = self.weight[:, None], other.weight[:, None]
        mean, step = common.merged_mean(weights, (self.mean, other.mean))
        if self.pooled:
            scatter = linalg.product(step.T, step)[None]
        else:
            scatter = step[:, :, None] * step[:, None]
        scatter += self.scatter
        scatter += other.scatter
        bounds = common.merged_bounds(self.bounds, other.bounds)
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

    def recoded(self, recoding: Recoding) -> JointMoments:
        matrix = recoding.matrix
        scatter = matrix @ self.scatter @ matrix.T
        # A column that is constant within the classes must not be left with rounding for a spread.
        varies = scatter.diagonal(0, 1, 2) > 1e-12 * (
            self.scatter.diagonal(0, 1, 2) @ abs(matrix).T
        )
        scatter *= varies[:, :, None] & varies[:, None]
        mean, observed = recoding.rows(self.mean), self.observed[:, recoding.like]
        mean *= self.weight[:, None] > 0
        bounds = recoding.bounds(self.bounds)
        return JointMoments(self.pooled, self.weight, mean, scatter, observed, bounds)

    @property
    def df(self) -> np.ndarray:
        """The degrees of freedom of each scatter matrix."""
        if self.pooled:
            return common.divisor(self.weight.sum(keepdims=True), float((self.weight > 0).sum()))
        return common.divisor(self.weight, 1.0)

    @property
    def spread(self) -> np.ndarray:
        """Whether each column varies at all, by scatter matrix."""
        weight, size = self.weight[:, None], abs(self.mean)
        if self.pooled:
            weight, size = weight.sum(keepdims=True), size.max(axis=0, keepdims=True)
        return common.has_spread(self.scatter.diagonal(0, 1, 2), weight, size)

    def estimate(self, context: Context) -> Estimate:
        notes: list[str] = []
        used = common.varying(self.bounds, context, notes)
        if not len(used):
            return Estimate(None, used, notes)
        moments, recipe = self.select(used), context.recipe
        found, every, copies = covariance.textbook(moments, recipe), used, np.zeros(len(used), bool)
        if found.failed.any():
            # Shrinkage gives a copy some spread of its own, so the choice of one would matter.
            if not recipe.shrinkage and (copies := covariance.redundant(moments)).any():
                notes.append(moments._note_copies(copies, named(context.names, used[copies])))
                used = used[~copies]
                moments = self.select(used)
                found = covariance.textbook(moments, recipe)
            if found.failed.any():
                context = context._replace(names=[context.names[j] for j in used])
                found = covariance.borrowed(moments, found, context, notes)
        if self.pooled or (recipe.pooling and not found.failed.any()):
            few = ((self.weight == 1) | (self.weight == 2)) & (self.weight.max() > 1)
            common.note_borrowing(few, "only one or two rows", context, notes)
        density = moments._density(found, recipe)
        return Estimate(density, used, notes, self._spares(density, every, copies))

    def _spares(
        self, density: Correlated, columns: np.ndarray, copies: np.ndarray
    ) -> Spares | None:
        if not copies.any() or len(columns) > _WIDEST_SPARES:
            return None
        parts = self.select(columns), copies, density.mean, density.covariance
        mean, matrix, slopes = covariance.extended(*parts)
        wide = Correlated(mean, matrix, density.tails, density.doubt)
        sources = tuple(tuple(np.flatnonzero(column).tolist()) for column in slopes.T)
        return Spares(wide, columns[copies], sources) if wide.is_definite else None

    def _note_copies(self, copies: np.ndarray, shown: str) -> str:
        note = f"Left out, since it follows exactly from other columns: {shown}."
        if len(copies) <= _WIDEST_SPARES:
            note += " It stands in where they are missing."
        squares, reach = self.scatter.diagonal(0, 1, 2).sum(axis=0), np.ptp(self.bounds, axis=0)
        if self.weight.sum() > 20 and (copies & (squares > 0) & (squares < 1.5 * reach**2)).any():
            note += " One row holds nearly all of its spread; check that row for typos."
        return note

    def _density(self, found: covariance.Covariances, recipe: Recipe) -> Correlated:
        (classes, width), matrix = self.mean.shape, found.matrix
        if not self.observed.all():
            blind = (self.observed == 0) & (self.weight > 0)[:, None]
            # Such columns are scored last, a group at a time (see `Model.scores`). A class's
            # stand-in mean in one group must not pull on the next.
            if len(np.unique(blind[:, blind.any(axis=0)], axis=1).T) > 1:
                check_size(classes, width)
                matrix = covariance.uncoupled(matrix, blind)
        df = np.where(found.df < width, width + 2.0, found.df) + np.zeros(classes)
        bias = np.where(found.bias > 0, found.bias, 1.0)
        inflation, dof = (1 + 1 / np.maximum(self.weight, 1.0)) * bias, df - width + 1
        tails = Tails(dof, inflation * df / dof) if recipe.estimate == "predictive" else None
        mean = common.stand_in_means(self.observed, self.mean)
        density = Correlated(mean, matrix, tails, SamplingError(self._witnesses(df), inflation))
        if found.factor is not None and matrix is found.matrix:
            density.cache["factor"] = found.factor  # Spares a second factorisation.
        return density

    def _witnesses(self, df: np.ndarray) -> np.ndarray:
        """Degrees of freedom less what gaps took.

        A covariance needs two cells of a row and its inverse more, so a row with a share f of its
        cells counts as f^2.5 of one; that power keeps simulated typicality uniform.
        """
        seen, possible = self.observed.sum(axis=1), self.weight * (self.observed > 0).sum(axis=1)
        if (seen >= possible * (1 - 1e-12)).all():
            return df
        share = seen.sum() / possible.sum() if self.pooled else ratio(seen, possible)
        return np.asarray(
            np.maximum((df + 1) * share**2.5 - 1, np.minimum(df, self.mean.shape[1] + 1))
        )

    def checked(self, found: Estimate, rows: Callable[[], Batch]) -> Estimate:
        if len(found.columns) <= outliers.MANY_COLUMNS:
            return found
        assert isinstance(found.density, Correlated)
        batch, moments = rows().select(found.columns.tolist()), self.select(found.columns)
        return found._replace(
            density=outliers.checked(found.density, moments, batch.values, batch.codes)
        )

    def leave_one_out(self, density: Correlated, used: np.ndarray, recipe: Recipe) -> Scorer | None:
        return leave_out.correlated(density, self, used, recipe)

    def means(self) -> np.ndarray:
        return np.where(self.observed > 0, self.mean, np.nan)

    def yardsticks(self) -> Yardsticks:
        variance = ratio(self.scatter.diagonal(0, 1, 2), self.df[:, None])
        return Yardsticks(self.means(), np.broadcast_to(variance, self.mean.shape))

    def opened(self) -> BlockSummary:
        from culmen.families.normal.em import OpenMoments

        return OpenMoments(self)

    def suits(self, kind: Kind) -> bool:
        return kind != "naive" and self.pooled == (kind == "linear")

    def check(self, classes: int, width: int) -> None:
        expect("weight", self.weight, (classes,), 0.0)
        expect("mean", self.mean, (classes, width))
        expect("scatter", self.scatter, (1 if self.pooled else classes, width, width))
        expect("observed", self.observed, (classes, width), 0.0)
        expect("bounds", self.bounds, (2, width))
        common.check_moments(self.weight, self.mean, self.scatter.diagonal(0, 1, 2))
        if (self.observed > self.weight[:, None] * (1 + 1e-6)).any():
            raise ValueError("`observed` is more than `weight`")
        scale = np.sqrt(abs(self.scatter.diagonal(0, 1, 2))) * self.spread
        correlation = ratio(self.scatter, scale[:, :, None] * scale[:, None])
        correlation[:, np.arange(width), np.arange(width)] = 1 + 1e-6
        lopsided = abs(correlation - correlation.transpose(0, 2, 1)).max() > 1e-6
        if lopsided or not linalg.cholesky(correlation)[1].all():
            raise ValueError("`scatter` is no sum of squares")
