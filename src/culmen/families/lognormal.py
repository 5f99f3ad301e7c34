"""Positive measurements, each with a normal logarithm within a class."""

from __future__ import annotations

import sys
from dataclasses import replace

import numpy as np

from culmen.expr import graph as g
from culmen.expr.cells import SMALLEST_CELL, held_positive
from culmen.expr.graph import Cells, Value
from culmen.families.base import BadCell, expect
from culmen.families.density import Cases, Density, Moments
from culmen.families.family import POSITIVE, Family
from culmen.families.normal import common
from culmen.families.normal.independent import ColumnMoments, Independent
from culmen.families.recipe import Recipe
from culmen.families.summary import (
    BlockSummary,
    ColumnScorer,
    Context,
    Estimate,
    Placement,
    Scorer,
    Yardsticks,
)
from culmen.tables.batch import Batch
from culmen.tables.values import Columns, Values

_LARGEST_LOG = 700.0
"""Past this, the exponential overflows."""


def _logs(cells: np.ndarray) -> Columns:
    if (POSITIVE.excludes(cells) | np.isinf(cells)).any():
        raise BadCell
    return Columns.of_matrix(np.log(np.maximum(cells, SMALLEST_CELL)))


def _log_cells(cells: Cells) -> Cells:
    return [g.unless_gap(cell, g.log(held_positive(cell))) for cell in cells]


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG)))


class LogNormal(Density, frozen=True, tag="lognormal"):
    """The density of x is that of log x, over x."""

    logs: Independent

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        logs = _logs(values.dense())
        scores = self.logs.log_likelihood(logs, relative)
        if not relative:
            scores[:, : values.count] -= np.nansum(logs.dense(), axis=1)
        return scores

    def expression(self, cells: Cells) -> list[Value]:
        return self.logs.expression(_log_cells(cells))

    @property
    def size(self) -> int:
        return self.logs.size

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return self.logs.typicality(_logs(values.dense()))

    def typicality_expression(self, cells: Cells) -> list[Value]:
        return self.logs.typicality_expression(_log_cells(cells))

    def moments(self) -> Moments:
        """Student-t tails are ignored: under a logarithm they would have no mean."""
        mean, variance = self.logs.mean, self.logs.variance
        return Moments(
            _exp(mean + variance / 2), _exp(2 * (mean + variance)) * -np.expm1(-variance)
        )

    def cumulative(self, column: int, x: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr, stdtr

        z = (np.log(x)[:, None] - self.logs.mean[:, column]) / self.logs.variance[:, column] ** 0.5
        if (tails := self.logs.tails) is None:
            return np.asarray(ndtr(z))
        return np.asarray(stdtr(tails.dof[:, column], z / tails.stretch[:, column] ** 0.5))

    def column(self, j: int) -> LogNormal:
        return LogNormal(self.logs.column(j))

    def separation(self) -> tuple[np.ndarray, int]:
        return self.logs.separation()

    def degrees_of_freedom(self) -> tuple[np.ndarray, int] | None:
        return self.logs.degrees_of_freedom()

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return _exp(self.logs.sample(c, count, rng))

    def drawn(self, cases: Cases, rng: np.random.Generator) -> LogNormal:
        return LogNormal(self.logs.drawn(cases, rng))

    def distances(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return self.logs.distances(_logs(values.dense()))

    def in_units(self, shift: np.ndarray, scale: np.ndarray) -> LogNormal:
        """A positive measurement is only ever scaled."""
        return LogNormal(self.logs.in_units(np.log(scale), np.ones_like(scale)))

    def check(self, classes: int, width: int) -> None:
        self.logs.check(classes, width)


class LogMoments(BlockSummary, frozen=True, tag="log moments"):
    """The moments of the logarithms, and each column's lowest and highest value as measured."""

    logs: ColumnMoments
    bounds: np.ndarray

    @staticmethod
    def of(batch: Batch) -> LogMoments:
        cells = batch.values.dense()
        cells[batch.row_weights == 0] = np.nan
        # An empty column's bounds are the wrong way round, and finite so that JSON holds them.
        low = np.fmin.reduce(cells, initial=sys.float_info.max)
        high = np.fmax.reduce(cells, initial=-sys.float_info.max)
        if (high > common.LARGEST).any():
            raise BadCell
        logs = ColumnMoments.of(replace(batch, values=_logs(cells)))
        return LogMoments(logs, np.array([low, high]))

    @property
    def observed(self) -> np.ndarray:
        return self.logs.observed

    def merge(self, other: LogMoments) -> LogMoments:
        bounds = common.merged_bounds(self.bounds, other.bounds)
        return LogMoments(self.logs.merge(other.logs), bounds)

    def place(self, placement: Placement) -> LogMoments:
        return LogMoments(self.logs.place(placement), self.bounds)

    def estimate(self, context: Context) -> Estimate:
        found = self.logs.estimate(context)
        if isinstance(found.density, Independent):
            return found._replace(density=LogNormal(found.density))
        return found

    def leave_one_out(self, density: LogNormal, used: np.ndarray, recipe: Recipe) -> Scorer | None:
        if (scorer := self.logs.leave_one_out(density.logs, used, recipe)) is None:
            return None
        return lambda values, codes, removed: scorer(_logs(values.dense()), codes, removed)

    def column_scorer(self, column: int, recipe: Recipe) -> ColumnScorer:
        scorer = self.logs.column_scorer(column, recipe)
        return lambda x, codes, removed: scorer(np.log(x), codes, removed)

    def means(self) -> np.ndarray:
        """Only those of constant columns. The density knows the others."""
        return np.where(
            (self.bounds[0] == self.bounds[1]) & (self.observed > 0), self.bounds[0], np.nan
        )

    def yardsticks(self) -> Yardsticks:
        return self.logs.yardsticks()._replace(logged=True)

    def check(self, classes: int, width: int) -> None:
        self.logs.check(classes, width)
        expect("bounds", self.bounds, (2, width))


FAMILY = Family("lognormal", "lognormal measurements", POSITIVE, (LogMoments,), (LogNormal,))
