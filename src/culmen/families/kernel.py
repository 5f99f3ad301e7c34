"""Measurements of any shape: a kernel density for each column in each class.

Kernels are normal, with Scott's bandwidth. Many values are shared out linearly between the nodes of
a grid whose step is a power of two. A coarser such grid follows exactly from a finer one, so
summaries merge, and only occupied nodes are kept, so a wild value does not coarsen the rest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from culmen.expr import graph as g
from culmen.expr import tails
from culmen.expr.cells import held_columns
from culmen.expr.graph import Cells, Value
from culmen.families.base import expect, fisher, new_scores, placed
from culmen.families.density import Cases, Density, Moments
from culmen.families.family import REAL, Family
from culmen.families.normal import common
from culmen.families.normal.independent import ColumnMoments, Independent
from culmen.families.summary import BlockSummary, Context, Estimate, Placement, Yardsticks
from culmen.kernels.smoothing import kernel_sums
from culmen.tables.batch import Batch
from culmen.tables.schema import Record
from culmen.tables.values import Values

_NODES = 2048
"""The most that a column's summary keeps."""
_EXACT = 128
"""Up to so many values of a class each keep their own kernel."""
_PER_BANDWIDTH = 4
_WIDEST = 1.5
"""In interquartile ranges, the most that a deviation counts for, so that no typo sets it."""
_LEAST = 1e-100


