"""Columns that say only whether something is present: any value above 0."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from culmen.expr import graph as g
from culmen.expr.graph import Cells, Value
from culmen.families.base import BadCell, expect, new_scores, placed, ratio
from culmen.families.density import Cases, Density, Moments
from culmen.families.family import Family, Support
from culmen.families.normal.common import stand_in_means
from culmen.families.recipe import Recipe
from culmen.families.summary import (
    SAFE,
    BlockSummary,
    ColumnScorer,
    Context,
    Estimate,
    Placement,
    Scored,
    Scorer,
)
from culmen.tables.batch import Batch
from culmen.tables.values import SparseRows, Values

_LEFT_OUT_SINGLY = 200
"""Past so many columns, folds are quicker than leaving out each row column by column."""


def _flags(values: Values) -> tuple[Any, Any]:
    """Matrices of 0 and 1, sparse if the values are: which cells are present, and which gaps."""
    if not isinstance(values, SparseRows):
        cells = values.dense()
        if np.isinf(cells).any():
            raise BadCell
        return (cells > 0) * 1.0, np.isnan(cells) * 1.0
    rows = values.matrix()
    if np.isinf(rows.data).any():
        raise BadCell
    present, gaps = rows.astype(np.float64), rows.astype(np.float64)
    present.data[:], gaps.data[:] = rows.data > 0, np.isnan(rows.data)
    return present, gaps


def _log(chances: np.ndarray) -> np.ndarray:
    """The floor lets a row that rules out every class be scored."""
    return np.asarray(np.log(np.maximum(chances, 1e-300)))


class Bernoulli(Density, frozen=True, tag="bernoulli"):
    """The chance of presence for each (class, column)."""

    probability: np.ndarray

    @cached_property
    def _logs(self) -> tuple[np.ndarray, np.ndarray]:
        return _log(self.probability), _log(1 - self.probability)

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        (present, gaps), (yes, no) = _flags(values), self._logs
        out = new_scores(len(yes), values.count)
        out[:, : values.count] = (present @ (yes - no).T - gaps @ no.T + no.sum(axis=1)).T
        return out

    def expression(self, cells: Cells) -> list[Value]:
        present = [g.below(0.0, cell.filled(0.0), 1.0, 0.0) for cell in cells]
        return [
            g.total(
                flag * (a - b) + cell.seen * b
                for cell, flag, a, b in zip(cells, present, yes, no, strict=True)
            )
            for yes, no in zip(*(logs.tolist() for logs in self._logs), strict=True)
        ]

    @property
    def size(self) -> int:
        return 2 * self.probability.size

    def typicality(self, values: Values) -> None:
        return None

    def typicality_expression(self, cells: Cells) -> None:
        return None

    def moments(self) -> Moments:
        return Moments(self.probability, self.probability * (1 - self.probability))

    def cumulative(self, column: int, x: np.ndarray) -> np.ndarray:
        return np.where(x[:, None] > 0, 1.0, 1 - self.probability[:, column])

    def column(self, j: int) -> Bernoulli:
        return Bernoulli(self.probability[:, [j]])

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(
            (rng.random((count, self.probability.shape[1])) < self.probability[c]) * 1.0
        )

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Bernoulli:
        # Half a count is Jeffreys's prior.
        parts = np.array([self.probability, 1 - self.probability]) * (cases.seen + 1)
        return Bernoulli(rng.beta(*np.maximum(parts, 0.5)))

    def check(self, classes: int, width: int) -> None:
        expect("probability", self.probability, (classes, width), 0.0)
        expect("probability", 1 - self.probability, (classes, width), 0.0)


class Presences(BlockSummary, frozen=True, tag="presences"):
    """By (class, column), the weight of the rows that have it, and of those that were asked."""

    present: np.ndarray
    observed: np.ndarray

    @staticmethod
    def of(batch: Batch) -> Presences:
        from scipy.sparse import csr_array

        rows = np.flatnonzero(weights := batch.row_weights)
        shape = len(batch.classes), len(rows)
        members = csr_array((weights[rows], (batch.codes[rows], np.arange(len(rows)))), shape)
        sums = [members @ flags for flags in _flags(batch.values.take(rows))]
        present, gaps = (s.toarray() if hasattr(s, "toarray") else s for s in sums)
        whole = batch.class_weights()[:, None]
        return Presences(present, np.where(gaps < whole * (1 - 1e-12), whole - gaps, 0.0))

    def merge(self, other: Presences) -> Presences:
        return Presences(self.present + other.present, self.observed + other.observed)

    def place(self, placement: Placement) -> Presences:
        return Presences(*(placed(a, placement.classes) for a in (self.present, self.observed)))

    def estimate(self, context: Context) -> Estimate:
        used, added = np.flatnonzero(self.observed.any(axis=0)), context.recipe.smoothing
        seen = self.observed[:, used]
        chances = stand_in_means(seen, ratio(self.present[:, used] + added, seen + 2 * added))
        return Estimate(Bernoulli(np.minimum(chances, 1.0)) if len(used) else None, used, [])

    def column_scorer(self, column: int, recipe: Recipe) -> ColumnScorer:
        return partial(
            _left_out, self.present[:, column], self.observed[:, column], recipe.smoothing
        )

    def leave_one_out(self, density: Bernoulli, used: np.ndarray, recipe: Recipe) -> Scorer | None:
        if len(used) > _LEFT_OUT_SINGLY:
            return None
        return BlockSummary.leave_one_out(self, density, used, recipe)

    def check(self, classes: int, width: int) -> None:
        expect("present", self.present, (classes, width), 0.0)
        expect("observed", self.observed, (classes, width), 0.0)


def _left_out(
    present: np.ndarray,
    seen: np.ndarray,
    added: float,
    x: np.ndarray,
    codes: np.ndarray,
    removed: np.ndarray,
) -> Scored:
    taken = (np.arange(len(seen))[:, None] == codes) * removed
    alike = np.where(x > 0, present[:, None], (seen - present)[:, None])
    scores = _log(ratio(alike - taken + added, seen[:, None] - taken + 2 * added))
    return scores * (x == x), (x == x) & (seen[codes] * (1 - SAFE) <= removed)


PRESENCE = Support(discrete=True, shown=(0.0, 1.0))

FAMILY = Family(
    "bernoulli", "Bernoulli presences", PRESENCE, (Presences,), (Bernoulli,), takes_sparse=True
)
