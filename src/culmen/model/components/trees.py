"""Boosted trees, whose leaves go on learning from the classes of the rows that reach them.

Boosting needs many passes, so it sees only the tuning sample. Each tree is also a histogram on the
partition that it found. Further rows move the scores by the mean change in those histograms' logs.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from culmen.families.base import expect
from culmen.families.offset import Offset
from culmen.families.trees import Trees
from culmen.model.components.base import Component
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema
from culmen.tables.values import Columns

_PRIOR_ROWS = 4.0
"""Pretend rows of an average class in each leaf."""


class LeafCounts(NamedTuple):
    """The weight of each class in each leaf."""

    counts: np.ndarray

    def merge(self, other: LeafCounts) -> LeafCounts:
        return LeafCounts(self.counts + other.counts)


def _log_shares(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=1, keepdims=True) + 1e-9
    counts = counts + _PRIOR_ROWS * totals / totals.mean()
    return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)))


def _coarse(counts: np.ndarray) -> np.ndarray:
    """To about a fifth, and at least to fours. Exact counts in many leaves would locate rows."""
    step = 2.0 ** np.maximum(np.floor(np.log2(np.maximum(counts, 1.0)) + 1e-6) - 2, 2)
    return np.asarray(np.floor(counts / step + 0.4999) * step)


class Boosted(Component, frozen=True, tag="boosted"):
    """The values of `trees` go with `counts`, as `LeafCounts` has them."""

    trees: Trees
    weight: float
    counts: np.ndarray

    @property
    def cells(self) -> int:
        return self.counts.size

    def summarize(self, inputs: Columns, batch: Batch) -> LeafCounts:
        return LeafCounts(self.trees.tally(inputs, batch.codes, batch.row_weights))

    @property
    def summary(self) -> LeafCounts:
        return LeafCounts(self.counts)

    def having(self, summary: LeafCounts) -> Self:
        change = (_log_shares(summary.counts) - _log_shares(self.counts)) / len(self.trees.sizes)
        value = self.trees.value + (np.diff(change, axis=0) if len(change) == 2 else change)
        trees = replace(self.trees, value=value.round(6))
        return replace(self, trees=trees, counts=_coarse(summary.counts))

    def terms(self, plain: Summary) -> list[Term]:
        """A row of gaps must score 0, so the average comes in with the cells, by their use."""
        uses = np.bincount(self.trees.input.astype(np.intp), minlength=len(self.basis.columns))
        offset = Offset(np.outer(self.trees.average, uses / uses.sum()))
        return [self.basis.term(density, self.weight) for density in (self.trees, offset)]

    def check(self, classes: int, schema: Schema) -> None:
        self.trees.check(classes, len(self.basis.columns))
        expect("counts", self.counts, (classes, self.trees.value.shape[1]), 0.0)
