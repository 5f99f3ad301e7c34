"""Count columns, each Poisson within a class."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from culmen.blocks import normal
from culmen.blocks.base import BadCell, Context, Estimate, Placement, expect, new_scores, ratio
from culmen.blocks.independent import ColumnMoments
from culmen.errors import DataError
from culmen.kernels import counts
from culmen.tables.batch import Batch
from culmen.tables.schema import Record
from culmen.tables.values import Values, as_columns


def fisher(log_tails: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """One tail chance from the summed logs of independent ones; 1 where there are no `tests`."""
    from scipy.special import gammaincc

    return np.asarray(gammaincc(np.maximum(tests, 1), abs(log_tails)))


def draw_counts(rate: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if np.max(rate) > 1e18:
        raise DataError(f"Counts of about {np.max(rate):.0g} are too large to draw.")
    return np.asarray(rng.poisson(rate, shape))


class Poisson(Record, frozen=True, tag="poisson"):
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

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Twice the nearer tail of each count, combined over columns by Fisher's method."""
        from scipy.special import gammainc, gammaincc

        rows = values.dense()
        if (np.isinf(rows) | (rows < 0)).any():
            raise BadCell
        tests, logs = (~np.isnan(rows)).sum(axis=1), np.empty((len(self.rate), len(rows)))
        for c, rate in enumerate(self.rate):
            above = np.where(rows == 0, 1.0, gammainc(rows, rate))
            tail = np.clip(2 * np.minimum(above, gammaincc(rows + 1, rate)), 1e-300, 1.0)
            logs[c] = np.nansum(np.log(tail), axis=1)
        return fisher(logs, tests), tests > 0

    def separation(self) -> tuple[np.ndarray, int]:
        return normal.squared_distances(2 * np.sqrt(self.rate)), self.rate.shape[1]

    def degrees_of_freedom(self) -> None:
        return None

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return draw_counts(self.rate[c], (count, self.rate.shape[1]), rng).astype(np.float64)

    def check(self, classes: int, width: int) -> None:
        expect("rate", self.rate, (classes, width), 0.0, strict=True)


class CountMoments(Record, frozen=True, tag="count moments"):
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
        used = normal.varying(self.moments.bounds, context, notes)
        seen = self.observed.take(used, 1)
        mean = normal.stand_in_means(seen, self.moments.mean.take(used, 1))
        # A class of zeros alone gets half a count, so that a first count does not rule it out.
        half = np.minimum(0.5 / np.maximum(seen, 1.0), ratio((seen * mean).sum(0), seen.sum(0)))
        return Estimate(Poisson(np.where(mean > 0, mean, half)) if len(used) else None, used, notes)

    def check(self, classes: int, width: int) -> None:
        self.moments.check(classes, width)
