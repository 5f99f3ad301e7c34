"""Columns that together count draws from one distribution, as words do in a message."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from culmen import limits
from culmen.blocks.base import BadCell, Context, Estimate, Placement, expect, new_scores, placed
from culmen.kernels import counts
from culmen.kernels.lanes import WIDTH
from culmen.tables.batch import Batch
from culmen.tables.schema import Record
from culmen.tables.values import Values


class Multinomial(Record, frozen=True, tag="multinomial"):
    """Each class's probability of each column, and its usual number of draws in a row.

    The likelihood is that of the draws in one given order, as in scikit-learn. A gap is no draw.
    """

    probability: np.ndarray
    draws: np.ndarray

    @cached_property
    def log_probability(self) -> np.ndarray:
        return np.asarray(np.log(np.maximum(self.probability, 1e-300)))

    @cached_property
    def _table(self) -> np.ndarray:
        return np.concatenate([self.log_probability.T.ravel(), np.zeros(WIDTH)])

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        out = new_scores(len(self.probability), values.count)
        out[:, values.count :] = 0.0
        if not counts.score_sparse(*values.csr(), self._table, out):
            raise BadCell
        return out

    def typicality(self, values: Values) -> None:
        return None

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        shares = self.probability[c] / self.probability[c].sum()
        return rng.multinomial(rng.poisson(self.draws[c], count), shares).astype(np.float64)

    def check(self, classes: int, width: int) -> None:
        expect("probability", self.probability, (classes, width), 0.0)
        expect("draws", self.draws, (classes,), 0.0)
        if not np.allclose(self.probability.sum(axis=1), 1.0):
            raise ValueError("`probability` does not sum to 1")


class Totals(Record, frozen=True, tag="totals"):
    """Summed counts by (class, column), and the weight of the rows that they came from."""

    totals: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(batch: Batch) -> Totals:
        shape = len(batch.classes), batch.values.width
        remedy = "Use a smaller vocabulary."
        limits.require(shape[0] * shape[1], limits.TABLE_CELLS, "classes x columns", remedy)
        totals = np.zeros(shape)
        if not counts.tally_sparse(*batch.values.csr(), batch.codes, batch.weights, totals):
            raise BadCell
        return Totals(totals, batch.class_weights())

    @property
    def observed(self) -> None:
        return None

    def merge(self, other: Totals) -> Totals:
        return Totals(self.totals + other.totals, self.weight + other.weight)

    def place(self, placement: Placement) -> Totals:
        return Totals(
            placed(self.totals, placement.classes), placed(self.weight, placement.classes)
        )

    def estimate(self, context: Context) -> Estimate:
        drawn = self.totals.sum(axis=1)
        smoothed = self.totals + np.where(drawn > 0, context.recipe.smoothing, 1.0)[:, None]
        smoothed /= smoothed.sum(axis=1, keepdims=True)
        density = Multinomial(smoothed, drawn / np.maximum(self.weight, 1e-300))
        return Estimate(density, np.arange(smoothed.shape[1]), [])

    def check(self, classes: int, width: int) -> None:
        expect("totals", self.totals, (classes, width), 0.0)
        expect("weight", self.weight, (classes,), 0.0)