def _shared_out(x: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The occupied nodes; and by (side, value), the index of its node and its share for that."""
    floor = np.floor(x / step)
    above = x / step - floor
    nodes, places = np.unique([floor, floor + (above > 0)], return_inverse=True)
    return nodes * step, places.reshape(2, -1), np.array([1 - above, above])


def _occupied(x: np.ndarray, step: float) -> int:
    """As many nodes as `_shared_out` would give, of sorted values."""
    ends = [
        end[np.diff(end, prepend=-np.inf) > 0] for end in (np.floor(x / step), np.ceil(x / step))
    ]
    return len(np.union1d(*ends))


class Tally(Record, frozen=True):
    """One column's weight by (class, node). With a `step` of 0, the nodes are its very values."""

    nodes: np.ndarray
    weights: np.ndarray
    step: float

    @staticmethod
    def of(
        x: np.ndarray, codes: np.ndarray, weights: np.ndarray, classes: int, least: float
    ) -> Tally:
        """On the finest grid that has room, and whose step is at least `least`."""
        distinct, step = np.unique(x), least
        if len(distinct) > _NODES or (least and _occupied(distinct, least) > _NODES):
            step = 2.0 ** math.ceil(math.log2(2 * np.ptp(distinct) / _NODES))
            while step / 2 >= least and _occupied(distinct, step / 2) <= _NODES:
                step /= 2
            step = max(step, least)
        nodes, places, shares = distinct, np.searchsorted(distinct, x)[None], np.ones((1, 1))
        if step:
            nodes, places, shares = _shared_out(x, step)
        cells = (codes * np.int64(len(nodes)) + places).ravel()
        table = np.bincount(cells, (shares * weights).ravel(), classes * len(nodes))
        return Tally(nodes, table.reshape(classes, len(nodes)).astype(np.float64), step)

    def merge(self, other: Tally) -> Tally:
        both = np.hstack([self.weights, other.weights])
        codes, at = np.nonzero(both)
        x, step = np.append(self.nodes, other.nodes)[at], max(self.step, other.step)
        return Tally.of(x, codes, both[codes, at], len(both), step)


class Curve(Record, frozen=True):
    """Normal kernels of one `width`. The centres are sorted, and the weights sum to 1."""

    centres: np.ndarray
    weights: np.ndarray
    width: float

    @staticmethod
    def of(x: np.ndarray, weights: np.ndarray, width: float, step: float) -> Curve:
        """`x` are values, or nodes that are `step` apart."""
        coarse = 2.0 ** math.floor(math.log2(width / _PER_BANDWIDTH))
        if len(x) > _EXACT and coarse > step and np.diff(x).min() < coarse:
            (x, places, shares), step = _shared_out(x, coarse), coarse
            weights = np.bincount(places.ravel(), (shares * weights).ravel())
        # Sharing a value out between two nodes has already spread it by so much, on average.
        width = math.sqrt(max(width**2 - step**2 / 6, step**2))
        return Curve(x, np.maximum(weights / weights.sum(), _LEAST), width)

    @property
    def moments(self) -> tuple[float, float]:
        mean = self.weights @ self.centres
        return mean, self.weights @ (self.centres - mean) ** 2 + self.width**2

    def _scores(self, x: Value) -> list[Value]:
        return [(x - centre) / self.width for centre in self.centres.tolist()]

    def log_density(self, x: Value) -> Value:
        pairs = zip(self._scores(x), np.log(self.weights / self.width).tolist(), strict=True)
        return g.log_sum_exp([log - g.square(z) * 0.5 for z, log in pairs])

    def log_tail(self, x: Value) -> Value:
        lower, upper = [], []
        for z, weight in zip(self._scores(x), self.weights.tolist(), strict=True):
            beyond = tails.upper_gamma(0.5, g.square(z) * 0.5) * 0.5
            lower.append(g.below(z, 0.0, beyond, 1.0 - beyond) * weight)
            upper.append(g.below(z, 0.0, 1.0 - beyond, beyond) * weight)
        return tails.log_tail(g.smallest([g.total(lower), g.total(upper)]) * 2.0)


class Kernels(Density, frozen=True, tag="kernels"):
    """A curve for each (class, column)."""

    curves: tuple[tuple[Curve, ...], ...]

    def _each(self) -> Iterator[tuple[int, int, Curve]]:
        return ((c, j, one) for c, row in enumerate(self.curves) for j, one in enumerate(row))

    @cached_property
    def _moments(self) -> np.ndarray:
        return np.array([[one.moments for one in row] for row in self.curves]).transpose(2, 0, 1)

    def _sums(self, values: Values, of_tails: bool) -> np.ndarray:
        columns = np.ascontiguousarray(common.held_in(values.dense(), *self._moments).T)
        out = np.zeros_like(new_scores(len(self.curves), values.count))
        for c, j, one in self._each():
            kernel_sums(columns[j], one.centres, one.weights, one.width, of_tails, out[c])
        return out

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        return self._sums(values, False)

    def expression(self, cells: Cells) -> list[Value]:
        pairs = list(zip(cells, held_columns(cells, *self._moments), strict=True))
        return [
            g.total(
                cell.seen * one.log_density(x) for (cell, x), one in zip(pairs, row, strict=True)
            )
            for row in self.curves
        ]

    @property
    def size(self) -> int:
        return sum(2 * len(one.centres) for _, _, one in self._each())

    def typicality(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Twice the nearer tail of each value, combined over columns by Fisher's method."""
        tests = np.count_nonzero(~np.isnan(values.dense()), axis=1)
        return fisher(self._sums(values, True)[:, : values.count], tests), tests > 0

    def typicality_expression(self, cells: Cells) -> list[Value]:
        pairs = list(zip(cells, held_columns(cells, *self._moments), strict=True))
        logs = (
            [cell.seen * one.log_tail(x) for (cell, x), one in zip(pairs, row, strict=True)]
            for row in self.curves
        )
        return [tails.fisher(each, g.count_seen(cells)) for each in logs]

    def moments(self) -> Moments:
        return Moments(*self._moments)

    def cumulative(self, column: int, x: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        each = (row[column] for row in self.curves)
        return np.array([ndtr((x[:, None] - o.centres) / o.width) @ o.weights for o in each]).T

    def column(self, j: int) -> Kernels:
        return Kernels(tuple((row[j],) for row in self.curves))

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        row = self.curves[c]
        return np.array(
            [rng.normal(rng.choice(o.centres, count, p=o.weights), o.width) for o in row]
        ).T

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Kernels:
        """By a Bayesian bootstrap that is smoothed, since a new sample would have other tails."""

        def draw(one: Curve, seen: float) -> Curve:
            counts, (mean, variance) = one.weights * max(seen, 1.0), one.moments
            weights = np.maximum(rng.standard_gamma(counts), _LEAST)
            moves = rng.normal(0, one.width / np.sqrt(np.maximum(counts, 1.0)))
            added = one.weights @ (one.width**2 / np.maximum(counts, 1.0))
            centres = mean + (one.centres + moves - mean) * np.sqrt(variance / (variance + added))
            order, df = np.argsort(centres), max(seen - 1, 2.0)
            width = one.width * (df / rng.chisquare(df)) ** 0.5
            return Curve(centres[order], weights[order] / weights.sum(), width)

        rows = zip(self.curves, cases.seen.tolist(), strict=True)
        return Kernels(tuple(tuple(map(draw, row, seen)) for row, seen in rows))

    def in_units(self, shift: np.ndarray, scale: np.ndarray) -> Kernels:
        def moved(one: Curve, by: float, times: float) -> Curve:
            return Curve(by + times * one.centres, one.weights, times * one.width)

        return Kernels(
            tuple(tuple(map(moved, row, shift.tolist(), scale.tolist())) for row in self.curves)
        )

    def check(self, classes: int, width: int) -> None:
        if [len(row) for row in self.curves] != [width] * classes:
            raise ValueError("`curves` needs one for each class and column")
        for _, _, one in self._each():
            expect("weights", one.weights, (one.centres.size,), 0.0, strict=True)
            expect("centres", np.diff(one.centres), (one.centres.size - 1,), 0.0)
            expect(
                "width",
                np.array([one.width, common.LARGEST - abs(one.centres).max()]),
                (2,),
                0.0,
                True,
            )
            if not np.isclose(one.weights.sum(), 1.0):
                raise ValueError("`weights` does not sum to 1")


class Tallies(BlockSummary, frozen=True, tag="tallies"):
    """Each column's moments, and where its values lie."""

    moments: ColumnMoments
    tallies: tuple[Tally, ...]

    @staticmethod
    def of(batch: Batch) -> Tallies:
        moments, weights, found = ColumnMoments.of(batch), batch.row_weights, []
        for x in map(batch.column, range(batch.values.width)):
            rows = (weights > 0) & (x == x)
            found.append(
                Tally.of(x[rows], batch.codes[rows], weights[rows], len(batch.classes), 0.0)
            )
        return Tallies(moments, tuple(found))

    @property
    def observed(self) -> np.ndarray:
        return self.moments.observed

    @property
    def bounds(self) -> np.ndarray:
        return self.moments.bounds

    def merge(self, other: Tallies) -> Tallies:
        both = map(Tally.merge, self.tallies, other.tallies)
        return Tallies(self.moments.merge(other.moments), tuple(both))

    def place(self, placement: Placement) -> Tallies:
        moved = (Tally(t.nodes, placed(t.weights, placement.classes), t.step) for t in self.tallies)
        return Tallies(self.moments.place(placement), tuple(moved))

    def estimate(self, context: Context) -> Estimate:
        """The normal estimate gives each spread, and so mends those of too few values."""
        found = self.moments.estimate(context)
        if not isinstance(normal := found.density, Independent):
            return found
        spreads = np.sqrt(normal.variance)
        factors = np.maximum(self.observed[:, found.columns], 1.0) ** -0.2

        def curve(c: int, i: int, tally: Tally) -> Curve:
            if not (kept := tally.weights[c] > 0).any():
                return Curve(normal.mean[c, [i]], np.ones(1), float(spreads[c, i]))
            x, weights = tally.nodes[kept], tally.weights[c, kept]
            quartiles = np.interp(
                [0.25, 0.75], (np.cumsum(weights) - weights / 2) / weights.sum(), x
            )
            spread = min(spreads[c, i], _WIDEST * np.ptp(quartiles) or np.inf)
            return Curve.of(x, weights, float(spread * factors[c, i]), tally.step)

        used = [self.tallies[j] for j in found.columns.tolist()]
        rows = (tuple(curve(c, *pair) for pair in enumerate(used)) for c in range(len(spreads)))
        return found._replace(density=Kernels(tuple(rows)))

    def means(self) -> np.ndarray:
        return self.moments.means()

    def yardsticks(self) -> Yardsticks:
        return self.moments.yardsticks()

    def check(self, classes: int, width: int) -> None:
        self.moments.check(classes, width)
        expect("step", np.array([tally.step for tally in self.tallies]), (width,), 0.0)
        for tally in self.tallies:
            expect("nodes", tally.nodes, (tally.nodes.size,))
            expect("weights", tally.weights, (classes, tally.nodes.size), 0.0)


FAMILY = Family("kernel", "kernel densities", REAL, (Tallies,), (Kernels,))
