"""Count columns, each Poisson within a class."""

from __future__ import annotations

import math
from functools import cached_property, partial

import numpy as np

from culmen.errors import DataError
from culmen.expr import graph as g
from culmen.expr import tails
from culmen.expr.cells import SMALLEST_CELL, held_count
from culmen.expr.graph import Cells, Node, Value
from culmen.families.base import BadCell, expect, fisher, new_scores, ratio
from culmen.families.density import Cases, Density, Moments
from culmen.families.family import COUNTS, Family
from culmen.families.normal import common
from culmen.families.normal.independent import ColumnMoments
from culmen.families.recipe import Recipe
from culmen.families.summary import (
    SAFE,
    BlockSummary,
    ColumnScorer,
    Context,
    Estimate,
    Placement,
    Scored,
    Yardsticks,
)
from culmen.kernels import counts
from culmen.tables.batch import Batch
from culmen.tables.values import Values, as_columns


def draw_counts(rate: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if np.max(rate) > 1e18:
        raise DataError(f"Counts of about {np.max(rate):.0g} are too large to draw.")
    return np.asarray(rng.poisson(rate, shape))


class Poisson(Density, frozen=True, tag="poisson"):
    """A rate for each (class, column)."""

    rate: np.ndarray

    @cached_property
    def _terms(self) -> np.ndarray:
        return np.stack([self.rate, np.log(self.rate)], axis=2)

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        columns, out = as_columns(values), new_scores(len(self.rate), values.count)
        if not counts.score_poisson(columns.layout, columns.start, values.count, self._terms, out):
            raise BadCell
        if not relative:
            from scipy.special import gammaln

            out[:, : values.count] -= np.nansum(gammaln(columns.dense() + 1), axis=1)
        return out

    def expression(self, cells: Cells) -> list[Value]:
        numbers = [held_count(cell) for cell in cells]
        return [
            g.total(
                count * math.log(rate) - cell.seen * rate
                for cell, count, rate in zip(cells, numbers, rates, strict=True)
            )
            for rates in self.rate.tolist()
        ]

    @property
    def size(self) -> int:
        return 2 * self.rate.size

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Twice the nearer tail of each count, combined over columns by Fisher's method."""
        from scipy.special import gammainc, gammaincc

        rows = values.dense()
        if (np.isinf(rows) | (rows < 0)).any():
            raise BadCell
        tests, logs = (~np.isnan(rows)).sum(axis=1), np.empty((len(self.rate), len(rows)))
        for c, rate in enumerate(self.rate):
            above = np.where(rows < SMALLEST_CELL, 1.0, gammainc(rows, rate))
            tail = np.clip(2 * np.minimum(above, gammaincc(rows + 1, rate)), 1e-300, 1.0)
            logs[c] = np.nansum(np.log(tail), axis=1)
        return fisher(logs, tests), tests > 0

    def typicality_expression(self, cells: Cells) -> list[Value]:
        def log_tail(cell: Node, rate: float) -> Value:
            return cell.seen * tails.log_tail(tails.poisson_tail(cell.filled(0.0), rate))

        tests = g.count_seen(cells)
        return [
            tails.fisher(list(map(log_tail, cells, rates)), tests) for rates in self.rate.tolist()
        ]

    def column(self, j: int) -> Poisson:
        return Poisson(self.rate[:, [j]])

    def moments(self) -> Moments:
        return Moments(self.rate, self.rate)

    def cumulative(self, column: int, x: np.ndarray) -> np.ndarray:
        from scipy.special import pdtr

        return np.asarray(pdtr(x[:, None], self.rate[:, column]))

    def separation(self) -> tuple[np.ndarray, int]:
        return common.squared_distances(2 * np.sqrt(self.rate)), self.rate.shape[1]

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return draw_counts(self.rate[c], (count, self.rate.shape[1]), rng).astype(np.float64)

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Poisson:
        seen = np.maximum(cases.seen, 1.0)
        return Poisson(np.maximum(rng.standard_gamma(self.rate * seen + 0.25) / seen, 1e-300))

    def check(self, classes: int, width: int) -> None:
        expect("rate", self.rate, (classes, width), 0.0, strict=True)


class CountMoments(BlockSummary, frozen=True, tag="count moments"):
    """The moments of count columns."""

    moments: ColumnMoments

    @staticmethod
    def of(batch: Batch) -> CountMoments:
        moments = ColumnMoments.of(batch)
        if (moments.bounds[0] < 0).any():
            raise BadCell
        return CountMoments(moments)

    @property
    def observed(self) -> np.ndarray:
        return self.moments.observed

    def merge(self, other: CountMoments) -> CountMoments:
        return CountMoments(self.moments.merge(other.moments))

    def place(self, placement: Placement) -> CountMoments:
        return CountMoments(self.moments.place(placement))

    def estimate(self, context: Context) -> Estimate:
        notes: list[str] = []
        used = common.varying(self.moments.bounds, context, notes)
        seen = self.observed.take(used, 1)
        mean = common.stand_in_means(seen, self.moments.mean.take(used, 1))
        # A class of zeros alone gets half a count, so that a first count does not rule it out.
        half = np.minimum(0.5 / np.maximum(seen, 1.0), ratio((seen * mean).sum(0), seen.sum(0)))
        return Estimate(Poisson(np.where(mean > 0, mean, half)) if len(used) else None, used, notes)

    def column_scorer(self, column: int, recipe: Recipe) -> ColumnScorer:
        return partial(_left_out, self.observed[:, column], self.moments.mean[:, column])

    def means(self) -> np.ndarray:
        return self.moments.means()

    def yardsticks(self) -> Yardsticks:
        return self.moments.yardsticks()

    def check(self, classes: int, width: int) -> None:
        self.moments.check(classes, width)


def _left_out(
    seen: np.ndarray, mean: np.ndarray, x: np.ndarray, codes: np.ndarray, removed: np.ndarray
) -> Scored:
    known, x, sums = x == x, np.nan_to_num(x), seen * mean
    taken = (np.arange(len(seen))[:, None] == codes) * removed
    weight, total = seen[:, None] - taken, np.maximum(sums[:, None] - taken * x, 0.0)
    rate = ratio(total, weight)
    if not total.all():
        overall = ratio(total.sum(axis=0), weight.sum(axis=0))
        rate = np.where(total > 0, rate, np.minimum(0.5 / np.maximum(weight, 1.0), overall))
    scores = x * np.log(np.maximum(rate, 1e-300)) - rate
    unsafe = (seen[codes] * (1 - SAFE) <= removed) | (sums[codes] * (1 - SAFE) < removed * x)
    return scores * known, known & unsafe


FAMILY = Family("poisson", "Poisson counts", COUNTS, (CountMoments,), (Poisson,))
