"""One family of densities, with the naive, linear and quadratic models at its corners."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.normal.common import Tails, stand_in_means
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.independent import ColumnMoments, Independent
from culmen.families.normal.joint import JointMoments
from culmen.families.normal.mixture import Mixture
from culmen.tables.values import Columns

NormalMoments = JointMoments | ColumnMoments
Normal = Correlated | Independent


class Shape(NamedTuple):
    """How moments become a density."""

    prior_rows: float
    """Rows of the pooled covariance that each part's own is given; infinite for one shared."""
    shrinkage: float
    """Correlations are multiplied by 1 less this."""
    ridge: float
    """The share of each column's squared unit that is added to its variance."""
    dof: float
    """Of the Student-t tails; infinite for the normal."""
    threshold: float = 0.0
    """Mean differences are shrunk, and vanish where a column's F ratio is below this."""


LADDERS = {
    "prior_rows": (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, np.inf),
    "shrinkage": (0.0, 0.003, 0.02, 0.07, 0.2, 0.4, 0.7, 1.0),
    "ridge": (1e-7, 1e-3, 0.01, 0.04, 0.15, 0.5),
    "dof": (2.0, 5.0, 12.0, 40.0, np.inf),
    "threshold": (0.0, 1.0, 2.5, 6.0, 12.0),
}
"""The values that the search may give each setting."""


class ComponentMoments:
    """The moments of the classes, or of the clusters within them, ready to take any shape."""

    def __init__(
        self,
        moments: NormalMoments,
        sizes: np.ndarray,
        unit: np.ndarray,
        lost: np.ndarray | None = None,
    ) -> None:
        """`sizes` counts each class's parts. `lost` is the scatter that filling gaps took away."""
        self._square = unit * unit
        self.full = isinstance(moments, JointMoments)
        if isinstance(moments, JointMoments):
            weight, self._scatter = moments.weight, moments.scatter
            if lost is not None:
                self._scatter = self._scatter + (weight / weight.sum())[:, None, None] * lost
            self._df = (moments.df if moments.pooled else np.maximum(weight - 1, 0.0))[
                :, None, None
            ]
        else:
            weight, self._scatter = moments.observed.max(axis=1), moments.squares
            self._df = np.maximum(moments.observed - 1, 0.0)
        self._seen, self.sizes = moments.observed, sizes
        self._mean = stand_in_means(self._seen, moments.mean)
        df = self._df.sum(axis=0)
        # One pretend row at a small spread keeps the pooled covariance alive for constant columns.
        alive = np.diag(self._square) if self.full else self._square
        alive = alive * np.where(df > 0, 0.01, 1.0)
        self._pooled = (self._scatter.sum(axis=0) + alive) / np.maximum(df, 1.0)
        self._target = self._pooled
        starts = np.cumsum(sizes) - sizes
        if len(sizes) < len(weight):
            # A cluster borrows from the other clusters of its class, and they from all.
            prior_rows = 2.0 * len(unit)
            scatter = np.add.reduceat(self._scatter, starts) + prior_rows * self._pooled
            of_class = scatter / (np.add.reduceat(self._df, starts) + prior_rows)
            self._target = np.repeat(of_class, sizes, axis=0)
        # Parameters learnt from few rows leave Student-t tails, however normal the truth is.
        rows = float(weight.sum()) / len(sizes)
        self._most_dof = max(rows, 4.0) if rows < 300 else np.inf
        weight = weight + 1e-3
        self._share = weight / np.repeat(np.add.reduceat(weight, starts), sizes)

    def _means(self, threshold: float) -> np.ndarray:
        if not threshold:
            return self._mean
        centre = (ratio(self._seen, self._seen.sum(axis=0)) * self._mean).sum(axis=0)
        step = self._mean - centre
        between = (self._seen * step * step).sum(axis=0) / max(len(step) - 1, 1)
        within = self._pooled.diagonal() if self.full else self._pooled
        return np.asarray(
            centre + step * ratio(np.maximum(between - threshold * within, 0.0), between)
        )

    def components(self, shape: Shape) -> Normal:
        mean = self._means(shape.threshold)
        if shape.prior_rows == np.inf:
            spread = self._pooled[None].copy()
        else:
            spread = (self._scatter + shape.prior_rows * self._target) / (
                self._df + shape.prior_rows
            )
        like = np.ones(len(mean) if self.full else mean.shape)
        dof = min(shape.dof, self._most_dof)
        tails = None if dof == np.inf else Tails(dof * like, like)
        if not self.full:
            return Independent(mean, (spread + shape.ridge * self._square) * like, tails)
        diagonal = spread.reshape(len(spread), -1)[:, :: mean.shape[1] + 1]
        variance = diagonal * (1 + 1e-9) + shape.ridge * self._square
        spread *= 1 - shape.shrinkage
        diagonal[:] = variance
        return Correlated(mean, spread, tails)

    def mixed(self, components: Normal) -> Normal | Mixture:
        if len(self.sizes) == len(self._share):
            return components
        return Mixture(components, tuple(self.sizes.tolist()), self._share)

    def density(self, shape: Shape) -> Normal | Mixture:
        return self.mixed(self.components(shape))


def moments_of(
    values: Columns, parts: np.ndarray, weights: np.ndarray, count: int, full: bool
) -> NormalMoments:
    """The moments of `count` parts, given each row's part."""
    if not full:
        return ColumnMoments.of_rows(values, parts, weights, count)
    return JointMoments.of_rows(values, parts, weights, count, False)[0]
