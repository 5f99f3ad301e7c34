"""One family of densities, with the naive, linear and quadratic models at its corners."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from culmen.families.base import ratio
from culmen.families.density import Density
from culmen.families.normal.common import Tails, stand_in_means
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.factor import Factor
from culmen.families.normal.independent import Independent
from culmen.families.normal.mixture import Mixture
from culmen.families.normal.scatter import SCALE, Scatter
from culmen.kernels import linalg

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


FEW_COLUMNS = 512
"""Up to so many, a whole matrix is quicker than its factors, and can be exported."""


class ComponentMoments:
    """The moments of the classes, or of the clusters within them, ready to take any shape."""

    def __init__(self, scatter: Scatter, edges: np.ndarray, unit: np.ndarray) -> None:
        """`edges` says where each class's parts begin, and end."""
        self.scatter, self.edges, self._square = scatter.restored(), edges, unit * unit
        weight = scatter.weight
        self._seen = np.broadcast_to(weight[:, None], scatter.mean.shape)
        self._mean, self._df = stand_in_means(self._seen, scatter.mean), np.maximum(weight - 1, 0.0)
        self._total_df = max(float(self._df.sum()), 1.0)
        # One pretend row at a small spread keeps the pooled variance alive for constant columns.
        alive = self._square * (0.01 if self._df.any() else 1.0)
        self._variance = (self.scatter.squares.sum(axis=0) + alive) / self._total_df
        # Parameters learnt from few rows leave Student-t tails, however normal the truth is.
        rows = float(weight.sum()) / (len(edges) - 1)
        self._most_dof = max(rows, 4.0) if rows < 300 else np.inf

    def _pooled(self) -> np.ndarray:
        cross = self.scatter.cross
        whole = (
            linalg.product(cross.T, cross)
            if self.scatter.layout == "low rank"
            else cross.sum(axis=0)
        )
        matrix = whole / self._total_df
        np.fill_diagonal(matrix, self._variance)
        return np.asarray(matrix)

    @cached_property
    def _target(self) -> np.ndarray:
        """A cluster borrows from the other clusters of its class, and they from all."""
        if len(self.edges) > len(self._df):
            return self._pooled()
        starts, prior_rows = self.edges[:-1], 2.0 * len(self._square)
        scatter = np.add.reduceat(self.scatter.cross, starts) + prior_rows * self._pooled()
        of_class = scatter / (np.add.reduceat(self._df, starts) + prior_rows)[:, None, None]
        return np.repeat(of_class, np.diff(self.edges), axis=0)

    def _means(self, threshold: float) -> np.ndarray:
        if not threshold:
            return self._mean
        centre = (ratio(self._seen, self._seen.sum(axis=0)) * self._mean).sum(axis=0)
        step = self._mean - centre
        between = (self._seen * step * step).sum(axis=0) / max(len(step) - 1, 1)
        return np.asarray(
            centre + step * ratio(np.maximum(between - threshold * self._variance, 0.0), between)
        )

    def _tails(self, shape: Shape, like: np.ndarray) -> Tails | None:
        dof = min(shape.dof, self._most_dof)
        return None if dof == np.inf else Tails(np.full(like.shape, dof), np.ones(like.shape))

    def _kept(self, shape: Shape) -> float:
        """The factor on correlations. It leaves room for their rounding in a file."""
        return 1 - max(shape.shrinkage, len(self._square) / SCALE)

    def factor(self, shape: Shape, rank: int) -> Factor:
        """The shared covariance, with no more than `rank` directions of its own."""
        loadings = self.scatter.root(rank) * np.sqrt(self._kept(shape) / self._total_df)
        noise = np.maximum(
            self._variance - (loadings**2).sum(axis=0), (1 - self._kept(shape)) * self._variance
        )
        noise += shape.ridge * self._square
        return Factor(self._means(shape.threshold), loadings, noise, self._tails(shape, self._df))

    def correlated(self, shape: Shape) -> Correlated:
        if shape.prior_rows == np.inf or self.scatter.layout != "apart":
            spread = self._pooled()[None]
        else:
            rows = (self._df + shape.prior_rows)[:, None, None]
            spread = (self.scatter.cross + shape.prior_rows * self._target) / rows
        diagonal = spread.reshape(len(spread), -1)[:, :: len(self._square) + 1]
        variance = diagonal + shape.ridge * self._square
        spread *= self._kept(shape)
        diagonal[:] = variance
        return Correlated(self._means(shape.threshold), spread, self._tails(shape, self._df))

    def _independent(self, shape: Shape) -> Independent:
        variance = self._variance + np.zeros_like(self._mean)
        if shape.prior_rows < np.inf:
            rows = (self._df + shape.prior_rows)[:, None]
            variance = (self.scatter.squares + shape.prior_rows * variance) / rows
        variance += shape.ridge * self._square
        return Independent(self._means(shape.threshold), variance, self._tails(shape, variance))

    def elliptical(self, shape: Shape) -> Correlated | Factor:
        if self.scatter.layout != "low rank" or len(self._square) <= FEW_COLUMNS:
            return self.correlated(shape)
        return self.factor(shape, len(self.scatter.cross))

    def components(self, shape: Shape) -> Normal | Factor:
        """Where classes share their correlations, they may have their own variances instead."""
        if shape.shrinkage == 1.0 and self.scatter.layout != "apart":
            return self._independent(shape)
        return self.elliptical(shape)

    def mixed(self, components: Normal | Factor) -> Density:
        if len(self.edges) > len(self._df):
            return components
        assert isinstance(components, Correlated)
        weight, sizes = self.scatter.weight + 1e-3, np.diff(self.edges)
        share = weight / np.repeat(np.add.reduceat(weight, self.edges[:-1]), sizes)
        return Mixture(components, tuple(sizes.tolist()), share)

    def density(self, shape: Shape) -> Density:
        return self.mixed(self.components(shape))
